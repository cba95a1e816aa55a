"""What one device sees: its two-hop neighbourhood in the k-nearest-neighbour graph."""

from typing import NamedTuple

import numpy as np

from cfl_envs.core.arrays import Bools, Floats32, Ints, require_memory
from cfl_envs.core.compiled import compiled
from cfl_envs.physics.graphs import nearest_neighbours
from cfl_envs.topology.config import TopologyConfig


class Neighbourhoods(NamedTuple):
    """The paper's L(i, k) and R(i, k) for each of M devices, in S slots.

    Slot 0 is the device, slots 1 to k are its nearest in order, and their nearest follow.
    """

    device: Ints
    """Who is in each slot, or -1 for nobody; (M, S). An absent device's slots are all empty."""
    position: Floats32
    """Over the radius, and 0 in an empty slot; (M, S, 2)."""
    adjacency: Bools
    """Whether slot d is among the k nearest of slot s; (M, S, S)."""


def num_slots(num_devices: int, k: int) -> int:
    return min(num_devices, 1 + k + k * k)


def require_room(config: TopologyConfig) -> None:
    size, k = config.num_devices, config.k_nearest
    require_memory(
        5 * size * num_slots(size, k) ** 2, f"the neighbourhoods of {size} devices with k_nearest={k}"
    )


def neighbourhoods(positions: Floats32, k: int) -> Neighbourhoods:
    """From positions (M, 2), with NaN for an absent device."""
    nearest = nearest_neighbours(positions, k)
    return Neighbourhoods(*_two_hops(positions, nearest, num_slots(len(positions), k)))


@compiled
def _two_hops(positions: Floats32, nearest: Ints, slots: int) -> tuple[Ints, Floats32, Bools]:
    size, k = nearest.shape
    members, position = np.full((size, slots), -1), np.zeros((size, slots, 2), np.float32)
    adjacency, slot_of = np.zeros((size, slots, slots), np.bool_), np.full(size, -1)
    for device in range(size):
        if np.isnan(positions[device, 0]):
            continue
        members[device, 0], slot_of[device], count, slot = device, 0, 1, 0
        while slot < count:
            member = members[device, slot]
            position[device, slot, 0], position[device, slot, 1] = positions[member, 0], positions[member, 1]
            for rank in range(k):
                other = nearest[member, rank]
                if slot <= k and slot_of[other] < 0 and not np.isnan(positions[other, 0]):
                    members[device, count], slot_of[other] = other, count
                    count += 1
                if slot_of[other] >= 0:
                    adjacency[device, slot, slot_of[other]] = True
            slot += 1
        for slot in range(count):
            slot_of[members[device, slot]] = -1
    return members, position, adjacency
