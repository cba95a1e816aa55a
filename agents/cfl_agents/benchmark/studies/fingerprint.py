"""A hash of what a policy or a field would do: its code, the values that code refers to, and its weights.

Users' code is followed function by function, so a comment or another policy in the same file changes
nothing. Installed libraries count by name alone; the manifest has their versions.
"""

import dis
import hashlib
import importlib.util
import random
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from cfl_envs.core.cache import content_digest
from cfl_envs.data import files

_SCALARS = (type(None), bool, int, float, complex, bytes, np.generic, type(...))
_WEIGHT_SUFFIXES = (
    *(".bin", ".ckpt", ".h5", ".joblib", ".keras", ".npy", ".npz", ".onnx", ".pickle", ".pkl", ".pt"),
    *(".pth", ".safetensors", ".zip", ".json", ".toml", ".yaml", ".yml"),
)
# What differs between processes or with use, yet is no part of a policy.
_IGNORED_TYPES = (gym.Env, np.random.Generator, np.random.RandomState, random.Random)
_IGNORED_MODULES = (
    "torch.optim",
    "stable_baselines3.common.distributions",
    "sb3_contrib.common.maskable.distributions",
)
_IGNORED_NAMES = {"__file__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")

_sources: dict[str, tuple[object, str]] = {}
"""Each module's file as first seen after its import: a later edit does not change what this process runs."""


