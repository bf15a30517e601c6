import os
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxheur.tables.text import read_text

CASES = int(os.environ.get("FUZZ_CASES", 300))
PIECES = [
    *",;\t \"\n\r#%-.:e'\0\x1f|°\u00a0\u2028²٣",
    *("\n", ",", "1", "25", "1,234", "time", "t", "nan", "inf", "Total", "s", "(ms)", " days"),
    *("2024-01-31", "01/02/24", "10:00", "+99:99", "pm", "9" * 400),
]


def random_log(rng):
    """A table as some logger might write it, with its values and the names that choose them."""
    separator = rng.choice([",", ", ", ";", "\t", " ", "   "])
    mark = "." if "," in separator else rng.choice(".,")
    aligned, named = not separator.strip(" "), rng.random() < 0.7
    width, length = rng.randint(2, 5), rng.randint(2, 12)
    form = rng.choice(["{:.1f}", "{:.4f}", "{:.0f}", "{:.3e}"])
    rows = [[form.format(rng.gauss(0, 500)) for _ in range(width)] for _ in range(length)]
    if rng.random() < 0.5:
        rows[rng.randrange(length)][rng.randrange(width)] = "nan"
    values = np.array(rows, float)
    missing = rng.choice(["NaN", "NA"] if aligned else ["", "#N/A"])
    rows = [[cell.replace(".", mark).replace("nan", missing) for cell in row] for row in rows]
    specs = [f"x{column}" for column in range(width)]
    if named:
        rows = [list(specs), *[["V"] * width] * rng.randint(0, 1), *rows]
        if rng.random() < 0.5:
            position, texts = rng.randint(0, width), rng.choice([["ok", "bad"], ["10:00:00"]])
            for index, row in enumerate(rows):
                row.insert(position, rng.choice(texts) if index >= len(rows) - length else "s")
    lines = [separator.join(row) + separator * (width == 3) for row in rows]
    lines.insert(rng.randint(len(rows) - length, len(rows)), "")
    lines = rng.choice([[], ["# logger 2, v1.5"], ["Test", ""]] if named else [[]]) + lines
    text = rng.choice(["\n", "\r\n", "\r"]).join(lines)
    return text, specs if named else list(range(1, width + 1)), values


def test_logs_read_to_their_values():
    for seed in range(CASES):
        text, specs, values = random_log(random.Random(seed))
        try:
            assert_array_equal(read_text("log", text.encode(), None, None).select(specs)[1], values)
        except (ValueError, AssertionError) as error:
            pytest.fail(f"{text!r}: {error}")


@pytest.mark.filterwarnings("error")
def test_damaged_logs_give_a_table_or_one_line(read):
    for seed in range(CASES):
        rng = random.Random(seed)
        text = random_log(rng)[0] if seed % 3 else ""
        for _ in range(rng.randint(1, 20)):
            position = rng.randint(0, len(text))
            text = text[:position] + rng.choice(PIECES) + text[position + rng.randint(0, 2) :]
        try:
            table = read(text, header=rng.choice([None, None, None, 0, 2, 50]))
            assert table.description.isprintable()
            table.time(rng.choice([None, 1]))
            assert table.select([len(table.names)])[1].shape == (len(table), 1)
        except ValueError as error:
            # Python's own complaints would mean that a case was overlooked.
            assert "log.csv: " in str(error) and str(error).isprintable(), text
            assert "is damaged" not in str(error) and "literal" not in str(error), text
