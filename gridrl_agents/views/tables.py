"""What there is to draw of a run, a solution, a table or a model, in one form."""

import os
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_agents.core.estimates import Estimates
from gridrl_agents.core.policies import Mask, as_probabilities, best_actions, greedy_actions, legal_actions
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.outside import asking
from gridrl_agents.evaluation.policy import as_policy
from gridrl_agents.planning import Solution, Sweep
from gridrl_agents.training import LiveRun, Run
from gridrl_envs import World, make, world_of


@dataclass(frozen=True, eq=False)
class Drawable:
    """A map, and whichever of values and a policy are known."""

    world: World
    v: NDArray[np.float64] | None = None
    q: NDArray[np.float64] | None = None  # NaN where illegal
    policy: NDArray[np.integer] | None = None  # the best or the likeliest action in each state
    arrows: np.ndarray | None = None  # (states, actions): probabilities, or True for every best action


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
    if isinstance(source, Run | LiveRun):
        return estimated(source.estimates, world)
    if isinstance(source, Solution | Sweep):
        return _planned(source, world)
    if isinstance(source, str):
        return _following(source, world)
    table = np.asarray(source)
    if table.dtype.kind in "iuf" and table.ndim:
        return _bare(table, world, holds)
    task = Task.of(make(env) if isinstance(env, World) else env)
    if not asking(source, task, exploring=False):
        raise TypeError(f"cannot draw {source!r:.60}; pass a run, a solution, a world or a table of numbers")
    return _following(as_policy(source, task).table(), world)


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


def estimated(estimates: Estimates, world: World) -> Drawable:
    _check_shape(estimates.preferred, world)
    arrows: np.ndarray | None = estimates.probabilities
    if arrows is None:
        arrows = best_actions(estimates.preferred, estimates.mask) | np.isnan(estimates.preferred)
    return Drawable(world, estimates.v, where_legal(estimates.q, estimates.mask), estimates.policy, arrows)


def _planned(source: Solution | Sweep, world: World) -> Drawable:
    _check_shape(source.v, world)
    return Drawable(
        world, source.v, where_legal(source.q, source.problem.mask), source.policy, best_of(source)
    )


def best_of(source: Solution | Sweep) -> np.ndarray:
    """The policy that a solver follows, or else its best actions, with ties as the solver sees them."""
    if isinstance(source, Solution):
        return source.optimal
    return source.greedy if source.followed is None else source.probabilities


def where_legal(q: NDArray[np.float64] | None, mask: Mask) -> NDArray[np.float64] | None:
    """The action values, with NaN for each illegal action."""
    return q if q is None or mask is None else np.where(legal_actions(mask, q.shape), q, np.nan)


def is_policy(table: np.ndarray, holds: str | None) -> bool:
    """Whether a bare table is a policy. Unless `holds` says, a row of whole numbers is taken for one."""
    if holds is None and table.ndim == 2:
        raise ValueError(
            'say what the table holds: show="policy" for probabilities, "actions" for action values'
        )
    return holds == "policy" or (holds is None and table.dtype.kind != "f")


def _bare(table: np.ndarray, world: World, holds: str | None) -> Drawable:
    by_action = table.shape == (world.model.n_states, len(world.moves))
    if table.shape == world.cells.shape and (holds == "values" or not by_action):
        table = table.ravel()
    if is_policy(table, holds):
        return _following(table, world)
    _check_shape(table, world, dimensions=2 if holds == "actions" else 1)
    if table.ndim == 1:
        return Drawable(world, v=table)
    known = np.where(np.isnan(table), -np.inf, table)
    return Drawable(world, known.max(axis=1), table, greedy_actions(known), best_actions(known))


def _following(policy: ArrayLike, world: World) -> Drawable:
    probabilities = as_probabilities(policy, world.model.n_states, len(world.moves))
    return Drawable(world, policy=probabilities.argmax(axis=1), arrows=probabilities)


def _check_shape(table: np.ndarray, world: World, dimensions: int | None = None) -> None:
    shape = (world.model.n_states, len(world.moves))[: dimensions or table.ndim]
    if table.shape != shape:
        raise ValueError(f"this world needs a table of shape {shape}, not {table.shape}")
