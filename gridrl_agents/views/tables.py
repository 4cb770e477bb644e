"""What there is to draw of a run, a solution, a table or a model, in one form."""

import os
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.estimates import Estimates
from gridrl_agents.core.policies import Mask, as_probabilities, best_actions, best_values, legal_actions
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.outside import asking
from gridrl_agents.evaluation.policy import as_policy
from gridrl_agents.planning import Solution, Sweep
from gridrl_agents.training import LiveRun, Run
from gridrl_envs import World, make, world_of


@dataclass(frozen=True, eq=False, kw_only=True)
class Tables:
    """Whichever of values and a policy are known."""

    v: NDArray[np.float64] | None = None
    q: NDArray[np.float64] | None = None  # NaN where illegal
    policy: NDArray[np.integer] | None = None  # the best or the likeliest action in each state
    chosen: np.ndarray | None = None  # (states, actions): probabilities, or True for every best action


@dataclass(frozen=True, eq=False)
class Drawable(Tables):
    """Tables, and the map to draw them on."""

    world: World


def grid_of(env: object) -> World:
    """The World of an env, or a World itself."""
    world = world_of(env)
    if world is None:
        hint = f"; use gym.make({env!r})" if isinstance(env, str) else ""
        name = env.spec.id if isinstance(env, gym.Env) and env.spec else env
        raise ValueError(f"only a grid world can be drawn, and {name!s:.80} is not one{hint}")
    return world


def drawable_of(source: object, env: gym.Env | World | None = None, holds: str | None = None) -> Drawable:
    """The tables of `source`, on `env`'s map or its own. `holds` says what a bare array holds."""
    if isinstance(source, World | gym.Env):
        return Drawable(grid_of(source))
    world = _world_for(source, env)
    shape = world.model.n_states, len(world.moves)
    if isinstance(source, Run | LiveRun | Estimates | Solution | Sweep | str):
        return Drawable(world, **vars(tables_of(source, shape, "policy")))
    table = np.asarray(source)
    if table.dtype.kind in "iuf" and table.ndim:
        is_like_the_map = table.shape == world.cells.shape and (holds == "values" or table.shape != shape)
        table = table.ravel() if is_like_the_map else table
        return Drawable(world, **vars(tables_of(table, shape, holds)))
    task = Task.of(make(env) if isinstance(env, World) else env)
    if not asking(source, task, exploring=False):
        raise TypeError(f"cannot draw {source!r:.60}; pass a run, a solution, a world or a table of numbers")
    return Drawable(world, **vars(tables_of(as_policy(source, task).table(), shape, "policy")))


def _world_for(source: object, env: gym.Env | World | None) -> World:
    own = source.problem.world if isinstance(source, Solution | Sweep) else None
    own = source.world if isinstance(source, Run | LiveRun) else own
    if env is not None and not (own and grid_of(env).changes):  # a source knows its own phase
        return grid_of(env)
    if own is not None:
        return own
    if isinstance(source, str | os.PathLike) and source != "uniform":
        raise TypeError(f"{source!r:.60} is only a name; pass what gridrl_envs.make or load gives for it")
    raise ValueError(f"{type(source).__name__} has no grid of its own; pass the grid world as env")


def tables_of(source: object, shape: tuple[int, int], holds: str | None = None, mask: Mask = None) -> Tables:
    """The tables of a run, its estimates, a solution, a sweep, "uniform" or a bare array.

    `shape` is (states, actions). `holds` says what a bare array holds, and `mask` which actions are legal.
    """
    if isinstance(source, Run | LiveRun | Estimates):
        learned = source if isinstance(source, Estimates) else source.estimates
        _check_shape(learned.preferred, shape)
        chosen: np.ndarray | None = learned.probabilities
        if chosen is None:
            chosen = best_actions(learned.preferred, learned.mask) | np.isnan(learned.preferred)
        q = _where_legal(learned.q, learned.mask)
        return Tables(v=learned.v, q=q, policy=learned.policy, chosen=chosen)
    if isinstance(source, Solution | Sweep):
        _check_shape(source.v, shape[:1])
        q = _where_legal(source.q, source.problem.mask)
        return Tables(v=source.v, q=q, policy=source.policy, chosen=_best_of(source))

    table = np.asarray(source)
    if holds is None and table.ndim == 2:
        raise ValueError(
            'say what the table holds: show="policy" for probabilities, "actions" for action values'
        )
    if holds == "policy" or (holds is None and table.dtype.kind != "f"):
        chosen = as_probabilities(source, *shape, mask)  # type: ignore[arg-type]
        return Tables(policy=chosen.argmax(axis=1), chosen=chosen)
    _check_shape(table, shape if holds == "actions" else shape[:1])
    if holds != "actions":
        return Tables(v=table)
    known = np.where(np.isnan(table), -np.inf, table)
    v, chosen = best_values(known, mask), best_actions(known, mask)
    return Tables(v=v, q=_where_legal(table, mask), policy=chosen.argmax(axis=1), chosen=chosen)


def _best_of(source: Solution | Sweep) -> np.ndarray:
    """The policy that a solver follows, or else its best actions, with ties as the solver sees them."""
    if isinstance(source, Solution):
        return source.optimal
    return source.greedy if source.followed is None else source.probabilities


def _where_legal(q: NDArray[np.float64] | None, mask: Mask) -> NDArray[np.float64] | None:
    return q if q is None or mask is None else np.where(legal_actions(mask, q.shape), q, np.nan)


def _check_shape(table: np.ndarray, shape: tuple[int, ...]) -> None:
    if table.shape != shape:
        raise ValueError(f"this problem needs a table of shape {shape}, not {table.shape}")
