"""What can be read from one run while it learns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.compiler import view_of
from gridrl_agents.core.estimates import Estimates
from gridrl_agents.core.task import Task
from gridrl_agents.rules import Algorithm
from gridrl_agents.training.engine import Engine
from gridrl_agents.training.run import HasEstimates, Run, checked_table
from gridrl_envs import EnvState, World


class Step(NamedTuple):
    s: int
    a: int
    reward: float
    next_s: int
    terminated: bool
    truncated: bool


class Update(NamedTuple):
    """One change to a value, as the rule made it. `a` is -1 for a state value."""

    s: int
    a: int
    old: float
    target: float
    error: float
    new: float


class LiveRun(HasEstimates):
    """The base of `Training` and `Learner`. Its tables are those that the rule is changing, not copies."""

    engine: Engine
    why_not_compiled = "the loop is written by hand"

    @property
    def agent(self) -> Algorithm:
        return self.engine.agent

    @property
    def task(self) -> Task:
        return self.engine.task

    @property
    def world(self) -> World | None:
        return self.task.world_at(self.steps)

    @property
    def compiled(self) -> bool:
        return not self.why_not_compiled

    @property
    def steps(self) -> int:
        return self.engine.steps

    @property
    def episodes(self) -> int:
        """How many have ended."""
        return self.engine.episodes

    @property
    def estimates(self) -> Estimates:
        return self.engine.estimates()[0]

    @property
    def returns(self) -> NDArray[np.float64]:
        return self.engine.progress["returns"][0, : self.episodes]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.engine.progress["lengths"][0, : self.episodes]

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """(states, actions): the policy that it acts by, exploration included."""
        return self.engine.acting_policy()[0]

    @property
    def traces(self) -> NDArray[np.float64] | None:
        """The eligibility traces, shaped like the values, or None if the algorithm has none."""
        return view_of(self.engine.agents)._dense_traces()

    def table(self, name: str) -> Any:
        """A table or variable that the algorithm declares."""
        state = self.engine.agents.dump(0)
        return state[checked_table(name, state)]

    def set(self, **settings: object) -> None:
        """Change settings, such as alpha or epsilon, from the next step on."""
        self.engine.change_settings(**settings)

    def snapshot(self, *, copy: bool = True) -> Run:
        """The run so far."""
        return Run.of(self.engine, self._env_state(), self.why_not_compiled, copy=copy)

    def _env_state(self) -> EnvState | None:
        return None
