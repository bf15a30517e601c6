import pytest

TEXT = 'Time (s),"Flow, in (l/min)",T,t,p,p,T_out\n1,2,3,4,5,6,7\n'


@pytest.mark.parametrize(
    ("specs", "names", "values"),
    [
        ("time", ("Time (s)",), [1]),
        ("TIME [s], t out", ("Time (s)", "T_out"), [1, 7]),
        ("flow, in,T,t", ("Flow, in (l/min)", "T", "t"), [2, 3, 4]),
        (["Flow, in (l/min)", 3, "1"], ("Flow, in (l/min)", "T", "Time (s)"), [2, 3, 1]),
        ("6", ("6",), [6]),
    ],
)
def test_select_gives_names_that_find_the_columns_again(read, specs, names, values):
    table = read(TEXT)
    found, array = table.select(specs)
    assert (found, array.tolist()) == (names, [values])
    assert table.select(found)[1].tolist() == [values]


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ("speed", r"no column 'speed'; the columns are 'Time \(s\)', 'Flow"),
        ("time (ms)", "no column"),
        ("0", "no column '0'"),
        ("8", "no column '8'"),
        ("P", "'P' fits columns 5, 6; choose one by its number"),
        ("time,1", r"column 'Time \(s\)' is chosen more than once"),
        ("", "no columns"),
    ],
)
def test_select_rejects_invalid_specs(read, specs, message):
    with pytest.raises(ValueError, match=f"log.csv: .*{message}"):
        read(TEXT).select(specs)


def test_units_row_takes_part_in_matching(read):
    table = read("u,level\nV,mm\n1,2\n")
    assert table.select("Level (mm)")[0] == ("level",)
    with pytest.raises(ValueError, match="no column"):
        table.select("level (m)")


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999"])
def test_infinite_value(read, cell):
    with pytest.raises(ValueError, match="column 2, row 2: the value is infinite"):
        read(f"1,2\n3,{cell}\n").select("1,2")


def test_true_and_false_are_numbers(read):
    assert read("on,y\nTRUE,1\nfalse,2\n").select("on")[1].tolist() == [[1], [0]]
