"""A learner's result set beside the exact answer."""

from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np

from gridrl_agents.core.estimates import Estimates
from gridrl_agents.core.policies import as_probabilities
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.levels import Level, each_level
from gridrl_agents.evaluation.outside import without_reshaping
from gridrl_agents.evaluation.policy import as_policy, estimates_on
from gridrl_agents.planning.scorer import Scorer
from gridrl_agents.training import LiveRun, Run
from gridrl_agents.training.engine import Engine


@dataclass(frozen=True)
class Score:
    """Exact figures, discounted by `gamma` and with no time limit. Those that do not apply are NaN.

    The policy is the greedy one, a learned stochastic one or, for prediction, the given one.
    """

    value: float  # of the start under the policy
    optimal_value: float
    value_error: float  # root mean square, against v* or, in the states that it visits, the given policy's
    optimal_share: float  # the policy's chance of an optimal action, as a mean over the reachable states
    loops: bool  # from the start, the policy may never finish
    gamma: float

    @property
    def gap(self) -> float:
        """How far the policy falls short of the optimum."""
        return 0.0 if self.is_optimal else self.optimal_value - self.value

    @property
    def is_optimal(self) -> bool:
        """Whether the policy is worth the optimum from the start."""
        return bool(np.isclose(self.value, self.optimal_value, rtol=1e-7, atol=1e-9))


@dataclass(frozen=True)
class LevelScore(Score):
    """A Score on a set of levels. `value` and `optimal_value` are means over them, within the time limit.

    The optimum sees the whole state and the clock, so a policy with a local view may be unable to reach it.
    """

    time_limit: int | None
    solved: float  # the chance that an episode ends at a goal: without slips, the share of levels solved
    levels: dict[int, Level] = field(repr=False)  # the `value`, `optimal_value` and `solved` of each


def score(learned: object, env: gym.Env | None = None, *, gamma: float | None = None) -> Score:
    """Score a Run, a policy table or an outside learner exactly. The env must have a Model.

    For a Run, `env` and `gamma` default to those that it was trained with. A network is asked for its action
    in every state, so it must have no memory. On a set of levels, this gives a LevelScore.
    """
    learned = learned.snapshot(copy=False) if isinstance(learned, LiveRun) else learned
    if isinstance(learned, Run):
        task = learned.task if env is None else Task.of(env, learned.task.masks)
        estimates, steps, model = estimates_on(learned, task), learned.steps, task.need_model()
        gamma = learned.gamma if gamma is None else gamma
    elif env is None:
        raise TypeError("score needs the env, unless it is given a Run")
    else:
        learned, env = without_reshaping(learned, env)
        task, steps = Task.of(env), 0
        model, table = task.need_model(), as_policy(learned, task).table()
        # A table that gives illegal actions a chance acts as in `evaluate`, where the others share it.
        if (
            table.ndim == 2
            and task.mask is not None
            and (table * task.mask).any(axis=1)[task.mask.any(axis=1)].all()
        ):
            table = table * (task.mask | ~task.mask.any(axis=1, keepdims=True))
            table /= table.sum(axis=1, keepdims=True)
        estimates = Estimates(probabilities=as_probabilities(table, task.n_states, task.n_actions))
    scorer = Scorer(model, model.gamma if gamma is None else gamma)
    figures = {name: values.item() for name, values in scorer.scores(estimates[None], steps).items()}
    if task.restored.own_model and (world := task.restored.world) and world.levels:
        levels = each_level(world, estimates.scored_policy, scorer.gamma, task.time_limit)
        figures["value"], best, solved = np.mean(list(levels.values()), axis=0).tolist()
        limited = {"time_limit": task.time_limit, "solved": solved, "levels": levels}
        return LevelScore(**figures | limited, optimal_value=best, gamma=scorer.gamma)
    return Score(**figures, optimal_value=scorer.truth_at(steps).optimal_value, gamma=scorer.gamma)


def diagnose(run: Run, exact: Score | None = None) -> list[str]:
    """What went wrong in a run, in plain words. Empty if nothing did."""
    if not (isinstance(run, Run) and isinstance(exact, Score | None)):
        raise TypeError(f"call diagnose(run, score(run)), not diagnose({run!r:.40}, {exact!r:.40})")
    if isinstance(run.learned, str):
        return [f"{run.learned}."]
    notes, is_greedy = [], run.learned.probabilities is None
    if run.steps and not run.returns.any() and not run.total_reward:
        notes.append("No reward was ever seen. Train for longer, or explore more: a higher epsilon or q0.")
    elif run.episodes and _is_as_it_began(run):
        notes.append("No value ever changed. A rule must call self.update(...), with an alpha above 0.")
    if run.cut_off.sum() > run.episodes / 2 and not (run.world and run.world.continuing):
        notes.append(f"Most episodes ({run.cut_off.sum():,} of {run.episodes:,}) hit the time limit.")
    if exact is None or exact.is_optimal or run.learned.predicts:
        return notes
    if exact.loops and is_greedy:
        notes.append(
            "The greedy policy loops: from the start it may never end the episode. While it learns, "
            "exploration gets it out of such loops. Train for longer, or let alpha and epsilon fall."
        )
    elif is_greedy:
        notes.append("The greedy policy is not optimal from the start.")
    elif not np.isclose(exact.value, exact.optimal_value, rtol=0.01):  # a softmax never quite gets there
        notes.append("The learned policy is not optimal from the start.")
    return notes


def _is_as_it_began(run: Run) -> bool:
    if run.agent is None:
        return False
    engine = Engine(run.agent, run.task, [run.seed])
    if run.estimates.mask is not None:
        engine.use_mask(run.estimates.mask)
    first = engine.estimates()[0].tables
    return all(np.array_equal(table, first[name]) for name, table in run.estimates.tables.items())
