"""The project's numba settings, in one place."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first call and keep the machine code on disk."""
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy")(function))
    except RuntimeError:  # neither the install folder nor the user's cache folder is writable
        return cast(Function, numba.njit(error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """A small helper of compiled loops, merged into each caller."""
    return cast(Function, numba.njit(error_model="numpy", forceinline=True)(function))


def formula(function: Function) -> Function:
    """Plain NumPy when called from Python, and compiled when called from compiled code."""
    return cast(Function, register_jitable(error_model="numpy")(function))
