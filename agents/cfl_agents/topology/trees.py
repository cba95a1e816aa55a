"""Spanning trees."""

import numpy as np

from cfl_agents.topology.selector import LinkSelector
from cfl_envs.core.arrays import Bools, Floats, Observation
from cfl_envs.core.compiled import compiled


@compiled
def strongest_forest(strength: Floats) -> Bools:
    """Prim's maximum spanning forest of a symmetric matrix, over its positive entries."""
    size = len(strength)
    links, joined = np.zeros((size, size), np.bool_), np.zeros(size, np.bool_)
    best, parent = np.zeros(size), np.zeros(size, np.int64)
    for _ in range(size):
        new = -1
        for device in range(size):
            if not joined[device] and (new < 0 or best[device] > best[new]):
                new = device
        joined[new] = True
        if best[new] > 0:
            links[new, parent[new]] = links[parent[new], new] = True
        for device in range(size):
            if not joined[device] and strength[new, device] > best[device]:
                best[device], parent[device] = strength[new, device], new
    return links


class MinimumSpanningTree(LinkSelector):
    """The tree of least total 1 / gain. It overlooks that a device's power grows with its degree."""

    action_views = ("pairs", "power")

    def links(self, obs: Observation) -> Bools:
        return strongest_forest(self.view.gains(obs))
