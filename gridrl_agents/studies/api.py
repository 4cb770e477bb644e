"""`study` and `load_study`."""

import dataclasses
import functools
import heapq
import os
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from gridrl_agents.core.budget import Budget, checked_seed, supervise
from gridrl_agents.studies import arguments, identity, plan, report
from gridrl_agents.studies.batch import Job
from gridrl_agents.studies.comparison import Study
from gridrl_agents.studies.fingerprints import forgiving_changes
from gridrl_agents.studies.folder import Folder, StudyFolderError
from gridrl_agents.studies.part import Part
from gridrl_agents.studies.plan import Arm, Label, Protocol
from gridrl_agents.studies.pools import Pools
from gridrl_agents.studies.results import Results
from gridrl_envs import checks

Batch = tuple[int, int, int]  # its first run, the number of its arm, and the run after its last


class StudyInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a study. `study` holds the runs that were finished."""

    def __init__(self, study: Study) -> None:
        done = sum(results.runs for results in study.values())
        super().__init__(f"stopped after {done:,} runs; this exception's .study holds them")
        self.study = study


class StudyWarning(UserWarning):
    """Some runs diverged, failed or never ended."""


def study(
    agents: Any,
    env: Any,
    *,
    runs: int,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = 0,
    workers: int | None = None,
    grid: dict[str, Any] | None = None,
    keep: str | None = None,
    checkpoints: Any = None,
    metrics: Any = None,
    folder: str | os.PathLike[str] | None = None,
    executor: Any = None,
    masks: bool = True,
    progress: Callable[[float], Any] | None = None,
    score: bool = True,
) -> Study:
    """Train each agent `runs` times, for `episodes` or `steps`, all on the same seeds.

    agents: a dict by name, a list, or one. Each is one of our algorithms or an outside learner: a class or
        object with `act` and `learn`, an object with `start(env, seed)`, or a function of (env, seed).
    env: an env, a function from a run's seed to an env, or a dict of those by name.
    workers: how many cores to use; by default all. The results do not depend on it.
    grid: values to try, as in {"alpha": [0.1, 0.5]}. An agent gets every combination of those it takes.
    keep: "summary" (a few numbers for each run), "curves" (mean curves too), "episodes" (each run's curves
        too) or "tables" (q, v and policy too). By default "episodes", or less if that would pass 1 GiB.
    checkpoints: when to measure: every so many episodes (steps, on a budget in steps), or a list of such
        counts. The end is always one. By default there are 100, if there are metrics or the budget is steps.
    metrics: what to measure there: a list of "value_error", "greedy_value", "optimal_share" and "loops", or
        a dict from names to functions of a run's `q`, `v`, `policy` and so on. See also `batched`.
    folder: save each batch of runs there. The same call carries on where it stopped.
    executor: a Dask Client, or any `concurrent.futures` executor, to run on.
    masks: honour `info["action_mask"]`.
    progress: called now and then with the share of the runs that is done.
    score: work out the exact value of each final greedy policy, where the env has a Model.

    Ctrl-C raises StudyInterrupted, which holds the finished runs.
    """
    for unit, budget in (("episodes", episodes), ("steps", steps)):
        checks.integer(unit, 1 if budget is None else budget, 1)
    episodes, steps = Budget.checked(episodes, steps)
    runs, first_seed = checks.integer("runs", runs, 1, plan.MOST_RUNS), plan.first_seed_of(checked_seed(seed))
    if seed is None and folder is not None and Folder(folder).index.exists():
        first_seed = Folder(folder).read().get("first_seed", first_seed)  # as drawn when the study began
    arms = arguments.arms_of(agents, env, grid, checks.flag("masks", masks), first_seed)
    metrics, budget = arguments.checked_metrics(metrics, arms), episodes or steps or 1
    checkpoints = arguments.checked_checkpoints(checkpoints, budget, needed=bool(metrics) or episodes is None)
    protocol = Protocol(
        runs, first_seed, episodes, steps, checkpoints, metrics, "", checks.flag("score", score)
    )
    protocol = dataclasses.replace(protocol, keep=arguments.checked_keep(keep, arms, protocol))
    return _carry_out(arms, protocol, workers=workers, executor=executor, folder=folder, progress=progress)


def load_study(folder: str | os.PathLike[str]) -> Study:
    """Read what a study has written to its folder so far. This needs none of its agents or envs."""
    store = Folder(folder)
    about = store.read()
    try:
        protocol = _recorded_protocol(about)
        everyone = [
            Results(
                Label(*(arm[part] for part in Label._fields)),
                protocol,
                functools.partial(_recorded_baselines, arm["baselines"]),
            )
            for arm in about["results"]
        ]
        batches = _batches([checks.integer("batch", arm["batch"], 1) for arm in about["results"]], protocol)
        result = Study(everyone, about.copy)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise StudyFolderError(f"{store.index} is damaged or is not a study ({error!r:.200})") from None
    for first, arm, end in batches:
        if part := store.load(arm, first, end - first):
            everyone[arm].add(first, part)
    _closed(everyone)
    return result


def _carry_out(
    arms: list[Arm],
    protocol: Protocol,
    *,
    workers: Any = None,
    executor: Any = None,
    folder: Any = None,
    progress: Any = None,
) -> Study:
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function, not {progress!r:.60}")
    pools, store = Pools(workers, executor), None if folder is None else Folder(folder)
    sizes = [arm.batch_size(protocol, len(arms)) for arm in arms]
    about: Callable[[], Any] = functools.partial(identity.describe_study, arms, protocol, sizes)
    if store:
        recorded = store.claim(about())
        sizes, about = [arm["batch"] for arm in recorded["results"]], recorded.copy
        store.refuse_unwritable()
    # Scoring can cost more than training, so it waits until it is asked for wherever the policies can.
    can_wait = not store and protocol.keeps("episodes")
    jobs = [Job(arm, protocol, can_wait and not (arm.place.varies or arm.predicts)) for arm in arms]
    everyone = [
        Results(
            job.arm.label,
            protocol,
            job.arm.baselines,
            job.arm.scorer(job.arm.place) if job.scores_later and protocol.score else None,
        )
        for job in jobs
    ]

    def work() -> Generator[float, None, None]:
        done = 0
        with closing(_finished(jobs, _batches(sizes, protocol), pools, store)) as batches:
            for finished in batches:
                if finished:
                    (first, arm, end), part = finished
                    everyone[arm].add(first, part)
                    done += end - first
                yield done / (protocol.runs * len(arms))

    with _tending(store, arms, protocol, everyone) if store else nullcontext():
        with pools, closing(work()) as shares:
            is_finished = supervise(shares, progress)
        result = Study(_closed(everyone), about, functools.partial(_again, arms, protocol))
        if not is_finished:
            raise StudyInterrupted(result)
        _speak_of_failures(everyone)
    return result


@contextmanager
def _tending(store: Folder, arms: list[Arm], protocol: Protocol, everyone: list[Results]) -> Iterator[None]:
    """Leave the folder so that the next call is not refused for what happened in this one."""
    envs = {arm.place: arm.place.source for arm in arms if arm.place.is_made}
    try:
        with forgiving_changes([*protocol.metrics.values(), *envs.values(), *(arm.agent for arm in arms)]):
            yield
    except Exception:
        if all(len(results.errors) == results.runs for results in _closed(everyone)):
            store.release()
        raise


def _closed(everyone: list[Results]) -> list[Results]:
    for results in everyone:
        results.close()
    return everyone


def _batches(sizes: list[int], protocol: Protocol) -> Iterator[Batch]:
    """The arms take turns, so that a study that is cut short still compares them all."""

    def of_arm(arm: int) -> Iterator[Batch]:
        firsts = range(0, protocol.runs, sizes[arm])
        return ((first, arm, min(first + sizes[arm], protocol.runs)) for first in firsts)

    return heapq.merge(*map(of_arm, range(len(sizes))))


def _finished(
    jobs: list[Job], batches: Iterator[Batch], pools: Pools, store: Folder | None
) -> Generator[tuple[Batch, Part] | None, None, None]:
    """Each batch as it ends, and None for every tenth of a second in which none does."""
    under_way: dict[Future[Part], Batch] = {}
    try:
        while True:
            if len(under_way) < pools.room and (batch := next(batches, None)):
                first, arm, end = batch
                if part := store and _saved(store, batch):
                    yield batch, part
                else:
                    under_way[pools.submit(jobs[arm], first, end)] = batch
                continue
            if not under_way:
                return
            ended, _ = wait(under_way, 0.1, FIRST_COMPLETED)
            for future in ended:
                if (
                    future.exception()
                ):  # if the cause is a Ctrl-C that reached a worker too, this ends the work
                    yield None
                batch, part = under_way.pop(future), future.result()
                if store:
                    store.save(batch[1], batch[0], part)
                yield batch, part
            if not ended:
                yield None
    finally:
        for future in under_way if pools.given else ():
            future.cancel()


def _saved(store: Folder, batch: Batch) -> Part | None:
    """A batch from an earlier call. One that is damaged, or in which a run raised an error, is redone."""
    first, arm, end = batch
    try:
        part = store.load(arm, first, end - first)
    except StudyFolderError:
        return None
    return None if part is None or part.errors else part


def _speak_of_failures(everyone: list[Results]) -> None:
    if all(len(results.errors) == results.runs for results in everyone):
        seed, text = next(iter(everyone[0].errors.items()))
        raise RuntimeError(f"every run failed. That of {everyone[0].name} with seed {seed}:\n\n{text}")
    if said := report.failures(everyone):
        more = f" And {len(said) - 1:,} more such; print the study." if len(said) > 1 else ""
        warnings.warn(said[0] + more, StudyWarning, stacklevel=4)


def _again(arms: list[Arm], protocol: Protocol, names: list[str], runs: Any, **options: Any) -> Study:
    """Some of the arms, on the seeds that follow the study's own."""
    for option in options:
        checks.choice("option of rescore", option, ("workers", "executor", "folder", "progress"))
    runs = protocol.runs if runs is None else checks.integer("runs", runs, 1, plan.MOST_RUNS)
    fresh = dataclasses.replace(protocol, runs=runs, first_seed=protocol.first_seed + protocol.runs)
    chosen = [arm for arm in arms if arm.label.name in names]
    arguments.checked_keep(fresh.keep, chosen, fresh)
    return _carry_out(chosen, fresh, **options)


def _recorded_baselines(recorded: dict[str, Any], name: str) -> dict[str, float]:
    return dict(recorded.get(name, {}))


def _recorded_protocol(about: dict[str, Any]) -> Protocol:
    return Protocol(
        checks.integer("runs", about["runs"], 1, plan.MOST_RUNS),
        checks.integer("first_seed", about["first_seed"], 0, 2**62),
        *Budget.checked(about["episodes"], about["steps"]),
        tuple(checks.integer("a checkpoint", at, 0) for at in about["checkpoints"]),
        dict(about["metrics"]),
        checks.choice("keep", about["keep"], plan.KEEPS),
        checks.flag("score", about["score"]),
    )
