"""A learner's result set beside the exact answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.planning import Truth, policy_value
from gridrl_agents.training.evaluation import policy_table
from gridrl_agents.training.run import Run
from gridrl_agents.training.session import Learning, Training
from gridrl_envs import Model, model_of


@dataclass(frozen=True)
class Score:
    """Exact figures, discounted by `gamma` and with no time limit. Those that do not apply are NaN."""

    value: float  # of the start under the greedy policy or, for prediction, the given one
    optimal_value: float
    value_error: float  # root mean square over reachable states, against v* or the given policy's values
    optimal_share: float  # of the reachable states, those in which the greedy action is optimal
    loops: bool  # from the start, the greedy policy may never finish
    gamma: float

    @property
    def is_optimal(self) -> bool:
        """Whether the policy is worth the optimum from the start."""
        return bool(np.isclose(self.value, self.optimal_value, rtol=1e-7, atol=1e-9))


class Scorer:
    """Scores many runs at a time on one Model, solving each of its phases once."""

    def __init__(self, model: Model, gamma: float, evaluated: NDArray[np.float64] | None = None) -> None:
        """`evaluated` is the given policy, if the runs are prediction."""
        self.model, self.gamma, self.evaluated = model, gamma, evaluated
        self._truths: dict[int, tuple[Truth, Any]] = {}

    def truth_at(self, steps: int) -> tuple[Truth, Any]:
        """The truth once this many steps have been taken, and for prediction the policy's true values."""
        phase = self.model.phase_at(steps)
        if phase not in self._truths:
            target = None
            if self.evaluated is not None:
                target = policy_value(self.model, self.evaluated, gamma=self.gamma, phase=phase)
            self._truths[phase] = Truth(self.model, self.gamma, phase), target
        return self._truths[phase]

    def scores(self, v: Any, policy: Any, steps: int) -> dict[str, NDArray[Any]]:
        """`value`, `value_error`, `optimal_share` and `loops`, each (runs,), from (runs, states) tables."""
        truth, target = self.truth_at(steps)
        unknown = np.full(len(policy if v is None else v), np.nan)
        error = unknown if v is None else truth.value_error(v, target)
        if target is not None:
            starts = truth.model.start_states
            value = np.full_like(unknown, truth.model.start[starts] @ target[starts])
            return {
                "value": value,
                "value_error": error,
                "optimal_share": unknown,
                "loops": np.zeros(len(error), bool),
            }
        return {
            "value": truth.start_values(policy),
            "value_error": error,
            "optimal_share": truth.optimal_share(policy),
            "loops": truth.loops(policy),
        }


def score(learned: Any, env: Any = None, *, gamma: float | None = None) -> Score:
    """Score a Run, a policy table or an outside learner exactly. The env must have a Model.

    For a Run, `env` and `gamma` default to those that it was trained with.
    """
    learned = learned.snapshot(copy=False) if isinstance(learned, Learning) else learned
    run = learned if isinstance(learned, Run) else None
    if env is None and run is None:
        raise TypeError("score needs the env, unless it is given a Run")
    env = run.make_env() if run and env is None else env
    table, model = policy_table(learned, env), model_of(env, masks=run.origin.masks if run else True)
    gamma = gamma if gamma is not None else run.gamma if run else model.gamma
    scorer, steps = Scorer(model, gamma, table if table.ndim == 2 else None), run.steps if run else 0
    scores = scorer.scores(run.v[None] if run else None, table[None], steps)
    figures = {name: values.item() for name, values in scores.items()}
    return Score(**figures, optimal_value=scorer.truth_at(steps)[0].optimal_value, gamma=gamma)


def diagnose(run: Run, exact: Score | None = None) -> list[str]:
    """What went wrong in a run, in plain words. Empty if nothing did."""
    if not (isinstance(run, Run) and isinstance(exact, Score | None)):
        raise TypeError(f"call diagnose(run, score(run)), not diagnose({run!r:.40}, {exact!r:.40})")
    notes = []
    table, initial = (run.table("v"), "v0") if run.q is None else (run.q, "q0")
    continuing = run.world is not None and run.world.continuing
    if run.steps and not run.returns.any() and not run.total_reward:
        notes.append("No reward was ever seen. Train for longer, or explore more: a higher epsilon or q0.")
    elif run.episodes and run.agent and (table == getattr(run.agent, initial)).all():
        notes.append("No value ever changed. A rule must call self.update(...), with an alpha above 0.")
    if run.cut_off.sum() > run.episodes / 2 and not continuing:
        notes.append(f"Most episodes ({run.cut_off.sum():,} of {run.episodes:,}) hit the time limit.")
    if exact and exact.loops:
        notes.append(
            "The greedy policy loops: from the start it may never end the episode. While it learns, "
            "exploration gets it out of such loops. Train for longer, or let alpha and epsilon fall."
        )
    elif exact and run.q is not None and not exact.is_optimal:
        notes.append("The greedy policy is not optimal from the start.")
    return notes


class ScoreCurves:
    """Scores a run at every `every` episodes or steps, and at its end."""

    def __init__(self, training: Training, every: int, unit: str, earlier: Run | None) -> None:
        task = training.runs.task
        if task.model is None:
            raise ValueError(f"score_every needs the exact answer, but {task.why_no_model}")
        evaluated = training.runs.agents["guide"] if training.q is None else None
        self.training, self.every, self.unit = training, every, unit
        self.scorer = Scorer(task.model, training.runs.gamma, evaluated)
        self.parts = [earlier.scores] if earlier and earlier.scores else []
        self.waiting: list[tuple[int, int, Any, Any]] = []  # scoring many snapshots at once is far quicker
        self.scored_at = earlier.steps if self.parts and earlier else -1

    def due_in(self) -> int:
        return int(self.every - getattr(self.training, self.unit) % self.every)

    def score_if_due(self) -> None:
        at_boundary = self.unit == "steps" or self.training.state is None
        if at_boundary and self.due_in() == self.every:
            self._note()

    def finish(self) -> dict[str, NDArray[Any]]:
        self._note()
        self._score_waiting()
        return {name: np.concatenate([part[name] for part in self.parts]) for name in self.parts[0]}

    def _note(self) -> None:
        training, phase_at = self.training, self.scorer.model.phase_at
        if training.steps == self.scored_at:
            return
        if self.waiting and (
            len(self.waiting) >= self._room or phase_at(training.steps) != phase_at(self.scored_at)
        ):
            self._score_waiting()
        self.scored_at = training.steps
        self.waiting.append((training.episodes, training.steps, training.v, training.policy))

    @cached_property
    def _room(self) -> int:
        return 1_000_000 // self.scorer.model.n_states

    def _score_waiting(self) -> None:
        if self.waiting:
            episodes, steps, v, policy = map(np.array, zip(*self.waiting, strict=True))
            self.parts.append(
                {"episodes": episodes, "steps": steps} | self.scorer.scores(v, policy, self.scored_at)
            )
            self.waiting = []
