"""Errors that refer to a caller's options, so that each interface can spell them its own way."""

from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    """A parameter that an error message advises the user to set, perhaps to a given value."""

    name: str
    value: str | int | None = None
    is_positional: bool = False  # Python takes the value with no keyword.

    def __str__(self) -> str:
        keyword = "" if self.is_positional else f"{self.name}="
        return keyword + ("" if self.value is None else repr(self.value))


type MessagePart = str | Option


class InputError(ValueError):
    """Bad input. The arguments are the consecutive parts of the message: text and `Option`s."""

    def format_message(self, format_option: Callable[[Option], str]) -> str:
        return "".join(format_option(p) if isinstance(p, Option) else p for p in self.args)

    def __str__(self) -> str:
        return self.format_message(str)


class ArgumentError(InputError):
    """An argument has an invalid value. The message starts with the parameter's name."""

    def __init__(self, parameter: str, problem: str) -> None:
        super().__init__(parameter, problem)
        self.parameter, self.problem = parameter, problem

    def format_message(self, format_option: Callable[[Option], str]) -> str:
        return f"{self.parameter} {self.problem}"


class SamplingError(InputError):
    """The timestamps do not show the expected, constant sample period."""

    def __init__(self, *parts: MessagePart, suggested_period: float | None = None) -> None:
        super().__init__(*parts)
        self.suggested_period = suggested_period  # in seconds, to resample the record to


def get_message_parts(error: Exception) -> tuple[MessagePart, ...]:
    """The parts of any error's message, from which to build an `InputError` with more context."""
    has_parts = isinstance(error, InputError) and not isinstance(error, ArgumentError)
    return error.args if has_parts else (str(error),)
