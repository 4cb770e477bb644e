"""Where batches run: in threads if compiled, in processes if not, or on the user's cluster."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection
from typing import Any, Self

import loky

from gridrl_agents.studies.batch import Batch
from gridrl_agents.studies.packing import packed, run_packed
from gridrl_agents.studies.running import Job
from gridrl_envs import checks

MOST_WORKERS, MOST_LOCAL_WORKERS = 100_000, 512
FEEDER_SECONDS = 1  # it ends at once, unless it is stuck sending a large job to a worker that was killed
Order = tuple[Job, Sequence[int]]  # a job, and the numbers of some of its runs


class Workers:
    """Starts what is needed when it is first needed, and stops it all on leaving."""

    def __init__(self, count: int | None, executor: Any) -> None:
        client = executor if hasattr(executor, "get_executor") else None
        self.given: Executor | None = client.get_executor(pure=False) if client else executor
        if not (self.given is None or hasattr(self.given, "submit")):
            raise TypeError(
                f"executor must be a Dask Client or a concurrent.futures executor, not {executor!r:.60}"
            )
        if count is None:  # a cluster may still be growing
            count = max(
                loky.cpu_count(), 64 * bool(self.given), sum(client.nthreads().values()) if client else 0
            )
        self.count = checks.integer("workers", count, 1, MOST_WORKERS if self.given else MOST_LOCAL_WORKERS)
        self._stop = threading.Event()
        self._threads: Executor | None = None
        self._processes: loky.ProcessPoolExecutor | None = None
        self._packed: dict[Job, tuple[str, bytes]] = {}
        self._under_way: dict[Future[Batch], Order] = {}

    def carry_out(self, orders: Iterator[Order]) -> Iterator[tuple[Order, Batch] | None]:
        """Each batch as it ends, and None for every tenth of a second in which none does."""
        while True:
            # Each worker has a batch in reserve, unless threads and processes would then both fill up.
            room = self.count * (1 if self._threads and self._processes else 2)
            if len(self._under_way) < room and (order := next(orders, None)):
                self._under_way[self._submit(*order)] = order
            elif not self._under_way:
                return
            elif ended := wait(self._under_way, 0.1, FIRST_COMPLETED).done:
                for future in ended:
                    if future.exception():  # if the cause is a Ctrl-C that reached a worker, this ends it all
                        yield None
                    yield self._under_way.pop(future), future.result()
            else:
                yield None

    def _submit(self, job: Job, runs: Sequence[int]) -> Future[Batch]:
        if self.given is None and (job.experiment.needs.is_compiled or self.count == 1):
            self._threads = self._threads or ThreadPoolExecutor(self.count, "gridrl")
            return self._threads.submit(job.run, runs, self._stop)
        if job not in self._packed:
            self._packed[job] = packed(job)
        return (self.given or self._local_processes()).submit(run_packed, *self._packed[job], runs)

    def _local_processes(self) -> Executor:
        if self._processes is None:
            # One thread each: a learner's maths library would otherwise take every core in every process.
            single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
            self._lifeline, self._other_threads = Pipe(duplex=False), set(threading.enumerate())
            self._processes = loky.ProcessPoolExecutor(
                self.count, initializer=_serve, initargs=self._lifeline[:1], env=single
            )
            with _ctrl_c_held_back():
                self._processes.submit(int)  # the first task starts all the workers
        return self._processes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for future in self._under_way if self.given else ():
            future.cancel()
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
        if self._processes:
            self._processes.shutdown(kill_workers=True)
            for end in self._lifeline:
                end.close()
            # loky does not wait for the thread that feeds the workers, which frees their semaphores as it
            # ends. If Python exits in the middle of that, the user gets a warning about a leak.
            for thread in set(threading.enumerate()) - self._other_threads:
                if thread.name == "QueueFeederThread":
                    thread.join(FEEDER_SECONDS)


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """A process that starts now is deaf to Ctrl-C, and so prints no traceback while it is still importing."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # starting it would let the signal through again
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(lifeline: Connection) -> None:
    """In a new process: leave Ctrl-C to the study, and do not outlive it."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()  # nothing is ever sent, but the pipe closes when the study's process ends
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
