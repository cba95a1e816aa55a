"""Everything about a batch of episodes but the models. Each array has a leading environment axis."""

from typing import NamedTuple

import numpy as np

from cfl_envs.core.arrays import Bools, Floats, Ints, Keys
from cfl_envs.topology.config import TopologyConfig


class TopologyState(NamedTuple):
    path_m: Floats
    """Positions in every round, (N, T + 1, M, 2), drawn at reset. NaN where a device is absent."""
    drawn_gain: Floats
    """Drawn at reset: a user's channel (N, T + 1, M, M), shadowing (N, 1, M, M) or none (N, 0, M, M)."""
    fading_key: Keys
    rounds_done: Ints
    gain: Floats
    """The gains that the next action is paid at, (N, M, M). 0 on the diagonal and for absent devices."""
    receivers: Ints
    """The far end of each action entry, (N, entries). The near ends are the view's `senders`."""
    exchange_round: Ints
    """`rounds_done` just after each pair last exchanged, or 0; (N, M, M)."""
    power_w: Floats
    """Of the round just played, sender by receiver, (N, M, M). 0 is silence."""
    latency_s: Floats
    """Of the round just played, with no cut at the deadline."""
    exchanged: Bools
    local_loss: Floats
    total_energy_j: Floats
    always_connected: Bools


def drawn_gain_rounds(config: TopologyConfig) -> int:
    return config.rounds + 1 if config.channel is not None else int(config.shadowing_db > 0)


def state_bytes(config: TopologyConfig) -> int:
    """Of one environment, with a round's temporary matrices and observations."""
    size = config.num_devices
    return 16 * (config.rounds + 1) * size + 8 * size * size * (12 + drawn_gain_rounds(config))


def empty_state(config: TopologyConfig, num_envs: int, receivers: Ints) -> TopologyState:
    size = config.num_devices
    square = (num_envs, size, size)
    return TopologyState(
        path_m=np.zeros((num_envs, config.rounds + 1, size, 2)),
        drawn_gain=np.zeros((num_envs, drawn_gain_rounds(config), size, size)),
        fading_key=np.zeros(num_envs, np.uint64),
        rounds_done=np.zeros(num_envs, np.int64),
        gain=np.zeros(square),
        receivers=np.tile(receivers, (num_envs, 1)),
        exchange_round=np.zeros(square, np.int64),
        power_w=np.zeros(square),
        latency_s=np.zeros(square),
        exchanged=np.zeros(square, np.bool_),
        local_loss=np.zeros((num_envs, size)),
        total_energy_j=np.zeros(num_envs),
        always_connected=np.ones(num_envs, np.bool_),
    )
