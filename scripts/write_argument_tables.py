"""Write each task's argument table into its page, from the config class. A test checks that they agree."""

import re
from pathlib import Path

from cfl_envs.topology.config import TopologyConfig
from cfl_envs.uav.config import UavConfig

CONFIGS = {"topology": TopologyConfig, "uav": UavConfig}


def page(task: str) -> Path:
    return Path(__file__).parents[1] / "docs" / f"{task}.md"


def with_current_table(task: str) -> str:
    """The page's text, with the table that follows its marker rewritten."""
    lines = [f"<!-- arguments: {task} -->", "", "| Field | Default | Meaning |", "|---|---|---|"]
    for name, field in CONFIGS[task].model_fields.items():
        default = f"{field.default:g}" if isinstance(field.default, float) else repr(field.default)
        lines.append(
            f"| `{name}` | `{default}` | {field.description} |".replace("`'", '`"').replace("'`", '"`')
        )
    pattern = re.escape(lines[0]) + r"(\n+\|.*)*"
    return re.sub(pattern, lambda _: "\n".join(lines), page(task).read_text(encoding="utf-8"))


if __name__ == "__main__":
    for task in CONFIGS:
        page(task).write_text(with_current_table(task), encoding="utf-8")
