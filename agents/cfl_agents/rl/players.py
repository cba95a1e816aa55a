"""Agents that play a trained graph policy at any size and in any action view, on NumPy alone."""

import os
from typing import Any

import gymnasium as gym
import numpy as np

from cfl_agents.agent import Agent
from cfl_agents.rl.graphs import Graphs, Reader
from cfl_agents.rl.links import LinkReader
from cfl_agents.rl.network import NUMPY, crowding_of, decide, logits
from cfl_agents.rl.pois import PoiReader, share_out, stop_length
from cfl_agents.rl.weights import GraphWeights, read_weights
from cfl_envs.core.arrays import Array, Bools, Observation
from cfl_envs.core.errors import InputError
from cfl_envs.physics.routing import distance_matrix_m, find_route
from cfl_envs.uav.observations import positions_m

Weights = GraphWeights | str | os.PathLike[str]


class GraphPlayer(Agent):
    """Draws each choice with its probability, as in training. `deterministic` takes those above 1/2."""

    def __init__(self, env: gym.Env[Any, Any], reader: Reader, weights: Weights, deterministic: bool) -> None:
        super().__init__(env)
        self.reader, self.deterministic = reader, deterministic
        self.weights = weights if isinstance(weights, GraphWeights) else read_weights(weights)
        if self.weights.task != reader.task:
            raise InputError(f"the policy was trained on the {self.weights.task} task, not {reader.task}")

    def choose(self, obs: Observation) -> tuple[Graphs, Bools]:
        graphs = self.reader.graphs({key: values[None] for key, values in obs.items()})
        scores = logits(self.weights.arrays, graphs, NUMPY)
        margins = scores if self.deterministic else scores + self.rng.logistic(size=len(scores))
        return graphs, decide(margins, graphs, crowding_of(self.weights.arrays))[0]


class LinkPlayer(GraphPlayer):
    def __init__(self, env: gym.Env[Any, Any], weights: Weights, deterministic: bool = False) -> None:
        super().__init__(env, LinkReader(env.get_wrapper_attr("config").action), weights, deterministic)

    def links(self, obs: Observation) -> Bools:
        graphs, chosen = self.choose(obs)
        links = np.zeros((graphs.size, graphs.size), np.bool_)
        links[*graphs.edge_index] = chosen
        return links

    def act(self, obs: Observation) -> Array:
        action: Array = self.view.encode(self.links(obs), obs)
        return action


class PoiPlayer(GraphPlayer):
    """On a map with more PoIs for each UAV than it was trained with, it works the nearest ones only.

    Shown them all, the policy meets a share of unvisited PoIs that it never saw in training, and stalls.
    """

    reader: PoiReader

    def __init__(self, env: gym.Env[Any, Any], weights: Weights, deterministic: bool = False) -> None:
        config, self.costs = env.get_wrapper_attr("config"), env.get_wrapper_attr("view").costs
        reader = PoiReader(config.num_uavs, len(self.costs.speeds_mps), stop_length(config))
        super().__init__(env, reader, weights, deterministic)
        self._mapped = b""

    def act(self, obs: Observation) -> Array:
        num_uavs = self.reader.num_uavs
        if (positions := obs["position"].tobytes()) != self._mapped:
            self._distance_m, self._mapped = distance_matrix_m(positions_m(self.config, obs)), positions
            nearest = np.argsort(self._distance_m[-1, :-1])[
                : max(round(self.weights.pois_per_uav * num_uavs), 1)
            ]
            self._pois, self._reachable = np.sort(nearest), self.costs.reachable(self._distance_m)
        pois = self._pois
        if len(pois) < self.config.num_pois:
            obs = {
                key: values.reshape(self.config.num_pois, -1)[pois].ravel() if len(values) > 1 else values
                for key, values in obs.items()
            }
        chosen = self.choose(obs)[1] & self._reachable[pois]
        owners = share_out(obs["position"].reshape(-1, 2), chosen, num_uavs, self.reader.stop_length)
        routes = [pois[owners == uav] for uav in range(1, num_uavs + 1)]
        if self.config.action == "routes":  # the other views leave the order to the environment
            routes = [find_route(self._distance_m, stops)[0] for stops in routes]
        action: Array = self.view.encode(routes)
        return action


PLAYERS = {"topology": LinkPlayer, "uav": PoiPlayer}
