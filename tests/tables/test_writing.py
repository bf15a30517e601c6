import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxheur.tables import csv_text

NAMES = ["y", "2", "=1+1", "-x", "@a", "a;=b", 'say "a,b"', "#n", "'q'", "nan", "T (°C)", "1 (V)"]


def test_any_float_round_trips(read):
    bits = np.random.default_rng(0).integers(0, 2**64, (1_000, 3), dtype=np.uint64)
    values = bits.view(np.float64)
    assert_array_equal(read(csv_text(list("abc"), values)).select("a,b,c")[1], values)


def test_values_that_are_not_finite():
    text = csv_text(["a", "b"], [[np.nan, -np.inf], [0.1, np.inf]])
    assert text == "a,b\nnan,-inf\n0.1,inf\n"


@pytest.mark.parametrize("names", [NAMES, ["4", "5"], *([name] for name in NAMES)])
def test_names_round_trip_as_text(read, names):
    values = np.outer([np.nan, 1.234, 2], np.ones(len(names)))
    text = csv_text(names, values)
    assert not any(cell[0] in "=+-@" for cell in next(csv.reader(text.splitlines())))
    found, array = read(text).select(names)
    assert list(found) == names
    assert_array_equal(array, values)


def test_shapes():
    assert csv_text(["a"], np.empty((0, 1))) == "a\n"
    with pytest.raises(ValueError, match="do not fit"):
        csv_text(["a"], np.ones((2, 2)))
