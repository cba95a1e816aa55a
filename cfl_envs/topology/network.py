"""The radio side of a batch of episodes: gains, transmissions and their cost. No learning happens here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cfl_envs.core.arrays import Array, Bools, Floats, Ints
from cfl_envs.core.compiled import compiled, inlined
from cfl_envs.core.seeding import Stream, stream_keys, uniform_at
from cfl_envs.physics.graphs import count_components, nearest_neighbours
from cfl_envs.physics.radio import DEADLINE_TOLERANCE, Radio, fading_gain, latency_s, min_power_w, path_gain
from cfl_envs.topology.actions import make_view
from cfl_envs.topology.config import TopologyConfig
from cfl_envs.topology.scenario import Scenario
from cfl_envs.topology.state import TopologyState, empty_state

_NO_FADING = -1.0


class Round(NamedTuple):
    """What one round did in each of n environments."""

    costs: dict[str, Array]
    """The entries of `info` that follow from the action alone."""
    total_energy_j: Floats
    exchanged: Bools
    rounds_before: Ints


class Network:
    def __init__(self, config: TopologyConfig, num_envs: int) -> None:
        self.view, self.scenario, self.radio = make_view(config), Scenario(config), config.radio
        self.state = empty_state(config, num_envs, self.view.fixed_receivers)
        self._k_factor = {"none": _NO_FADING, "rayleigh": 0.0, "rician": 10 ** (config.rician_k_db / 10)}[
            config.fading
        ]
        neighbours = config.k_nearest if config.action == "nearest" else 0
        self._channel = self.radio, config.channel is None, self._k_factor, neighbours, config.radius_m
        samples = config.num_devices * config.local_steps * config.batch_size
        compute_j = samples * config.compute_j_per_sample if config.constraint == "loss" else 0.0
        self._round = self.view.senders, self.view.sets_power, compute_j, *self._channel

    def reset(self, rows: Ints, seeds: Sequence[int]) -> None:
        state = self.state
        for row, seed in zip(rows, seeds, strict=True):
            state.path_m[row] = self.scenario.path_m(seed)
            if state.drawn_gain.size:
                state.drawn_gain[row] = self.scenario.drawn_gain(seed, state.path_m[row])
            if self._k_factor != _NO_FADING:
                state.fading_key[row] = stream_keys(seed, Stream.FADING, 1)[0]
        for array in (
            state.rounds_done,
            state.exchange_round,
            state.total_energy_j,
            state.power_w,
            state.latency_s,
            state.exchanged,
        ):
            array[rows] = 0
        state.always_connected[rows] = True
        self.update_channel(rows)

    def update_channel(self, rows: Ints) -> None:
        _update_channel(self.state, rows, *self._channel)

    def play_round(self, rows: Ints, actions: Array, state: TopologyState | None = None) -> Round:
        """Transmit, record what was exchanged, and move the devices."""
        energy_j, slowest_s, links, failed, components, *rest = _play_round(
            state or self.state, rows, self.view.decode(actions), *self._round
        )
        costs = {
            "energy_j": energy_j,
            "latency_s": slowest_s,
            "links": links,
            "failed_links": failed,
            "components": components,
        }
        return Round(costs, *rest)

    def rehearse(self, rows: Ints, actions: Array) -> Round:
        """What `play_round` would cost and exchange. The state is left as it is."""
        state = self.state
        here_m = state.path_m[rows, state.rounds_done[rows], None].repeat(2, axis=1)
        copy = TopologyState(  # an episode of this round alone
            **{
                name: getattr(state, name)[rows]
                for name in state._fields
                if name not in ("path_m", "drawn_gain")
            },
            path_m=here_m,
            drawn_gain=state.drawn_gain[rows, :0],
        )
        copy.rounds_done[:] = 0
        return self.play_round(np.arange(len(rows)), actions, copy)


@compiled
def _update_channel(
    state: TopologyState,
    rows: Ints,
    radio: Radio,
    path_loss: bool,
    k_factor: float,
    neighbours: int,
    radius_m: float,
) -> None:
    size, drawn_rounds = state.gain.shape[1], state.drawn_gain.shape[1]
    observed = np.empty((size, 2), np.float32)
    for row in rows:
        now, key = state.rounds_done[row], state.fading_key[row]
        for device in range(size):
            x, y = state.path_m[row, now, device, 0], state.path_m[row, now, device, 1]
            observed[device, 0], observed[device, 1] = x / radius_m, y / radius_m
            for other in range(device):
                dx, dy = x - state.path_m[row, now, other, 0], y - state.path_m[row, now, other, 1]
                gain = path_gain(np.sqrt(dx * dx + dy * dy), radio) if path_loss else 1.0
                if drawn_rounds:
                    gain *= state.drawn_gain[row, min(now, drawn_rounds - 1), device, other]
                if k_factor != _NO_FADING:
                    draw = 2 * ((now * size + device) * size + other)
                    gain *= fading_gain(k_factor, uniform_at(key, draw), uniform_at(key, draw + 1))
                state.gain[row, device, other] = state.gain[row, other, device] = (
                    0.0 if np.isnan(dx) else gain
                )
        if neighbours:  # from the positions as observed, so that an agent finds the same order
            for entry, receiver in enumerate(nearest_neighbours(observed, neighbours).flat):
                state.receivers[row, entry] = receiver


@inlined
def _send(
    power_w: Floats, needed_s: Floats, gain: Floats, sets_power: bool, radio: Radio
) -> tuple[float, float]:
    """Energy and slowest time on air. Fills in the latencies, and the powers where they only mark a link."""
    energy_j = slowest_s = 0.0
    for sender in range(len(gain)):
        degree = 0
        for receiver in range(len(gain)):
            degree += power_w[sender, receiver] > 0
        unit_power_w = min_power_w(1.0, degree, radio) if degree else 0.0
        for receiver in range(len(gain)):
            link = sender, receiver
            if power_w[link] == 0:
                needed_s[link] = 0.0
                continue
            if not sets_power:
                power_w[link] = min(unit_power_w / gain[link], radio.max_power_w)
            if sets_power or power_w[link] == radio.max_power_w:
                needed_s[link] = latency_s(power_w[link], gain[link], degree, radio)
            else:  # eq. 15 is the power whose latency is the deadline
                needed_s[link] = radio.deadline_s
            on_air_s = min(needed_s[link], radio.deadline_s)
            energy_j, slowest_s = energy_j + power_w[link] * on_air_s, max(slowest_s, on_air_s)
    return energy_j, slowest_s


@compiled
def _play_round(
    state: TopologyState,
    rows: Ints,
    requests: Floats,
    senders: Ints,
    sets_power: bool,
    compute_j: float,
    radio: Radio,
    *channel: Any,
) -> tuple[Array, ...]:
    count, size = len(rows), state.gain.shape[1]
    energy_j, slowest_s, total_j = np.empty(count), np.empty(count), np.empty(count)
    graphs, before = np.zeros((count, size, size), np.bool_), np.empty(count, np.int64)
    links, failed, components = (
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
    )
    queue, absent = np.empty(size, np.int64), np.empty(size, np.bool_)
    limit_s = radio.deadline_s * (1 + DEADLINE_TOLERANCE)
    for index, row in enumerate(rows):
        power_w, needed_s, exchanged = state.power_w[row], state.latency_s[row], state.exchanged[row]
        for device in range(size):
            absent[device] = np.isnan(state.path_m[row, state.rounds_done[row], device, 0])
            components[index] -= absent[device]
            for other in range(size):
                power_w[device, other] = 0.0
        for entry, sender in enumerate(senders):
            receiver = state.receivers[row, entry]
            if requests[index, entry] > 0 and not (absent[sender] or absent[receiver]):
                power_w[sender, receiver] = requests[index, entry]
                if not sets_power:
                    power_w[receiver, sender] = 1.0
        radio_j, slowest_s[index] = _send(power_w, needed_s, state.gain[row], sets_power, radio)

        before[index] = state.rounds_done[row]
        state.rounds_done[row] += 1
        for one in range(size):
            for other in range(one):
                sent = int(power_w[one, other] > 0) + int(power_w[other, one] > 0)
                arrived = sent == 2 and max(needed_s[one, other], needed_s[other, one]) <= limit_s
                exchanged[one, other] = exchanged[other, one] = arrived
                links[index] += arrived
                failed[index] += sent > 0 and not arrived
                if arrived:
                    graphs[index, one, other] = graphs[index, other, one] = True
                    state.exchange_round[row, one, other] = state.rounds_done[row]
                    state.exchange_round[row, other, one] = state.rounds_done[row]
        components[index] += count_components(exchanged, queue)
        energy_j[index] = radio_j + compute_j
        state.total_energy_j[row] = total_j[index] = state.total_energy_j[row] + energy_j[index]
        state.always_connected[row] &= components[index] <= 1
    _update_channel(state, rows, radio, *channel)
    return energy_j, slowest_s, links, failed, components, total_j, graphs, before
