"""One run of an outside learner. Its env keeps the record and the budget, whoever runs the loop."""

import math
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_agents.evaluation import outside
from gridrl_agents.evaluation.rollout import rollout
from gridrl_agents.studies.log import Ending, Groups, Log, Stopped, training
from gridrl_agents.studies.outside import LearnerTables
from gridrl_agents.studies.part import DIVERGED, ENDLESS, OK, Part

ENDLESS_STEPS = 1_000_000  # of one episode, where nothing else would end it


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps the returns, measures at checkpoints, and raises Stopped once the budget is spent."""

    def __init__(self, env: gym.Env[Any, Any], seed: int, log: Log) -> None:
        super().__init__(env)
        self.log, self.run_seed = log, seed
        self.learner: Any = None
        self.ended: list[tuple[float, int, bool]] = []
        self.steps, self.length, self.total = 0, 0, 0.0
        self.pauses = [[math.inf if n is None else n for n in totals] for totals in log.protocol.totals()]
        self.passed = 0
        self.patience = math.inf if log.protocol.steps or log.place.time_limit else ENDLESS_STEPS
        self.metric_error: Exception | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._end_episode(cut_off=True)
        return self.env.reset(seed=None if self.steps else self.run_seed, options=options)

    def step(self, action: Any) -> Any:
        if self.learner is None:
            raise TypeError("the study does the training, so make the learner without stepping the env")
        # Pausing before the next step, and not after the last, lets the learner learn from that one.
        while self.steps >= self.pauses[self.passed][0] or len(self.ended) >= self.pauses[self.passed][1]:
            if self.passed == len(self.pauses) - 1:
                raise Stopped
            try:
                self.note(self.groups(last=False))
            except Exception as error:  # a faulty metric is not the run's failure
                self.metric_error = error
                raise Stopped from None
        self.log.heed()
        _, reward, terminated, truncated, _ = outcome = self.env.step(action)
        self.steps, self.length, self.total = self.steps + 1, self.length + 1, self.total + float(reward)
        if not math.isfinite(self.total):
            raise ValueError("the env gave a reward that is NaN or infinite")
        if terminated or truncated:
            self._end_episode(cut_off=not terminated)
        elif self.length >= self.patience:
            raise Stopped
        return outcome

    def _end_episode(self, *, cut_off: bool) -> None:
        if self.length:
            self.ended.append((self.total, self.length, cut_off))
        self.length, self.total = 0, 0.0

    def groups(self, *, last: bool) -> Groups:
        """The learner's tables, unless they have diverged."""
        counts = self.run_seed, self.steps, len(self.ended)
        tables = LearnerTables(self.learner, self, self.log.scorer, *counts, last=last)
        return [] if tables.diverged else [(slice(None), tables)]

    def note(self, groups: Groups) -> None:
        if self.log.protocol.checkpoints:
            self.log.note(self.passed, len(self.ended), self.total, groups)
        self.passed += 1


def train_outside(log: Log, seed: int) -> Part:
    with outside.seeded_globally(seed), closing(Recorder(log.place.new_env(seed), seed, log)) as env:
        env.action_space.seed(seed + 1)  # `seed` itself would repeat the env's own draws
        env.learner = outside.new_learner(log.arm.agent, env, seed)
        if outside.is_model(env.learner) and log.protocol.steps is None:
            raise ValueError("a model plans its schedules by total_timesteps, so give the study steps=...")
        try:
            with training():
                if outside.is_model(env.learner):
                    outside.run_own_loop(env.learner, log.protocol.steps or 0)
                else:
                    act, learn = outside.act_and_learn(env.learner)
                    for transition in rollout(act, env, None):
                        learn(*transition)
        except Stopped:
            log.heed()
        if env.metric_error:
            raise env.metric_error
        if env.length >= env.patience:
            return log.nothing(ENDLESS)
        if not (groups := env.groups(last=True)):
            return log.nothing(DIVERGED)
        while env.passed < len(env.pauses):
            env.note(groups)
        returns, lengths, cut_off = np.array(env.ended).reshape(-1, 3).T[:, None]
        status, steps, episodes, total = (np.array([n]) for n in (OK, env.steps, len(env.ended), env.total))
        ending = Ending(status, steps, episodes, total, returns.copy(), lengths.astype(np.int64), cut_off > 0)
        return log.part(ending, groups)
