"""The baselines. They route and set speeds as FedATC does, so that only their selection differs."""

import numpy as np

from cfl_agents.uav.bandit import Bandit
from cfl_agents.uav.greedy import ENERGY, FLAT, Selection
from cfl_agents.uav.planner import Planner
from cfl_envs.core.arrays import Floats, Observation
from cfl_envs.uav.actions import Plan


class RandomHalf(Planner):
    """A random half of the reachable PoIs, rounded up, added in random order."""

    def plan(self, obs: Observation) -> Plan:
        shuffled = self.rng.permutation(self.reachable.nonzero()[0])
        rank = np.zeros(self.config.num_pois)
        rank[shuffled] = np.arange(1, len(shuffled) + 1)
        return self.select(rank, FLAT, rank > len(shuffled) // 2).plan()


class AllPois(Planner):
    """As many PoIs as fit: greedy by (1 + rounds since the last visit) per joule."""

    def plan(self, obs: Observation) -> Plan:
        return self.visit_all(obs)


class Ode(Bandit):
    """Data quality alone: greedy by score."""

    def stage_two(self, score: Floats, enough: float, first_value: float) -> Selection:
        return self.select(score, FLAT, score > 0, enough)


class Uwr(Bandit):
    """Quality and energy: greedy by score per joule."""

    def stage_two(self, score: Floats, enough: float, first_value: float) -> Selection:
        return self.select(score, ENERGY, score > 0, enough)
