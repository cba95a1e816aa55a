"""Batches of graphs, as the graph policy reads both tasks."""

from typing import Any, NamedTuple, Protocol

from cfl_envs.core.arrays import Array, Bools, Observation


class Graphs(NamedTuple):
    """`count` graphs of `size` nodes, joined into one as PyG does, in NumPy arrays or torch tensors."""

    x: Any
    """Node features; shape (count * size, features)."""
    edge_index: Any
    """The two ends of each undirected edge, which is listed once; shape (2, edges)."""
    edge_attr: Any
    """Edge features, the same from either end; shape (edges, features)."""
    row: Any
    """For each yes-or-no choice, its graph."""
    entry: Any
    """For each choice, its entry of the action, which is above 0 for yes."""
    size: int


class Reader(Protocol):
    """A task as graphs with yes-or-no choices, and those choices as actions."""

    task: str
    chooses_edges: bool
    node_features: int
    actor_features: int
    """How many of the node features, from the first, the actor sees. The critic sees all."""
    edge_features: int
    initial_logit: float

    def graphs(self, obs: Observation) -> Graphs:
        """From observations with a leading batch axis."""

    def actions(self, obs: Observation, graphs: Graphs, chosen: Bools) -> Array:
        """One action for each graph."""
