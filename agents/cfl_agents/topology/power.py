"""Agents that set their own powers, for the links of any selector."""

import pkgutil
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from cfl_agents.topology import AGENTS
from cfl_agents.topology.selector import LinkSelector
from cfl_envs.core.arrays import Array, Bools, Observation
from cfl_envs.core.errors import unknown_name


class PowerRule(LinkSelector):
    """Eq. 15: each link at the least power that meets the deadline. `selector` is a name or a class."""

    action_views = ("power",)

    def __init__(
        self, env: gym.Env[Any, Any], selector: str | Callable[..., LinkSelector] = "two-nearest"
    ) -> None:
        super().__init__(env)
        if isinstance(selector, str) and selector not in AGENTS:
            raise unknown_name("selector", selector, AGENTS)
        build = pkgutil.resolve_name(AGENTS[selector].path) if isinstance(selector, str) else selector
        self.selector: LinkSelector = build(env)

    def reset(self, seed: int | None = None) -> None:
        self.selector.reset(seed)

    def links(self, obs: Observation) -> Bools:
        return self.selector.links(obs)


class MaxPower(PowerRule):
    """The same links at the cap: they arrive sooner, and cost far more."""

    def act(self, obs: Observation) -> Array:
        links = self.links(obs)
        action: Array = self.view.encode_power((links | links.T) * self.config.max_power_w)
        return action
