"""Learned link selectors. They are trained on torch-geometric, and act in compiled code without torch."""

import pkgutil
from typing import Any

_LAZY = {
    "LocalGnn": "cfl_agents.topology.gnn.local",
    "train_gnn": "cfl_agents.topology.gnn.paper_training",
    "train_gnn_tree": "cfl_agents.topology.gnn.tree_training",
}
__all__ = [*_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_LAZY[name]}:{name}")
