"""Files in the layouts of instruments and loggers. Each in instruments/ holds clean.csv's data."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from jaxheur.tables import read_table

DIRECTORY = Path(__file__).parent / "instruments"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())["files"]
CLEAN = np.loadtxt(DIRECTORY / "clean.csv", delimiter=",", skiprows=1)
LVM = (DIRECTORY / "no_time_column.lvm").read_text()
BODY = "1.5,2.5\n3.5,4.5\n2.5,0.5\n"


@pytest.mark.parametrize("name", [name for name in EXPECTED if not EXPECTED[name]["options"]])
def test_names_values_and_period(name):
    table, expected = read_table(DIRECTORY / name), EXPECTED[name]
    assert_allclose(table.select([expected["input"], expected["output"]])[1], CLEAN)
    if expected["period"] is None:
        assert table.time() is None
    else:
        assert_allclose(np.diff(table.time()), expected["period"])


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("x-axis,2\nsecond,Volt", ("x-axis", "2")),
        (",1\nsecond,Volt", ("column 1", "1")),
        ("1,2\nV,V", ("1", "2")),
        ("Rate,100\nm,F", ("m", "F")),
    ],
)
def test_numbers_above_a_row_of_units(read, header, names):
    table = read(f"{header}\n{BODY}")
    assert (table.names, len(table)) == (names, 3)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".csv")])
def test_title_and_empty_rows_change_nothing(read, name):
    expected = EXPECTED[name]
    table = read("Run 7,,,,,,\n" + (DIRECTORY / name).read_text("utf-8").replace("\n", "\n\n", 1))
    assert_allclose(table.select([expected["input"], expected["output"]])[1], CLEAN)
    assert_allclose(np.diff(table.time()), expected["period"])


def test_units_below_other_header_rows(read):
    assert read("time,u,y\nRange,10,10\nms,V,V\n0,1,1\n5,2,2\n").time()[1] == 0.005


@pytest.mark.parametrize(
    ("settings", "period"),
    [
        ("Sample Interval,2e-3", 0.002),
        ("Sample Interval,CH1:0.002,CH2:0.002", 0.002),
        ("Sampling Period,2,ms", 0.002),
        ("Horizontal Units,ms\nSample Interval,2", 0.002),
        ("# Logging interval (sec): 10", 10),
        ("# Sample rate: 2.5 kHz", 0.0004),
        ("SampleRate,500", 0.002),
        ("Sample Rate,1MSa/s", 1e-6),
        ("Sample rate: 5 min", 300),
        ("% dt = 20 ms", 0.02),
        ("Sample interval,100", None),
        ("Rate,100", None),
        ("Ts,25.5", None),
        ("Increment,0.5 V", None),
        ("Horizontal Units,Hz\nSample Interval,0.5", None),
    ],
)
def test_period_in_the_settings(read, settings, period):
    table = read(f"{settings}\nu,y\n{BODY}")
    assert table.names == ("u", "y")
    if period is None:
        assert table.time() is None
    else:
        assert_allclose(np.diff(table.time()), period)
        assert f"sample period {period:g} s from" in table.description


def test_period_above_columns_aligned_with_spaces(read):
    assert read("# Sample rate: 50 Hz\nu y\n" + BODY.replace(",", " ")).time()[1] == 0.02


def test_period_beside_the_names(read):
    assert read(f"CH1,CH2,t0 = -0.1s, tInc = 1e-05,\n{BODY}").time()[1] == 1e-5


def test_unused_period_is_reported(read):
    assert (
        "'Sample interval' in row 1 is unclear"
        in read(f"Sample interval,100\nu,y\n{BODY}").description
    )


def test_time_column_overrides_the_stated_period(read):
    table = read("Sample rate,1000\ntime,y\n0,1\n2,3\n")
    assert table.time().tolist() == [0, 2]
    assert "sample period" not in table.description


def test_conflicting_periods_are_rejected(read):
    with pytest.raises(ValueError, match=r"two sample periods, 0\.001 s .* and 0\.002 s"):
        read(LVM.replace("0.001000\t0.001000", "0.001000\t0.002000")).time()


def test_settings_beside_names_and_units(read):
    header = "Record Length,4,,Source,CH1\nSample Interval,0.5,,Second,Volt\nScale,2.0,,0,1\n"
    table = read(header + "".join(f",,,{row / 2},3\n" for row in range(1, 20)))
    assert (table.time_name(), len(table)) == ("Source", 20)
    assert table.select("4")[0] == ("Source",)


@pytest.mark.parametrize("mark", ".,")
def test_lvm_units_and_decimal_mark(read, mark):
    table = read(LVM.replace(".", mark))
    assert_allclose(table.select("Drive (V),Speed")[1], CLEAN)
    assert (table.units[1], table.time()[1]) == ("Volts", 0.001)


def test_lvm_segment_headers_are_not_data(read):
    table = read(LVM + LVM[LVM.index("\t\nChannels") :])
    assert_allclose(table.select("Drive,Speed")[1], np.vstack([CLEAN, CLEAN]))
    with pytest.raises(ValueError, match="settings come again in row 225"):
        table.time()


@pytest.mark.parametrize(
    ("header", "period"),
    [
        ("X_Value", 2),
        ("Second", 2),
        ("ms", 0.002),
        ("Uptime (min)", 120),
        ("test_time_s", 2),
        ('"Time, ms"', 0.002),
        ("i_d", None),
        ("speed m/s", None),
        ("s", None),
    ],
)
def test_time_column_known_by_unit_or_axis_name(read, header, period):
    time = read(f"y,{header}\n5,0\n3,2\n4,4\n1,6\n").time()
    assert time is None if period is None else time[1] == period


def test_durations_and_clock_fields_are_not_time(read):
    assert read("delay (s),y\n1,5\n4,3\n2,4\n3,1\n").time() is None
    assert read("minute,second,y\n0,1,5\n0,2,3\n0,3,4\n0,4,1\n").time() is None
    assert read("hour,y\n" + "".join(f"{row % 24},1\n" for row in range(72))).time() is None
    assert read("dose (s),y\n1,5\n2,3\n3,4\n").time_name(["dose"]) is None


def test_period_in_a_matlab_scalar(read):
    for scalars in {"Ts": 0.25}, {"fs": 4}, {"Tinterval": 0.25}:
        savemat(file := io.BytesIO(), {"u": CLEAN[:, 0], **scalars})
        assert read(file.getvalue()).time()[1] == 0.25


def test_modelica_aliases_parameters_and_events(read):
    matrices = {
        "Aclass": np.array(["Atrajectory", "1.1", "", "binNormal"]),
        "name": np.array(["Time", "k", "p.i", "n.i"]),
        "dataInfo": np.array([[0, 1, 0, -1], [1, 2, 0, 0], [2, 2, 0, -1], [2, -2, 0, -1]]),
        "data_1": np.array([[0.0, 7], [2, 7]]),
        "data_2": np.array([[0.0, 1], [1, 1], [1, 5], [2, 6], [2, 6]]),
    }
    savemat(file := io.BytesIO(), matrices, format="4")
    table = read(file.getvalue())
    assert table.select("k,p.i,n.i")[1].tolist() == [[7, 1, -1], [7, 5, -5], [7, 6, -6]]
    assert table.time().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "template",
    [
        "u: {}V, y: {}lbs",
        "u:{},y:{}",
        "\x1b[0;32mu: {}, y: {}\x1b[0m",
        "u={} y={}",
        "u = {} V y = {} m/s",
        "u: {}\ty: {} *C",
        "u: {} | state: on | y: {}",
        "10:00:0{row}.250 -> u: {} y: {}",
        "[2024-01-31 10:00:0{row}] u={}; y={}",
        "10{row}, u: {}, y: {}",
        '{{"u": {}, "y": {}}}',
        "u: {}\ny: {}\n",
    ],
)
def test_labelled_values(read, template):
    values = [[1.5, -2], [3, 4e-7], [np.nan, 6]] * 3
    lines = [template.format(*pair, row=row) for row, pair in enumerate(values)]
    table = read("\n".join(["Booting", "Baud: 9600", *lines]))
    assert_array_equal(table.select("u,y")[1], values)
    assert "skipped rows 1-2" in table.description
    if "10:00" in template:
        assert table.time().tolist() == list(range(9))


def test_labelled_value_in_another_unit_is_rejected(read):
    with pytest.raises(ValueError, match="column 'u', row 1: '900 mV' is not a number"):
        read("u: 900mV, y: 1\n" + "u: 1.2V, y: 1\n" * 9).select("u")


def test_labelled_row_that_lacks_a_value_keeps_its_position(read):
    table = read("u: 1, y: 2\nu: 3, y: ERR\n" + "u: 5, y: 6\n" * 9)
    assert_array_equal(table.select("y")[1][:3, 0], [2, np.nan, 6])


def test_labelled_decimal_commas_need_the_option(read):
    text = "u: 1,5; y: 2,25\n" * 3
    with pytest.raises(ValueError, match="decimal=','"):
        read(text)
    assert read(text, decimal=",").select("u,y")[1][0].tolist() == [1.5, 2.25]


def test_remarks_with_numbers_do_not_make_a_labelled_log(read):
    assert read("u,note\n" + "1.5,gain=2\n" * 3).names == ("u", "note")
    assert read("u,y,note\n" + "1.5,2,a=1 b=2\n" * 3).names == ("u", "y", "note")


@pytest.mark.parametrize("event", ["1.3,,,Door open", "1.3,Door open"])
def test_event_rows_are_skipped(read, event):
    table = read(f"time,u,y,event\n0,1,2,\n1,1,2,Start\n{event}\n2,,,\n3,1,2,\n4,1,2,\n5,1,2,\n")
    assert table.time().tolist() == [0, 1, 2, 3, 4, 5]
    assert "skipped row 4 (event)" in table.description


def test_row_with_no_time_is_not_an_event(read):
    assert len(read("x,y,note\n1,2,\n2,,not measured\n3,2,\n4,2,\n")) == 4


def test_long_name_is_found_by_its_first_part(read):
    table = read('"Temp, °C (S/N 1)","P, W (S/N 1)","P, W (S/N 2)"\n1,2,3\n')
    for spec in "temp", "Temp (°C)", "Temp, °C":
        assert table.select(spec)[0] == ("Temp, °C (S/N 1)",)
    with pytest.raises(ValueError, match="no column"):
        table.select("Temp (°F)")
    with pytest.raises(ValueError, match="fits columns 2, 3"):
        table.select("P")


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("time,tag,value", "{t},{tag},{value}"),
        ("Tag;Date;Time;Value;Quality", "{tag};01/02/2024;10:00:0{t};{value};19{t}"),
        ("entity_id,state,last_changed", "{tag},{value},2024-01-31T10:00:0{t}Z"),
        (",time,description,name,value", "{t}{value:.0f},{t},The {tag},{tag},{value}"),
    ],
)
@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [0, 2, 1, 3, 4], [4, 3, 2, 1, 0]])
def test_long_format_is_pivoted(read, header, template, order):
    records = [(0, "u", 1.5), (1, "u", 2.5), (0, "y", 3.5), (1, "y", 4.5), (2, "y", 5.5)]
    lines = [template.format(t=t, tag=tag, value=value) for t, tag, value in records]
    table = read("\n".join([header, *(lines[index] for index in order)]))
    assert_array_equal(table.select("u,y")[1], [[1.5, 3.5], [2.5, 4.5], [np.nan, 5.5]])
    assert table.time().tolist() == [0, 1, 2]
    assert len(table.drop_unrelated_rows(["u"])) == 2


def test_long_format_keeps_series_apart(read):
    table = read("time,host,field,value\n0,a,u,1\n1,b,u,2\n2,a,y,3\n")
    assert table.names == ("time", "a.u", "b.u", "a.y")


def test_long_format_units_quality_and_invalid_tags(read):
    rows = ["0,u,1,V,Good", "1,u,0,V,Bad", "0,mode,auto,,Good", "0,y,1,m,Good", "0,y,2,m,Good"]
    table = read("\n".join(["time,tag,value,unit,quality", *rows, "2,u,3,V,Good"]))
    assert_array_equal(table.select("u (V)")[1][:, 0], [1, np.nan, 3])
    with pytest.raises(
        ValueError, match=r"row 4: 'auto' is not a number.*rows 5 and 6 give it two"
    ):
        table.select("y")


def test_table_with_another_measurement_is_not_pivoted(read):
    assert read("time,name,u,value\n0,a,1,2\n1,a,2,3\n0,b,3,4\n").names[-1] == "value"


def test_long_format_prefers_timestamps_to_numbers(read):
    rows = [f"{tag};01.02.2024 10:00:0{s};1;{11.574 * s}\n" for s in range(3) for tag in "uy"]
    table = read("VarName;TimeString;VarValue;Time_ms\n" + "".join(rows))
    assert (table.names[1:], table.time().tolist()) == (("u", "y"), [0, 1, 2])


@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_serial_monitor_timestamps_are_a_column(read, separator):
    table = read("".join(f"10:00:0{s}.250 -> {s}{separator}0.5\n" for s in range(3)))
    assert table.select("2,3")[1].tolist() == [[0, 0.5], [1, 0.5], [2, 0.5]]
    assert table.time().tolist() == [0, 1, 2]


def test_units_of_timestamp_and_record_number(read):
    table = read("TIMESTAMP,RECORD,Batt\nTS,RN,Volts\n,,Smp\n2024-01-01 10:00:00,0,12.5\n")
    assert table.names == ("TIMESTAMP", "RECORD", "Batt")
