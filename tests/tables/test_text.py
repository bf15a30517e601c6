import bz2
import gzip
import io
import lzma
import sys
from compression import zstd

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxheur.tables import limits, read_table

CLEAN = "u,y\n1.5,-20\n2,0.25\n3.25,1234.5\n"
BODY = CLEAN.removeprefix("u,y\n")
VALUES = [[1.5, -20], [2, 0.25], [3.25, 1234.5]]

SAME_AS_CLEAN = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", "  ").replace(".", ","),
    "quoted decimal commas": 'u,y\n"1,5",-20\n2,"0,25"\n"3,25","1234,5"\n',
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": "u;y\n1,5;-20\n2;0,25\n3,25;1.234,5\n",
    "thousands spaces": "u;y\n1,5;-20\n2;0,25\n3,25;1\u00a0234,5\n",
    "fortran and typographic": "u,y\n0.15D+01,\u221220\n+2.,.25\n3.25,1.2345E3\n",
    "aligned": "   u       y\n 1.5     -20\n   2    0.25\n3.25  1234.5\n",
    "aligned with spaced names": "u (V)   y (m s)\n1.5 -20\n2 0.25\n3.25 1234.5\n",
    "aligned with units": "u [%] y [m]\n1.5 -20\n2 0.25\n3.25 1234.5\n",
    "aligned with an index": "     u       y\n0  1.5  -20\n1  2  0.25\n2  3.25  1234.5\n",
    "aligned with stamps": "when u y\n" + "".join(f"2024-01-01 10:00 {u} {y}\n" for u, y in VALUES),
    "aligned with quotes": 'note u y\n"a b" 1.5 -20\nc 2 0.25\n"" 3.25 1234.5\n',
    "padded with tabs": "u\t\ty\n1.5\t\t-20\n2\t\t\t0.25\n3.25\t1234.5\n",
    "rule under the names": "u     y\n---   ---\n" + BODY.replace(",", " "),
    "title": "Run 7, pump A\n\n" + CLEAN,
    "padded title": "Run 7,\n,\n" + CLEAN,
    "title with a stray quote": '"Run 7\n' + CLEAN,
    "settings": "Device,X1\nRate,100\nGain,2.5\n" + CLEAN,
    "excel's separator line": "sep=,\n" + CLEAN,
    "comments": "# one\nu,y\n# two, three\n1.5,-20\n#9,9\n2,0.25\n3.25,1234.5\n% end\n",
    "commented header": "# u,y\n" + BODY,
    "commented aligned header": "# a long title here\n# u y\n" + BODY.replace(",", " "),
    "units": "u,y\nV,m/s\n" + BODY,
    "unknown units": "u,y\n[x],(furlong)\n" + BODY,
    "no units": "u,y\n-,-\n" + BODY,
    "units and statistics": "u,y\nV,degC\nAvg,Smp\n" + BODY,
    "group names": "in,out\n" + CLEAN,
    "empty rows": "\nu,y\n\n1.5,-20\n,\n  \n2,0.25\n3.25,1234.5\n,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "u,y\n" + BODY.replace("\n", ",\n"),
    "index": ",u,y\n0,1.5,-20\n1,2,0.25\n2,3.25,1234.5\n",
    "index named #": "#,u,y\n#1,1.5,-20\n#2,2,0.25\n#3,3.25,1234.5\n",
    "case and order": " Y , U \n-20, 1.5\n0.25, 2\n1234.5, 3.25\n",
    "text column": 'u,note,y\n1.5,"a, b; c",-20\n2,5" pipe,0.25\n3.25,at 12 45,1234.5\n',
    "line break in a cell": 'u,note,y\n1.5,"a\nb",-20\n2,,0.25\n3.25,c,1234.5\n',
    "line break in a name": '"u\n(V)",y\n' + BODY,
    "ditto marks": 'u,y,note\n1.5,-20,"\n2,0.25,x\n3.25,1234.5,"\n',
    "optional remark": "u,y,note\n1.5,-20\n2,0.25,odd, this\n3.25,1234.5\n",
    "header again": "u,y\n1.5,-20\nu,y\n2,0.25\n3.25,1234.5\n",
    "footer": CLEAN + "End of log\n",
    "totals": "id,u,y\na,1.5,-20\nb,2,0.25\nc,3.25,1234.5\nTotal,6.75,1214.75\n",
    "label that looks like totals": "mode,u,y\nmax,1.5,-20\nmin,2,0.25\nmax,3.25,1234.5\n",
    "cut off": CLEAN + "4.1",
    "padded with zero bytes": CLEAN + "\0" * 100,
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_reads_as_the_clean_file(read, form):
    assert_array_equal(read(SAME_AS_CLEAN[form]).select("u,y")[1], VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["T (°C)", "Größe", "µ", "débit m³"])
