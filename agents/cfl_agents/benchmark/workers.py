"""Where batches are played: in this process, in local processes, or on a Dask cluster."""

import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from cfl_agents.benchmark.batches import Batch, Bench, Work, play_remotely
from cfl_agents.registry.imports import USER_FOLDERS
from cfl_envs.core.errors import InputError, whole_number

MAX_JOBS = 1024
_CONNECT_TIMEOUT_S = 10
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class Workers(Protocol):
    def capacity(self) -> int:
        """How many batches may be under way at once."""

    def submit(self, work: Work, seeds: Sequence[int]) -> Future[Batch]: ...

    def close(self) -> None: ...


def open_workers(jobs: int, scheduler: str | None = None) -> Workers:
    jobs = whole_number("jobs", jobs, 1, MAX_JOBS)
    if scheduler is None:
        return _ThisProcess() if jobs == 1 else _Processes(jobs)
    if jobs > 1:
        raise InputError("give either jobs or scheduler: a cluster's workers set its size")
    return _Cluster(scheduler)


class _ThisProcess:
    def __init__(self) -> None:
        self._bench = Bench()

    def capacity(self) -> int:
        return 1

    def submit(self, work: Work, seeds: Sequence[int]) -> Future[Batch]:
        future: Future[Batch] = Future()
        future.set_result(self._bench.play(work.token, lambda: work, seeds))
        return future

    def close(self) -> None:
        self._bench = Bench()


class _Processes:
    """A pool of one for each job, so that a policy that crashes its process takes no other batch with it.

    The processes are new for each run: reused ones would keep old versions of the user's modules.
    """

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._pools: dict[Any, Future[Batch]] = {}

    def capacity(self) -> int:
        return self._jobs

    def submit(self, work: Work, seeds: Sequence[int]) -> Future[Batch]:
        from joblib.externals.loky import ProcessPoolExecutor

        pool = next((pool for pool, last in self._pools.items() if last.done()), None)
        if pool is not None and self._pools[pool].exception():
            del self._pools[pool]
            pool.shutdown(kill_workers=True)
            pool = None
        if pool is None:
            one_thread = dict.fromkeys(_THREAD_VARIABLES, "1")
            pool = ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=one_thread)
        self._pools[pool] = pool.submit(play_remotely, work.token, work.packed, USER_FOLDERS, seeds)
        return self._pools[pool]

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)


def _serve(parent_pid: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.getppid() == parent_pid:  # not so behind the launcher of a Windows virtual environment
        threading.Thread(target=exit_with_parent, daemon=True).start()


class _Cluster:
    """Dask itself gives a dead worker's batches to the others."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("scheduler: Dask is missing; pip install 'dask[distributed]'") from None
        if not isinstance(address, str) or not address.strip():
            raise InputError(f"scheduler={address!r}: should be an address such as tcp://host:8786")
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"scheduler={address!r}: {error}") from None
        self._executor = self._client.get_executor(pure=False)
        self._threads, self._counted_at_s = 0, -float("inf")
        if not self._client.nthreads():
            print(f"waiting for workers to join {address}", file=sys.stderr)

    def capacity(self) -> int:
        if time.monotonic() - self._counted_at_s > 1:  # workers come and go
            if self._client.status != "running":
                raise ConnectionError("lost the Dask scheduler")
            self._threads, self._counted_at_s = sum(self._client.nthreads().values()), time.monotonic()
        return 2 * max(1, self._threads)  # one playing and one waiting hides the round trip

    def submit(self, work: Work, seeds: Sequence[int]) -> Future[Batch]:
        future: Future[Batch] = self._executor.submit(
            play_remotely, work.token, work.packed, USER_FOLDERS, seeds
        )
        return future

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        self._client.close()
