"""`study` and `load_study`."""

import heapq
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from gridrl_agents.core.budget import Budget, Progress, check_callback, checked_seed, supervise
from gridrl_agents.rules import Algorithm
from gridrl_agents.studies import arguments, report
from gridrl_agents.studies.batch import Batch
from gridrl_agents.studies.comparison import Study
from gridrl_agents.studies.envs import EnvOrMaker
from gridrl_agents.studies.folder import Folder, Match, describe
from gridrl_agents.studies.metrics import Metric
from gridrl_agents.studies.plan import MOST_RUNS, Experiment, Plan
from gridrl_agents.studies.results import Results
from gridrl_agents.studies.running import Job
from gridrl_agents.studies.workers import Order, Workers
from gridrl_agents.training.engine import NotCompiledWarning
from gridrl_envs import checks, sampling

LONG_STEPS = 1_000_000  # through `reset` and `step`, in all; a longer study points to `tabulate`


class StudyInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a study. `study` holds the runs that were finished."""

    def __init__(self, study: Study) -> None:
        done = sum(results.runs for results in study.values())
        super().__init__(f"stopped after {done:,} runs; this exception's .study holds them")
        self.study = study


class StudyWarning(UserWarning):
    """Some runs diverged, failed or never ended, or a folder's runs must be redone."""


class RunsWentWrongWarning(StudyWarning):
    """Some runs diverged, failed or never ended. A study's notes say so too."""


def study(
    agents: object,
    env: EnvOrMaker | Mapping[str, EnvOrMaker],
    *,
    runs: int,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = 0,
    workers: int | None = None,
    grid: Mapping[str, Iterable] | None = None,
    keep: str | None = None,
    checkpoints: int | Sequence[int] | None = None,
    metrics: str | Sequence[str | Callable] | Mapping[str, str | Callable | Metric] | None = None,
    folder: str | os.PathLike[str] | None = None,
    verify: bool = True,
    executor: object = None,
    masks: bool = True,
    progress: Progress | None = None,
    score: bool = True,
    gamma: float | None = None,
    score_on: EnvOrMaker | Mapping[str, EnvOrMaker] | None = None,
) -> Study:
    """Train each agent `runs` times, for `episodes` or `steps`, all on the same seeds.

    agents: a dict by name, a list, or one. Each is one of our algorithms or an outside learner: a class or
        object with `act` and `learn`, an object with `start(env, seed)`, or a function of (env, seed).
    env: an env, a function from a run's seed to an env, or a dict of those by name.
    workers: how many cores to use; by default all. The results do not depend on it.
    grid: values to try, as in {"alpha": [0.1, 0.5]}. An agent gets every combination of those it takes.
        {"sarsa": {"alpha": [...]}} is for one agent, and {"env.slip": [...]} for an argument of the env.
    keep: "summary" (a few numbers for each run), "curves" (mean curves too), "episodes" (each run's curves
        too) or "tables" (q, v and policy too). By default "episodes", or less if that would pass 1 GiB.
    checkpoints: when to measure: every so many episodes (steps, on a budget in steps), or a list of such
        counts. The end is always one. By default there are 100, if there are metrics or the budget is steps.
    metrics: what to measure there: a list of "value_error", "greedy_value", "optimal_share", "loops" and
        "regret", or a dict from names to functions of a run's `q`, `returns` and so on. See also `batched`.
    folder: save each batch of runs there. The same call carries on where it stopped, and one with more
        runs, agents or settings does only what is new.
    verify: before carrying on, repeat a few of the folder's runs, and refuse if they come out otherwise.
    executor: a Dask Client, or any `concurrent.futures` executor, to run on.
    masks: honour `info["action_mask"]`.
    progress: called now and then with the share of the runs that is done.
    score: work out the exact value of each final greedy policy, where the env has a Model.
    gamma: the discount at which all agents are scored. By default the one that they share, or else the env's.
    score_on: score them on this env, such as the true one behind a shaped one.

    Ctrl-C raises StudyInterrupted, which holds the finished runs.
    """
    for unit, given in (("episodes", episodes), ("steps", steps)):
        checks.integer(unit, 1 if given is None else given, 1)
    budget, runs = Budget.checked(episodes, steps), checks.integer("runs", runs, 1, MOST_RUNS)
    # Seed 0 runs the seeds 0, 1, 2 and so on. Any other starts far away, so that studies do not overlap.
    first_seed = int(sampling.bits(checked_seed(seed))) >> 32
    if folder is not None and Folder(folder).index.exists():
        begun = Folder(folder).read()[0]
        first_seed = begun["first_seed"] if seed is None else first_seed
        keep = keep or begun["keep"]
    experiments = arguments.experiments_of(
        agents, env, grid, checks.flag("masks", masks), first_seed, gamma, score_on
    )
    measured = arguments.checked_metrics(metrics, experiments)
    points = arguments.checked_checkpoints(checkpoints, budget, needed=bool(measured) or episodes is None)
    plan = Plan(runs, first_seed, budget, points, measured, "", checks.flag("score", score))
    arguments.check_regret(experiments, plan)
    plan = replace(plan, keep=arguments.checked_keep(keep, experiments, plan))
    return _carry_out(experiments, plan, workers, executor, folder, progress, verify)


