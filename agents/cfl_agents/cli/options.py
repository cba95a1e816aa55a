"""Options that several commands share."""

import ast
from collections.abc import Iterable
from typing import Annotated, Any

import typer

TaskArgument = Annotated[str, typer.Argument(metavar="TASK", help="topology or uav.", show_default=False)]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="FIELD=VALUE",
        help="Set a config field; repeatable. A value is a number, text, a list such as 64,32, None, "
        "a path, or module:callable, which runs that code.",
    ),
]
JobsOption = Annotated[int, typer.Option(help="Local processes to play in. The rows do not depend on it.")]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Play on the Dask cluster that has this scheduler.")
]
SeedOption = Annotated[int, typer.Option(help="Seed of the first episode.")]

AGENT_HELP = (
    "A name from `cfl agents`, module:callable, weights.npz from `cfl train`, or a "
    "Stable-Baselines3 model.zip; repeatable. "
    "A module and a zip (it holds a pickle) run code: use only those you trust."
)

_WORDS = {"true": True, "false": False, "null": None}


def parse_settings(settings: Iterable[str] | None) -> dict[str, Any]:
    """Config fields from the texts of `--set field=value`."""
    from cfl_envs.core.errors import InputError

    fields: dict[str, Any] = {}
    for setting in settings or ():
        name, _, text = (part.strip() for part in setting.partition("="))
        name = name.replace("-", "_")
        if not name or not text:
            raise InputError(f"--set {setting!r}: write it as field=value")
        if name in fields:
            raise InputError(f"--set {name}: this field is set twice")
        fields[name] = _parse_value(text)
    return fields


def _parse_value(text: str) -> Any:
    from cfl_agents.registry.imports import import_reference, is_reference

    if is_reference(text):
        return import_reference(text)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text.lower(), text)
