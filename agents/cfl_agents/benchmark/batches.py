"""The unit of work that is handed to a process: some seeds of one entry."""

import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter

import cloudpickle

from cfl_agents.benchmark.entries import Entry
from cfl_agents.benchmark.episodes import Curve, Episode, Player
from cfl_envs.core.errors import InputError


@dataclass(frozen=True)
class Failure:
    """An error as text, which any process can read."""

    seed: int
    message: str
    traceback: str = ""
    is_input_error: bool = False


@dataclass
class Batch:
    """The episodes that finished, and what stopped the rest, if anything did."""

    episodes: list[Episode] = field(default_factory=list)
    curves: list[Curve | None] = field(default_factory=list)
    episode_s: float = 0.0
    failure: Failure | None = None
    error: BaseException | None = None
    """The exception behind `failure`, if it was raised in this process."""
    interrupted: bool = False


@dataclass(eq=False)
class Work:
    """The seeds that an entry has yet to play."""

    entry: Entry
    seeds: Sequence[int]
    curves: bool = False
    verify: Callable[[Entry], None] | None = None
    """Called wherever the agent is built, to refuse code or data other than what the study recorded."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def packed(self) -> bytes:
        try:
            return bytes(cloudpickle.dumps(Work(self.entry, (), self.curves, self.verify, self.token)))
        except Exception as error:  # a user's object can refuse in any way
            raise InputError(
                f"agent {self.entry.label!r} or a field cannot be sent to other processes ({error}): "
                "name it as module:callable, or use one job"
            ) from error


class Bench:
    """Plays batches, and keeps the last entry's player for the next one."""

    def __init__(self) -> None:
        self._token = ""
        self._player: Player | None = None
        self._curves = False

    def play(self, token: str, load: Callable[[], Work], seeds: Sequence[int]) -> Batch:
        batch = Batch()
        try:
            if token != self._token or self._player is None:
                self._player = None  # frees the old environment before the new one is built
                work = load()
                if work.verify:
                    work.verify(work.entry)
                self._player, self._token, self._curves = Player(work.entry), token, work.curves
            start_s = perf_counter()
            with self._player.on_one_thread():
                for seed in seeds:
                    curve: Curve | None = [] if self._curves else None
                    batch.curves.append(curve)
                    batch.episodes.append(self._player.play(seed, curve))
            batch.episode_s = (perf_counter() - start_s) / len(seeds)
        except KeyboardInterrupt:  # raised again once the finished episodes are stored
            batch.interrupted = True
        except (Exception, SystemExit) as error:  # one policy's fault must not cost the others' results
            self._player = None
            is_input_error = isinstance(error, InputError)
            message = ("" if is_input_error else f"{type(error).__name__}: ") + str(error).partition("\n")[0]
            seed = seeds[min(len(batch.episodes), len(seeds) - 1)]
            batch.failure, batch.error = Failure(seed, message, traceback.format_exc(), is_input_error), error
        del batch.curves[len(batch.episodes) :]
        return batch


_worker = threading.local()  # a Dask worker may run several threads


def play_remotely(token: str, packed: bytes, import_path: list[str], seeds: Sequence[int]) -> Batch:
    """What a worker process runs. `import_path` has the folders of the user's modules."""
    sys.path[:0] = [folder for folder in import_path if folder not in sys.path]
    if not hasattr(_worker, "bench"):
        _worker.bench = Bench()
    batch: Batch = _worker.bench.play(token, lambda: cloudpickle.loads(packed), seeds)
    batch.error = None
    return batch
