"""Every code block of the README and docs: `python` and `console` ones run, and `bash` ones parse."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import typer

from cfl_agents.cli import app, main
from scripts.write_argument_tables import CONFIGS, page, with_current_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def cfl_lines(text):
    lines = [
        shlex.split(line.removeprefix("$ "), comments=True) for line in text.replace("\\\n", " ").splitlines()
    ]
    return [line[1:] for line in lines if line[:1] == ["cfl"]]


def parse(arguments):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    options = {option for parameter in command.params for option in parameter.opts + parameter.secondary_opts}
    assert {word for word in arguments if word.startswith("--")} <= options


@pytest.mark.parametrize(
    "path", [path for path in PAGES if BLOCK.search(path.read_text("utf-8"))], ids=lambda path: path.name
)
def test_code_blocks_work(path, tmp_path, monkeypatch):
    from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    set_up = OnPolicyAlgorithm._setup_learn  # a page may train for minutes; here one rollout will do
    monkeypatch.setattr(
        OnPolicyAlgorithm, "_setup_learn", lambda self, _, *rest, **named: set_up(self, 1, *rest, **named)
    )
    namespace = {"__name__": "__docs__"}
    for language, text in BLOCK.findall(path.read_text("utf-8")):
        if language == "python":
            exec(compile(text, str(path), "exec"), namespace)
        for arguments in cfl_lines(text) if language in ("console", "bash") else ():
            (main if language == "console" else parse)(arguments)


@pytest.mark.parametrize("task", CONFIGS)
def test_argument_tables_are_current(task):
    text = page(task).read_text("utf-8")
    assert text == with_current_table(task), "run scripts/write_argument_tables.py"
    assert all(f"| `{name}` |" in text for name in CONFIGS[task].model_fields)
