"""The tasks by name and id. Their code is imported only when one is built."""

import pkgutil
from dataclasses import dataclass

from cfl_envs.core.errors import unknown_name
from cfl_envs.core.simulator import Simulator


@dataclass(frozen=True)
class Task:
    name: str
    env_id: str
    simulator_path: str

    @property
    def simulator(self) -> type[Simulator]:
        simulator: type[Simulator] = pkgutil.resolve_name(self.simulator_path)
        return simulator


TASKS = (
    Task("topology", "CFLTopology-v0", "cfl_envs.topology.simulator:TopologySimulator"),
    Task("uav", "UAVCollection-v0", "cfl_envs.uav.simulator:UavSimulator"),
)


def find_task(name: str) -> Task:
    """The task called "topology" or "uav", or with that Gymnasium id, with or without "cfl_envs:"."""
    by_name = {key: task for task in TASKS for key in (task.name, task.env_id)}
    try:
        return by_name[str(name).removeprefix("cfl_envs:")]
    except KeyError:
        raise unknown_name("task", name, by_name) from None
