"""Published claims beside measurements. The verdict follows from the measurements by rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from cfl_agents.benchmark.intervals import Estimate
from cfl_agents.benchmark.tables import as_markdown, format_estimate
from cfl_envs.core.arrays import Floats


class Finding(NamedTuple):
    quantity: str
    estimate: Estimate
    needed: str
    """What the claim needs of it, in words."""
    supports: bool


def above(quantity: str, estimate: Estimate, bound: float) -> Finding:
    """The claim needs the whole interval above `bound`."""
    return Finding(quantity, estimate, f"above {bound:g}", estimate.low > bound)


def below(quantity: str, estimate: Estimate, bound: float) -> Finding:
    return Finding(quantity, estimate, f"below {bound:g}", estimate.high < bound)


def includes(quantity: str, estimate: Estimate, value: float) -> Finding:
    return Finding(quantity, estimate, f"includes {value:g}", estimate.low <= value <= estimate.high)


@dataclass(frozen=True)
class Claim:
    text: str
    findings: Sequence[Finding]

    @property
    def verdict(self) -> str:
        supported = [finding.supports for finding in self.findings]
        return "holds" if all(supported) else "holds in part" if any(supported) else "does not hold"

    def __str__(self) -> str:
        rows = [
            [each.quantity, format_estimate(each.estimate), each.needed, "yes" if each.supports else "no"]
            for each in self.findings
        ]
        table = as_markdown([["measured", "value [95% interval]", "the claim needs", "shown"], *rows])
        return f"**{self.text}** Verdict: **{self.verdict}**.\n\n{table}"


def by_seed(rows: pd.DataFrame, column: str, **where: Any) -> Floats:
    """For each seed in order, the sum of `column` over the rows that match: independent, paired samples."""
    for name, value in where.items():
        rows = rows[rows[name] == value]
    return rows.groupby("seed")[column].sum().to_numpy(float)
