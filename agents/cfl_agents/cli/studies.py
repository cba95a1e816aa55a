"""`cfl sweep`, `cfl reproduce` and `cfl leaderboard`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from cfl_agents.cli.options import JobsOption, SchedulerOption, TaskArgument

FolderOption = Annotated[
    Path, typer.Option(metavar="DIR", help="Where the results go. Running again does only what is missing.")
]


def sweep(
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The task, agents, grid and episodes.")],
    out: FolderOption,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
) -> None:
    """Run a study of agents over a grid of settings; it resumes.

    It writes episodes.csv, summary.csv, table.tex, figures and a manifest. The modules and model zips that
    a study names are code that will be run. The exit status is 1 if a policy raised an error.
    """
    from cfl_agents.benchmark.studies.run import run_study

    with _resumable():
        results = run_study(study, out, jobs=jobs, scheduler=scheduler, progress=True)
    print(results)
    if results.failures:
        print(f"cfl: some agents failed; {out / 'manifest.json'} has the tracebacks", file=sys.stderr)
        raise typer.Exit(1)


def reproduce(
    task: TaskArgument,
    out: FolderOption,
    quick: Annotated[
        bool, typer.Option("--quick", help="Few episodes and settings, as a first look.")
    ] = False,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
) -> None:
    """Redraw a paper's figures and test its claims; it resumes.

    The full UAV run uses each of MNIST, Fashion-MNIST, SVHN and CIFAR-10 that has been downloaded.
    """
    from cfl_agents.benchmark.files import write_text
    from cfl_agents.benchmark.published import topology, uav
    from cfl_agents.benchmark.published.runner import Runner
    from cfl_envs.core.tasks import find_task

    found = find_task(task)
    with _resumable():
        body = {"topology": topology, "uav": uav}[found.name].reproduce(Runner(out, jobs, scheduler), quick)
    caveat = "A quick run has too few episodes to settle a claim.\n\n" if quick else ""
    report = f"# {found.env_id} beside its paper\n\n{caveat}{body}\n"
    write_text(out / f"{found.name}-report.md", report)
    print(report, end="")
    print(f"the report and the figures are in {out}", file=sys.stderr)


def leaderboard(
    out: Annotated[Path, typer.Option(metavar="FILE.md", help="The page to write.")],
    studies: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where episodes are kept; by default, in the cache folder."),
    ] = None,
    episodes: Annotated[int, typer.Option(help="Episodes for each agent and setting.")] = 100,
    section: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this section, such as uav-8; repeatable.")
    ] = None,
    stock_ppo: Annotated[
        Path | None,
        typer.Option(metavar="ZIP", help="Also score this model on the fast preset. A zip runs code."),
    ] = None,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
) -> None:
    """Score every reference agent and write the leaderboard; it resumes."""
    from cfl_agents.benchmark.files import require_writable, write_text
    from cfl_agents.benchmark.published.leaderboard import build_leaderboard
    from cfl_agents.benchmark.published.runner import Runner
    from cfl_envs.core.cache import cache_folder
    from cfl_envs.core.errors import InputError

    require_writable(out)
    if stock_ppo and not stock_ppo.is_file():
        raise InputError(f"{stock_ppo}: no such file")
    runner = Runner(studies or cache_folder() / "leaderboard", jobs, scheduler)
    with _resumable():
        write_text(out, build_leaderboard(runner, episodes, section or [], stock_ppo))
    print(f"wrote {out}", file=sys.stderr)


@contextmanager
def _resumable() -> Iterator[None]:
    from cfl_agents.benchmark.published.runner import StudyFailed

    try:
        yield
    except StudyFailed as error:
        print(f"cfl: {error}", file=sys.stderr)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        print("stopped: finished episodes are stored, and the same command does the rest", file=sys.stderr)
        raise
