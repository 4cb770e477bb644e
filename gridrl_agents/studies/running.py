"""Running a batch of seeds: together in the compiled loop where possible, and otherwise one by one."""

import math
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from gridrl_agents.core import estimates
from gridrl_agents.core.budget import Budget
from gridrl_agents.core.estimates import Estimates, NoEstimatesError
from gridrl_agents.core.task import checked_env
from gridrl_agents.evaluation import outside
from gridrl_agents.evaluation.policy import policy_table
from gridrl_agents.evaluation.rollout import rollout
from gridrl_agents.rules import Algorithm
from gridrl_agents.studies.batch import (
    DIVERGED,
    ENDLESS,
    FAILED,
    OK,
    Batch,
    Columns,
    Log,
    spread_out,
    without_results,
)
from gridrl_agents.studies.metrics import Snapshot, Tally, value_error
from gridrl_agents.studies.plan import Experiment, Plan
from gridrl_agents.training import LiveRun
from gridrl_agents.training.engine import CompiledDriver, DivergenceError, Driver, Engine, SteppingDriver
from gridrl_agents.training.run import checked_table

ENDLESS_STEPS = 1_000_000  # of an outside learner's episode, where nothing else would end it
MOST_EXTRA_STEPS = 100_000  # that a model may take past the budget, or as many as the budget if that is more


class Stopped(BaseException):
    """The study was interrupted, or an outside learner's budget is spent. No `except Exception` hides it."""


class RunError(Exception):
    """Training raised its `__cause__`. That fails one run, whereas any other error ends the study."""


@contextmanager
def _failing_only_the_run() -> Iterator[None]:
    try:
        yield
    except MemoryError, NumbaError, Warning:  # what does not compile would fail every run, and slowly
        raise
    except Exception as error:
        raise RunError from error


@dataclass(frozen=True, eq=False)
class Job:
    experiment: Experiment
    plan: Plan
    scores_later: bool = False  # keep the greedy policies, to be scored when first asked for

    def run(self, runs: Sequence[int], stop: threading.Event | None = None) -> Batch:
        """Carry out the runs with these numbers."""
        seeds, stop = self.plan.seeds(runs), stop or threading.Event()
        groups = [seeds] if self.experiment.runs_together else np.split(seeds, len(seeds))
        batch = Batch.joined([self._attempt(group, stop) for group in groups])
        if self.plan.keep == "curves":
            batch.average_curves(self.plan, self.experiment.optimum(self.plan))
        return batch

    def _attempt(self, seeds: NDArray[np.int64], stop: threading.Event) -> Batch:
        seed, agent = int(seeds[0]), self.experiment.agent
        try:
            trainer = Trainer(self, self.experiment.of_run(seed), seeds, stop)
            return trainer.train(agent) if isinstance(agent, Algorithm) else trainer.train_outsider(agent)
        except RunError as failure:
            if len(seeds) > 1:  # find the runs at fault by halving
                return Batch.joined([self._attempt(half, stop) for half in np.array_split(seeds, 2)])
            if isinstance(failure.__cause__, DivergenceError):
                return without_results(self.plan, DIVERGED)
            text = "".join(traceback.format_exception(failure.__cause__))
            return Batch(without_results(self.plan, FAILED).columns, errors={seed: text})


