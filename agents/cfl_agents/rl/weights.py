"""A trained graph policy as plain arrays, stored without pickle."""

import os
from typing import Any, NamedTuple

import numpy as np

from cfl_agents.rl.links import LinkReader
from cfl_agents.rl.network import weight_shapes
from cfl_agents.rl.pois import PoiReader
from cfl_agents.weights import Weights, load_weights
from cfl_envs.core.arrays import Floats32
from cfl_envs.core.errors import InputError

_READERS: dict[str, Any] = {reader.task: reader for reader in (LinkReader, PoiReader)}


class GraphWeights(NamedTuple):
    task: str
    arrays: dict[str, Floats32]
    pois_per_uav: float = 0.0
    """In training. 0 for topology."""

    def save(self, path: str | os.PathLike[str]) -> None:
        Weights("ppo", self.arrays, {"task": self.task, "pois_per_uav": self.pois_per_uav}).save(path)


def read_weights(path: str | os.PathLike[str]) -> GraphWeights:
    _, arrays, details = load_weights(path, "ppo")
    try:
        task, pois_per_uav = details["task"], float(details["pois_per_uav"])
        layers = sum(name.startswith("send_") for name in arrays)
        expected = weight_shapes(_READERS[task], arrays["score"].size, layers)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not the weights of a graph policy ({error!r})") from None
    if {name: array.shape for name, array in arrays.items()} != expected or not 0 <= pois_per_uav < np.inf:
        raise InputError(f"{path}: its arrays do not fit the graph policy's network")
    return GraphWeights(
        task, {name: array.astype(np.float32) for name, array in arrays.items()}, pois_per_uav
    )
