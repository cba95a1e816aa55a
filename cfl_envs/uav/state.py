"""Everything that changes in an episode, as arrays with a leading environment axis N."""

from dataclasses import dataclass

import numpy as np

from cfl_envs.core.arrays import Bools, Floats, Floats32, Ints, Keys, aligned_zeros, require_memory
from cfl_envs.uav.config import UavConfig
from cfl_envs.uav.sorties import Sorties, no_sorties


@dataclass(eq=False)
class UavState:
    # The map. The base is at the origin.
    positions_m: Floats  # (N, P, 2)
    distance_m: Floats  # (N, P + 1, P + 1), the base last
    reachable: Bools  # (N, P)

    # Hidden from agents
    shares: Floats  # (N, P, groups): how often a PoI draws from each group of the pool
    fault_rates: Floats  # (N, P)
    next_drift_s: Floats  # (N, P): when each fault rate is next drawn again
    drifts: Ints  # (N, P): how often it has been
    batch_keys: Keys  # (N, P)
    drift_keys: Keys  # (N, P)
    dropout_keys: Keys  # (N, U)
    loss: Floats  # (N,), on the test set
    accuracy: Floats  # (N,), on the test set

    # What the base knows
    models: Floats32  # (N, row_size): the global model
    gradient_sums: Floats32  # (N, P, row_size): N_p g_p
    visits: Ints  # (N, P): N_p
    last_visit_round: Ints  # (N, P), counted from 1; 0 before a visit
    batch_accuracy: Floats  # (N, P)
    alignment: Floats  # (N, P): <g_p, G>
    gradient_norm: Floats  # (N, P): |g_p|^2
    validation_loss: Floats  # (N,)

    # Progress
    rounds: Ints  # (N,)
    total_time_s: Floats  # (N,)
    total_energy_j: Floats  # (N,)
    sorties: Sorties  # the round just played


def empty_state(config: UavConfig, num_envs: int, *, row_size: int, groups: int, max_stops: int) -> UavState:
    pois, uavs = config.num_pois, config.num_uavs
    size_bytes = num_envs * (
        4 * (pois + 1) * row_size + 8 * pois * (pois + groups + 16) + 8 * uavs * max_stops
    )
    # A round also holds a gradient and a batch for every stop, and a model and a schedule for every UAV.
    sorties, batch_bytes = min(uavs, pois), 16 * config.samples_per_visit
    size_bytes += 4 * (pois + sorties) * row_size + batch_bytes * (
        pois + sorties * max_stops * config.local_passes
    )
    require_memory(size_bytes, f"{num_envs:,} environment(s) of {pois:,} PoIs with this model and batch size")
    per_poi = (num_envs, pois)
    return UavState(
        positions_m=np.zeros((*per_poi, 2)),
        distance_m=np.zeros((num_envs, pois + 1, pois + 1)),
        reachable=np.zeros(per_poi, bool),
        shares=np.zeros((*per_poi, groups)),
        fault_rates=np.zeros(per_poi),
        next_drift_s=np.zeros(per_poi),
        drifts=np.zeros(per_poi, np.int64),
        batch_keys=np.zeros(per_poi, np.uint64),
        drift_keys=np.zeros(per_poi, np.uint64),
        dropout_keys=np.zeros((num_envs, uavs), np.uint64),
        loss=np.zeros(num_envs),
        accuracy=np.zeros(num_envs),
        models=aligned_zeros(num_envs, row_size),
        gradient_sums=aligned_zeros(*per_poi, row_size),
        visits=np.zeros(per_poi, np.int64),
        last_visit_round=np.zeros(per_poi, np.int64),
        batch_accuracy=np.zeros(per_poi),
        alignment=np.zeros(per_poi),
        gradient_norm=np.zeros(per_poi),
        validation_loss=np.zeros(num_envs),
        rounds=np.zeros(num_envs, np.int64),
        total_time_s=np.zeros(num_envs),
        total_energy_j=np.zeros(num_envs),
        sorties=no_sorties(num_envs, uavs, max_stops),
    )
