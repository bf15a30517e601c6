"""Reading TDMS, MDF and ULog files, in which each channel may have its own times."""

import io
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np

from jaxheur.extras import require
from jaxheur.models.formatting import format_list, quote_text
from jaxheur.models.labels import Label
from jaxheur.models.time_column import is_named_as_time
from jaxheur.tables.arrays import build_table
from jaxheur.tables.columns import Series, SeriesColumns
from jaxheur.tables.limits import check_size
from jaxheur.tables.names import clean_name
from jaxheur.tables.table import Table

_MDF_TIME_SYNC = 1  # A group's master channel may also be an angle, a distance or an index.
_TIME_DECIMALS = 12  # Channels at different rates share a row despite floating-point rounding.


class _Channel(NamedTuple):
    group: str
    name: str
    unit: str
    seconds: np.ndarray | None
    values: np.ndarray


def read_tdms(source: str, data: bytes, sheet: str | int | None) -> Table:
    file = require("nptdms", "tdms").TdmsFile.read(io.BytesIO(data))
    stored = [channel for group in file.groups() for channel in group.channels() if len(channel)]
    starts = [c.properties["wf_start_time"] for c in stored if "wf_start_time" in c.properties]
    origin = min(starts, default=None)
    channels = [
        _Channel(
            channel.group_name,
            channel.name,
            str(channel.properties.get("unit_string", "")),
            _build_waveform_time(channel.properties, len(channel), origin),
            channel[:],
        )
        for channel in stored
    ]
    # A channel that holds the time overrides wf_increment, which may be a default of 1.
    has_time_channel = any(
        is_named_as_time(Label(channel.name)) or channel.values.dtype.kind == "M"
        for channel in channels
    )
    if not has_time_channel and any(channel.seconds is not None for channel in channels):
        return _merge_channels(source, channels)
    names = _name_channels(channels)
    variables = {name: channel.values for name, channel in zip(names, channels, strict=True)}
    units = {name: channel.unit for name, channel in zip(names, channels, strict=True)}
    return build_table(source, variables, sheet, units)


def _build_waveform_time(
    properties: dict[str, Any], length: int, origin: np.datetime64 | None
) -> np.ndarray | None:
    if "wf_increment" not in properties or properties.get("wf_xunit_string", "s") not in ("s", ""):
        return None
    offset = properties.get("wf_start_offset", 0.0)
    if "wf_start_time" in properties:
        offset += (properties["wf_start_time"] - origin) / np.timedelta64(1, "s")
    return offset + properties["wf_increment"] * np.arange(length)


def read_mdf(source: str, data: bytes) -> Table:
    channels = []
    with require("asammdf", "mdf").MDF(io.BytesIO(data)) as file:
        for index, group in enumerate(file.groups):
            master = file.masters_db.get(index)
            is_timed = master is not None and (
                getattr(group.channels[master], "sync_type", _MDF_TIME_SYNC) == _MDF_TIME_SYNC
            )
            check_size(rows=group.channel_group.cycles_nr, columns=len(group.channels))
            selection = [(None, index, i) for i in range(len(group.channels)) if i != master]
            signals = file.select(
                selection, copy_master=False, ignore_value2text_conversions=True, validate=True
            )
            channels += [
                _Channel(
                    str(index + 1), s.name, s.unit, s.timestamps if is_timed else None, s.samples
                )
                for s in signals
            ]
    return _merge_channels(source, channels)


def read_ulog(source: str, data: bytes) -> Table:
    with redirect_stdout(io.StringIO()):  # It prints warnings, which would end up in a CSV.
        log = require("pyulog", "ulog").ULog(io.BytesIO(data))
    channels = []
    for topic in log.data_list:
        prefix = topic.name + (f"_{topic.multi_id}" if topic.multi_id else "")
        seconds = topic.data["timestamp"] / 1e6
        channels += [
            _Channel("", f"{prefix}.{field}", "", seconds, values)
            for field, values in topic.data.items()
            if field != "timestamp" and "_padding" not in field
        ]
    notes = ["parts of the file are corrupt, and were skipped"] if log.file_corruption else []
    return _merge_channels(source, channels, notes)


def _name_channels(channels: Sequence[_Channel]) -> list[str]:
    """A name that several groups use gets its group in front."""
    counts = Counter(channel.name for channel in channels)
    return [clean_name(c.name if counts[c.name] == 1 else f"{c.group}.{c.name}") for c in channels]


def _merge_channels(source: str, channels: Sequence[_Channel], notes: Sequence[str] = ()) -> Table:
    """A row for each time at which any channel has a value."""
    used, skipped, clocks = [], [], {}
    for name, channel in zip(_name_channels(channels), channels, strict=True):
        values = channel.values
        if (
            channel.seconds is None
            or values.dtype.kind not in "biuf"
            or values.ndim != 1
            or not len(values)
        ):
            skipped.append(quote_text(name))
            continue
        used.append((name, channel))
        if id(channel.seconds) not in clocks:  # A group's channels share one array.
            clocks[id(channel.seconds)] = np.round(channel.seconds, _TIME_DECIMALS)
    if not used:
        raise ValueError("it has no channel of numbers over time")
    times = np.unique(np.concatenate([*clocks.values()]))
    check_size(rows=len(times))
    rows = {key: np.searchsorted(times, seconds) for key, seconds in clocks.items()}
    if skipped:
        notes = [*notes, f"skipped {format_list(skipped, 10)} (not numbers over time)"]
    return Table(
        source,
        names=("time", *(name for name, _ in used)),
        units=("s", *(channel.unit for _, channel in used)),
        rows=np.arange(1, len(times) + 1),
        columns=SeriesColumns(times, [Series(rows[id(c.seconds)], c.values) for _, c in used]),
        notes=tuple(notes),
    )
