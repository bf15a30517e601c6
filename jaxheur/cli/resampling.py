"""Resampling a record for a command, with an account of what was done."""

import numpy as np

from jaxheur.cli.console import Printer
from jaxheur.cli.errors import add_error_context
from jaxheur.cli.records import Record, name_columns
from jaxheur.errors import InputError, Option
from jaxheur.models.data import Data
from jaxheur.models.formatting import format_count
from jaxheur.models.outliers import find_glitches, remove_masked, remove_sentinels
from jaxheur.models.resampling import resample_signals


def resample_record(record: Record, period: float, printer: Printer) -> Record:
    if record.time is None:
        raise InputError(
            f"{record.source}: ",
            Option("resample"),
            " needs a time column; name it with ",
            Option("time"),
        )
    # Interpolation would spread a faulty value, and hide it from the later checks.
    inputs, input_notes = remove_sentinels(_stack_columns(record.inputs, record), record.rows)
    outputs, output_notes = remove_sentinels(_stack_columns(record.outputs, record), record.rows)
    glitch_notes = ()
    if outputs.names:
        glitches = find_glitches(inputs.values, outputs.values)
        outputs, glitch_notes = remove_masked(outputs, glitches, "outlier", record.rows)
    with add_error_context(record.source):
        result = resample_signals(record.time, inputs.values, outputs.values, period)

    held = [
        repr(name) for name, is_held in zip(inputs.names, result.is_held, strict=True) if is_held
    ]
    summary = (
        f"Resampled {format_count(len(record.rows), 'row')} to {len(result.time):,}, "
        f"{period:g} s apart" + (f", holding the steps of {', '.join(held)}." if held else ".")
    )
    printer(" ".join([summary, *input_notes, *output_notes, *glitch_notes]))
    return record._replace(
        rows=record.rows[result.source_indices],
        inputs=name_columns(inputs.names, result.inputs),
        outputs=name_columns(outputs.names, result.outputs),
        time=result.time,
        is_resampled=True,
    )


def _stack_columns(columns: dict[str, np.ndarray], record: Record) -> Data:
    values = np.array([*columns.values()]).reshape(len(columns), len(record.rows))
    return Data(tuple(columns), values.T)