def test_encodings(read, encoding, name):
    table = read(
        f"{name},y\r\n{BODY}".encode(encoding), encoding="cp1252" if encoding == "cp1252" else None
    )
    assert table.names == (name, "y")
    assert_array_equal(table.select([name, "y"])[1], VALUES)


@pytest.mark.parametrize(
    "text", [BODY, "A title\n" + BODY, ",0,1\n0,1.5,-20\n1,2,0.25\n2,3.25,1234.5\n"]
)
def test_columns_with_no_names_are_numbered(read, text):
    table = read(text)
    assert table.names[:2] == ("1", "2")
    assert_array_equal(table.select(table.names[-2:])[1], VALUES)


def test_description_accounts_for_each_row(read):
    table = read("Pump\n\nu;y\nV;bar\n1,5;2\n\n# stop\n3;4\n5;6\nbye\n\n")
    assert table.units == ("V", "bar")
    assert table.rows.tolist() == [5, 8, 9]
    assert table.description.endswith(
        "log.csv: 3 rows of 2 columns (rows 5, 8-9); names in row 3; units in row 4; "
        "decimal commas; skipped rows 1-2 (above the table); skipped row 6 (empty); "
        "skipped row 7 (comment); skipped row 10 (below the table)"
    )


@pytest.mark.parametrize("header", ["", "a,b,c\n"])
@pytest.mark.parametrize("marker", ["", "NaN", "NA", "n/a", "#N/A", "null", "-"])
def test_missing_values_keep_their_rows(read, header, marker):
    table = read(header + "?,?,3\n4,?,6\n7,8,?\n".replace("?", marker))
    expected = [[np.nan, np.nan, 3], [4, np.nan, 6], [7, 8, np.nan]]
    assert_array_equal(table.select([1, 2, 3])[1], expected)


def test_one_column_and_one_row(read):
    assert read("x\n1.5\n2\n").select("x")[1].tolist() == [[1.5], [2]]
    assert read("x\n1,5\n2,25\n3\n", decimal=",").select("x")[1].tolist() == [[1.5], [2.25], [3]]
    assert read("x\n1,5\n2,25\n3,5\n").select("x")[1].tolist() == [[1.5], [2.25], [3.5]]
    assert read("Run 7\nCh 1,Ch 2\n1,2").names == ("Ch 1", "Ch 2")
    assert read("a,b\n1,2").select("a,b")[1].tolist() == [[1, 2]]
    assert read("1,2").select("1,2")[1].tolist() == [[1, 2]]


@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_ambiguous_decimal_mark_is_rejected(read, mark, other):
    text = f"a;b\n1;998\n2;1{mark}234\n"
    with pytest.raises(ValueError, match=r"column 'b', row 3: '1.234' may be.*decimal=','"):
        read(text).select("b")
    assert read(text, decimal=mark).select("b")[1][1] == 1.234
    assert read(text, decimal=other).select("b")[1][1] == 1234
    assert read(text + f"3;0{mark}5\n").select("b")[1][1] == 1.234


@pytest.mark.parametrize("first", ["x,400,500", "0,1,2"])
def test_ambiguous_header_is_rejected(read, first):
    text = first + "\n0.5,1.5,2.5\n3.5,4.5,5.5\n"
    with pytest.raises(ValueError, match=r"row 1 .* may be names or data.*header=0"):
        read(text)
    assert read(text, header=1).names == tuple(first.split(","))
    assert len(read(text, header=1)) == 2
    assert len(read(text, header=0)) == 3


