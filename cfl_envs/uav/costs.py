"""The time and energy of a sortie. The simulator and every planner use these same functions."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cfl_envs.core.arrays import Bools, Floats, Ints
from cfl_envs.core.compiled import formula
from cfl_envs.core.errors import InputError
from cfl_envs.physics.flight import hover_link_rate_bps, rotary_wing_power_w
from cfl_envs.physics.routing import find_route, plan_route
from cfl_envs.uav.config import UavConfig

_SPEED_TOLERANCE_MPS = 1e-9


class Sortie(NamedTuple):
    """One UAV's flight from the base and back. If it does not fit, it is costed at its cheapest speed."""

    route: Ints
    length_m: float
    speed_mps: float
    time_s: float
    energy_j: float
    fits: bool


class CostModel(NamedTuple):
    """A sortie of k > 0 stops over L metres at speed v takes

        T = base_time_s + L / v + k stop_time_s        E = base_energy_j + L P(v) / v + k stop_energy_j

    It is a named tuple so that compiled code can take it as one argument.
    """

    speeds_mps: Floats
    """The speeds on offer, slowest first. A speed index points into this."""
    energy_j_per_m: Floats
    """P(v) / v at each of them."""
    cheapest_speed: int
    """The index of the speed of longest range."""
    base_time_s: float
    base_energy_j: float
    stop_time_s: float
    stop_energy_j: float
    energy_bound_j: float
    max_stops: int
    """No sortie with more stops than this fits, however short its route."""
    turnaround_s: float
    idle_round_s: float

    @property
    def top_power_w(self) -> float:
        """Flight power at the top speed."""
        return float(self.energy_j_per_m[-1] * self.speeds_mps[-1])

    def sortie(
        self,
        distance_m: Floats,
        stops: Iterable[int],
        speed_mps: float | None = None,
        *,
        reorder: bool = True,
    ) -> Sortie:
        """Route the stops and fly them at the fastest speed, up to `speed_mps`, that fits the bound."""
        route, length_m = find_route(distance_m, stops, reorder=reorder)
        if len(route) == 0:
            return Sortie(route, 0.0, 0.0, 0.0, 0.0, True)
        asked = len(self.speeds_mps) - 1 if speed_mps is None else int(self.speed_indices(speed_mps))
        fitting = fastest_speed(self, length_m, len(route), asked)
        speed = fitting if fitting >= 0 else self.cheapest_speed
        time_s = float(sortie_time_s(self, length_m, len(route), speed))
        energy_j = float(sortie_energy_j(self, length_m, len(route), speed))
        return Sortie(route, length_m, float(self.speeds_mps[speed]), time_s, energy_j, fitting >= 0)

    def round_time_s(self, uav_time_s: ArrayLike) -> Floats:
        """The length of a round whose sorties take these times; shape (..., U) to (...)."""
        longest_s = np.asarray(uav_time_s).max(axis=-1)
        return np.where(longest_s > 0, self.turnaround_s + longest_s, self.idle_round_s)

    def reachable(self, distance_m: Floats) -> Bools:
        """Whether a sortie to each PoI alone fits the bound; shape (..., P + 1, P + 1) to (..., P)."""
        return np.asarray(fits(self, 2 * distance_m[..., -1, :-1], 1))

    def speed_indices(self, speeds_mps: ArrayLike) -> Ints:
        """The index of the fastest speed on offer that is no faster than each of these."""
        speeds_mps = np.asarray(speeds_mps, np.float64)
        slowest_mps = self.speeds_mps[0]
        if not (speeds_mps >= slowest_mps - _SPEED_TOLERANCE_MPS).all():
            raise InputError(f"speed {speeds_mps.min():g} m/s: the slowest on offer is {slowest_mps:g} m/s")
        return self.speeds_mps.searchsorted(speeds_mps + _SPEED_TOLERANCE_MPS, side="right") - 1


@formula
def sortie_time_s(costs: CostModel, length_m: float, stops: int, speed: int) -> float:
    return costs.base_time_s + length_m / costs.speeds_mps[speed] + stops * costs.stop_time_s


@formula
def sortie_energy_j(costs: CostModel, length_m: float, stops: int, speed: int) -> float:
    return costs.base_energy_j + length_m * costs.energy_j_per_m[speed] + stops * costs.stop_energy_j


@formula
def fits(costs: CostModel, length_m: Floats | float, stops: int) -> Bools | bool:
    """Whether the sortie is within the bound at some speed."""
    return sortie_energy_j(costs, length_m, stops, costs.cheapest_speed) <= costs.energy_bound_j  # type: ignore[arg-type]


