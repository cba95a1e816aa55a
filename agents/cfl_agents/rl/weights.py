"""A trained graph policy as plain arrays, stored without pickle."""

import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cfl_agents.rl.links import LinkReader
from cfl_agents.rl.network import weight_shapes
from cfl_agents.rl.pois import PoiReader
from cfl_envs.core.arrays import Floats32
from cfl_envs.core.errors import InputError

FORMAT_VERSION = 1
"""Raise it when the network or the meaning of a feature changes."""
_MAX_BYTES = 2**30
_READERS: dict[str, Any] = {reader.task: reader for reader in (LinkReader, PoiReader)}


class GraphWeights(NamedTuple):
    task: str
    arrays: dict[str, Floats32]
    pois_per_uav: float = 0.0
    """In training. 0 for topology."""

    def save(self, path: str | os.PathLike[str]) -> None:
        contents: dict[str, Any] = {"format_version": FORMAT_VERSION, "task": self.task, **self.arrays}
        if self.task == "uav":
            contents["pois_per_uav"] = self.pois_per_uav
        with Path(path).open("wb") as file:
            np.savez(file, **contents)


def read_weights(path: str | os.PathLike[str]) -> GraphWeights:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise ValueError(f"it unpacks to more than {_MAX_BYTES:,} bytes")
        with np.load(path, allow_pickle=False) as file:
            if (version := file["format_version"].item()) != FORMAT_VERSION:
                raise ValueError(f"its format version is {version}, and this release reads {FORMAT_VERSION}")
            task = str(file["task"])
            arrays = {name: file[name].astype(np.float32) for name in set(file) - {"format_version", "task"}}
        pois_per_uav = arrays.pop("pois_per_uav").item() if task == "uav" else 0.0
        layers = sum(name.startswith("send_") for name in arrays)
        expected = weight_shapes(_READERS[task], arrays["score"].size, layers)
        if {name: array.shape for name, array in arrays.items()} != expected:
            raise ValueError("its arrays do not fit the network")
        if not all(np.isfinite(array).all() for array in (*arrays.values(), pois_per_uav)):
            raise ValueError("not all of its numbers are finite")
    except (ValueError, KeyError, EOFError, AttributeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not the weights.npz of a graph policy ({error})") from None
    return GraphWeights(task, arrays, pois_per_uav)
