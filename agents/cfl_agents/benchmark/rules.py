"""How each task is scored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

REQUIRED_SUCCESS = 0.9
"""Agents that succeed less often are ranked after all the others, whatever they cost."""


@dataclass(frozen=True)
class Rules:
    baseline: str
    cost: str
    """The column that ranks the agents that meet the target."""
    time_key: str
    """The `info` entry that `time_s` sums."""


RULES = {
    "topology": Rules(baseline="two-nearest", cost="energy_j", time_key="latency_s"),
    "uav": Rules(baseline="random", cost="time_s", time_key="time_s"),
}


def miss_cost(config: Mapping[str, Any]) -> float:
    """The step by which the return drops as soon as an episode misses its target, however narrowly."""
    return float(config["miss_penalty"]) if config.get("constraint") == "loss" else 0.0
