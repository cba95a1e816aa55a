"""Reference agents and scoring."""

import pkgutil
from typing import Any

# Imported on first use, so that `cfl --help` and worker processes start quickly.
_LAZY = {
    "Agent": "cfl_agents.agent",
    "GraphPolicy": "cfl_agents.rl.policy",
    "animate": "cfl_agents.benchmark.animation",
    "evaluate": "cfl_agents.benchmark.evaluation",
    "load_results": "cfl_agents.benchmark.studies.results",
    "make_agent": "cfl_agents.registry",
    "to_graph": "cfl_agents.rl.geometric",
    "record_episode": "cfl_agents.benchmark.records",
    "run_study": "cfl_agents.benchmark.studies.run",
}
__all__ = [*_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_LAZY[name]}:{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
