"""From whatever a user calls an agent to an `Agent`."""

from cfl_agents.registry.catalogue import listings
from cfl_agents.registry.recipes import make_agent

__all__ = ["listings", "make_agent"]
