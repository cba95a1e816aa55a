"""Where devices start and how they move inside a disc around the origin.

A model takes starting places (M, 2) and speeds (M,), and returns positions of shape (slots + 1, M, 2).
"""

import numpy as np

from cfl_envs.core.arrays import Floats, Ints
from cfl_envs.core.compiled import compiled

_WALK_DIRECTIONS = np.array([[0.0, 0.0], [0.0, 1.0], [0.0, -1.0], [-1.0, 0.0], [1.0, 0.0]])


def uniform_in_disc_m(rng: np.random.Generator, count: int, radius_m: float) -> Floats:
    draws = rng.random((count, 2))
    points = radius_m * np.sqrt(draws[:, :1]) * np.exp(2j * np.pi * draws[:, 1:])  # sqrt: uniform in area
    return points.view(np.float64)


def random_walk_m(
    start_m: Floats, stride_m: Floats, slots: int, radius_m: float, rng: np.random.Generator
) -> Floats:
    """Eq. 4: stay, or take one stride up, down, left or right. A move out of the disc becomes a stay."""
    return _walk(start_m, stride_m, rng.integers(0, 5, (slots, len(start_m))), radius_m)


@compiled
def _walk(start_m: Floats, stride_m: Floats, moves: Ints, radius_m: float) -> Floats:
    path_m = np.empty((len(moves) + 1, len(start_m), 2))
    for device in range(len(start_m)):
        x, y = start_m[device, 0], start_m[device, 1]
        for slot in range(len(path_m)):
            path_m[slot, device, 0], path_m[slot, device, 1] = x, y
            move = moves[min(slot, len(moves) - 1), device]
            next_x = x + _WALK_DIRECTIONS[move, 0] * stride_m[device]
            next_y = y + _WALK_DIRECTIONS[move, 1] * stride_m[device]
            if next_x * next_x + next_y * next_y <= radius_m * radius_m:
                x, y = next_x, next_y
    return path_m


def random_waypoint_m(
    start_m: Floats, stride_m: Floats, slots: int, radius_m: float, rng: np.random.Generator
) -> Floats:
    """Head straight for a uniform point of the disc, and choose the next in the slot after arriving."""
    waypoints_m = uniform_in_disc_m(rng, slots * len(start_m), radius_m).reshape(slots, -1, 2)
    return _follow(start_m, stride_m, waypoints_m)


@compiled
def _follow(start_m: Floats, stride_m: Floats, waypoints_m: Floats) -> Floats:
    path_m = np.empty((len(waypoints_m) + 1, len(start_m), 2))
    for device in range(len(start_m)):
        place, leg = complex(start_m[device, 0], start_m[device, 1]), 0
        for slot in range(len(path_m)):
            path_m[slot, device, 0], path_m[slot, device, 1] = place.real, place.imag
            goal = complex(waypoints_m[leg, device, 0], waypoints_m[leg, device, 1])
            if abs(goal - place) <= stride_m[device]:
                place, leg = goal, min(leg + 1, len(waypoints_m) - 1)
            else:
                place += (goal - place) * (stride_m[device] / abs(goal - place))
    return path_m


def gauss_markov_m(
    start_m: Floats, stride_m: Floats, slots: int, radius_m: float, rng: np.random.Generator, memory: float
) -> Floats:
    """Velocity v <- a v + sqrt(1 - a^2) noise (Liang and Haas, 1999), with the device's speed as its RMS.

    A device that would leave the disc turns back instead.
    """
    noise = rng.normal(0, np.sqrt(0.5), (slots + 1, len(start_m), 2))
    return _drift(start_m, noise * stride_m[:, None], memory, radius_m)


@compiled
def _drift(start_m: Floats, noise_m: Floats, memory: float, radius_m: float) -> Floats:
    path_m = np.empty(noise_m.shape)
    for device in range(len(start_m)):
        place, move = complex(start_m[device, 0], start_m[device, 1]), 0j
        for slot in range(len(path_m)):
            path_m[slot, device, 0], path_m[slot, device, 1] = place.real, place.imag
            kick = complex(noise_m[slot, device, 0], noise_m[slot, device, 1])
            move = memory * move + np.sqrt(1 - memory * memory) * kick if slot else kick
            if abs(place + move) <= radius_m:
                place += move
            else:
                move = -move
    return path_m
