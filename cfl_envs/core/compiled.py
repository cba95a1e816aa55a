"""The project's numba settings, in one place."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _source_digest(package: str) -> str:
    folders = map(Path, getattr(sys.modules.get(package), "__path__", ()))
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]


def compiled(function: Function) -> Function:
    """Compile on first call and keep the machine code on disk.

    numba notices changes to the function's own file only, and would go on running an old version of a
    helper from another. It names its files after the function, so the name takes a hash of all the source.
    """
    for package in sorted({"cfl_envs", function.__module__.partition(".")[0]}):
        function.__qualname__ += f"_{_source_digest(package)}"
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
