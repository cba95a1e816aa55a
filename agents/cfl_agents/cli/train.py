"""`cfl train`."""

from pathlib import Path
from typing import Annotated

import typer

from cfl_agents.cli import train_links
from cfl_agents.cli.options import SetOption, TaskArgument, parse_settings

app = typer.Typer(help="Train an agent.", rich_markup_mode=None, no_args_is_help=True)
app.command()(train_links.gnn)


@app.command()
def ppo(
    task: TaskArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the model and its learning curve.")],
    settings: SetOption = None,
) -> None:
    """Train a policy with Stable-Baselines3's PPO."""
    raise NotImplementedError(parse_settings(settings))