class Fingerprint:
    """`digest` covers everything. `checks` has what must agree in another process: code and files."""

    def __init__(self, *subjects: Any, package: str = "") -> None:
        """`package` is followed as the user's own even if it is installed."""
        self.checks: dict[str, str] = {}
        self._package = package
        self._folders = [Path.cwd()]
        self._file_names: set[str] = set()
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}
        pending = list(subjects)
        while pending:
            parts = self._visit(pending.pop())
            self._hash.update(b"(%d)" % len(parts))
            pending += parts
        for name in sorted(self._file_names):
            if file := next((folder / name for folder in self._folders if _is_file(folder / name)), None):
                self.checks[name] = file_digest(file)
                self._hash.update(self.checks[name].encode())
        self.digest = self._hash.hexdigest()[:32]

    def _visit(self, subject: Any) -> list[Any]:
        """Hash what `subject` is by itself, and return its parts."""
        if isinstance(subject, str | PurePath):
            if str(subject).lower().endswith(_WEIGHT_SUFFIXES):  # it may be read only when the policy acts
                self._file_names.add(str(subject))
            return self._leaf(str(subject))
        if isinstance(subject, (*_SCALARS, gym.Space)):
            return self._leaf(subject)
        if type(subject) is tuple:
            return list(subject)
        if isinstance(subject, set | frozenset):
            return sorted(subject, key=repr)
        if id(subject) in self._seen:
            return self._leaf(self._seen[id(subject)][0])
        self._seen[id(subject)] = len(self._seen), subject
        if isinstance(subject, _IGNORED_TYPES) or type(subject).__module__.startswith(_IGNORED_MODULES):
            return []
        if isinstance(subject, ModuleType | BuiltinFunctionType):
            return self._leaf(subject.__name__)
        if isinstance(subject, FunctionType | type):
            return self._definition(subject)
        return self._data(subject)

    def _leaf(self, value: object) -> list[Any]:
        self._hash.update(content_digest(value).encode())
        return []

    def _data(self, subject: Any) -> list[Any]:
        torch = sys.modules.get("torch")
        if torch and isinstance(subject, torch.Tensor):
            dense = subject.detach().cpu().to_dense()
            return self._leaf((dense if dense.is_complex() else dense.double()).numpy())
        if torch and isinstance(subject, torch.jit.ScriptModule):
            return [getattr(subject, "code", ""), dict(subject.state_dict())]
        if torch and isinstance(subject, torch.nn.Module):  # SB3 switches `training` off when it first acts
            return [type(subject), vars(subject) | {"training": None}]
        if isinstance(subject, np.ndarray):
            return subject.tolist() if subject.dtype.hasobject and subject.ndim else self._leaf(subject)
        if type(subject) is list:
            return subject
        if type(subject) is dict:
            return list(subject.items())
        if isinstance(subject, MethodType):
            return [subject.__func__, subject.__self__]
        if isinstance(subject, property):
            return [subject.fget]
        if isinstance(subject, cached_property):
            return [subject.func]
        with suppress(Exception):  # an object can refuse these in any way; then its type stands for it
            if wrapped := getattr(subject, "__wrapped__", None):  # caches, numba, static and class methods
                return [wrapped]
            reduced = subject.__reduce_ex__(4)
            if isinstance(reduced, str):
                return [reduced]
            return [type(subject), *(list(part) if isinstance(part, Iterator) else part for part in reduced)]
        return [type(subject), dict(getattr(subject, "__dict__", {}))]

    def _definition(self, subject: FunctionType | type) -> list[Any]:
        name = f"{subject.__module__}:{subject.__qualname__}"
        self._leaf(name)
        if isinstance(subject, type):
            if not self._follows(subject.__module__):
                return []
            members = vars(subject).items()
            return [subject.__bases__, {key: value for key, value in members if _is_behaviour(key, value)}]
        if not self._follows(subject.__globals__.get("__name__") or "__main__"):
            return [vars(subject).get("__wrapped__")]
        codes = list(_nested(subject.__code__))
        steps = [
            (code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable, _constants(code))
            for code in codes
        ]
        line = f", line {subject.__code__.co_firstlineno}" if "<" in name else ""  # lambdas share a name
        self.checks.setdefault(name + line, content_digest(*steps))
        names = sorted({name for code in codes for name in code.co_names} - _IGNORED_NAMES)
        captured = []
        for cell in subject.__closure__ or ():
            with suppress(ValueError):  # not yet assigned
                captured.append(cell.cell_contents)
        scope = subject.__globals__
        used = [(name, scope[name]) for name in names if name in scope]
        modules = [value for _, value in used] + captured + self._imported(codes, scope.get("__package__"))
        defaults = subject.__defaults__, subject.__kwdefaults__
        return [steps, defaults, vars(subject), captured, used, self._members(modules, names)]

    def _imported(self, codes: list[CodeType], package: str | None) -> list[ModuleType]:
        """The user's modules that a function imports when it runs."""
        modules = []
        for code in codes:
            steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
            for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
                if step.opname == "IMPORT_NAME":
                    with suppress(Exception):  # an import that fails is the policy's own business
                        name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                        spec = importlib.util.find_spec(name.partition(".")[0])
                        if spec and not self._is_library(name, spec.origin):
                            modules.append(__import__(name, fromlist=members.argval or ()))
        return modules

    def _members(self, candidates: list[Any], names: list[str]) -> list[Any]:
        """What a function that uses these names may reach inside the user's modules."""
        members, modules = [], []
        for module in candidates:  # grows with the submodules found
            if isinstance(module, ModuleType) and module not in modules and self._follows(module.__name__):
                modules.append(module)
                found = [(name, vars(module)[name]) for name in names if name in vars(module)]
                members += found
                candidates += [value for _, value in found]
        return members

    def _follows(self, module_name: str) -> bool:
        module = sys.modules.get(module_name)
        origin = getattr(module, "__file__", None)
        if self._is_library(module_name, origin):
            return False
        if origin and module_name != "__main__" and Path(origin).is_file():
            spec = getattr(module, "__spec__", None)
            if origin not in _sources or _sources[origin][0] is not spec:
                _sources[origin] = spec, file_digest(Path(origin))
            self.checks[f"module {module_name}"] = _sources[origin][1]
        if origin and Path(origin).parent not in self._folders:
            self._folders.append(Path(origin).parent)
        return True

    def _is_library(self, module_name: str, origin: str | None) -> bool:
        top = module_name.partition(".")[0]
        if top in ("cfl_envs", "cfl_agents"):  # hashed whole, by their files
            return True
        if top in (self._package, "__main__"):
            return False
        if origin is None or origin in ("built-in", "frozen"):
            return top in sys.stdlib_module_names or _is_installed(
                getattr(sys.modules.get(top), "__file__", "")
            )
        return _is_installed(origin)


def file_digest(path: Path) -> str:
    return files.file_digest(path, max_bytes=sys.maxsize)


def _is_installed(origin: str | None) -> bool:
    if not origin:
        return False
    return "site-packages" in origin or "dist-packages" in origin or origin.startswith(_STANDARD_LIBRARY)


def _is_file(path: Path) -> bool:
    with suppress(OSError):  # any text may come here, however long
        return path.is_file()
    return False


def _is_behaviour(name: str, member: Any) -> bool:
    """Of a class's dunder members, only methods say what it does. The rest is bookkeeping."""
    return name not in _IGNORED_NAMES and (not name.startswith("__") or isinstance(member, FunctionType))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _constants(code: CodeType) -> list[Any]:
    """With sets sorted, since their order differs between processes."""
    plain = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
    return [sorted(each, key=repr) if isinstance(each, frozenset) else each for each in plain]