def load_study(folder: str | os.PathLike[str]) -> Study:
    """Read what a study has written to its folder so far. This needs none of its agents or envs."""
    about, everyone = (store := Folder(folder)).read()
    for entry, results in zip(about["results"], everyone, strict=True):
        for first, batch in store.batches(entry["number"]):
            results.add(first, batch)
    return Study(everyone, about.copy)


def _carry_out(
    experiments: list[Experiment],
    plan: Plan,
    workers: int | None = None,
    executor: object = None,
    folder: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    verify: bool = True,
) -> Study:
    check_callback("progress", progress)
    pool, store = Workers(workers, executor), None if folder is None else Folder(folder)
    everyone = dict(_job_and_results(each, plan, is_saved=store is not None) for each in experiments)
    about: Callable[[], dict] = partial(describe, experiments, plan)
    with store.locked() if store else nullcontext(), pool:
        if store:
            match = store.match(about(), checks.flag("verify", verify))
            about, work = match.about.copy, _work_in_folder(everyone, pool, store, match, verify)
        else:
            work = _work(everyone, pool)
        is_finished = supervise(work, progress)
    result = Study(list(everyone.values()), about, partial(_again, experiments, plan))
    if not is_finished:
        raise StudyInterrupted(result)
    _report_failures(list(everyone.values()))
    return result


def _work(
    everyone: dict[Job, Results], pool: Workers, save: Callable[[Job, int, Batch], None] | None = None
) -> Iterator[float]:
    """Carry out the runs that are missing, yielding the share that is done."""
    done, total = sum(each.runs for each in everyone.values()), sum(job.plan.runs for job in everyone)
    stepped = {job for job in everyone if _could_be_tabulated(job.experiment)}
    for finished in pool.carry_out(_missing(everyone)):
        if finished:
            (job, runs), batch = finished
            if save:
                save(job, runs[0], batch)
            everyone[job].add(runs[0], batch)
            done += len(runs)
            if job in stepped and batch.columns["steps"].mean() * job.plan.runs * len(stepped) >= LONG_STEPS:
                stepped.clear()
                advice = (
                    "If it is finite, gridrl_envs.tabulate(env) makes it about 100 times faster, and exact"
                )
                why = job.experiment.env.task.why_no_model
                warnings.warn(
                    f"this study steps its env in Python: {why}. {advice}", NotCompiledWarning, stacklevel=5
                )
        yield done / total
    yield 1.0


def _could_be_tabulated(experiment: Experiment) -> bool:
    task = experiment.env.task
    if task.model is None and isinstance(experiment.agent, Algorithm):
        with suppress(TypeError, ValueError):  # its observations cannot be numbered
            return task.observations.n > 0
    return False


