"""`gnn-tree`: a network scores candidate links, and the spanning tree of highest score is taken."""

import os
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from cfl_agents.topology.gnn.candidates import NUM_FEATURES, candidates, power_by_degree, swap_links
from cfl_agents.topology.selector import LinkSelector
from cfl_agents.topology.trees import strongest_forest
from cfl_agents.weights import Weights, load_weights
from cfl_envs.core.arrays import Bools, Floats, Floats32, Ints, Observation
from cfl_envs.core.compiled import compiled
from cfl_envs.core.errors import InputError

WIDTH = 32
LAYERS = 5
SHAPES = {
    "embed": (NUM_FEATURES, WIDTH),
    "from_arcs": (LAYERS, WIDTH, 2 * WIDTH),
    "from_devices": (LAYERS, WIDTH, 2 * WIDTH),
    "bias": (LAYERS, WIDTH),
    "update": (LAYERS, WIDTH, WIDTH),
    "read_out": (WIDTH, 1),
}
SHIPPED = Path(__file__).with_name("gnn_tree.npz")


class MstSwaps(LinkSelector):
    """`gnn-tree` without its network: the same swaps, from the minimum spanning tree."""

    action_views = ("pairs", "power", "nearest")

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._power = power_by_degree(self.config.num_devices, self.config.radio)

    def links(self, obs: Observation) -> Bools:
        gain = self.view.gains(obs)
        ends, _, tree = candidates(gain, self._power)
        return swap_links(gain, self._power, ends, tree)


class GnnTree(MstSwaps):
    """Connects every device that the view's gains can reach, at close to the least energy.

    Args:
        weights: A file from `cfl train gnn-tree`, or what `train_gnn_tree` returns.
        swaps: Whether to improve the network's tree by exchanging one link at a time.
    """

    def __init__(
        self, env: gym.Env[Any, Any], weights: Weights | str | os.PathLike[str] = SHIPPED, swaps: bool = True
    ) -> None:
        super().__init__(env)
        if not isinstance(swaps, bool | np.bool_):
            raise InputError(f"swaps={swaps!r}: should be True or False")
        arrays = load_weights(weights, "gnn-tree", SHAPES).arrays
        self._arrays = tuple(np.ascontiguousarray(arrays[name], np.float32) for name in SHAPES)
        self._swaps = swaps

    def links(self, obs: Observation) -> Bools:
        gain = self.view.gains(obs)
        ends, features, _ = candidates(gain, self._power)
        scores = link_scores(ends, features, len(gain), *self._arrays)
        tree = decode(ends, scores, len(gain))
        return swap_links(gain, self._power, ends, tree) if self._swaps else tree


@compiled
def pooling(tails: Ints, size: int) -> Floats32:
    """What each device's sum over its arcs is scaled by.

    Five arcs are usual, but a device at a cluster's edge can have hundreds. Its sum is held to that of
    seven, the most that training on 8 devices meets.
    """
    arcs = np.zeros(size, np.float32)
    for tail in tails:
        arcs[tail] += 1
    for device in range(size):
        arcs[device] = 0.25 * 7 / max(arcs[device], 7)
    return arcs


@compiled
def link_scores(
    ends: Ints,
    features: Floats32,
    size: int,
    embed: Floats32,
    from_arcs: Floats32,
    from_devices: Floats32,
    bias: Floats32,
    update: Floats32,
    read_out: Floats32,
) -> Floats:
    """Each link's score: `TreeNetwork.forward` for one layout."""
    count, state = len(features), features @ embed
    mixed, scale = np.empty((count, WIDTH), np.float32), pooling(ends[0], size)
    for layer in range(len(bias)):
        pooled = np.zeros((size, WIDTH), np.float32)
        for arc in range(count):
            tail = ends[0, arc]
            for unit in range(WIDTH):
                pooled[tail, unit] += scale[tail] * state[arc, unit]
        arcs, devices = state @ from_arcs[layer], pooled @ from_devices[layer]
        for arc in range(count):
            tail, head, reverse = ends[0, arc], ends[1, arc], (arc + count // 2) % count
            for unit in range(WIDTH):
                total = arcs[arc, unit] + arcs[reverse, WIDTH + unit] + bias[layer, unit]
                total += devices[tail, unit] + devices[head, WIDTH + unit]
                mixed[arc, unit] = max(total, np.float32(0))
        change = mixed @ update[layer]
        for arc in range(count):
            for unit in range(WIDTH):
                state[arc, unit] += change[arc, unit]
    halves, scores = state @ read_out, np.empty(count // 2)
    for link in range(count // 2):
        scores[link] = halves[link, 0] + halves[link + count // 2, 0]
    return scores


@compiled
def decode(ends: Ints, scores: Floats, size: int) -> Bools:
    """The spanning forest of highest total score."""
    strength = np.zeros((size, size))
    for link, score in enumerate(scores):  # in the same order but positive, so that every candidate can serve
        positive = 2 + score / (1 + abs(score)) if np.isfinite(score) else 1.0
        strength[ends[0, link], ends[1, link]] = strength[ends[1, link], ends[0, link]] = positive
    return strongest_forest(strength)
