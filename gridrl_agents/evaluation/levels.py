"""What a policy earns in each level of a set, exactly, and the most that can be earned there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.planning import policy_value, solve
from gridrl_agents.planning.api import MAX_HORIZON
from gridrl_agents.planning.truth import Truth
from gridrl_envs import Model, World


class Level(NamedTuple):
    """The exact figures of one level, within the time limit."""

    value: float
    optimal_value: float
    solved: float  # the chance that the episode ends at a goal


def each_level(world: World, policy: np.ndarray, gamma: float, limit: int | None) -> dict[int, Level]:
    """The figures of a table of actions or of probabilities, by level."""
    model = world.model
    # Unreachable states get no reward, or their values might fall for ever and keep the solver from stopping.
    counted = np.repeat(model.reachable, np.diff(model.offsets[:: model.n_actions]))
    horizon = limit and min(limit, MAX_HORIZON)
    best = solve(replace(model, reward=model.reward * counted), gamma=gamma, horizon=horizon)
    if horizon != limit and best.residual:
        raise ValueError(f"these levels can be scored within a time limit of at most {MAX_HORIZON:,} steps")
    goals = np.concatenate([np.tile(own.goals, own.n_layers) for own in world.maps])
    winning = replace(model, reward=counted & model.terminated & goals[model.next_state])
    by_state = (
        _earned(model, policy, gamma, limit),
        _from_start(model, best.v),
        _earned(winning, policy, 1, limit),
    )
    totals = np.add.reduceat(by_state, world.first_layers[:-1] * world.cells.size, axis=1) * len(world.levels)
    totals[2] = totals[2].round(12)  # so that a certain win is 1, and not 0.9999999999999999
    return dict(zip(world.levels, map(Level._make, totals.T.tolist()), strict=True))


def _earned(model: Model, policy: np.ndarray, gamma: float, limit: int | None) -> NDArray[np.float64]:
    """(states,): numbers whose sum over a level is that level's part of the expected return."""
    if limit is None:
        return _from_start(model, policy_value(model, policy, gamma=gamma))
    return Truth(model, gamma).earned_within(policy, limit)


def _from_start(model: Model, v: NDArray[np.float64]) -> NDArray[np.float64]:
    return model.start * np.where(model.start > 0, v, 0)
