"""Link graphs, held as symmetric (M, M) boolean matrices."""

import numpy as np

from cfl_envs.core.arrays import Array, Bools, Floats, Ints
from cfl_envs.core.compiled import compiled, inlined


@compiled
def nearest_neighbours(positions: Array, k: int) -> Ints:
    """Each device's k nearest, nearest first and ties by index; shape (M, k). A NaN position is farthest."""
    nearest, squares = np.empty((len(positions), k), np.int64), np.empty(k)
    for device in range(len(positions)):
        found = 0
        for other in range(len(positions)):
            dx = np.float64(positions[device, 0]) - positions[other, 0]
            dy = np.float64(positions[device, 1]) - positions[other, 1]
            square = np.inf if np.isnan(dx) else dx * dx + dy * dy
            if other == device or (found == k and square >= squares[k - 1]):
                continue
            found = min(found + 1, k)
            place = found - 1
            while place and square < squares[place - 1]:
                squares[place], nearest[device, place] = squares[place - 1], nearest[device, place - 1]
                place -= 1
            squares[place], nearest[device, place] = square, other
    return nearest


def nearest_links(positions: Array, k: int) -> Bools:
    """Link two devices if either is among the other's k nearest. A device at NaN is absent and has none."""
    size = len(positions)
    links = np.zeros((size, size), np.bool_)
    links[np.arange(size)[:, None], nearest_neighbours(positions, min(k, size - 1))] = True
    present = ~np.isnan(positions[:, 0])
    both: Bools = (links | links.T) & present & present[:, None]
    return both


@inlined
def count_components(links: Bools, queue: Ints) -> int:
    """Connected components of the graph. `queue` is scratch space for M integers."""
    for device in range(len(links)):
        queue[device] = device
    components = reached = 0
    for place in range(len(links)):  # queue[:reached] holds the devices found so far
        if place == reached:
            components, reached = components + 1, reached + 1
        for later in range(reached, len(links)):
            if links[queue[place], queue[later]]:
                queue[reached], queue[later] = queue[later], queue[reached]
                reached += 1
    return components


@compiled
def mixing_weights(links: Bools, scale: float, offset: float) -> Floats:
    """For graphs (n, M, M): 1 / (scale max(d_i, d_j) + offset) on each link, and the rest on the diagonal."""
    weights, size = np.zeros(links.shape), links.shape[1]
    degrees = np.empty(size)
    for graph in range(len(links)):
        for device in range(size):
            degrees[device] = 0
            for other in range(size):
                degrees[device] += links[graph, device, other]
        for device in range(size):
            kept = 1.0
            for other in range(size):
                if links[graph, device, other]:
                    weights[graph, device, other] = 1 / (
                        scale * max(degrees[device], degrees[other]) + offset
                    )
                    kept -= weights[graph, device, other]
            weights[graph, device, device] = kept if kept > 1e-12 else 0.0
    return weights
