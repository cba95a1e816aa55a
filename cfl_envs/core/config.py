"""Frozen, validated configs built from flat keyword arguments."""

import reprlib
from typing import Any, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from cfl_envs.core.errors import InputError, unknown_name


class Config(BaseModel):
    """Base of the task configs.

    A field whose default follows other fields is filled in by the task's `resolve`, which asks `is_set`
    to respect the user's own value. Passing None for such a field leaves it unset.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    def __init__(self, /, **fields: Any) -> None:
        known = type(self).model_fields
        given = {}
        for name, value in fields.items():
            if name not in known:
                raise unknown_name("field", name, known)
            if isinstance(value, np.generic):
                value = value.item()
            if isinstance(value, bool) and known[name].annotation is not bool:
                raise InputError(f"{name}={value}: this field is not a switch")
            if value is not None or type(None) in get_args(known[name].annotation):
                given[name] = value
        try:
            super().__init__(**given)
        except ValidationError as error:
            raise InputError(_describe(error, given)) from None

    def is_set(self, name: str) -> bool:
        """Whether the field was given, rather than left at its default."""
        return name in self.model_fields_set

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed. Fields that follow them are not resolved again."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def with_defaults(self, **defaults: Any) -> Self:
        """A copy in which those of `defaults` that are still unset take the values given."""
        return self.replace(**{name: value for name, value in defaults.items() if not self.is_set(name)})

    def to_fields(self) -> dict[str, Any]:
        """Every field, as keyword arguments that build the same environment with nothing left to resolve."""
        return dict(self)


def _describe(error: ValidationError, fields: dict[str, Any]) -> str:
    reasons: dict[str, list[str]] = {}
    for problem in error.errors():
        name = str(problem["loc"][0]) if problem["loc"] else ""
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        reasons.setdefault(name, []).append(reason)
    return "; ".join(
        (f"{name}={reprlib.repr(fields.get(name))}: " if name else "") + " or ".join(dict.fromkeys(texts))
        for name, texts in reasons.items()
    )
