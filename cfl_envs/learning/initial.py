"""Initial weights of fully connected models, the same on every backend."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cfl_envs.core.arrays import Floats32


def uniform_parameters(rng: np.random.Generator, count: int, widths: Sequence[int]) -> Floats32:
    """`count` models with layers of these widths, inputs first and classes last, in torch's order.

    Weights and biases are U(-1 / sqrt(fan_in), 1 / sqrt(fan_in)), as `nn.Linear` draws them.
    """
    sizes = [(fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths)]
    spans = np.repeat((2 / np.sqrt(widths[:-1])).astype(np.float32), sizes)
    parameters = rng.random((count, len(spans)), np.float32)
    parameters -= np.float32(0.5)
    parameters *= spans
    return parameters
