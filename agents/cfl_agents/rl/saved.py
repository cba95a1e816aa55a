"""Stable-Baselines3 models, live or saved, as agents."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.save_util import load_from_zip_file

from cfl_agents.agent import Agent
from cfl_envs.core.arrays import Array, Observation
from cfl_envs.core.errors import InputError


@dataclass(frozen=True, eq=False)
class SavedModel:
    """What scoring needs of a model, in a form that can be sent to a worker. Calling it builds the agent."""

    policy: Any
    action_view: str | None = None
    """The view it was trained in, if the model has an `action_view` attribute to say so."""

    def __call__(self, env: gym.Env[Any, Any], deterministic: bool = True) -> Agent:
        if reason := self.misfit(env):
            raise InputError(f"the model does not fit this environment: {reason}")
        return ModelAgent(env, self, deterministic)

    def misfit(self, env: gym.Env[Any, Any]) -> str | None:
        """Why the model cannot act in `env`, or None if it can."""
        view = env.get_wrapper_attr("config").action
        if self.action_view not in (None, view):
            return f"it was trained with action={self.action_view!r}, not {view!r}"
        if self.policy.action_space != env.action_space:
            ours, theirs = _describe(self.policy.action_space), _describe(env.action_space)
            return f"it acts in {ours}, and action={view!r} needs {theirs}"
        ours, theirs = _describe(self.policy.observation_space), _describe(env.observation_space)
        return None if ours == theirs else f"it observes {ours}, and the environment gives {theirs}"

    def choose_view(self, envs: Mapping[str, gym.Env[Any, Any]], requested: str | None) -> str:
        """The view that the model was trained in. `envs` has one for each view, the likeliest first."""
        reasons = {view: self.misfit(env) for view, env in envs.items()}
        fitting = [view for view, reason in reasons.items() if reason is None]
        if not fitting:
            reason = reasons.get(self.action_view or "") or next(iter(reasons.values()))
            raise InputError(f"the model fits no action view of this environment: {reason}")
        if requested in fitting:
            return requested
        if len(fitting) > 1:
            raise InputError(
                f"the model fits {' and '.join(fitting)} alike: set action to the view it was trained in"
            )
        return fitting[0]


class ModelAgent(Agent):
    """Acts as the policy predicts. A maskable policy gets the masks and a recurrent one keeps its state."""

    def __init__(self, env: gym.Env[Any, Any], model: SavedModel, deterministic: bool) -> None:
        super().__init__(env)
        self.model = model
        self._deterministic = deterministic
        maskable = "action_masks" in inspect.signature(model.policy.predict).parameters
        self._masks = env.get_wrapper_attr("action_masks") if maskable else None
        self._state: Any = None

    def reset(self, seed: int | None = None) -> None:
        super().reset(seed)
        self._state = None

    def act(self, obs: Observation) -> Array:
        if self._deterministic:
            return self._predict(obs)
        with torch.random.fork_rng(devices=[]):  # SB3 samples from torch's global generator
            torch.default_generator.manual_seed(int(self.rng.integers(2**63)))
            return self._predict(obs)

    def _predict(self, obs: Observation) -> Array:
        masks = {"action_masks": self._masks()} if self._masks else {}
        action, self._state = self.model.policy.predict(
            obs, self._state, np.array([self._state is None]), self._deterministic, **masks
        )
        return np.asarray(action)


def load_model(source: Any) -> SavedModel:
    """From a model, its policy, or the path of its zip, which holds a pickle and so runs code."""
    if isinstance(source, SavedModel):
        return source
    if isinstance(source, str | os.PathLike):
        return _read_zip(Path(source))
    return SavedModel(getattr(source, "policy", source), getattr(source, "action_view", None))


def _read_zip(path: Path) -> SavedModel:
    """Build the policy alone: the zip does not name its algorithm, and `load` reseeds the global RNGs."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        data: Any
        data, parameters, _ = load_from_zip_file(path, device="cpu")
        arguments = data["policy_kwargs"] | ({"use_sde": True} if data.get("use_sde") else {})
        with torch.random.fork_rng(devices=[]):
            policy = data["policy_class"](
                data["observation_space"], data["action_space"], lambda _: 0.0, **arguments
            )
        policy.load_state_dict(parameters["policy"])
    except Exception as error:  # unpickling can raise anything
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be loaded as a Stable-Baselines3 model ({cause})") from error
    return SavedModel(policy, data.get("action_view"))


def _describe(space: gym.Space[Any]) -> str:
    if isinstance(space, gym.spaces.Dict):
        return ", ".join(f"{key} {list(space[key].shape or ())}" for key in sorted(space.spaces))
    choices = f" of up to {space.nvec.max()}" if isinstance(space, gym.spaces.MultiDiscrete) else ""
    return f"{type(space).__name__} {list(space.shape or ())}{choices}"
