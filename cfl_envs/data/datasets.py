"""The `dataset=` field: from a name, a path or arrays to a `Dataset`."""

from functools import cache
from pathlib import Path

import numpy as np

from cfl_envs.core.cache import content_digest
from cfl_envs.core.errors import unknown_name
from cfl_envs.data.dataset import Dataset


def load_dataset(source: object) -> Dataset:
    if source == "mnist-5k":
        return _embedded_mnist()
    raise unknown_name("dataset", source, ["mnist-5k"])


@cache
def _embedded_mnist() -> Dataset:
    """Of each class's 500 images, the first 400 train and the last 100 are held out."""
    with np.load(Path(__file__).with_name("mnist_5k.npz")) as stored:
        order = np.argsort(np.arange(5000) % 500 >= 400, kind="stable")
        x, y = stored["images"][order, None], stored["labels"][order].astype(np.int64)
    x.flags.writeable = y.flags.writeable = False
    return Dataset(x, y, 4000, tuple("0123456789"), content_digest(x, y))
