"""A task as a native Stable-Baselines3 `VecEnv`."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from cfl_envs.adapters.batch import EpisodeBatch
from cfl_envs.adapters.episodes import build_simulator, checked_seed, row_info
from cfl_envs.adapters.rendering import Viewer
from cfl_envs.core.arrays import Array, Bools, Observation
from cfl_envs.core.errors import InputError
from cfl_envs.core.tasks import find_task


def make_sb3_vec_env(env_id: str, num_envs: int, seed: int | None = None, **fields: Any) -> "TaskVecEnv":
    """`num_envs` episodes in one batched simulator, for Stable-Baselines3. Row i starts from `seed + i`."""
    env = TaskVecEnv(find_task(env_id).name, num_envs, fields.pop("render_mode", None), fields)
    if seed is not None:
        env.seed(checked_seed(seed))
    return env


class TaskVecEnv(VecEnv):
    """Resets a row in the step that ends it, and reports `episode` in its info as `Monitor` does."""

    def __init__(self, task: str, num_envs: int, render_mode: str | None, fields: dict[str, Any]) -> None:
        self.task, self.render_mode = task, render_mode
        self._viewer = Viewer(task, render_mode, batched=True)
        self.simulator = build_simulator(task, num_envs, render_mode, fields)
        self.config, self.view = self.simulator.config, self.simulator.view
        super().__init__(num_envs, self.simulator.observation_space, self.simulator.action_space)
        self.metadata |= self._viewer.metadata
        self._batch = EpisodeBatch(self.simulator, num_envs)
        self._returns, self._lengths = np.zeros(num_envs), np.zeros(num_envs, np.int64)
        self._start_s = time.monotonic()

    def reset(self) -> Observation:
        self._batch.reset(self._batch.rows, self._batch.row_seeds(self._seeds))
        self._viewer.restart(self._batch.rows)
        self._reset_seeds()
        self._returns[:], self._lengths[:] = 0, 0
        return self.simulator.observe(self._batch.rows)

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        rows = self._batch.rows
        outcome = self._batch.step(rows, self._actions)
        self._returns += outcome.reward
        self._lengths += 1
        infos = [row_info(outcome, row) for row in range(self.num_envs)]
        ended = rows[outcome.terminated]
        if len(ended):
            final, elapsed_s = self.simulator.observe(ended), round(time.monotonic() - self._start_s, 6)
            for index, row in enumerate(ended):
                infos[row] |= {
                    "terminal_observation": {key: values[index] for key, values in final.items()},
                    "TimeLimit.truncated": False,
                    "episode": {"r": self._returns.item(row), "l": self._lengths.item(row), "t": elapsed_s},
                }
            self._returns[ended], self._lengths[ended] = 0, 0
            self._batch.reset(ended)
            self._viewer.restart(ended)
        return self.simulator.observe(rows), outcome.reward.astype(np.float32), outcome.terminated, infos

    def action_masks(self) -> Bools:
        return self.simulator.action_masks(self._batch.rows)

    def get_images(self) -> list[Array | None]:
        return [self._viewer.render(self.simulator, row) for row in range(self.num_envs)]

    def close(self) -> None:
        self._viewer.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise InputError(
            f"cannot set {attr_name!r}: the rows share one frozen config, so build a new environment"
        )

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method that returns an entry for each row, such as `action_masks`."""
        results = getattr(self, method_name)(*args, **kwargs)
        return [results[row] for row in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]
