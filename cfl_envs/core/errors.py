"""The error raised for a user's mistake."""

import difflib
from collections.abc import Iterable
from numbers import Integral


class InputError(ValueError):
    """A field, file, name or action is wrong. The message is one line and names the cause."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error that suggests the nearest known name, or lists them all if none is near."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"unknown {kind} {name!r}: {hint}")


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if (
        isinstance(value, Integral)
        and not isinstance(value, bool)
        and least <= int(value) <= (most or int(value))
    ):
        return int(value)
    span = f"from {least:,} to {most:,}" if most else f"of at least {least:,}"
    raise InputError(f"{name}={value!r}: should be a whole number {span}")
