"""Reading a table from the arrays of a MATLAB, NumPy or Parquet file."""

import io
import math
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from jaxheur.errors import Option
from jaxheur.extras import require
from jaxheur.models.formatting import format_list, quote_text
from jaxheur.tables.arrow_schema import read_duration_units
from jaxheur.tables.columns import ArrayColumns
from jaxheur.tables.limits import check_size
from jaxheur.tables.modelica import unpack_result
from jaxheur.tables.names import clean_name, select_name
from jaxheur.tables.period import Setting, find_stated_period
from jaxheur.tables.table import Table

Variables = dict[str, np.ndarray]

_HDF5_VERSION_MARKS = (b"\x00\x02IM", b"\x02\x00MI")  # in each byte order
_NUMERIC_CLASS = re.compile(rb"double|single|logical|u?int\d+")
_CONVENTIONAL_UNITS = {"Ts": "s", "dt": "s", "fs": "Hz", "Fs": "Hz"}
# By default DuckDB downloads an extension when a query needs one.
_DUCKDB_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


def load_numpy(data: bytes) -> Variables:
    loaded = np.load(io.BytesIO(data), allow_pickle=False)
    return dict(_flatten_variables("", loaded if isinstance(loaded, np.ndarray) else dict(loaded)))


def load_matlab(data: bytes) -> Variables:
    from scipy.io import loadmat

    if data.startswith(b"MATLAB") and data[124:128] in _HDF5_VERSION_MARKS:
        return _load_matlab_hdf5(data)
    check_size(cells=_count_matlab_cells(data))
    loaded = loadmat(io.BytesIO(data), simplify_cells=True)
    return dict(_flatten_variables("", {k: v for k, v in loaded.items() if not k.startswith("__")}))


def _load_matlab_hdf5(data: bytes) -> Variables:
    """Version 7.3 is HDF5, with a group for each struct and each matrix transposed."""
    h5py = require("h5py", "mat73")
    with h5py.File(io.BytesIO(data)) as file:
        paths: list[str] = []
        file.visit(paths.append)  # It follows no link to another file.
        nodes = {path: file[path] for path in paths if not path.startswith("#")}
        nodes = {path: node for path, node in nodes.items() if isinstance(node, h5py.Dataset)}
        check_size(cells=sum(node.size for node in nodes.values()))
        variables = {}
        for path, node in nodes.items():
            # Text, objects and the shapes of empty matrices are stored as integers too.
            is_numeric = _NUMERIC_CLASS.fullmatch(np.bytes_(node.attrs.get("MATLAB_class", b"")))
            is_numeric = is_numeric and "MATLAB_empty" not in node.attrs
            values = node[()].T.squeeze() if is_numeric else np.empty((), object)
            variables[path.replace("/", ".")] = values
    return variables


def load_modelica(data: bytes) -> Variables:
    from scipy.io import loadmat

    return unpack_result(loadmat(io.BytesIO(data), chars_as_strings=False))


def _count_matlab_cells(data: bytes) -> int:
    """The size of all variables, from their headers alone."""
    from scipy.io.matlab import matfile_version, varmats_from_mat, whosmat

    file = io.BytesIO(data)
    is_version_4 = matfile_version(file)[0] == 0
    cell_count = 0
    for part in [file] if is_version_4 else [part for _, part in varmats_from_mat(file)]:
        with suppress(TypeError):  # The header of an object, such as a string, has no shape.
            cell_count += sum(math.prod(shape) for _, shape, _ in whosmat(part))
    return cell_count


def load_parquet(data: bytes) -> Variables:
    import duckdb

    # DuckDB reads from a path only, and would take brackets in the user's path for a pattern.
    with (
        tempfile.TemporaryDirectory() as directory,
        duckdb.connect(config=_DUCKDB_CONFIG) as database,
    ):
        path = Path(directory, "table.parquet")
        path.write_bytes(data)
        table = database.read_parquet(str(path))
        check_size(rows=table.shape[0], columns=table.shape[1])
        variables: Variables = {
            name: np.ma.asarray(column) for name, column in table.fetchnumpy().items()
        }
        query = "select value from parquet_kv_metadata(?) where key = 'ARROW:schema'"
        schemas = database.execute(query, [str(path)]).fetchall()
    for (schema,) in schemas:
        for name, unit in read_duration_units(schema).items():
            variables[name] = variables[name].astype(f"timedelta64[{unit}]")
    return variables


def build_table(
    source: str,
    variables: Variables,
    sheet: str | int | None,
    units: Mapping[str, str] | None = None,
) -> Table:
    """The longest variables side by side, or those that go with the one named by `sheet`."""
    matrices = {
        name: _orient_matrix(a) for name, a in variables.items() if a.ndim in (1, 2) and a.size
    }
    if not matrices:
        raise ValueError("it has no vector or matrix with values in it")
    longest = max(matrices, key=lambda name: len(matrices[name]))
    reference = longest if sheet is None else select_name(sheet, list(matrices), "variable")
    length, width = matrices[reference].shape
    used = {name: matrix for name, matrix in matrices.items() if len(matrix) == length}
    if sheet is not None and width > 1:
        used = {reference: matrices[reference]}
    check_size(rows=length, columns=sum(matrix.shape[1] for matrix in used.values()))

    names: list[str] = []
    for name, matrix in used.items():
        prefix, numbers = f"{name}_" if len(used) > 1 else "", range(1, matrix.shape[1] + 1)
        names += [name] if name and len(numbers) == 1 else [f"{prefix}{n}" for n in numbers]
    notes = [f"variable {quote_text(reference)}"] if reference and len(used) == 1 else []
    if any(used[name].shape != variables[name].shape for name in used if variables[name].ndim == 2):
        notes.append("one sample in each column of the file")
    columns = [column for matrix in used.values() for column in matrix.T]
    advice = ()
    if others := [quote_text(name) for name in variables if name not in used]:
        notes.append(f"skipped {format_list(others, 10)}")
        advice = (f" ({notes[-1]}; ", Option("sheet"), " reads another variable)")
    return Table(
        source,
        names=tuple(map(clean_name, names)),
        units=tuple(
            (units or {}).get(name) or _get_duration_unit(column)
            for name, column in zip(names, columns, strict=True)
        ),
        rows=np.arange(1, length + 1),
        columns=ArrayColumns(columns),
        notes=tuple(notes),
        advice=advice,
        stated_period=find_stated_period(_collect_scalars(variables), "."),
    )


def _collect_scalars(variables: Variables) -> Iterator[Setting]:
    for name, array in variables.items():
        if array.size == 1 and array.dtype.kind in "iuf":
            key = name.rpartition(".")[2]
            yield Setting(0, key, [f"{array.item()} {_CONVENTIONAL_UNITS.get(key, '')}"])


def _get_duration_unit(column: np.ndarray) -> str:
    return np.datetime_data(column.dtype)[0] if column.dtype.kind == "m" else ""


def _flatten_variables(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    """Each array in nested structures, named as in 'log.speed'."""
    if type(value).__name__ == "MatlabOpaque":  # Its fields are handles, not data.
        value = None
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flatten_variables(f"{name}.{key}" if name else key, item)
    else:
        is_numeric = isinstance(value, np.ndarray | int | float)
        yield name, np.asanyarray(value) if is_numeric else np.empty((), object)


def _orient_matrix(array: np.ndarray) -> np.ndarray:
    """One row for each sample. A few very long rows are signals, not samples."""
    if array.ndim == 1:
        return array[:, None]
    return array.T if array.shape[1] >= max(50, 10 * len(array)) else array