@formula
def fastest_speed(costs: CostModel, length_m: float, stops: int, asked: int) -> int:
    """The speed search: lower the index `asked` step by step until the sortie fits; -1 if it never does."""
    if not fits(costs, length_m, stops):
        return -1
    # Below the speed of longest range, it is flying faster that saves energy.
    step = -1 if asked > costs.cheapest_speed else 1
    speed = asked
    while sortie_energy_j(costs, length_m, stops, speed) > costs.energy_bound_j:
        speed += step
    return speed


@formula
def fastest_sortie(costs: CostModel, distance_m: Floats, stops: Ints, count: int) -> tuple[float, float]:
    """For planners' inner loops: route the first `count` > 0 stops in place, and return the sortie's time at
    the fastest speed that fits and its energy at the cheapest speed. Both are infinite if it cannot fit.
    """
    if count > costs.max_stops:
        return np.inf, np.inf
    length_m = plan_route(distance_m, stops, count)
    speed = fastest_speed(costs, length_m, count, len(costs.speeds_mps) - 1)
    if speed < 0:
        return np.inf, np.inf
    return sortie_time_s(costs, length_m, count, speed), sortie_energy_j(
        costs, length_m, count, costs.cheapest_speed
    )


def cost_model(config: UavConfig) -> CostModel:
    """The cost model of a resolved config, such as `env.unwrapped.config`."""
    steps = math.ceil((config.max_speed_mps - config.min_speed_mps) / config.speed_step_mps - 1e-6)
    speeds_mps = np.append(
        config.min_speed_mps + config.speed_step_mps * np.arange(steps), config.max_speed_mps
    )
    energy_j_per_m = flight_power_w(config, speeds_mps) / speeds_mps
    hover_w = float(flight_power_w(config, np.zeros(1))[0])
    rate_bps = hover_link_rate_bps(
        config.altitude_m,
        bandwidth_hz=config.bandwidth_hz,
        transmit_power_w=config.transmit_power_w,
        reference_gain_db=config.reference_gain_db,
        path_loss_exponent=config.path_loss_exponent,
        noise_dbm=config.noise_dbm,
    )
    training_s = config.samples_per_visit * config.local_passes * config.sample_time_s
    stop_time_s = config.samples_per_visit * config.sample_bits / rate_bps + training_s
    stop_energy_j = stop_time_s * hover_w + training_s * config.training_power_w
    return CostModel(
        speeds_mps=speeds_mps,
        energy_j_per_m=energy_j_per_m,
        cheapest_speed=int(energy_j_per_m.argmin()),
        base_time_s=config.climb_time_s + 2 * config.payload_bits / rate_bps,
        base_energy_j=config.climb_time_s * hover_w,
        stop_time_s=stop_time_s,
        stop_energy_j=stop_energy_j,
        energy_bound_j=config.energy_bound_j,
        max_stops=int(min(config.num_pois, config.energy_bound_j / stop_energy_j + 1e-6)),
        turnaround_s=config.turnaround_s,
        idle_round_s=config.idle_round_s,
    )


def longest_range_speed_mps(config: UavConfig) -> float:
    """The step down from the top speed with least energy per metre. Slower ones are worse in every way."""
    steps = math.ceil(config.max_speed_mps / config.speed_step_mps - 1e-6)
    speeds_mps = config.max_speed_mps - config.speed_step_mps * np.arange(max(steps, 1))
    return float(speeds_mps[(flight_power_w(config, speeds_mps) / speeds_mps).argmin()])


def flight_power_w(config: UavConfig, speeds_mps: Floats) -> Floats:
    """P(v) of the config's airframe, or of the user's `flight_power`; shape (n,)."""
    if config.flight_power is not None:
        return np.array([_user_power_w(config.flight_power(speed), speed) for speed in speeds_mps.tolist()])
    return rotary_wing_power_w(
        speeds_mps,
        blade_power_w=config.blade_power_w,
        induced_power_w=config.induced_power_w,
        tip_speed_mps=config.tip_speed_mps,
        induced_speed_mps=config.induced_speed_mps,
        drag_ratio=config.drag_ratio,
        air_density_kg_m3=config.air_density_kg_m3,
        rotor_solidity=config.rotor_solidity,
        rotor_area_m2=config.rotor_area_m2,
    )


def _user_power_w(answer: object, speed_mps: float) -> float:
    power_w = np.asarray(answer)
    if power_w.size != 1 or power_w.dtype.kind not in "fiu" or not 0 < power_w.item() < math.inf:
        raise InputError(
            f"flight_power({speed_mps:g}) returned {answer!r}: expected a positive number of watts"
        )
    return float(power_w.item())
