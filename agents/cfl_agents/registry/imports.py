"""Users' own code, named as `module:callable`."""

import importlib
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from cfl_envs.core.errors import InputError

_REFERENCE = re.compile(r"(?P<module>[^\W\d][\w.]*|.+\.py):(?P<name>[^\W\d][\w.]*)")

USER_FOLDERS: list[str] = []
"""The folders that were made importable for users' modules. Workers need them too."""


def is_reference(text: str) -> bool:
    """Whether `text` reads as `module:callable` or `file.py:callable`."""
    return _REFERENCE.fullmatch(text) is not None


def allow_imports_from(folder: Path) -> None:
    for folders in (sys.path, USER_FOLDERS):
        if str(folder.absolute()) not in folders:
            folders.insert(0, str(folder.absolute()))


def import_reference(text: str) -> Any:
    """The object that `text` names. The current folder is importable, as under `python -m`."""
    match = _REFERENCE.fullmatch(text)
    if match is None:
        raise InputError(f"{text!r}: write your own code as module:callable")
    module = match["module"]
    file = Path(module) if module.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{file}: no such file")
    allow_imports_from(file.parent if file else Path.cwd())
    importlib.invalidate_caches()
    try:
        loaded = importlib.import_module(file.stem if file else module)
        found = pkgutil.resolve_name(f"{loaded.__name__}:{match['name']}")
    except Exception as error:  # importing runs the user's code
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot import {text!r}: {type(error).__name__}: {cause}") from error
    if file and not file.samefile(loaded.__file__ or "."):
        raise InputError(
            f"{file}: the module name {file.stem!r} is taken by {loaded.__file__}; rename the file"
        )
    return found
