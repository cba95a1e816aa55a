"""Plan UAV flights: cost a plan before flying it, then write a planner that learns which places to trust."""

import gymnasium as gym
import numpy as np

from cfl_agents import evaluate, record_episode
from cfl_agents.uav.planner import Planner
from cfl_envs.uav.actions import Plan

env = gym.make("cfl_envs:UAVCollection-v0")
env.reset(seed=0)
task = env.unwrapped
print(f"Each UAV may use {task.config.energy_bound_j / 1e3:.0f} kJ a round. One UAV's plans, before flying:")
for stops, speed_mps in ([0], 18.5), ([0], 30), ([0, 1, 2, 3, 4, 5], 30):
    cost = task.preview(task.view.encode(Plan(routes=[stops], speeds_mps=[speed_mps])))
    asked = f"{len(stops)} stop(s) at {speed_mps:4} m/s"
    repairs = f"{cost['dropped_stops']} dropped to fit, {cost['slowed_uavs']} UAV slowed"
    print(f"  {asked}: {cost['time_s']:4.0f} s, {cost['energy_j'] / 1e3:3.0f} kJ, {repairs}")


class Trusting(Planner):
    """Try every point of interest (PoI) once, then return to those whose gradients agree with the base's.

    `Planner` has the environment's own cost model, so a plan that fits here is flown as it is.
    """

    def plan(self, obs):
        promise = np.where(obs["visits"] == 0, np.inf, obs["alignment"])
        routes = [[] for _ in range(self.config.num_uavs)]
        for poi in np.argsort(-promise, kind="stable")[: self.config.num_pois // 2]:
            sorties = [self.costs.sortie(self.distance_m, [*route, poi]) for route in routes]
            times_s = [sortie.time_s if sortie.fits else np.inf for sortie in sorties]
            if min(times_s) < np.inf:  # a round waits for its slowest UAV, so give it to the one home first
                routes[np.argmin(times_s)].append(poi)
        return Plan(routes)


records = record_episode("UAVCollection-v0", Trusting, seed=0)
last_round = records.details[records.details["round"] == records.episode.steps]
print(f"\n{records}\nIts last round:")
print(
    last_round[["uav", "route", "length_m", "speed_mps", "time_s", "energy_j"]]
    .round(1)
    .to_string(index=False)
)
print()
print(evaluate("UAVCollection-v0", [Trusting, "fedatc"], episodes=10))
