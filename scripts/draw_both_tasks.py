"""Rebuild the README's animation: `python scripts/draw_both_tasks.py`."""

from pathlib import Path

import numpy as np
from PIL import Image

from cfl_agents.benchmark.animation import animate, write_gif

AGENTS = {"topology": ["two-nearest", "scheduler"], "uav": ["fedatc", "rate-max"]}
TASKS = [animate(task, agents, seed=1) for task, agents in AGENTS.items()]


def both_tasks(progress: float) -> Image.Image:
    return Image.fromarray(np.vstack([np.asarray(task.frame(progress)) for task in TASKS]))


write_gif(Path(__file__).parents[1] / "docs" / "figures" / "both-tasks.gif", both_tasks, seconds=10)
