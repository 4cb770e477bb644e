"""Where batches run: in threads if compiled, in processes if not, or on the user's cluster."""

import os
import signal
import threading
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Self

from gridrl_agents.studies.batch import Job, run_packed
from gridrl_agents.studies.part import Part
from gridrl_agents.studies.places import packed
from gridrl_envs import checks

MOST_WORKERS = 100_000
MOST_LOCAL_WORKERS = 512


class Pools:
    """Starts what is needed when it is first needed, and stops it all on leaving."""

    def __init__(self, workers: Any, executor: Any) -> None:
        self.client = executor if hasattr(executor, "get_executor") else None
        self.given: Executor | None = executor.get_executor(pure=False) if self.client else executor
        if not (self.given is None or hasattr(self.given, "submit")):
            raise TypeError(
                f"executor must be a Dask Client or a concurrent.futures executor, not {executor!r:.60}"
            )
        if workers is None:
            workers = max(usable_cores(), sum(self.client.nthreads().values()) if self.client else 0)
            workers = max(workers, 64) if self.given else workers  # a cluster may still be growing
        self.workers = checks.integer(
            "workers", workers, 1, MOST_WORKERS if self.given else MOST_LOCAL_WORKERS
        )
        self.stop = threading.Event()
        self._threads: Executor | None = None
        self._processes: Any = None
        self._packed: dict[int, bytes] = {}

    @property
    def room(self) -> int:
        """How many batches to hand over: a spare for each worker, unless two pools would both fill up."""
        return self.workers * (1 if self._threads and self._processes else 2)

    def submit(self, job: Job, first: int, end: int) -> "Future[Part]":
        if self.given is None and (job.arm.is_compiled or self.workers == 1):
            self._threads = self._threads or ThreadPoolExecutor(self.workers, "gridrl")
            return self._threads.submit(job.run, first, end, self.stop)
        if id(job) not in self._packed:
            self._packed[id(job)] = packed(job)
        if self.given is None and self._processes is None:
            from loky import ProcessPoolExecutor

            # One thread each: a learner's maths library would otherwise take every core in every process.
            single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
            self._processes = ProcessPoolExecutor(
                self.workers, initializer=_serve, initargs=(os.getpid(),), env=single
            )
        return (self.given or self._processes).submit(run_packed, self._packed[id(job)], first, end)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop.set()
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
        if self._processes:
            self._processes.shutdown(kill_workers=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _serve(parent: int) -> None:
    """In a new process: leave Ctrl-C to the study, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == first_parent:
            time.sleep(0.5)
        os._exit(1)

    first_parent = parent if os.name == "posix" else os.getppid()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
