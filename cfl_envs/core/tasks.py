"""The tasks by name and id. Their code is imported only when one is built."""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cfl_envs.core.errors import unknown_name
from cfl_envs.core.simulator import Simulator

if TYPE_CHECKING:
    from cfl_envs.core.scene import Scene


@dataclass(frozen=True)
class Task:
    name: str
    env_id: str
    simulator_path: str
    scene_path: str
    render_fps: int
    """Rounds a second in a window or video."""

    @property
    def simulator(self) -> type[Simulator]:
        simulator: type[Simulator] = pkgutil.resolve_name(self.simulator_path)
        return simulator

    @property
    def scene(self) -> type["Scene"]:
        scene: type[Scene] = pkgutil.resolve_name(self.scene_path)
        return scene


TASKS = (
    Task(
        "topology",
        "CFLTopology-v0",
        "cfl_envs.topology.simulator:TopologySimulator",
        "cfl_envs.topology.render:TopologyScene",
        10,
    ),
    Task("uav", "UAVCollection-v0", "cfl_envs.uav.simulator:UavSimulator", "cfl_envs.uav.render:UavScene", 3),
)


def find_task(name: str) -> Task:
    """The task called "topology" or "uav", or with that Gymnasium id, with or without "cfl_envs:"."""
    by_name = {key: task for task in TASKS for key in (task.name, task.env_id)}
    try:
        return by_name[str(name).removeprefix("cfl_envs:")]
    except KeyError:
        raise unknown_name("task", name, by_name) from None
