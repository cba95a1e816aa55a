"""95% confidence intervals. They draw no random numbers and take time linear in the sample."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

from cfl_envs.core.arrays import Floats

_TAIL = 0.025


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


def success_interval(successes: int, trials: int) -> Estimate:
    """Clopper and Pearson's exact interval, which covers at least 95% at every rate, 0 and 1 included."""
    failures = trials - successes
    low = betaincinv(successes, failures + 1, _TAIL) if successes else 0.0
    high = betaincinv(successes + 1, failures, 1 - _TAIL) if failures else 1.0
    return Estimate(successes / trials, float(low), float(high))


def _margins(values: Floats) -> tuple[float, float]:
    """How far the true mean may lie below and above the sample's.

    Student's interval falls short on the side of a long tail, so that side is widened by Hall's (1992)
    transformation, g(s) = s + k s^2 / 3 + k^2 s^3 / 27 + k / (6 n), which removes the skewness k from
    s = (mean - true mean) / sd. The other side is never narrowed: a small sample's k is too noisy for that.
    """
    count = len(values)
    if count < 2:
        return math.nan, math.nan
    if values.min() == values.max():
        return 0.0, 0.0
    deviation = float(values.std(ddof=1))
    below = above = student = float(stdtrit(count - 1, 1 - _TAIL)) / math.sqrt(count)
    cubes = float(np.sum(((values - values.mean()) / deviation) ** 3))
    skewness = cubes * count / ((count - 1) * (count - 2)) if count > 2 else 0.0  # adjusted for small n
    if abs(skewness) > 1e-6:
        shift = skewness / (6 * count)
        below = max(student, 3 / skewness * (math.cbrt(1 + skewness * (student - shift)) - 1))
        above = max(student, -3 / skewness * (math.cbrt(1 - skewness * (student + shift)) - 1))
    return below * deviation, above * deviation
