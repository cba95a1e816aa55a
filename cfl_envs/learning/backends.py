"""From config fields to a learner."""

import numpy as np

from cfl_envs.core.arrays import Ints
from cfl_envs.learning.config import LearningConfig
from cfl_envs.learning.inputs import Inputs
from cfl_envs.learning.learner import Learner

_MNIST_TOP_EIGENVALUE = 5.2
_PROBE_SAMPLES = 500


def make_learner(config: LearningConfig, inputs: Inputs) -> Learner:
    """The compiled backend where it applies, and torch otherwise."""
    if config.model in ("linear", "mlp") and config.device == "cpu":
        from cfl_envs.learning.dense import DenseLearner

        return DenseLearner(inputs, config.hidden_widths if config.model == "mlp" else ())
    from cfl_envs.learning.torch import TorchLearner

    return TorchLearner(config, inputs)


def default_learning_rate(config: LearningConfig, inputs: Inputs, train: Ints, mnist_rate: float) -> float:
    """A task's rate for MNIST, carried over to other data: lower where the loss curves more sharply."""
    if isinstance(config.dataset, str) and config.dataset in ("mnist", "mnist-5k"):
        return mnist_rate
    probe = np.random.default_rng(0).choice(train, min(len(train), _PROBE_SAMPLES), replace=False)
    curvature_ratio = max(1.0, inputs.top_eigenvalue(probe) / _MNIST_TOP_EIGENVALUE)
    return float(f"{mnist_rate / curvature_ratio:.2g}")
