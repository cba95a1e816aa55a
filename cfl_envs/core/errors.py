"""The error raised for a user's mistake."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A field, file, name or action is wrong. The message is one line and names the cause."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error that suggests the nearest known name, or lists them all if none is near."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"unknown {kind} {name!r}: {hint}")
