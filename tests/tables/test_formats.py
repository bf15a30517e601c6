import io
from datetime import datetime, time
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy.io import savemat

from jaxheur.tables import read_table

MATRIX = np.array([[1.234, -2], [0.1, np.nan], [5, 1e-9]])
U, Y = MATRIX.T


def saved(save, *args, **options):
    file = io.BytesIO()
    save(file, *args, **options)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


ARRAYS = {
    "npy": (saved(np.save, MATRIX), "1,2"),
    "records": (saved(np.save, np.rec.fromarrays([U, Y], names="u,y")), "u,y"),
    "npz": (saved(np.savez_compressed, u=U, y=Y, rate=10.0), "u,y"),
    "mat matrix": (saved(savemat, {"log": MATRIX, "title": "run"}), "1,2"),
    "mat vectors": (saved(savemat, {"u": U, "y": Y[:, None], "Ts": 0.1}), "u,y"),
    "mat struct": (saved(savemat, {"log": {"u": U, "y": Y}}), "log.u,log.y"),
    "mat mixed": (saved(savemat, {"x": MATRIX, "y": Y}), "x_1,y"),
}


@pytest.mark.parametrize("form", ARRAYS)
def test_arrays(read, form):
    content, specs = ARRAYS[form]
    assert_array_equal(read(content).select(specs)[1], MATRIX)


def test_matlab_version_4(tmp_path):
    savemat(tmp_path / "old.mat", {"u": U, "y": Y}, format="4")
    assert_array_equal(read_table(tmp_path / "old.mat").select("u,y")[1], MATRIX)


def test_choosing_a_variable(read):
    content = saved(savemat, {"train": np.ones((2, 60)), "test": MATRIX})
    table = read(content)
    assert len(table) == 60
    assert "one sample in each column of the file; skipped 'test'" in table.description
    assert_array_equal(read(content, sheet="test").select("1,2")[1], MATRIX)
    with pytest.raises(ValueError, match="no variable 'x'; the variables are 'train', 'test'"):
        read(content, sheet="x")


def test_parquet(read, tmp_path):
    duckdb.sql(
        "select timestamptz '2024-01-01 00:00:00Z' + interval (i) second as stamp, i::int as u, "
        "nullif(i, 1) * 0.5 as y, i > 0 as valve, nullif('ok' || i, 'ok0') as note "
        "from range(3) t(i)"
    ).write_parquet(str(tmp_path / "log.parquet"))
    table = read((tmp_path / "log.parquet").read_bytes())
    assert_array_equal(table.select("u,y,valve")[1], [[0, 0, 0], [1, np.nan, 1], [2, 1, 1]])
    assert table.time().tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="column 'note', row 2: 'ok1' is not a number"):
        table.select("note")


def test_spreadsheet(read):
    rows = [
        [],
        [None, "Pump test"],
        [None, "when", "u", "y"],
        [None, datetime(2024, 1, 1), 1.234, "-2,5"],
        [None, datetime(2024, 1, 1, 0, 0, 2), True, None],
        [None, datetime(2024, 1, 1, 0, 0, 4), 5, "1,234"],
    ]
    table = read(workbook(notes=[["by", "me", 2024]], log=rows))
    assert_array_equal(table.select("u,y")[1], [[1.234, -2.5], [1, np.nan], [5, 1.234]])
    assert table.rows.tolist() == [4, 5, 6]
    assert table.time().tolist() == [0, 2, 4]
    assert "sheet 'log'" in table.description


def test_choosing_a_sheet(read):
    content = workbook(a=[[1, 2]] * 3, b=[[time(10, 0, s), 4] for s in range(3)])
    with pytest.raises(ValueError, match="sheets 'a', 'b'; choose one with sheet="):
        read(content)
    assert read(content, sheet="B").time().tolist() == [0, 1, 2]


def test_far_cell_in_a_spreadsheet_is_rejected(read):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    with pytest.raises(ValueError, match="limit exceeded"):
        read(saved(book.save))


