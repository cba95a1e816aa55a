"""The radio side of a batch of episodes: gains, transmissions and their cost. No learning happens here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cfl_envs.core.arrays import Array, Bools, Floats, Ints
from cfl_envs.core.compiled import compiled
from cfl_envs.core.seeding import Stream, stream_keys, uniform_at
from cfl_envs.physics.graphs import count_components, nearest_neighbours
from cfl_envs.physics.radio import DEADLINE_TOLERANCE, Radio, fading_gain, latency_s, min_power_w, path_gain
from cfl_envs.topology.actions import make_view
from cfl_envs.topology.config import TopologyConfig
from cfl_envs.topology.scenario import Scenario
from cfl_envs.topology.state import TopologyState, empty_state

_NO_FADING = -1.0


class Exchange(NamedTuple):
    """One round's transmissions in each of n environments. Matrices are (n, M, M), sender by receiver."""

    power_w: Floats
    link_latency_s: Floats
    exchanged: Bools
    energy_j: Floats
    latency_s: Floats
    links: Ints
    failed_links: Ints
    components: Ints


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
        self._compute_j = samples * config.compute_j_per_sample if config.constraint == "loss" else 0.0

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

    def transmit(self, rows: Ints, actions: Array) -> Exchange:
        """What these actions would do. The state is left as it is."""
        view = self.view
        return Exchange(
            *_transmit(
                self.state,
                rows,
                view.decode(actions),
                view.senders,
                view.sets_power,
                self.radio,
                self._compute_j,
            )
        )

    def finish_round(self, rows: Ints, exchange: Exchange) -> None:
        """Record the exchange and move the devices."""
        _finish_round(self.state, rows, *exchange[:4], exchange.components, *self._channel)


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


@compiled
def _transmit(
    state: TopologyState,
    rows: Ints,
    requests: Floats,
    senders: Ints,
    sets_power: bool,
    radio: Radio,
    compute_j: float,
) -> tuple[Array, ...]:
    count, size = len(rows), state.gain.shape[1]
    power_w, link_latency_s = np.zeros((count, size, size)), np.zeros((count, size, size))
    exchanged = np.zeros((count, size, size), np.bool_)
    energy_j, slowest_s = np.zeros(count), np.zeros(count)
    links, failed_links, components = (
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
    )
    queue, absent = np.empty(size, np.int64), np.empty(size, np.bool_)
    limit_s = radio.deadline_s * (1 + DEADLINE_TOLERANCE)
    for index, row in enumerate(rows):
        power, latency = power_w[index], link_latency_s[index]
        for device in range(size):
            absent[device] = np.isnan(state.path_m[row, state.rounds_done[row], device, 0])
            components[index] -= absent[device]
        for entry, sender in enumerate(senders):
            receiver = state.receivers[row, entry]
            if requests[index, entry] > 0 and not (absent[sender] or absent[receiver]):
                power[sender, receiver] = requests[index, entry]
                if not sets_power:
                    power[receiver, sender] = 1.0

        energy_j[index] = compute_j
        for sender in range(size):
            degree = 0
            for receiver in range(size):
                degree += power[sender, receiver] > 0
            unit_power_w = min_power_w(1.0, degree, radio) if degree else 0.0
            for receiver in range(size):
                if power[sender, receiver] == 0:
                    continue
                gain = state.gain[row, sender, receiver]
                if not sets_power:
                    power[sender, receiver] = min(unit_power_w / gain, radio.max_power_w)
                if sets_power or power[sender, receiver] == radio.max_power_w:
                    latency[sender, receiver] = latency_s(power[sender, receiver], gain, degree, radio)
                else:  # eq. 15 is the power whose latency is the deadline
                    latency[sender, receiver] = radio.deadline_s
                on_air_s = min(latency[sender, receiver], radio.deadline_s)
                energy_j[index] += power[sender, receiver] * on_air_s
                slowest_s[index] = max(slowest_s[index], on_air_s)

        for one in range(size):
            for other in range(one):
                sent = int(power[one, other] > 0) + int(power[other, one] > 0)
                if sent == 2 and max(latency[one, other], latency[other, one]) <= limit_s:
                    exchanged[index, one, other] = exchanged[index, other, one] = True
                    links[index] += 1
                elif sent:
                    failed_links[index] += 1
        components[index] += count_components(exchanged[index], queue)
    return power_w, link_latency_s, exchanged, energy_j, slowest_s, links, failed_links, components


@compiled
def _finish_round(
    state: TopologyState,
    rows: Ints,
    power_w: Floats,
    latency_s: Floats,
    exchanged: Bools,
    energy_j: Floats,
    components: Ints,
    *channel: Any,
) -> None:
    size = state.gain.shape[1]
    for index, row in enumerate(rows):
        state.rounds_done[row] += 1
        state.total_energy_j[row] += energy_j[index]
        state.always_connected[row] &= components[index] <= 1
        for one in range(size):
            for other in range(size):
                state.power_w[row, one, other] = power_w[index, one, other]
                state.latency_s[row, one, other] = latency_s[index, one, other]
                state.exchanged[row, one, other] = exchanged[index, one, other]
                if exchanged[index, one, other]:
                    state.exchange_round[row, one, other] = state.rounds_done[row]
    _update_channel(state, rows, *channel)