@pytest.mark.parametrize("row", range(3))
def test_word_among_numbers_is_never_skipped(read, row):
    lines = BODY.splitlines()
    lines[row] = "ERR,7"
    table = read("\n".join(["u,y", *lines]))
    assert len(table.select("y")[1]) == 3
    with pytest.raises(ValueError, match=f"log.csv: column 'u', row {row + 2}: 'ERR' is not a"):
        table.select("u")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (" \n\n", "it is empty"),
        ("u,y\n", "no rows of numbers"),
        (bytes(range(256)), "not text"),
        (b"\x1f\x8b\x08\x00\x01\x02\x03\x04abc", "damaged"),
        ("u,y\n1,2\n3\n5,6\n7,8\n", "row 3 has 1 cell, but the other rows have 2"),
        ("u,y\n1\n3,4\n5,6\n7,8\n", "row 2 has 1 cell"),
        ("u,y\n1,5,2\n3,4\n5,6\n7,8\n", "row 2 has 3 cells"),
        ("u,y\n1,2\n3,4\n5,6\n7,8,9\n", "row 5 has 3 cells"),
        ("u,y\n1,2\n3,4\n5,6\n7\n", "row 5 has 1 cell"),
        ("u,y\n1,5,2,5\n3,5,4,5\n", "row 1 has 2 names, but the rows below have 4 cells"),
        ("a b c\n1 2 3\n4   6\n7 8 9\n", "row 3 has 2 cells"),
        ("u,y,note\n1,2,\n3,5,4,\n5,6,\n", "row 3 has 4 cells"),
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(ValueError, match=f"log.csv: .*{message}"):
        read(content)


def test_missing_file(tmp_path):
    with pytest.raises(ValueError, match=r"cannot read .*gone\.csv"):
        read_table(tmp_path / "gone.csv")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16"))))
    table = read_table("-")
    assert table.source == "standard input"
    assert_array_equal(table.select("u,y")[1], VALUES)


def test_long_file_names_the_right_row(read):
    table = read("a,b\n" + "1,2\n" * 5_000 + "\n3,1_0\n" + "4,inf\n")
    with pytest.raises(ValueError, match="column 'b', row 5003: '1_0' is not a number"):
        table.select("a,b")


def test_huge_file_is_rejected_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.LIMITS["bytes"] + 1)  # Sparse: it takes no room.
    with pytest.raises(ValueError, match="limit of 2,000,000,000 bytes"):
        read_table(tmp_path / "huge.csv")


def test_too_many_rows_or_columns(read):
    with pytest.raises(ValueError, match="limit of 20,000,000 rows"):
        read("1\n" * 20_000_001)
    with pytest.raises(ValueError, match="limit of 10,000 columns"):
        read("1," * 1_000_000)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("cp1254", r"row 2 is not utf-8 text \(byte 0xfd\).*encoding="),
        ("utf-16-le", "no byte-order mark.*encoding='utf-16-le'"),
        ("utf-16-be", "no byte-order mark.*encoding='utf-16-be'"),
    ],
)
def test_undeclared_encoding_is_not_guessed(read, encoding, message):
    content = f"Run 7\nsıcaklık,y\n{BODY}".encode(encoding)
    with pytest.raises(ValueError, match=message):
        read(content)
    assert_array_equal(read(content, encoding=encoding).select("sıcaklık,y")[1], VALUES)


def test_byte_order_mark_overrides_encoding(read):
    assert read(f"µ,y\n{BODY}".encode("utf-8-sig"), encoding="cp1252").names == ("µ", "y")


@pytest.mark.parametrize("encoding", ["ansi-text", "hex", ""])
def test_unknown_encoding_is_rejected(read, encoding):
    with pytest.raises(ValueError, match="encoding must name a text encoding"):
        read(CLEAN, encoding=encoding)


@pytest.mark.parametrize("codec", [gzip, bz2, lzma, zstd])
def test_compressed_text(read, codec, monkeypatch):
    content = codec.compress(CLEAN.encode() + b"\n" * 1_000)
    assert_array_equal(read(content).select("u,y")[1], VALUES)
    with pytest.raises(ValueError, match="it is damaged"):
        read(content[:-10])
    monkeypatch.setitem(limits.LIMITS, "bytes", 1_000)
    with pytest.raises(ValueError, match="limit of 1,000 bytes"):
        read(content)


def test_preamble_limit_is_named(read):
    assert len(read("remark\n" * 9_999 + "1,2\n" * 10_000)) == 10_000
    with pytest.raises(ValueError, match="do not start within the limit of 10,000 rows"):
        read("remark\n" * 10_000 + "1,2\n" * 10_000)