class Trainer:
    """Takes some runs on one env through their checkpoints, and measures them."""

    def __init__(
        self, job: Job, experiment: Experiment, seeds: NDArray[np.int64], stop: threading.Event
    ) -> None:
        self.job, self.plan, self.env, self.judge = job, job.plan, experiment.env, experiment.judge
        self.seeds, self.stop, self.log = seeds, stop, Log(job.plan, len(seeds))
        self.optimum = experiment.optimum(job.plan) if job.plan.lists_regret else ""
        self.check_stop()

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Stopped

    # ---- Our algorithms ----

    def train(self, agent: Algorithm) -> Batch:
        engine = Engine(agent, self.env.task, self.seeds)
        if self.job.experiment.needs.is_compiled and not engine.task.why_stepped:
            return self._drive(engine, CompiledDriver(engine))
        with outside.seeded_globally(seed := int(self.seeds[0])), closing(self.env.new_env(seed)) as env:
            return self._drive(engine, SteppingDriver(engine, env))

    def _drive(self, engine: Engine, driver: Driver) -> Batch:
        is_measured = any(self.plan.metrics.values())
        for point, pause in enumerate(self.plan.pauses()):
            with _failing_only_the_run(), engine.explaining_errors():
                for _ in driver.chunks(pause, patient=pause.steps is not None):
                    self.check_stop()
            episodes = (engine.progress[name] for name in ("total", "returns", "lengths", "cut_off"))
            tally = Tally(engine.agents["steps"], engine.agents["episodes"], *episodes)
            self.note(point, tally, self.snapshot(engine, tally, pause) if is_measured else None)
        return self._finish(self.snapshot(engine, tally, pause), engine.progress["endless"])

    def snapshot(self, engine: Engine, tally: Tally, pause: Budget) -> Snapshot:
        store = engine.agents

        def read_table(name: str) -> np.ndarray:
            if name in store.fills or store.layout.is_writable(name):
                return store[name]
            checked_table(name, store.dump(0))  # a buffer or a container, whose size differs between runs
            return np.fromiter((store.dump(run)[name] for run in range(store.runs)), object)

        try:
            learned: Estimates | str = engine.estimates()
        except NoEstimatesError as error:
            learned = str(error)
        diverged = engine.diverged(None if isinstance(learned, str) else learned)
        rows = np.flatnonzero(~diverged) if diverged.any() else slice(None)
        place = self.seeds, tally, self.judge, Plan.clock(pause)
        weights = engine.agent._weights_are if engine.agent._weights_are in store.fills else ""
        return Snapshot(rows, *place, learned, read_table, None, engine.acting_policy, weights)

    # ---- Outside learners ----

    def train_outsider(self, source: object) -> Batch:
        seed, steps = int(self.seeds[0]), self.plan.budget.steps
        with outside.seeded_globally(seed), closing(Recorder(self.env.new_env(seed), self)) as env:
            env.action_space.seed(seed + 1)  # `seed` itself would repeat the env's own draws
            env.learner = learner = outside.new_learner(source, env, seed)
            if outside.is_model(learner) and steps is None:
                raise ValueError(
                    "a model plans its schedules by total_timesteps, so give the study steps=..."
                )
            with suppress(Stopped), _failing_only_the_run():
                if outside.is_model(learner):
                    outside.run_own_loop(learner, steps or 0)
                else:
                    act, learn = outside.act_and_learn(learner)
                    for transition in rollout(act, env, None):
                        learn(*transition)
            self.check_stop()
            if env.metric_error:
                raise env.metric_error
            if env.length >= env.patience:
                return without_results(self.plan, ENDLESS)
            last = env.snapshot(self.plan.budget, is_last=True)
            for point in range(env.point, len(env.pauses)):
                self.note(point, last.tally, last)
            return self._finish(last, np.zeros(1, bool))

    # ---- Measuring ----

    def note(self, point: int, tally: Tally, runs: Snapshot | None) -> None:
        """Log the counts and the metrics at the checkpoint with this number."""
        if self.plan.checkpoints:
            self.log.episodes[:, point], self.log.unfinished[:, point] = tally.episodes, tally.unfinished
        for name, metric in self.plan.metrics.items():
            self.check_stop()
            if metric and runs and len(runs.seed):
                self.log.metrics[name][runs.rows, point] = metric.measure(name, runs)

    def _finish(self, runs: Snapshot, endless: np.ndarray) -> Batch:
        status = np.full(len(self.seeds), DIVERGED)
        status[runs.rows] = np.where(endless, ENDLESS, OK)[runs.rows]
        final = self._from_final_tables(runs) if (status == OK).any() else {}
        if DIVERGED in status:
            final = {name: spread_out(values, status != DIVERGED) for name, values in final.items()}
        return self.log.batch(status, runs.tally, final, self.optimum)

    def _from_final_tables(self, runs: Snapshot) -> Columns:
        if isinstance(runs.learned, str):
            return {}
        found: dict[str, np.ndarray | None] = {}
        is_scored, keeps_tables = self.plan.score and runs.model is not None, self.plan.keeps("tables")
        can_be_asked = runs.model is not None or runs.ask_policy is None
        if (keeps_tables and can_be_asked) or (is_scored and self.job.scores_later):
            found["policy"] = runs.policy.astype(np.min_scalar_type(self.judge.env.task.n_actions))
        if keeps_tables:
            found |= {"q": runs.q, "v": runs.v, "table of weights": runs.weights}
            found["probabilities"] = runs.estimates.probabilities if runs.has_policy else None
        if is_scored and not runs.has_policy:
            found["value_error"] = value_error(runs)
        elif is_scored and not self.job.scores_later:
            found |= self.judge.scores(runs.scored_policy, runs.clock, self._map)
        return {name: np.array(values) for name, values in found.items() if values is not None}

    def _map(self, function: Callable, items: Iterable) -> Iterator:
        for item in items:
            self.check_stop()
            yield function(item)


