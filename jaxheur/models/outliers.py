"""Values that lie far from all the others, such as a sensor's glitch or a logger's -9999."""

from collections.abc import Iterator

import numpy as np

from jaxheur.models.data import Data
from jaxheur.models.formatting import format_count
from jaxheur.models.timing import RowNumbers, format_location

_FAR = 10  # times the range of the ordinary values
_NINES = [10**digits - end for digits in range(2, 10) for end in (1, 0.1, 0.01, 0.001)]
_NEGATIVE_SENTINELS = [-999.25, *(-value for value in _NINES)]
_INTEGER_LIMITS = [limit for n in (15, 31) for limit in (-(2**n), 1 - 2**n, 2**n - 1, 2 * 2**n - 1)]
# These can also be real values, such as a full-scale command, so they must lie further out.
_OTHER_SENTINELS = [*(value for value in _NINES if value >= 999), *_INTEGER_LIMITS]
_OVERFLOW = 1e30  # Instruments report an overload as 9.9e37, or as float32's largest value.


def find_outliers(values: np.ndarray) -> np.ndarray:
    """Mask the outliers of a (rows, columns) array. Each column needs a value that is not NaN."""
    low, high = _compute_usual_range(values)
    margin = np.where(high > low, _FAR * (high - low), np.inf)
    return (values < low - margin) | (values > high + margin)


def find_sentinels(values: np.ndarray) -> np.ndarray:
    """Mask the conventional codes for a missing value that lie far outside their column's range."""
    mask = np.zeros(values.shape, bool)
    for column, column_mask in zip(values.T, mask.T, strict=True):
        is_negative_code = np.isin(column, _NEGATIVE_SENTINELS)
        is_code = is_negative_code | np.isin(column, _OTHER_SENTINELS) | (abs(column) >= _OVERFLOW)
        others = column[~is_code & ~np.isnan(column)]
        if is_code.any() and len(others) and (span := np.ptp(others)) > 0:
            distance = np.maximum(others.min() - column, column - others.max())
            column_mask[:] = is_code & (distance > np.where(is_negative_code, 1, _FAR) * span)
    return mask


def find_glitches(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Mask a log's outlying outputs, unless they vary over three samples or an input is unusual."""
    if np.isnan(np.hstack([inputs, outputs])).all(axis=0).any() or find_outliers(inputs).any():
        return np.zeros(outputs.shape, bool)
    mask = find_outliers(outputs)
    is_lasting = (mask[:-2] & mask[1:-1] & mask[2:]).any(axis=0)
    # A failed sensor repeats one value. So does a plant that a seldom used switch turns off.
    low, high = _compute_usual_range(inputs)
    is_switched = ((low == high) & ((inputs < low) | (inputs > high))).any()
    is_stuck = [len(set(column[m])) == 1 for column, m in zip(outputs.T, mask.T, strict=True)]
    return mask & (~is_lasting | (np.array(is_stuck) & ~is_switched))


def describe_masked(
    data: Data, mask: np.ndarray, noun: str, row_numbers: RowNumbers = None, source: str = ""
) -> Iterator[str]:
    """For each column with masked values, such as "2 outliers in 'y' (first 1e+06 at row 41)"."""
    for column in np.flatnonzero(mask.any(axis=0)):
        count, first = int(mask[:, column].sum()), int(mask[:, column].argmax())
        location = (
            f"{data.values[first, column]:g} at {format_location(first, row_numbers, source)}"
        )
        yield f"{format_count(count, noun)} in {data.names[column]!r} (first {location})"


def remove_masked(
    data: Data, mask: np.ndarray, noun: str, row_numbers: RowNumbers = None, source: str = ""
) -> tuple[Data, tuple[str, ...]]:
    """The data with NaN for the masked values, and notes that name them."""
    descriptions = describe_masked(data, mask, noun, row_numbers, source)
    notes = tuple(f"Treated {description} as missing." for description in descriptions)
    return (data._replace(values=np.where(mask, np.nan, data.values)) if notes else data), notes


def remove_sentinels(
    data: Data, row_numbers: RowNumbers = None, source: str = ""
) -> tuple[Data, tuple[str, ...]]:
    return remove_masked(data, find_sentinels(data.values), "sentinel value", row_numbers, source)


def collect_outlier_warnings(data: Data) -> tuple[str, ...]:
    """Name the outliers that were kept: only the user can tell a fault from a rare event."""
    mask = find_outliers(data.values)
    return tuple(
        f"{name!r} has the value {column[column_mask][0]:g}, far from the others. "
        "If that is an error, leave its cell empty."
        for name, column, column_mask in zip(data.names, data.values.T, mask.T, strict=True)
        if column_mask.any()
    )


def _compute_usual_range(values: np.ndarray) -> np.ndarray:
    """The range of each column without the outer 2% at each end."""
    return np.nanquantile(values, [0.02, 0.98], axis=0, method="closest_observation")
