"""Opening a file, and handing it to the reader of its format."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from jaxheur.errors import ArgumentError, InputError, get_message_parts
from jaxheur.files import PathLike
from jaxheur.models.formatting import quote_text
from jaxheur.tables import arrays, recordings
from jaxheur.tables.decoding import check_encoding
from jaxheur.tables.limits import check_size
from jaxheur.tables.long_format import pivot_if_long
from jaxheur.tables.modelica import is_modelica_result
from jaxheur.tables.table import Table
from jaxheur.tables.text import read_text

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DECOMPRESSORS = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}


def read_table(
    path: PathLike,
    *,
    decimal: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read text, a spreadsheet, or a file of arrays or channels. '-' is standard input.

    The options are needed only where an error asks for them. `decimal` is '.' or ','. `sheet` is a
    sheet or a variable, by name or number. `header` is the row of names, or 0 if there is none.
    `encoding` is that of text with no byte-order mark, if it is not UTF-8.
    """
    if decimal not in (None, ".", ","):
        raise ArgumentError("decimal", f"must be a point or a comma, not {decimal!r}")
    if header is not None and header < 0:
        raise ArgumentError("header", f"must be a row number, or 0 for no header, not {header}")
    if encoding is not None:
        check_encoding(encoding)
    source = "standard input" if path == "-" else str(path)
    try:
        data = _decompress(_read_bytes(path))
        return pivot_if_long(_parse_content(source, data, decimal, sheet, header, encoding))
    except OSError as error:
        raise ValueError(f"cannot read {source}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{source}: ", *get_message_parts(error)) from None


def _read_bytes(path: PathLike) -> bytes:
    if path != "-":
        check_size(bytes=Path(path).stat().st_size)
    with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
        return _read_stream(file)


def _read_stream(file: IO[bytes] | io.BufferedIOBase) -> bytes:
    chunks, size = [], 0  # A pipe or a compressed stream has no size to check beforehand.
    while chunk := file.read(1 << 24):
        check_size(bytes=(size := size + len(chunk)))
        chunks.append(chunk)
    return b"".join(chunks)


def _decompress(data: bytes) -> bytes:
    for signature, open_stream in _DECOMPRESSORS.items():
        if re.match(signature, data):
            with _convert_library_errors(), open_stream(io.BytesIO(data)) as file:
                return _read_stream(file)
    return data


def _parse_content(
    source: str,
    data: bytes,
    decimal: str | None,
    sheet: str | int | None,
    header: int | None,
    encoding: str | None,
) -> Table:
    """The first bytes tell the format, as a pipe has no name and a name may be wrong."""
    with _convert_library_errors():
        if data.startswith(b"\x93NUMPY") or (data.startswith(_ZIP) and _is_numpy_archive(data)):
            return arrays.build_table(source, arrays.load_numpy(data), sheet)
        if data.startswith(b"PAR1") and b"\x00" in data:
            return arrays.build_table(source, arrays.load_parquet(data), sheet)
        if data.startswith(b"TDSm"):
            return recordings.read_tdms(source, data, sheet)
        if re.match(rb"(MDF {5}|UnFinMF )\d\.\d", data):
            return recordings.read_mdf(source, data)
        if data.startswith(b"ULog\x01\x12\x35"):
            return recordings.read_ulog(source, data)
        if is_modelica_result(data):
            return arrays.build_table(source, arrays.load_modelica(data), sheet)
        if _is_matlab(source, data):
            return arrays.build_table(source, arrays.load_matlab(data), sheet)
        if data.startswith((_ZIP, _OLD_EXCEL)):
            from jaxheur.tables.sheets import read_sheet

            return read_sheet(source, data, decimal, sheet, header)
    return read_text(source, data, decimal, header, encoding)


def _is_matlab(source: str, data: bytes) -> bool:
    # Some loggers still write version 4, which starts with no mark.
    version_4 = source.lower().endswith(".mat") and b"\x00" in data[:4]
    return version_4 or (data.startswith(b"MATLAB") and data[126:128] in (b"IM", b"MI"))


def _is_numpy_archive(data: bytes) -> bool:
    """Tell .npz from a spreadsheet, and reject either if it would unpack to too much."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(bytes=sum(member.file_size for member in archive.infolist()))
        return all(name.endswith(".npy") for name in archive.namelist())


@contextmanager
def _convert_library_errors() -> Iterator[None]:
    """Each library has its own errors for a damaged file, and few of them are ValueError."""
    try:
        yield
    except ValueError, MemoryError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        cause = quote_text(str(error) or type(error).__name__)
        raise ValueError(f"it is damaged, or of a kind that is not read: {cause}") from None
