"""The library's errors in the command line's terms: with flags, and with the names of files."""

from collections.abc import Iterator
from contextlib import contextmanager

from jaxheur.errors import ArgumentError, InputError, Option, SamplingError, get_message_parts

# The library's parameters that a flag of the same name sets directly.
_FORWARDED_PARAMETERS = (
    "max_cost",
    "max_error",
    "neurons",
    "effort",
    "warmup",
    "point",
    "resample",
)
_RENAMED_FLAGS = {Option("self_test", False): "--no-self-test", Option("inputs"): "--vectors"}


def format_error(error: ValueError) -> str:
    if isinstance(error, ArgumentError) and error.parameter == "encoding":
        error = InputError(Option(error.parameter), f" {error.problem}")
    return InputError(*get_message_parts(error)).format_message(_format_flag)


@contextmanager
def add_error_context(*sources: str) -> Iterator[None]:
    """Name the flag that an error is about, or else the files `sources`."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, ArgumentError) and error.parameter in _FORWARDED_PARAMETERS:
            raise InputError(Option(error.parameter), f" {error.problem}") from None
        parts = get_message_parts(error)
        if isinstance(error, SamplingError):
            parts += (".\n",)
            if error.suggested_period:
                option = Option("resample", f"{error.suggested_period:.9g}")
                parts += ("Put it on an even grid with ", option, ". ")
            parts += (
                "If only the timestamps are at fault, ignore them with ",
                Option("time", "none"),
            )
        if not any(f"{source}:" in str(error) or f" {source}" in str(error) for source in sources):
            parts = (f"{', '.join(sources)}: ", *parts)
        raise InputError(*parts) from None


def _format_flag(option: Option) -> str:
    flag = _RENAMED_FLAGS.get(option, f"--{option.name.replace('_', '-')}")
    if option.value is None or isinstance(option.value, bool):
        return flag
    return f"{flag} {option.value!r}" if " " in str(option.value) else f"{flag} {option.value}"
