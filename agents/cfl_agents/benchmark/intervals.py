"""95% confidence intervals. They draw no random numbers and take time linear in the sample."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

from cfl_envs.core.arrays import Floats

_TAIL = 0.025
_SKEW_ALLOWANCE = 1.5
"""The samples whose interval misses are those that missed the tail, and so understate the skewness."""


class Estimate(NamedTuple):
    """A figure and its 95% interval. What the data cannot give is NaN."""

    value: float
    low: float
    high: float


def mean_interval(samples: ArrayLike, least: float = -math.inf, most: float = math.inf) -> Estimate:
    """The mean of a quantity that lies in [least, most]. One sample gives no interval."""
    values = np.asarray(samples, np.float64)
    mean = float(values.mean())
    below, above = _margins(values)
    return Estimate(mean, *np.clip([mean - below, mean + above], least, most).tolist())


def ratio_interval(numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
    """The ratio of the means of paired, non-negative samples, by the delta method on its logarithm."""
    top, bottom = np.asarray(numerators, np.float64), np.asarray(denominators, np.float64)
    if not bottom.mean() > 0:
        return Estimate(math.nan, math.nan, math.nan)
    ratio = float(top.mean() / bottom.mean())
    below, above = _margins(top / top.mean() - bottom / bottom.mean() if ratio else top)
    return Estimate(ratio, ratio * math.exp(-below), ratio * math.exp(above))


def ratio_of_ratios(*samples: Floats) -> Estimate:
    """(a / b) / (c / d) for the means of four paired, positive samples."""
    a, b, c, d = (values / values.mean() for values in samples)
    ratio = float(samples[0].mean() / samples[1].mean() / (samples[2].mean() / samples[3].mean()))
    below, above = _margins(a - b - c + d)
    return Estimate(ratio, ratio * math.exp(-below), ratio * math.exp(above))


def success_interval(successes: int, trials: int) -> Estimate:
    """Clopper and Pearson's exact interval, which covers at least 95% at every rate, 0 and 1 included."""
    failures = trials - successes
    low = betaincinv(successes, failures + 1, _TAIL) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - _TAIL) if failures else 1.0
    return Estimate(successes / trials, float(low), float(high))


def _margins(values: Floats) -> tuple[float, float]:
    """How far the true mean may lie below and above the sample's.

    Student's interval falls short on the side of a long tail, so that side is widened by the Cornish-Fisher
    term for the skewness k: k (2 t^2 + 1) / (6 n) standard deviations. The other side is never narrowed,
    because a small sample's k is too noisy for that.
    """
    count = len(values)
    if count < 2:
        return math.nan, math.nan
    if values.min() == values.max():
        return 0.0, 0.0
    deviation = float(values.std(ddof=1))
    t = float(stdtrit(count - 1, 1 - _TAIL))
    cubes = float(np.sum(((values - values.mean()) / deviation) ** 3))
    skewness = cubes * count / ((count - 1) * (count - 2)) if count > 2 else 0.0
    student = t / math.sqrt(count) * deviation
    widening = _SKEW_ALLOWANCE * skewness * (2 * t**2 + 1) / (6 * count) * deviation
    return student + max(-widening, 0), student + max(widening, 0)