class Recorder(gym.Wrapper):
    """An outside learner's env. It keeps the record and the budget, whoever runs the loop."""

    def __init__(self, env: gym.Env, trainer: Trainer) -> None:
        super().__init__(env)
        self.trainer, self.pauses, self.point = trainer, trainer.plan.pauses(), 0
        self.learner: object = None
        self.ended = np.zeros((3, 1, 64))  # each episode's return and length, and whether it was cut off
        self.steps, self.episodes, self.length, self.total = 0, 0, 0, 0.0
        self.patience = (
            math.inf if trainer.plan.budget.steps or trainer.env.task.time_limit else ENDLESS_STEPS
        )
        self.extra_steps = 0
        self.metric_error: Exception | None = None

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        if self.steps != self.pauses[-1].steps:
            self._end_episode(cut_off=True)
        return self.env.reset(seed=None if self.steps else int(self.trainer.seeds[0]), options=options)

    def step(self, action: object) -> tuple:
        if self.learner is None:
            raise TypeError("the study does the training, so make the learner without stepping the env")
        self.trainer.check_stop()
        # Pausing before the next step, and not after the last, lets the learner learn from that one.
        while self._has_reached(pause := self.pauses[self.point]):
            if self.point == len(self.pauses) - 1:
                return self._step_past_the_budget(action)
            try:
                runs = self.snapshot(pause, is_last=False)
                self.trainer.note(self.point, runs.tally, runs)
            except Exception as error:  # a faulty metric is not the run's failure
                self.metric_error = error
                raise Stopped from None
            self.point += 1
        _, reward, terminated, truncated, _ = outcome = self.env.step(action)
        self.steps, self.length, self.total = self.steps + 1, self.length + 1, self.total + float(reward)
        if not math.isfinite(self.total):
            raise ValueError("the env gave a reward that is NaN or infinite")
        if terminated or truncated:
            self._end_episode(cut_off=not terminated)
        elif self.length >= self.patience:
            raise Stopped
        return outcome

    def _step_past_the_budget(self, action: object) -> tuple:
        """A model such as PPO learns only once its rollout is full, so it may finish, uncounted."""
        self.extra_steps += 1
        may_finish = outside.is_model(self.learner) and self.steps == self.pauses[-1].steps
        if not may_finish or self.extra_steps > max(MOST_EXTRA_STEPS, self.steps):
            raise Stopped
        return self.env.step(action)

    def _has_reached(self, pause: Budget) -> bool:
        return self.steps == pause.steps or self.episodes == pause.episodes

    def _end_episode(self, *, cut_off: bool) -> None:
        if self.length:
            if self.episodes == self.ended.shape[-1]:
                self.ended = np.concatenate([self.ended, np.zeros_like(self.ended)], axis=-1)
            self.ended[:, 0, self.episodes] = self.total, self.length, cut_off
            self.episodes += 1
        self.length, self.total = 0, 0.0

    def snapshot(self, pause: Budget, *, is_last: bool) -> Snapshot:
        """The learner as a batch of one. It has `q` and `v` only if it keeps a table named `q`."""
        trainer, learner, task = self.trainer, self.learner, self.trainer.judge.env.task
        returns, lengths, cut_off = self.ended[..., : self.episodes]
        counts = (np.array([count]) for count in (self.steps, self.episodes, self.total))
        if is_last:
            returns, lengths = returns.copy(), lengths.astype(np.int64)
        tally = Tally(*counts, returns, lengths, cut_off)  # type: ignore[call-arg]
        if isinstance(learner, LiveRun):
            return trainer.snapshot(learner.engine, tally, pause)

        def ask_policy() -> np.ndarray:
            env = self.env if trainer.judge.env is trainer.env else checked_env(task.env)
            if is_last:
                return policy_table(learner, env)[None]
            with outside.undisturbed(learner, self) as asked:
                return policy_table(asked, env)[None]

        q = outside.action_values_of(learner)
        fits = q is not None and (task.model is None or q.shape == (task.n_states, task.n_actions))
        learned = Estimates(q=q[None] if q is not None and fits else None)
        # Minus infinity is a common mark for an illegal action, so that is not taken for divergence.
        rows = slice(None if learned.q is None or (learned.q < estimates.DIVERGED).all() else 0)
        place = trainer.seeds, tally, trainer.judge, Plan.clock(pause)
        return Snapshot(rows, *place, learned, lambda name: [getattr(learner, name)], ask_policy)
