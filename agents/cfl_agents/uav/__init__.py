"""Reference agents of UAVCollection-v0."""

from cfl_agents.agent import Listing

AGENTS: dict[str, Listing] = {
    "random": Listing("cfl_agents.uav.baselines:RandomHalf", "A random half of the PoIs each round"),
    "all": Listing(
        "cfl_agents.uav.baselines:AllPois", "As many PoIs as fit, the least recently visited first"
    ),
    "ode": Listing("cfl_agents.uav.baselines:Ode", "Greedy by data quality alone"),
    "uwr": Listing("cfl_agents.uav.baselines:Uwr", "Greedy by data quality per joule"),
    "fedatc": Listing("cfl_agents.uav.fedatc:FedAtc", "The paper's two-stage bandit (Algorithm 1)"),
}
