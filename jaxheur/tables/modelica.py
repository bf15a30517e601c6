"""The variables of a Modelica result, which is a MAT file with an index of names."""

from collections.abc import Mapping

import numpy as np

_ABSCISSA, _PARAMETERS, _TRAJECTORIES = 0, 1, 2  # The first column of dataInfo.


def is_modelica_result(data: bytes) -> bool:
    return data[20:27] == b"Aclass\0"  # The first matrix's name follows five 32-bit integers.


def unpack_result(matrices: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each variable over time. `matrices` hold text as arrays of single characters."""
    is_transposed = "binTrans" in _join_characters(matrices["Aclass"])
    matrices = {name: a.T if is_transposed else a for name, a in matrices.items()}
    if "dataInfo" not in matrices:  # Version 1.0 has one column for each name.
        return dict(zip(_join_characters(matrices["names"]), matrices["data"].T, strict=True))
    trajectories = matrices[f"data_{_TRAJECTORIES}"]
    # An event is stored twice, with the values before it and after it.
    trajectories = trajectories[np.r_[np.diff(trajectories[:, 0]) != 0, True]]
    variables = {}
    names, index = _join_characters(matrices["name"]), matrices["dataInfo"][:, :2].astype(int)
    for name, (block, column) in zip(names, index.tolist(), strict=True):
        if block == _PARAMETERS:
            values = np.broadcast_to(matrices["data_1"][0, abs(column) - 1], len(trajectories))
        elif block in (_ABSCISSA, _TRAJECTORIES):
            values = trajectories[:, abs(column) - 1]
        else:
            continue
        # A negative column number marks an alias of opposite sign.
        variables[name] = -values if column < 0 else values
    return variables


def _join_characters(matrix: np.ndarray) -> list[str]:
    return ["".join(row).strip("\0 ") for row in matrix.tolist()]
