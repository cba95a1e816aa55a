"""The UAV task as graphs: PoIs are nodes and choices, and a fixed rule shares the chosen among the UAVs."""

import math

import numpy as np

from cfl_agents.rl.graphs import Graphs
from cfl_envs.core.arrays import Array, Bools, Floats, Floats32, Ints, Observation
from cfl_envs.core.compiled import compiled, inlined
from cfl_envs.physics.graphs import nearest_neighbours
from cfl_envs.uav.config import UavConfig
from cfl_envs.uav.costs import cost_model

_NEIGHBOURS = 3
DEFAULT_STOP_LENGTH = 0.73
"""`stop_length` of the default config."""
_TOLERANCE = 0.005


def stop_length(config: UavConfig) -> float:
    """How far a UAV flies in the time of one stop, in the unit of the observed positions."""
    return cost_model(config).stop_time_s * config.max_speed_mps / (config.side_m / 2)


class PoiReader:
    """Gradient terms are read relative to the largest, so their scale does not matter."""

    task = "uav"
    chooses_edges = False
    node_features, edge_features = 12, 2
    actor_features = node_features
    initial_logit = 0.0

    def __init__(self, num_uavs: int, num_speeds: int, stop_length: float) -> None:
        self.num_uavs, self.num_speeds, self.stop_length = num_uavs, num_speeds, stop_length

    def graphs(self, obs: Observation) -> Graphs:
        count, size = obs["visits"].shape
        positions = obs["position"].reshape(count, size, 2)
        reach = np.hypot(positions[..., 0], positions[..., 1])
        neighbours = min(_NEIGHBOURS, size - 1)
        nearest = np.zeros((count, size, neighbours), np.int64)
        for row in range(count if neighbours else 0):
            nearest[row] = nearest_neighbours(positions[row], neighbours) + row * size
        ends = _undirected(nearest.reshape(count * size, neighbours))
        apart = np.hypot(*np.subtract(*positions.reshape(-1, 2)[ends]).T)
        saved = reach.ravel()[ends].sum(0) - apart  # by serving both on one sortie
        edge_attr = np.column_stack([4 * apart - 1.5, saved - 1])
        row_of, entry_of = np.divmod(np.arange(count * size), size)
        return Graphs(self._node_features(obs, reach), ends, edge_attr, row_of, entry_of, size)

    def _node_features(self, obs: Observation, reach: Floats32) -> Floats32:
        """Each is shifted and scaled to lie about [-2, 2]."""
        known, norm = (obs["visits"] > 0).astype(np.float32), np.sqrt(obs["gradient_norm"])
        value = np.where(known, _relative(obs["alignment"]), np.float32(1))
        better = np.array([np.sort(each).searchsorted(each) for each in -value])
        columns = (
            3 * (reach - 0.75),
            1 - known,
            2 * value - 1,
            2 * _relative(obs["alignment"] / (norm + 1e-6)) - known,
            2 * _relative(norm) - known,
            3 * obs["batch_accuracy"] - known,
            2 / np.sqrt(1 + obs["visits"]) - 1,
            np.log1p(np.minimum(obs["rounds_since_visit"], 20)) - 1,
            np.minimum(better / self.num_uavs, 5) / 1.5 - 1.5,
            3 * np.log(obs["validation_loss"].clip(0.3, 3)) - 1,
            2 * value.mean(1, keepdims=True) - 1,
            2 - 2 * known.mean(1, keepdims=True),
        )
        x = np.empty((*reach.shape, self.node_features), np.float32)
        for index, column in enumerate(columns):
            x[..., index] = column
        return x.reshape(-1, self.node_features)

    def actions(self, obs: Observation, graphs: Graphs, chosen: Bools) -> Array:
        """In the "assign" view, at top speed, which never costs time."""
        actions = np.full((len(obs["visits"]), graphs.size + self.num_uavs), self.num_speeds - 1)
        for action, positions, wanted in zip(
            actions, obs["position"], chosen.reshape(-1, graphs.size), strict=True
        ):
            action[: graphs.size] = share_out(
                positions.reshape(-1, 2), wanted, self.num_uavs, self.stop_length
            )
        return actions


def _relative(values: Array) -> Floats32:
    relative: Floats32 = values / np.maximum(np.abs(values).max(1, keepdims=True), 1e-12)
    return relative


def _undirected(nearest: Ints) -> Ints:
    """Each pair in which either node is among the other's nearest, once; shape (2, pairs)."""
    one, other = np.arange(len(nearest)).repeat(nearest.shape[1]), nearest.ravel()
    mutual = (nearest[other] == one[:, None]).any(1)
    return np.ascontiguousarray(np.array([one, other])[:, ~mutual | (one < other)])


def share_out(positions: Floats32, chosen: Bools, num_uavs: int, stop_length: float) -> Ints:
    """Each PoI's UAV from 1, or 0 if it is not chosen, so that the longest sortie is short.

    Farthest first, each PoI joins the tour that it lengthens least among those that stay within a
    limit. Bisection finds the lowest limit under which all of them find a place.
    """
    reach, owners = np.hypot(*positions.T), np.zeros(len(positions), np.int64)
    pois = chosen.nonzero()[0]
    if len(pois) == 0:
        return owners
    pois = pois[np.argsort(-reach[pois])]
    points = np.zeros((len(pois) + num_uavs, 2))  # each tour has its own copy of the base
    points[: len(pois)] = positions[pois]
    tour_of, following, lengths = *np.empty((2, len(points)), np.int64), np.empty(num_uavs)
    low, high, stop_length = 2 * float(reach[pois[0]]) + stop_length, np.inf, float(stop_length)
    while high > (1 + _TOLERANCE) * low:
        limit = min((low + high) / 2, 2 * low)
        longest = _insert_all(points, stop_length, limit, tour_of, following, lengths)
        if longest <= limit:
            high, owners[pois] = longest, tour_of[: len(pois)] + 1
        else:
            low = limit
    return owners


@inlined
def _distance(points: Floats, one: int, other: int) -> float:
    east, north = points[one, 0] - points[other, 0], points[one, 1] - points[other, 1]
    return math.sqrt(east * east + north * north)


@compiled
def _insert_all(
    points: Floats, stop_length: float, limit: float, tour_of: Ints, following: Ints, lengths: Floats
) -> float:
    """Fill `tour_of` and return the longest tour, or infinity if a PoI fits in none. The rest is scratch."""
    num_uavs, stops, longest = len(lengths), len(points) - len(lengths), 0.0
    for uav in range(num_uavs):
        tour_of[stops + uav], following[stops + uav], lengths[uav] = uav, stops + uav, 0.0
    for new in range(stops):
        after, least = -1, np.inf
        for point in range(-num_uavs, new):
            here = point % len(points)
            there = following[here]
            added = (
                _distance(points, here, new) + _distance(points, new, there) - _distance(points, here, there)
            )
            if added < least and lengths[tour_of[here]] + (added + stop_length) <= limit:
                after, least = here, added
        if after < 0:
            return np.inf
        following[new], following[after], tour_of[new] = following[after], new, tour_of[after]
        lengths[tour_of[new]] += least + stop_length
        longest = max(longest, lengths[tour_of[new]])
    return longest