def formatted_workbook(header, values, number_format):
    book = openpyxl.Workbook()
    book.active.append([header, "y"])
    for row, value in enumerate(values, start=2):
        book.active.append([value, 0.5])
        book.active.cell(row, 1).number_format = number_format
    return book


@pytest.mark.parametrize("header", ["time", "Time (h)", "time_min"])
@pytest.mark.parametrize("number_format", ["[h]:mm", "hh:mm:ss"])
def test_spreadsheet_duration_or_clock_past_24_hours(read, header, number_format):
    hours = np.arange(0, 60, 1.5)
    book = formatted_workbook(header, hours / 24, number_format)
    assert_array_equal(read(saved(book.save)).time(), 3600 * hours)


def test_far_empty_formatted_cell_is_ignored(read):
    book = formatted_workbook("u", [1, 2, 3], "0")
    book.active["XFD1048576"].number_format = "0.00"
    assert read(saved(book.save)).select("u")[1].tolist() == [[1], [2], [3]]


def test_spreadsheet_reader_panic_is_a_value_error(read):
    book = formatted_workbook("time", [-1e300], "[h]:mm")
    with pytest.raises(ValueError, match=r"log\.csv: it is damaged"):
        read(saved(book.save))


def test_matlab_objects_are_skipped(read):
    # SciPy cannot write objects, but it ships a file with two strings that MATLAB wrote.
    path = Path(scipy.io.__file__).parent / "matlab/tests/data/testmatlabstring_7_WIN64.mat"
    if not path.exists():
        pytest.skip("needs SciPy's test data")
    header_length = 128
    table = read(path.read_bytes() + saved(savemat, {"u": U, "y": Y})[header_length:])
    assert_array_equal(table.select("u,y")[1], MATRIX)
    assert "skipped 'matstring1', 'matstring2'" in table.description


def test_arrow_durations_keep_their_units():
    table = read_table(Path(__file__).parent / "saved" / "arrow_durations.parquet")  # by PyArrow 27
    for spec in None, "since_ms_start", "since_us_start":
        assert table.time(spec).tolist() == [0, 0.25, 0.5]
    assert table.time("since_s_start").tolist() == [0, 2, 4]
    assert_array_equal(table.select("lap (ms)")[1][:, 0], [5, np.nan, 3])
    with pytest.raises(ValueError, match="row 2: the time is missing"):
        table.time("lap")


def test_numpy_durations_keep_their_unit(read):
    content = saved(np.savez, time=np.arange(3) * np.timedelta64(250, "ms"), y=Y)
    assert read(content).time().tolist() == [0, 0.25, 0.5]


def test_duckdb_never_fetches_extensions(monkeypatch):
    connect, settings = duckdb.connect, []

    def connect_and_record(**options):
        database = connect(**options)
        query = "select value from duckdb_settings() where name like 'auto%_known_extensions'"
        settings.extend(database.sql(query).fetchall())
        return database

    monkeypatch.setattr(duckdb, "connect", connect_and_record)
    read_table(Path(__file__).parent / "saved" / "arrow_durations.parquet")
    assert settings == [("false",), ("false",)]


def test_pickles_are_not_loaded(read):
    with pytest.raises(ValueError, match=r"log\.csv: .*allow_pickle"):
        read(saved(np.save, np.array([{}, {}])))


def test_complex_values_are_rejected(read):
    with pytest.raises(ValueError, match="is not a number"):
        read(saved(np.save, np.array([1 + 2j, 3]))).select("1")


@pytest.mark.parametrize("form", ["npy", "npz", "mat matrix", "xlsx", "parquet"])
def test_damaged_files(read, form):
    others = {"xlsx": workbook(a=[[1]]), "parquet": b"PAR1" + bytes(200)}
    with pytest.raises(ValueError, match=r"log\.csv: "):
        read((others.get(form) or ARRAYS[form][0])[:150])
