"""The base of agents that choose links and leave the powers to eq. 15."""

from cfl_agents.agent import Agent
from cfl_envs.core.arrays import Array, Bools, Observation


class LinkSelector(Agent):
    """Define `links`, and the agent works in every action view."""

    def links(self, obs: Observation) -> Bools:
        """An (M, M) matrix in which either direction names a pair."""
        raise NotImplementedError(f"{type(self).__name__} must define links(obs)")

    def act(self, obs: Observation) -> Array:
        action: Array = self.view.encode(self.links(obs), obs)
        return action
