"""What there is to draw of a run, a solution, a table or a model, in one form."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.estimates import Estimates
from gridrl_agents.core.policies import Mask, as_probabilities, best_actions, greedy_actions, legal_actions
from gridrl_agents.evaluation.policy import policy_table
from gridrl_agents.planning import Solution, Sweep
from gridrl_agents.training import LiveRun, Run
from gridrl_envs import GridEnv, World, world_of


@dataclass(frozen=True, eq=False)
class Tables:
    """Whichever of values and a policy are known."""

    world: World
    v: NDArray[np.float64] | None = None
    q: NDArray[np.float64] | None = None  # NaN where illegal
    policy: NDArray[np.integer] | None = None  # one action in each state
    arrows: NDArray[Any] | None = None  # (states, actions): probabilities, or True for every best action


def grid_of(env: Any) -> World:
    """The World of an env, or a World itself."""
    world = world_of(env)
    if world is None:
        hint = f"; use gym.make({env!r})" if isinstance(env, str) else ""
        name = getattr(getattr(env, "spec", None), "id", env)
        raise ValueError(f"only a grid world can be drawn, and {name!s:.80} is not one{hint}")
    return world


def tables_of(source: Any, env: Any = None, holds: str | None = None) -> Tables:
    """The tables of `source`, on `env`'s map or its own. A bare array `holds` one of `plot_grid`'s shows."""
    if isinstance(source, World) or hasattr(source, "unwrapped"):
        return Tables(grid_of(source))
    own: Any = getattr(getattr(source, "problem", source), "world", None)
    if env is None and own is None:
        if isinstance(source, str | os.PathLike) and source != "uniform":
            raise TypeError(f"{source!r:.60} is only a name; pass what gridrl_envs.make or load gives for it")
        raise ValueError(f"{type(source).__name__} has no grid of its own; pass the grid world as env")
    world = own if env is None or (own and grid_of(env).changes) else grid_of(env)  # it knows its phase
    if isinstance(source, Run | LiveRun):
        return _estimated(source.estimates, world)
    if isinstance(source, Solution | Sweep):
        return _planned(source, world)
    if hasattr(source, "predict"):
        return _following(_predicted(source, env), world)
    if hasattr(source, "act"):
        return _following(policy_table(source, env), world)
    return _bare(source, world, holds)


def _estimated(estimates: Estimates, world: World) -> Tables:
    _refuse_misfit(estimates.preferred, world)
    arrows: np.ndarray | None = estimates.probabilities
    if arrows is None:
        arrows = best_actions(estimates.preferred, estimates.mask) | np.isnan(estimates.preferred)
    return Tables(world, estimates.v, _where_legal(estimates.q, estimates.mask), estimates.policy, arrows)


def _planned(source: Solution | Sweep, world: World) -> Tables:
    _refuse_misfit(source.v, world)
    arrows: np.ndarray  # a solver knows which values differ only by rounding
    if isinstance(source, Solution):
        arrows = source.optimal
    else:
        arrows = source.greedy if source.followed is None else source.probabilities
    return Tables(world, source.v, _where_legal(source.q, source.problem.mask), source.policy, arrows)


def _where_legal(q: NDArray[np.float64] | None, mask: Mask) -> NDArray[np.float64] | None:
    return q if q is None or mask is None else np.where(legal_actions(mask, q.shape), q, np.nan)


def _bare(source: Any, world: World, holds: str | None) -> Tables:
    if isinstance(source, str):
        return _following(source, world)
    table = np.asarray(source)
    if table.dtype.kind not in "iuf" or not table.ndim:
        raise TypeError(f"cannot draw {source!r:.60}; pass a run, a solution, a world or a table of numbers")
    by_action = table.shape == (world.model.n_states, len(world.moves))
    if table.shape == world.cells.shape and (holds == "values" or not by_action):
        table = table.ravel()
    if holds is None and table.ndim == 2:
        raise ValueError(
            'say what the table holds: show="policy" for probabilities, "actions" for action values'
        )
    if holds == "policy" or (holds is None and table.dtype.kind != "f"):
        return _following(table, world)
    _refuse_misfit(table, world, dimensions=2 if holds == "actions" else 1)
    if table.ndim == 1:
        return Tables(world, v=table)
    known = np.where(np.isnan(table), -np.inf, table)
    return Tables(world, known.max(axis=1), table, greedy_actions(known), best_actions(known))


def _following(policy: Any, world: World) -> Tables:
    probabilities = as_probabilities(policy, world.model.n_states, len(world.moves))
    return Tables(world, policy=probabilities.argmax(axis=1), arrows=probabilities)


def _predicted(model: Any, env: Any) -> NDArray[Any]:
    """The action that a model with Stable-Baselines3's `predict` takes in each state."""
    states, inner = np.arange(grid_of(env).model.n_states), getattr(env, "unwrapped", None)
    observe = inner.observer(0).observe if isinstance(inner, GridEnv) else np.asarray
    batches = np.array_split(states, 1 + len(states) // 256)  # images of every state would be large
    return np.concatenate([model.predict(observe(batch), deterministic=True)[0] for batch in batches])


def _refuse_misfit(table: NDArray[Any], world: World, dimensions: int | None = None) -> None:
    shape = (world.model.n_states, len(world.moves))[: dimensions or table.ndim]
    if table.shape != shape:
        raise ValueError(f"this world needs a table of shape {shape}, not {table.shape}")
