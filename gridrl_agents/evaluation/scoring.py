"""A learner's result set beside the exact answer."""

import math
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field, fields, replace

import gymnasium as gym
import numpy as np

from gridrl_agents.core.estimates import Estimates
from gridrl_agents.core.policies import as_probabilities, kept_legal, legal_actions
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.levels import Level, each_level
from gridrl_agents.evaluation.outside import without_reshaping
from gridrl_agents.evaluation.policy import as_policy, estimates_on
from gridrl_agents.evaluation.rollout import clock_of
from gridrl_agents.planning import Truth, policy_value
from gridrl_agents.planning.problem import Problem
from gridrl_agents.planning.scorer import Scorer
from gridrl_agents.training import LiveRun, Run
from gridrl_agents.training.engine.weights import basis_of
from gridrl_envs import Model, ModelEnv, checks

# The best weights and TD's fixed point take a dense table of states by features, and its factors.
MOST_FEATURE_ENTRIES, MOST_OPERATIONS = 20_000_000, 10**10


def reaches_optimum(value: float | np.ndarray, optimum: float) -> np.ndarray:
    """Whether each value is the optimum, up to the rounding of the solvers."""
    return np.asarray(np.isclose(value, optimum, rtol=1e-7, atol=1e-9))


@dataclass(frozen=True)
class Score:
    """Exact figures, discounted by `gamma` and with no time limit. Those that do not apply are NaN.

    The policy is the greedy one, a learned stochastic one or, for prediction, the given one.
    """

    value: float  # of the start under the policy; with `average_reward`, its reward per step
    optimal_value: float
    value_error: float  # root mean square, against v* or, in the states that it visits, the given policy's
    optimal_share: float  # the policy's chance of an optimal action, as a mean over the reachable states
    loops: bool  # from the start, the policy may never finish
    gamma: float
    _: KW_ONLY
    average_reward: bool = False
    # For prediction with features: the root of the book's VE, in which a state counts by its share of time.
    weighted_error: float = math.nan
    best_error: float = math.nan  # the least that the features allow
    fixed_point_error: float = math.nan  # that of the weights at which TD(0) comes to rest

    def __eq__(self, other: object) -> bool:
        """Two figures that do not apply are equal too."""
        pairs = zip(vars(self).values(), getattr(other, "__dict__", {}).values(), strict=False)
        return type(other) is type(self) and all(a == b or (a != a and b != b) for a, b in pairs)

    def __hash__(self) -> int:
        return hash((self.value, self.gamma))

    def __repr__(self) -> str:
        shown = (
            each.name for each in fields(self) if each.repr and getattr(self, each.name) is not each.default
        )
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def gap(self) -> float:
        """How far the policy falls short of the optimum."""
        return 0.0 if self.is_optimal else self.optimal_value - self.value

    @property
    def is_optimal(self) -> bool:
        """Whether the policy is worth the optimum from the start."""
        return bool(reaches_optimum(self.value, self.optimal_value))


@dataclass(frozen=True, eq=False, repr=False)
class LevelScore(Score):
    """A Score on a set of levels. `value` and `optimal_value` are means over them, within the time limit.

    The optimum sees the whole state and the clock, so a policy with a local view may be unable to reach it.
    """

    time_limit: int | None
    solved: float  # the chance that an episode ends at a goal: without slips, the share of levels solved
    levels: dict[int, Level] = field(repr=False)  # the `value`, `optimal_value` and `solved` of each


