import numpy as np
import pytest
from numpy.testing import assert_allclose


def log(header, *times):
    return "\n".join([f"{header};y", *(f"{time};0.5" for time in times)])


@pytest.mark.parametrize(
    ("header", "times", "seconds"),
    [
        ("Time (sec)", [5, 6.5], [5, 6.5]),
        ("time_ms", [0, 20], [0, 0.02]),
        ("time/min", [0, 2], [0, 120]),
        ("t [µs]", [0, 50], [0, 5e-5]),
        ("TimeUS", [81_000_000, 81_004_000], [81, 81.004]),
        ("millis", [20, 40], [0.02, 0.04]),
        ("time", [0, 3_600], [0, 3_600]),
        ("timestamp", [81.25, 81.5], [81.25, 81.5]),
        ("timestamp", [1_700_000_000, 1_700_000_900], [1.7e9, 1.7e9 + 900]),
        ("time (mm:ss)", ["00:59", "01:00"], [0, 1]),
        ("at", ["23:59:59", "24:00:01", "48:00:01"], [0, 2, 86_402]),
        ("t", [0, 2, 4, 6], [0, 2, 4, 6]),
        ("timestamp", [1_700_000_000_000, 1_700_000_000_500], [1.7e9, 1.7e9 + 0.5]),
        ("at", ["2024-02-28T23:59:59.5", "2024-03-01T00:00:00"], [0, 86_400.5]),
        ("at", ["2024-10-27T02:59:00+02:00", "2024-10-27T02:00:00+01:00"], [0, 60]),
        ("at", ["2024/10/27 02:59 +0200", "2024/10/27 02:00 +0100"], [0, 60]),
        ("at", ["01.02.2024 10:00:00,25", "02.02.2024 10:00:01"], [0, 86_400.75]),
        ("at", ["1/31/2024 11:59:00 PM", "2/1/2024 12:01:00 AM"], [0, 120]),
        ("at", ["01/02/2024 23:59", "02/02/2024 00:00"], [0, 60]),
        ("at", ["02/01/2024 23:59", "02/02/2024 00:00"], [0, 60]),
        ("at", ["31-Jan-2024 10:00:00", "01-Feb-2024 10:00:00"], [0, 86_400]),
        ("at", ["23:59:59", "00:00:01"], [0, 2]),
        ("at", ["01:59.5", "02:00.0"], [0, 0.5]),
        ("at", ["0 days 23:00:00", "1 days 01:00:00"], [0, 7_200]),
        ("Date;t (s)", ["2024-01-31;0", "2024-01-31;2"], [0, 2]),
        ("Date;Time", ["31/01/2024;23:00:00", "02/02/2024;00:00:00"], [0, 90_000]),
        ("Time;Date", ["23:00:00;2024-01-31", "00:00:00;2024-02-02"], [0, 90_000]),
    ],
)
def test_recognised_time(read, header, times, seconds):
    assert_allclose(read(log(header, *times)).time(), seconds, rtol=1e-12)


@pytest.mark.parametrize("header", ["T", "t (degC)", "dwell time", "time (samples)", "x"])
def test_other_columns_are_not_taken_for_time(read, header):
    assert read(log(header, 20, 25, 27, 28, 28.5)).time() is None


def test_unit_in_the_row_below(read):
    assert read("time,y\nh,V\n0,1\n1,2\n").time().tolist() == [0, 3600]
    assert read("time,y\n-,-\n0,1\n1,2\n").time().tolist() == [0, 1]


def test_named_column_with_a_unit(read):
    assert read(log("tick", 0, 10)).time("tick (ms)").tolist() == [0, 0.01]
    assert read("0,1\n10,2\n").time(1).tolist() == [0, 10]
    assert read("0,1\n10,2\n").time("1 (ms)").tolist() == [0, 0.01]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 2, 1], "row 4: time runs backwards, by 1 s"),
        (["10:00:01", "10:00:00"], "row 3: time runs backwards"),
        ([0, "", 2], "row 3: the time is missing"),
        (["2024-01-01", "soon", "2024-01-03"], "row 3: 'soon' is not a date or time"),
        (["28/02/2023", "30/02/2023"], "row 3: '30/02/2023' is not a date"),
        (["10:00:00", "10:61:00"], "row 3: '10:61:00' is not a date or time"),
    ],
)
def test_bad_time(read, times, message):
    with pytest.raises(ValueError, match=f"log.csv: column 'time', {message}"):
        read(log("time", *times)).time()


def test_ambiguous_dates_are_rejected(read):
    table = read(log("day", "01/01/2024", "02/01/2024"))
    with pytest.raises(ValueError, match="dates='dmy' or dates='mdy'"):
        table.time()
    assert table.time(dates="dmy")[1] == 86_400
    assert table.time(dates="mdy")[1] == 31 * 86_400


def test_spreadsheet_serial_dates_need_a_unit(read):
    table = read(log("time", *(45_000 + minute / 1440 for minute in range(3))))
    with pytest.raises(ValueError, match=r"or 'time \(d\)'"):
        table.time()
    seconds = table.time("time (d)")
    assert_allclose(seconds - seconds[0], [0, 60, 120], atol=1e-5)
    assert read(log("time", 45_000, 45_000.125, 45_000.25)).time("time (s)")[1] == 45_000.125
    assert read(log("time", 45_000, 45_000.1, 45_000.2)).time()[1] == 45_000.1


@pytest.mark.parametrize("step", [0.25, 0.5, 1, 7])
def test_serial_dates_hours_or_days_apart_need_a_unit(read, step):
    table = read(log("time", *(45_000 + step * row for row in range(3))))
    with pytest.raises(ValueError, match=r"or 'time \(d\)'"):
        table.time()
    assert_allclose(np.diff(table.time("time (d)")), 86_400 * step)


@pytest.mark.parametrize(
    ("header", "first", "step"),
    [
        ("timestamp", 81_000_000, 4_000),
        ("timestamp", 0, 20),
        ("timestamp", 1_200_000_000, 4_000),  # 20 minutes after boot looks like Unix time.
        ("time", 81_000_000, 4_000),
        ("time", 0, 250_000),
    ],
)
def test_counter_of_unknown_unit_is_not_taken_for_seconds(read, header, first, step):
    table = read(log(header, *(first + step * row for row in range(3))))
    with pytest.raises(ValueError, match=rf"give the unit.*or '{header} \(us\)'"):
        table.time()
    assert_allclose(np.diff(table.time(f"{header} (us)")), step * 1e-6)
    assert_allclose(np.diff(table.time(expected_period=step * 1e-6)), step * 1e-6)


def test_serial_dates_in_a_date_column_are_recognised(read):
    assert read(log("Date", 45_000, 45_001, 45_002)).time_name() == "Date"
    assert read(log("Date", 45_000, 45_000, 45_000)).time_name() is None


def test_rounded_t_is_recognised(read):
    assert read(log("t", *(f"{row / 400:.3f}" for row in range(100)))).time_name() == "t"