def _work_in_folder(
    everyone: dict[Job, Results], pool: Workers, store: Folder, match: Match, verify: bool
) -> Iterator[float]:
    numbers = {job: entry["number"] for job, entry in zip(everyone, match.about["results"], strict=True)}
    saved_from = {}  # where the folder has more runs than are asked for, which must not be overwritten
    for job, results in everyone.items():
        for first, batch in store.batches(numbers[job], only_sound=True):
            if first + batch.runs > job.plan.runs:
                saved_from[job] = first
                break
            results.add(first, batch)
    if verify:
        yield from _replay(everyone, pool, store)
    if copy := store.record(match):
        warnings.warn(
            f"{store.path} was scored by another definition (another gamma, env or version of gridrl), so "
            f"some of its runs are done again. What it held is now in {copy}",
            StudyWarning,
            stacklevel=5,
        )

    def save(job: Job, first: int, batch: Batch) -> None:
        if first + batch.runs <= saved_from.get(job, job.plan.runs):
            store.save(numbers[job], first, batch)

    yield from _work(everyone, pool, save)


def _job_and_results(experiment: Experiment, plan: Plan, *, is_saved: bool) -> tuple[Job, Results]:
    """Scoring can cost more than training. Where the policies can be kept, it waits until it is asked for."""
    can_wait = plan.score and plan.keeps("episodes") and experiment.judge.env.task.model is not None
    can_wait &= not (is_saved or experiment.varies or experiment.needs.is_stochastic)
    baselines, judge = partial(experiment.baselines, plan), experiment.judge if can_wait else None
    results = Results(experiment.label, plan, experiment.scoring(plan), baselines, judge)
    return Job(experiment, plan, can_wait), results


def _missing(everyone: dict[Job, Results]) -> Iterator[Order]:
    """The runs that are yet to be done. Experiments take turns, so a stopped study has some runs of each."""

    def batches(job: Job, gaps: list[range], size: int) -> Iterator[Order]:
        return ((job, gap[first : first + size]) for gap in gaps for first in range(0, len(gap), size))

    each = (
        batches(job, results.gaps, job.experiment.batch_size(job.plan, len(everyone)))
        for job, results in everyone.items()
    )
    return heapq.merge(*each, key=lambda order: order[1][0])


def _replay(everyone: dict[Job, Results], pool: Workers, store: Folder) -> Iterator[float]:
    """No fingerprint can see all that code depends on, so some saved runs are repeated and compared."""
    saved = {job: results.notable_runs() for job, results in everyone.items() if results.runs}
    for finished in pool.carry_out((job, list(runs)) for job, runs in saved.items()):
        yield 0.0
        if finished:
            (job, runs), again = finished
            if found := again.difference_from(list(saved[job].values())):
                raise store.refusal(
                    f"{everyone[job].name} with seed {job.plan.seeds(runs)[found[0]]} now gives {found[1]}, "
                    "so the code or the env has changed (if they are not reproducible, turn off `verify`: "
                    "verify=False, or --no-verify)"
                )


def _report_failures(everyone: list[Results]) -> None:
    if all(len(results.errors) == results.runs for results in everyone):
        seed, text = next(iter(everyone[0].errors.items()))
        raise RuntimeError(f"every run failed. That of {everyone[0].name} with seed {seed}:\n\n{text}")
    if said := report.failures(everyone):
        more = f" And {len(said) - 1:,} more such; print the study." if len(said) > 1 else ""
        warnings.warn(said[0] + more, RunsWentWrongWarning, stacklevel=4)


def _again(
    experiments: list[Experiment], plan: Plan, names: list[str], runs: int | None, options: dict
) -> Study:
    """Some of the experiments, on the seeds that follow the study's own."""
    for option in options:
        checks.choice("option of rescore", option, ("workers", "executor", "folder", "progress", "verify"))
    runs = plan.runs if runs is None else checks.integer("runs", runs, 1, MOST_RUNS)
    fresh = replace(plan, runs=runs, first_seed=plan.first_seed + plan.runs)
    chosen = [each for each in experiments if each.label.name in names]
    arguments.checked_keep(fresh.keep, chosen, fresh)
    return _carry_out(chosen, fresh, **options)
