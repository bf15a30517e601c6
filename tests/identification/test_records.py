import numpy as np
import pandas as pd
import pytest

from jaxheur.identification.records import read_log
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.windows import create_tasks

U, Y, JITTER = np.random.default_rng(0).normal(size=(3, 300))
TIME = 0.1 * np.arange(300)


def read_test_log(u=U, y=Y, time=None):
    return read_log(u, y, time, None, None, None)


def test_read_log_splits_record_at_gaps():
    inputs_with_gap = np.where(np.arange(300) == 200, np.nan, U)
    log = read_test_log(inputs_with_gap, time=TIME + 0.003 * JITTER + 5 * (np.arange(300) >= 80))
    assert [len(record.inputs) for record in log.records] == [80, 120, 99]
    assert log.sample_period == pytest.approx(0.1, rel=1e-2)
    assert "2 gaps" in log.notes[0]
    assert "row 81" in log.notes[0]


def test_read_log_drops_glitches_and_keeps_events():
    spiked = np.where(np.isin(np.arange(300), [40, 41, 250]), -5000, Y)
    log = read_test_log(y=spiked)
    assert np.flatnonzero(np.isnan(log.records[0].outputs)).tolist() == [40, 41, 250]
    assert log.outputs[0].scale < 2
    assert "3 outliers in 'y' (first -5000 at row 41) as missing." in log.notes[-1]
    assert spiked[40] == -5000
    assert not read_test_log(u=spiked, y=spiked / 2).notes
    is_event = np.arange(300) // 4 == 20
    event = read_test_log(y=Y + 1e3 * is_event)
    assert not event.notes
    assert "'y' has the value" in event.outlier_warnings[0]
    stuck = np.where(is_event, 1e3, Y)
    assert "4 outliers" in read_test_log(y=stuck).notes[-1]
    assert not read_test_log(u=1.0 * is_event, y=stuck).notes


@pytest.mark.parametrize("code", [-9999, -999.25, -99.9, 65535, 9.9e37])
@pytest.mark.parametrize("rows", [slice(100, 103), slice(100, 130), slice(0, None, 100)])
@pytest.mark.parametrize("columns", [[0], [1], [0, 1]])
def test_read_log_treats_sentinel_as_nan(code, rows, columns):
    coded, missing = np.c_[U, Y], np.c_[U, Y]
    coded[rows, columns], missing[rows, columns] = code, np.nan
    log, expected = read_test_log(*coded.T), read_test_log(*missing.T)
    np.testing.assert_equal(log[:3], expected[:3])
    assert f"first {code:g} at row {rows.start + 1}" in log.notes[-1]


def test_read_log_keeps_sentinel_within_range():
    assert not read_test_log(y=np.r_[-9999, 4000 * Y[1:]]).notes
    assert not read_test_log(u=np.where(U > 0, 32767, -32768)).notes


def test_read_log_takes_period_from_timestamps():
    timestamps = np.datetime64("2026-05-01") + np.arange(300) * np.timedelta64(250, "ms")
    assert read_test_log(time=timestamps).sample_period == 0.25


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time": np.where(np.arange(300) == 41, 1, TIME)}, "backwards at row 42"),
        ({"time": np.cumsum(abs(JITTER))}, "uneven at row"),
        ({"y": Y[:-1]}, "lengths differ"),
        ({"u": U[:30], "y": Y[:30]}, "too few rows: 30 .* at least 50"),
        ({"u": np.where(np.arange(300) % 10, U, np.nan)}, "segments of 20"),
        ({"u": [U, U], "y": [Y]}, "one for each record"),
        ({"u": [U, U], "y": [Y, Y], "time": [TIME, 2 * TIME]}, "sample periods differ"),
    ],
)
def test_read_log_rejects_invalid_log(arguments, message):
    with pytest.raises(ValueError, match=message):
        read_test_log(**arguments)


def test_task_size_is_bounded():
    def count_samples(count):
        u = np.random.default_rng(0).normal(size=count)
        return [
            task.sample_count
            for task in create_tasks(
                read_test_log(u, u + 1).records, ("abs",), 0, IdentifySettings()
            )
        ]

    np.testing.assert_allclose(count_samples(1_000_000), count_samples(250_000), rtol=0.15)


def test_read_log_takes_period_from_time_index():
    values = np.random.default_rng(0).normal(size=(200, 2))
    frame = pd.DataFrame(values, pd.date_range("2026-01-01", periods=200, freq="250ms"), ["u", "y"])
    log = read_log(frame[["u"]], frame[["y"]], None, None, None, None)
    assert log.sample_period == pytest.approx(0.25)
    frame = frame.reset_index(drop=True)
    assert read_log(frame[["u"]], frame[["y"]], None, None, None, None).sample_period is None
