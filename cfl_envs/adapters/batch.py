"""Many episodes side by side, each with its own stream of seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cfl_envs.adapters.episodes import (
    NOT_RUNNING,
    EpisodeNotRunning,
    checked_actions,
    checked_seed,
    episode_seed,
)
from cfl_envs.core.arrays import Ints
from cfl_envs.core.errors import InputError
from cfl_envs.core.simulator import Outcome, Simulator


class EpisodeBatch:
    """The bookkeeping that Gymnasium's and Stable-Baselines3's vector protocols share."""

    def __init__(self, simulator: Simulator, num_envs: int) -> None:
        self.simulator = simulator
        self.rows = np.arange(num_envs)
        self.running = np.zeros(num_envs, np.bool_)
        self._streams: dict[int, np.random.Generator] = {}

    def row_seeds(self, seed: int | Sequence[int | None] | None) -> list[int | None]:
        """One seed a row, from a list of them or from the first of a run."""
        if isinstance(seed, list | tuple | np.ndarray):
            if len(seed) != len(self.rows):
                raise InputError(f"seed has {len(seed)} entries, but there are {len(self.rows)} environments")
            return [checked_seed(entry) for entry in seed]
        first = checked_seed(seed)
        return [None if first is None else first + row for row in range(len(self.rows))]

    def reset(self, rows: Ints, seeds: Sequence[int | None] | None = None) -> None:
        """Restart `rows`. `seeds` has an entry for each row of the batch; None continues its stream."""
        chosen = []
        for row in rows.tolist():
            seed = seeds[row] if seeds else None
            if seed is not None or row not in self._streams:
                self._streams[row] = np.random.default_rng(seed)
            chosen.append(episode_seed(seed, self._streams[row]))
        self.running[rows] = False
        self.simulator.reset(rows, chosen)
        self.running[rows] = True

    def step(self, rows: Ints, actions: Any) -> Outcome:
        """Step `rows` with their entries of `actions`, which has one for every row of the batch."""
        stopped = rows[~self.running[rows]]
        if len(stopped):
            raise EpisodeNotRunning(f"environment {stopped[0]}: {NOT_RUNNING}")
        checked = checked_actions(self.simulator.action_space, actions, self.rows.shape)
        outcome = self.simulator.step(rows, checked if len(rows) == len(checked) else checked[rows])
        self.running[rows[outcome.terminated]] = False
        return outcome
