"""Gymnasium environments for federated learning over wireless networks."""

import pkgutil
from typing import Any

import gymnasium

from cfl_envs.core.errors import InputError
from cfl_envs.core.tasks import TASKS

# Imported on first use, so that registering the environments stays cheap.
_LAZY = {
    "make_sb3_vec_env": "cfl_envs.adapters.sb3",
    "parallel_env": "cfl_envs.adapters.pettingzoo",
    "read_sites": "cfl_envs.data.sites",
    "read_trace": "cfl_envs.data.traces",
}
__all__ = ["InputError", *_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_LAZY[name]}:{name}")


for _task in TASKS:
    gymnasium.register(
        _task.env_id,
        entry_point="cfl_envs.adapters.gymnasium:TaskEnv",
        vector_entry_point="cfl_envs.adapters.vector:TaskVectorEnv",
        kwargs={"task": _task.name},
    )
