"""The native vector environments against Gymnasium's and Stable-Baselines3's loops over single ones."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_util import make_vec_env

from cfl_envs import InputError, make_sb3_vec_env

TOPOLOGY, UAV = "cfl_envs:CFLTopology-v0", "cfl_envs:UAVCollection-v0"
SHORT = {"rounds": 4, "loss_target": 2.2}
cases = pytest.mark.parametrize(
    ("env_id", "fields"),
    [
        (TOPOLOGY, SHORT | {"eval_every": 3}),
        (TOPOLOGY, SHORT | {"preset": "fast", "action": "nearest", "fading": "rayleigh"}),
        (TOPOLOGY, {"rounds": 9, "loss_target": 1, "learning_rate": 12}),  # rows diverge at different times
        (TOPOLOGY, {"rounds": 3, "preset": "radio", "action": "power"}),
        (UAV, {"loss_target": 1.9}),
    ],
)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert set(ours) == set(theirs)
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, tuple | list) or getattr(theirs, "dtype", None) == np.dtype(object):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@cases
@pytest.mark.parametrize("mode", AutoresetMode)
def test_rows_equal_single_environments(env_id, fields, mode):
    ours = gym.make_vec(env_id, 3, autoreset_mode=mode, **fields)
    theirs = gym.make_vec(env_id, 3, "sync", {"autoreset_mode": mode}, **fields)
    assert ours.metadata["autoreset_mode"] is mode
    assert_same(ours.reset(seed=4), theirs.reset(seed=4))
    ours.action_space.seed(0)
    ends = 0
    for step in range(24):
        actions = ours.action_space.sample()
        result = ours.step(actions)
        assert_same(result, theirs.step(actions))
        assert result[0] in ours.observation_space
        ends += result[2].sum()
        mask = result[2] & (mode is AutoresetMode.DISABLED) | np.array([False, step == 1, False])
        if mask.any():
            seeds = [None, 77, None] if step == 1 else None
            assert_same(*(envs.reset(seed=seeds, options={"reset_mask": mask}) for envs in (ours, theirs)))
    assert ends >= 3


@cases
def test_the_sb3_env_equals_monitored_single_environments(env_id, fields):
    ours, theirs = (
        make_sb3_vec_env(env_id, 3, seed=4, **fields),
        make_vec_env(lambda: gym.make(env_id, **fields), 3, seed=4),
    )
    assert_same(ours.reset(), dict(theirs.reset()))
    ours.action_space.seed(0)
    for _ in range(20):
        actions = np.array([ours.action_space.sample() for _ in range(3)])
        mine, other = ours.step(actions), theirs.step(actions)
        for info, expected in zip(mine[3], other[3], strict=True):
            assert info.pop("TimeLimit.truncated", False) is expected.pop("TimeLimit.truncated")
            episode, monitored = info.pop("episode", {}), expected.pop("episode", {})
            assert [episode.get(key) for key in "rl"] == pytest.approx(
                [monitored.get(key) for key in "rl"], abs=1e-6
            )
        assert_same(mine, other)


def test_mistakes_leave_every_row_as_it_was():
    envs, twin = (
        gym.make_vec(TOPOLOGY, 2, autoreset_mode="Disabled", preset="radio", rounds=1) for _ in range(2)
    )
    actions = np.ones((2, 28))
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(actions)
    envs.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(InputError, match=r"action\[1, 0\] is NaN"):
        envs.step(actions * [[1], [np.nan]])
    with pytest.raises(InputError, match="3 entries"):
        envs.reset(seed=[1, 2, 3])
    with pytest.raises(InputError, match="reset_mask"):
        envs.reset(options={"reset_mask": [0, 1]})
    assert data_equivalence(envs.step(actions), twin.step(actions), exact=True)
    with pytest.raises(gym.error.ResetNeeded, match="environment 0"):
        envs.step(actions)


@pytest.mark.parametrize("env_id", [TOPOLOGY, UAV])
def test_a_request_beyond_memory_is_refused_with_its_size(env_id):
    with pytest.raises(InputError, match=r"would need [\d,.]+ GB"):
        gym.make_vec(env_id, 10**8)
