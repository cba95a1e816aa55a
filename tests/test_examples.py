"""Every tutorial runs offline in an empty folder, and so does the notebook."""

import json
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
TUTORIALS = sorted(EXAMPLES.glob("[0-9]*.py"))
NOTEBOOK = EXAMPLES / "tour.ipynb"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CFL_EXAMPLE_QUICK", "1")


def code_cells():
    cells = json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda path: path.stem)
def test_tutorial_runs_and_prints(tutorial, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(tutorial)])
    runpy.run_path(str(tutorial), run_name="__main__")
    assert capsys.readouterr().out.strip()


def test_the_index_links_every_tutorial():
    index = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    assert TUTORIALS
    assert [path.name for path in [*TUTORIALS, NOTEBOOK] if f"({path.name})" not in index] == []


def test_notebook_runs_and_prints(capsys):
    namespace = {"__name__": "__main__"}
    for number, cell in enumerate(code_cells(), 1):
        exec(compile("".join(cell["source"]), f"{NOTEBOOK.name}, code cell {number}", "exec"), namespace)
    assert capsys.readouterr().out.strip()


def test_notebook_is_stored_small_with_pictures_and_no_warnings():
    outputs = [output for cell in code_cells() for output in cell["outputs"]]
    assert NOTEBOOK.stat().st_size < 1_000_000
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert [each for each in outputs if each["output_type"] == "error" or each.get("name") == "stderr"] == []
