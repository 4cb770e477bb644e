"""Exact scores taken while a run learns."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from gridrl_agents.core.budget import Budget
from gridrl_agents.core.estimates import Estimates
from gridrl_agents.planning.scorer import Scorer
from gridrl_agents.training.run import Run
from gridrl_agents.training.session import Training

STATES_HELD = 1_000_000  # over all the snapshots that wait; scoring many at once is far quicker


class ScoreCurves:
    """Scores a run at every `every` episodes or steps, and at its end."""

    def __init__(self, training: Training, every: int, unit: str, earlier: Run | None) -> None:
        task = training.task
        if task.model is None:
            raise ValueError(f"score_every needs the exact answer, but {task.why_no_model}")
        self.training, self.every, self.unit = training, every, unit
        self.scorer = Scorer(task.model, training.engine.gamma)
        # As in `score`, the value on a set of levels is what is earned within the time limit.
        self.limit = task.time_limit if task.own_model and task.world and task.world.levels else None
        self.parts = [earlier.scores] if earlier and earlier.scores else []
        self.waiting: list[tuple[int, int, Estimates]] = []
        self.scored_at = earlier.steps if self.parts and earlier else -1

    def next_due(self) -> Budget:
        """The total at which to score next."""
        return Budget(**{self.unit: (getattr(self.training, self.unit) // self.every + 1) * self.every})

    def score_if_due(self) -> None:
        at_boundary = self.unit == "steps" or self.training.state is None
        if at_boundary and getattr(self.training, self.unit) % self.every == 0:
            self._note()

    def finish(self) -> dict[str, np.ndarray]:
        self._note()
        self._score_waiting()
        return {name: np.concatenate([part[name] for part in self.parts]) for name in self.parts[0]}

    def _note(self) -> None:
        training, model = self.training, self.scorer.model
        if training.steps == self.scored_at:
            return
        is_full = len(self.waiting) * model.n_states >= STATES_HELD
        if is_full or model.phase_at(training.steps) != model.phase_at(max(self.scored_at, 0)):
            self._score_waiting()
        self.scored_at = training.steps
        self.waiting.append((training.episodes, training.steps, deepcopy(training.estimates)))

    def _score_waiting(self) -> None:
        if self.waiting:
            episodes, steps, each = zip(*self.waiting, strict=True)
            stacked = {name: np.stack([one.tables[name] for one in each]) for name in each[0].tables}
            estimates = replace(each[-1], **stacked)
            scores = self.scorer.scores(estimates, self.scored_at)
            if self.limit and not estimates.average_reward:
                truth = self.scorer.truth_at(self.scored_at)
                scores["value"] = truth.returns_within(estimates.scored_policy, self.limit)
            self.parts.append({"episodes": np.array(episodes), "steps": np.array(steps)} | scores)
            self.waiting = []
