"""Observations as torch-geometric graphs, for networks of your own."""

import numpy as np
import torch
from torch_geometric.data import Data

from cfl_agents.rl.links import link_ends
from cfl_envs.core.arrays import Array, Observation
from cfl_envs.core.errors import InputError
from cfl_envs.physics.graphs import nearest_links

_POI_KEYS = ("visits", "rounds_since_visit", "batch_accuracy", "alignment", "gradient_norm")


def to_graph(obs: Observation, action: str | None = None, *, neighbours: int = 8) -> Data:
    """One observation of either task as a `Data`, with its values unscaled and every edge in both directions.

    It has `x`, `pos`, `edge_index`, `edge_attr` and the graph-level `u`, as docs/training.md lists.
    In a topology graph, edge e is the one that entry e of the action asks for, and the reverse edges that
    no entry names come last. `is_action` marks the former.

    Args:
        neighbours: How many nearest PoIs each PoI is joined to.
        action: The topology view. It is needed only where several fit the observation, and then asked for.
    """
    if not hasattr(obs, "keys") or "position" not in obs or not {"link_gain", "visits"} & obs.keys():
        raise InputError("obs: expected an observation of CFLTopology-v0 or UAVCollection-v0")
    obs = {key: np.asarray(values, np.float32) for key, values in obs.items()}
    if obs["position"].ndim != 1:
        raise InputError(
            "obs: expected one observation; join the graphs of a batch with Batch.from_data_list"
        )
    positions = obs["position"].reshape(-1, 2)
    parts = _links(obs, positions, action) if "link_gain" in obs else _pois(obs, positions, neighbours)
    return Data(**{name: torch.tensor(array) for name, array in (parts | {"pos": positions}).items()})


def _links(obs: Observation, positions: Array, view: str | None) -> dict[str, Array]:
    ends = np.concatenate(link_ends({key: values[None] for key, values in obs.items()}, view))
    named = np.zeros((len(positions),) * 2, np.bool_)
    named[*ends] = True
    one_way = ~named[*ends[::-1]]
    features = np.column_stack([obs["link_gain"], obs["link_age"]])
    return {
        "x": np.column_stack(
            [positions, obs["local_loss"], obs.get("present", np.ones_like(obs["local_loss"]))]
        ),
        "edge_index": np.hstack([ends, ends[::-1, one_way]]),
        "edge_attr": np.vstack([features, features[one_way]]),
        "is_action": np.arange(len(features) + one_way.sum()) < len(features),
        "u": obs["progress"][None],
    }


def _pois(obs: Observation, positions: Array, neighbours: int) -> dict[str, Array]:
    if not isinstance(neighbours, int | np.integer) or neighbours < 1:
        raise InputError(f"neighbours={neighbours!r}: should be a whole number, at least 1")
    ends = (
        np.array(nearest_links(positions, neighbours).nonzero())
        if len(positions) > 1
        else np.zeros((2, 0), int)
    )
    return {
        "x": np.column_stack([positions, *(obs[key] for key in _POI_KEYS)]),
        "edge_index": ends,
        "edge_attr": np.linalg.norm(positions[ends[0]] - positions[ends[1]], axis=1, keepdims=True),
        "u": np.concatenate([obs["validation_loss"], obs["elapsed"]])[None],
    }
