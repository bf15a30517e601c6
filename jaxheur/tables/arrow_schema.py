"""The duration columns of a Parquet file that pandas, Polars or Arrow wrote.

Parquet has no duration type. These writers store plain integers, and put the unit in an Arrow
schema in the file's metadata, which DuckDB does not read. The schema is a FlatBuffer.
"""

import base64
import struct

# Field indices and enumerations of Arrow's Message.fbs and Schema.fbs.
_MESSAGE_HEADER, _SCHEMA_FIELDS, _DURATION_UNIT = 2, 1, 0
_FIELD_NAME, _FIELD_TYPE_TAG, _FIELD_TYPE = 0, 2, 3
_DURATION_TAG = 18
_TIME_UNITS, _DEFAULT_TIME_UNIT = ("s", "ms", "us", "ns"), "ms"
_CONTINUATION_MARK = b"\xff\xff\xff\xff"


def read_duration_units(encoded_schema: bytes) -> dict[str, str]:
    """The unit of each duration column by name, from the value of the key 'ARROW:schema'."""
    buffer = base64.b64decode(encoded_schema).removeprefix(_CONTINUATION_MARK)[4:]

    def read(code: str, position: int) -> int:
        return struct.unpack_from(f"<{code}", buffer, position)[0]

    def follow(position: int) -> int:
        return position + read("I", position)

    def find_field(table: int, index: int) -> int:
        """The position of a table's field, or 0 if it has its default value."""
        vtable, slot = table - read("i", table), 4 + 2 * index
        offset = read("H", vtable + slot) if slot < read("H", vtable) else 0
        return offset and table + offset

    schema = follow(find_field(follow(0), _MESSAGE_HEADER))
    fields, units = follow(find_field(schema, _SCHEMA_FIELDS)), {}
    for number in range(1, read("I", fields) + 1):
        field = follow(fields + 4 * number)
        if read("B", find_field(field, _FIELD_TYPE_TAG)) == _DURATION_TAG:
            start = follow(find_field(field, _FIELD_NAME)) + 4
            name = buffer[start : start + read("I", start - 4)].decode()
            unit = find_field(follow(find_field(field, _FIELD_TYPE)), _DURATION_UNIT)
            units[name] = _TIME_UNITS[read("h", unit)] if unit else _DEFAULT_TIME_UNIT
    return units
