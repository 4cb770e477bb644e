"""What a metric sees of an outside learner."""

from functools import cached_property
from typing import Any

import numpy as np

from gridrl_agents.core.estimates import DIVERGED, Estimates
from gridrl_agents.evaluation.outside import undisturbed
from gridrl_agents.evaluation.policy import policy_table
from gridrl_agents.planning.scorer import Scorer
from gridrl_agents.studies.metrics import Tables


class LearnerTables(Tables):
    """An outside learner as a batch of one. It has `q` and `v` only if it keeps a table named `q`."""

    def __init__(
        self,
        learner: Any,
        env: Any,
        scorer: Scorer | None,
        seed: int,
        steps: int,
        episodes: int,
        *,
        last: bool,
    ) -> None:
        """`env` is the wrapper that the learner was given."""
        self.learner, self.env, self.scorer, self.last = learner, env, scorer, last
        self.seed, self.steps, self.episodes = (np.array([number]) for number in (seed, steps, episodes))
        self.estimates = Estimates()
        q, model = getattr(learner, "q", None), self.model
        if isinstance(q, np.ndarray) and (model is None or q.shape == (model.n_states, model.n_actions)):
            mask, terminal = (model.mask, model.terminal) if model else (None, False)
            self.estimates = Estimates(q=q[None].astype(np.float64), mask=mask, terminal=terminal)

    @property
    def diverged(self) -> bool:
        """Minus infinity is a common mark for an illegal action, so that does not count."""
        return self.q is not None and not (self.q < DIVERGED).all()

    def table(self, name: str) -> Any:
        return [getattr(self.learner, name)]

    @cached_property
    def policy(self) -> Any:
        if self.last:
            return policy_table(self.learner, self.env.env)[None]
        with undisturbed(self.learner, self.env) as asked:
            return policy_table(asked, self.env.env)[None]
