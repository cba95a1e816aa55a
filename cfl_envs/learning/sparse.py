"""Images that are mostly background, stored as their lit pixels.

Centring would make every pixel non-zero, so the first layer's weights are held as W = A + mean c^T,
with u = mean^T A kept beside them. Then (x - mean) W = x A + ((x - mean) . mean) c - u, and a gradient
step with error e adds x e to A, -e to c and (x . mean) e to u: only lit pixels and three rows take part.
"""

from typing import NamedTuple

import numpy as np

from cfl_envs.core.arrays import Array, Floats32, Ints
from cfl_envs.core.cache import cached_array
from cfl_envs.learning.inputs import Inputs, chunks

# Rows that follow the pixels' in a panel. The spare one takes the entries that pad a sample to fours.
BIAS_ROW, C_ROW, U_ROW, SPARE_ROW = range(4)
_MAX_DENSITY = 0.3  # above this the dense product is faster


class SparsePixels(NamedTuple):
    entries: Array
    """uint32, sample after sample: the pixel's index << 8 | its value."""
    starts: Ints
    """Where each sample's entries begin; shape (N + 1,)."""
    mean_overlap: Floats32
    """x . mean of each sample."""


def is_sparse(inputs: Inputs) -> bool:
    return inputs.x.dtype == np.uint8 and inputs.density < _MAX_DENSITY


def sparse_pixels(inputs: Inputs) -> SparsePixels:
    parts = chunks(np.arange(len(inputs.x)))

    def entries(part: Ints) -> Array:
        pixels = inputs.x[part]
        return (np.arange(pixels.shape[1], dtype=np.uint32) << 8 | pixels)[pixels != 0]

    def overlap(part: Ints) -> Floats32:
        return (inputs.x[part] @ inputs.mean.astype(np.float64) * inputs.scale).astype(np.float32)

    def starts() -> Ints:
        return np.cumsum(np.concatenate([[0], *(np.count_nonzero(inputs.x[part], 1) for part in parts)]))

    return SparsePixels(
        cached_array(("entries", inputs.digest), lambda: np.concatenate([entries(part) for part in parts])),
        cached_array(("starts", inputs.digest), starts),
        cached_array(("overlap", inputs.digest), lambda: np.concatenate([overlap(part) for part in parts])),
    )
