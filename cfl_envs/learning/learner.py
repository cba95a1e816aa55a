"""What a task needs from a training backend."""

from typing import Protocol

import numpy as np

from cfl_envs.core.arrays import Floats, Floats32, Ints, Keys

ROW_ALIGNMENT = 64
"""Every backend's `row_size` is a multiple of this, so that mixing needs no remainder loop."""

DIVERGED_LOSS = 1000.0
"""A loss above this, or not finite, means that training diverged. It is then reported as this value."""


class Learner(Protocol):
    """Trains many copies of one model, each held as a flat float32 row.

    A row's layout belongs to the backend, but it is linear in the model: a weighted sum of rows is the
    same weighted sum of the models, which is all that mixing and averaging need. `models` has shape
    (N, row_size) and `which` picks n of its rows. `samples` index the dataset; `labels` come separately,
    in the same shape, because a site may mislabel. The loss is mean cross-entropy.
    """

    num_parameters: int
    """How many floats a device sends: parameters, and buffers such as BatchNorm's."""
    row_size: int
    work_per_sample: float
    """Rough multiply-adds of one forward pass, for sizing calibration runs without a clock."""

    def initial_rows(self, rng: np.random.Generator, count: int) -> Floats32:
        """`count` independently initialised models; shape (count, row_size)."""

    def train(
        self, models: Floats32, which: Ints, samples: Ints, labels: Ints, learning_rate: float, seeds: Keys
    ) -> Floats:
        """Run SGD in place, and return each model's last minibatch loss before its step; shape (n,).

        `samples` has shape (n, steps, batch); a step whose first sample is negative is skipped.
        `seeds`, shape (n,), root any randomness in the model, such as dropout.
        """

    def gradients(
        self, models: Floats32, which: Ints, samples: Ints, labels: Ints
    ) -> tuple[Floats32, Floats, Floats]:
        """Gradient (n, row_size), loss (n,) and accuracy (n,) of each model on its batch (n, batch).

        Dot products of gradient rows equal those of the true gradients. They are not model rows.
        """

    def evaluate(self, models: Floats32, which: Ints, samples: Ints, labels: Ints) -> tuple[Floats, Floats]:
        """Loss (n,) and accuracy (n,) of each model on the same samples, of shape (count,)."""

    def to_parameters(self, rows: Floats32) -> Floats32:
        """The models in torch's `parameters_to_vector` order, then buffers; shape (n, num_parameters)."""

    def from_parameters(self, parameters: Floats32) -> Floats32:
        """The inverse of `to_parameters`."""
