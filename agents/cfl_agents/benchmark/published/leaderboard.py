"""The leaderboard page: every reference agent on the same seeds, in each setting that tests a claim."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from cfl_agents.benchmark import tables
from cfl_agents.benchmark.intervals import mean_interval
from cfl_agents.benchmark.published.claims import by_seed
from cfl_agents.benchmark.published.runner import Runner
from cfl_agents.benchmark.results import Results, describe_settings, footnotes
from cfl_agents.benchmark.rules import RULES
from cfl_agents.registry import listings
from cfl_envs.core.errors import unknown_name

_STOCK_PPO = "stock PPO"
_LINK_SELECTORS = ("two-nearest", "mst", "oracle", "gnn", "gnn-tree")
_SCHEDULERS = (*_LINK_SELECTORS, "scheduler", "ppo")


@dataclass(frozen=True)
class Section:
    task: str
    title: str
    fields: dict[str, Any] = field(default_factory=dict)
    agents: Sequence[str] | None = None
    """None is every agent of the task."""
    grid: dict[str, list[Any]] = field(default_factory=dict)


SECTIONS = {
    "topology": Section("topology", "Topology"),
    "topology-6": Section("topology", "Topology, 6 devices", {"num_devices": 6}, _SCHEDULERS),
    "topology-16": Section(
        "topology",
        "Topology, 16 devices",
        {"num_devices": 16},
        [name for name in _SCHEDULERS if name != "oracle"],
    ),
    "topology-rayleigh": Section(
        "topology", "Topology, Rayleigh fading", {"fading": "rayleigh"}, _SCHEDULERS
    ),
    "topology-metropolis": Section(
        "topology", "Topology, Metropolis mixing", {"mixing": "metropolis"}, _SCHEDULERS
    ),
    "topology-fast": Section("topology", "Topology, fast preset", {"preset": "fast"}),
    # A layout hardly changes within an episode, so few rounds lose little and keep the oracle affordable.
    "topology-radio": Section(
        "topology",
        "Topology, link selection alone",
        {"preset": "radio", "rounds": 3},
        (*_LINK_SELECTORS, "mst-swaps"),
        {"num_devices": [6, 8, 10, 12, 14]},
    ),
    "uav": Section("uav", "UAV collection"),
    "uav-dirichlet": Section("uav", "UAV collection, non-IID sites", {"partition": "dirichlet"}),
    "uav-8": Section("uav", "UAV collection, 8 UAVs", {"num_uavs": 8}),
    "uav-drift": Section("uav", "UAV collection, drifting data quality", {"quality_drift_s": 3600}),
}


def build_leaderboard(runner: Runner, episodes: int, sections: Sequence[str], stock_ppo: Path | None) -> str:
    """Run or resume each section's study, and return the page. No `sections` means all of them."""
    for name in sections:
        if name not in SECTIONS:
            raise unknown_name("section", name, SECTIONS)
    page, notes = [], []
    for name in dict.fromkeys(sections or SECTIONS):
        section = SECTIONS[name]
        agents: dict[str, Any] = {
            agent: agent
            for agent in listings(section.task)
            if section.agents is None or agent in section.agents
        }
        if stock_ppo and name == "topology-fast":
            agents[_STOCK_PPO] = stock_ppo
        study = runner.run(
            name, task=section.task, agents=agents, episodes=episodes, set=section.fields, grid=section.grid
        )
        page.append(f"## {section.title}")
        for setting in study.manifest["settings"]:
            results = study.at(**setting["point"])
            fields = ", ".join(f"`{text}`" for text in describe_settings(results.settings)) or "the defaults"
            page += [f"`{study.task.env_id}` with {fields}.", tables.as_markdown(_table(results))]
            if _STOCK_PPO in agents:
                page.append(_return_gain(results, _STOCK_PPO))
            notes += footnotes(results.summary)
    command = "cfl leaderboard --out docs/leaderboard.md" + f" --episodes {episodes}" * (episodes != 100)
    command += "".join(f" --section {name}" for name in sections)
    command += f" --stock-ppo {stock_ppo.name}" if stock_ppo else ""
    version = metadata.version("cfl-envs")
    introduction = [
        "# Leaderboard",
        f"Every agent played seeds 0 to {episodes - 1}. This page is from cfl-envs {version}:",
        f"```bash\n{command}\n```",
        " ".join(dict.fromkeys(notes)).replace("*", r"\*"),
    ]
    return "\n\n".join(introduction + page) + "\n"


def _table(results: Results) -> tables.Table:
    """The headline, with paired ratios to the agent to beat."""
    summary, task = results.summary.copy(), results.task.name
    columns = list(tables.HEADLINE[task])

    def add_ratios(title: str, column: str, reference: str, inverse: bool = False) -> None:
        pairs = [(reference, agent) if inverse else (agent, reference) for agent in summary["agent"]]
        summary[[title, f"{title}_low", f"{title}_high"]] = [results.ratio(column, *pair) for pair in pairs]
        columns.append(tables.Column(title, title))

    if task == "uav":
        add_ratios("speed-up over fedatc", "time_s", "fedatc", inverse=True)
        add_ratios("energy / fedatc", "energy_j", "fedatc")
    else:
        if "oracle" in results.views:
            add_ratios("energy / oracle", "energy_j", "oracle")
        columns += [tables.LOSS, tables.RETURN]
    return tables.cells(summary, columns)


def _return_gain(results: Results, agent: str) -> str:
    baseline = RULES[results.task.name].baseline
    ours, theirs = (by_seed(results.episodes, "episode_return", agent=name) for name in (agent, baseline))
    gain = tables.format_estimate(mean_interval(ours - theirs))
    return f"Return of {agent} minus {baseline}'s, paired: {gain}."
