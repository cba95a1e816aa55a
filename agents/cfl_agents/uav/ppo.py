"""The graph policy, trained by PPO alone. docs/training.md has the command that made its weights."""

from pathlib import Path
from typing import Any

import gymnasium as gym

from cfl_agents.rl.players import PoiPlayer, Weights

SHIPPED_WEIGHTS = Path(__file__).with_name("ppo.npz")


class Ppo(PoiPlayer):
    """`weights` is the weights.npz of a `cfl train ppo uav` run."""

    def __init__(
        self, env: gym.Env[Any, Any], weights: Weights = SHIPPED_WEIGHTS, deterministic: bool = False
    ) -> None:
        super().__init__(env, weights, deterministic)