def score(
    learned: object,
    env: gym.Env | None = None,
    *,
    gamma: float | None = None,
    criterion: str | None = None,
    holds: str | None = None,
) -> Score:
    """Score a Run, a table or an outside learner exactly. The env must have a Model.

    For a Run, `env` and `gamma` default to those that it was trained with. A network is asked for its action
    in every state, so it must have no memory. On a set of levels, this gives a LevelScore.

    holds: what a table holds, in the words of `plot_grid`: a "policy", the "values" of states, or the values
        of "actions". Values are scored with the policy that is greedy in them. A list of floats that cannot
        be actions is taken for values.
    criterion: "average" scores the reward per step. That is the default for a differential method, and at
        gamma 1 on a task that never ends, if the best total there is infinite.
    """
    learned = learned.snapshot(copy=False) if isinstance(learned, LiveRun) else learned
    if isinstance(learned, Run):
        task = learned.task if env is None else Task.of(env, learned.task.masks)
        model, estimates = task.need_model(), estimates_on(learned, task)
        estimates = estimates.within(model.phases[model.phase_at(learned.steps)].mask)
        if gamma is None:  # a differential method has no discount of its own
            gamma = model.gamma if estimates.average_reward else learned.gamma
    elif env is None:
        raise TypeError("score needs the env, unless it is given a Run")
    else:
        learned, env = without_reshaping(learned, env)
        task = Task.of(env)
        model = task.need_model()
        gamma = model.gamma if gamma is None else gamma
        estimates = _own_values(learned, holds, model, gamma) or _own_policy(learned, task)
    has_differences, steps = estimates.average_reward, clock_of(learned, task) or 0
    if criterion is not None:
        average = checks.choice("criterion", criterion, ("discounted", "average")) == "average"
        estimates = replace(estimates, average_reward=average)
    scorer = Scorer(model, 1.0 if estimates.average_reward else gamma)
    if criterion is None and gamma == 1 and not estimates.average_reward and not estimates.predicts:
        truth = scorer.truth_at(steps)
        estimates = replace(estimates, average_reward=not truth.episodic and math.isinf(truth.optimal_value))
    figures = {name: values.item() for name, values in scorer.scores(estimates[None], steps).items()}
    truth, task = scorer.truth_at(steps), task.restored
    if has_differences:
        figures["value_error"] = math.nan
    if estimates.average_reward:
        return Score(**figures, optimal_value=truth.optimal_gain, gamma=1.0, average_reward=True)
    if isinstance(learned, Run) and estimates.predicts:
        figures |= _linear_errors(learned, estimates, truth, task.time_limit)
    if task.own_model and task.world and task.world.levels:
        levels = each_level(task.world, estimates.scored_policy, gamma, task.time_limit)
        figures["value"], best, solved = np.mean(list(levels.values()), axis=0).tolist()
        limited = {"time_limit": task.time_limit, "solved": solved, "levels": levels}
        return LevelScore(**figures | limited, optimal_value=best, gamma=gamma)
    return Score(**figures, optimal_value=truth.optimal_value, gamma=gamma)


def _own_values(table: object, holds: str | None, model: Model, gamma: float) -> Estimates | None:
    """A table of values, with the policy that is greedy in them. None if it is not one."""
    states, pairs = (model.n_states,), (model.n_states, model.n_actions)
    if holds is None and isinstance(table, np.ndarray | list | tuple) and np.shape(table) == states:
        numbers = np.asarray(table)
        if numbers.dtype.kind == "f" and not np.isin(numbers, range(model.n_actions)).all():
            holds = "values"
    if holds is None or checks.choice("holds", holds, ("values", "actions", "policy")) == "policy":
        return None
    values, shape = np.asarray(table, np.float64), states if holds == "values" else pairs
    if values.shape != shape:
        raise ValueError(f"these values must be in a table of shape {shape}, not {values.shape}")
    counted = (
        ~model.terminal if holds == "values" else ~model.terminal[:, None] & legal_actions(model.mask, pairs)
    )
    if len(missing := np.argwhere(np.isnan(values) & counted)):
        raise ValueError(f"these values hold NaN in state {missing[0, 0]}")
    values = np.where(counted, values, 0.0)
    if holds == "actions":
        return Estimates(q=values, mask=model.mask, terminal=model.terminal)
    greedy = Problem(model, gamma).back_up(values)[2]
    return Estimates(state_values=values, probabilities=as_probabilities(greedy, *pairs))


def _own_policy(policy: object, task: Task) -> Estimates:
    inner = task.env and task.env.unwrapped
    # A network must be shown the map that it is scored on, whatever the env has been used for.
    with inner.held(0) if isinstance(inner, ModelEnv) and inner.model.changes else nullcontext():
        table = as_policy(policy, task).table()
    table = kept_legal(table, task.mask) if table.ndim == 2 else table  # as in `evaluate`
    return Estimates(probabilities=as_probabilities(table, task.n_states, task.n_actions))


def _linear_errors(run: Run, estimates: Estimates, truth: Truth, time_limit: int | None) -> dict[str, float]:
    basis = run.agent and basis_of(run.agent, run.task)
    if not basis or run.given is None:
        return {}
    mu, policy = truth.time_shares(kept_legal(run.given, estimates.mask), time_limit), estimates.preferred
    true_v = policy_value(truth.model, policy, gamma=truth.gamma)
    errors = {"weighted_error": truth.value_error(run.v[None], true_v, mu).item()}
    entries = basis.size * len(mu)
    is_small = entries <= MOST_FEATURE_ENTRIES and entries * min(basis.size, len(mu)) <= MOST_OPERATIONS
    if is_small and np.isfinite(true_v[mu > 0]).all():
        fit = truth.linear_fit(basis.dense(), policy, mu)
        errors |= {"best_error": fit.best_error, "fixed_point_error": fit.td_error}
    return errors
