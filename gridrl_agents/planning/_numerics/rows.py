"""Chosen pairs of state and action, laid out so that sweeping them in place is quick."""

from typing import NamedTuple

import numpy as np

from gridrl_agents.planning._numerics.afterstates import Afterstates
from gridrl_agents.planning._numerics.dynamics import Dynamics
from gridrl_agents.planning._numerics.kernels import LONG_ROW, Floats, Integers, Tiered, frozen, weighted_sum
from gridrl_agents.planning.problem import Problem


class Rows(NamedTuple):
    """The pairs that a sweep takes in turn. Those of one state lie together."""

    moves: Dynamics
    row: Integers  # of `moves`, for each pair; empty if they are in that order already, which is quicker
    reward: Floats
    state: Integers
    gamma: float

    @classmethod
    def of_all(cls, problem: Problem) -> Rows:
        """Every pair, in order."""
        pairs, moves = np.arange(problem.reward.size, dtype=np.uint32), problem.lookahead
        if isinstance(moves, Afterstates):
            return cls.in_place(problem, pairs)
        return cls(moves, pairs[:0], moves.reward, _states(problem, pairs), problem.gamma)

    @classmethod
    def in_place(cls, problem: Problem, pairs: Integers) -> Rows:
        """These pairs, with their moves read from where they are."""
        reward, moves = frozen(problem.dynamics.reward.take(pairs)), problem.lookahead
        if isinstance(moves, Afterstates):
            return cls(moves.moves, moves.of_pair.take(pairs), reward, _states(problem, pairs), problem.gamma)
        return cls(moves, np.ascontiguousarray(pairs), reward, _states(problem, pairs), problem.gamma)

    @classmethod
    def copied(cls, problem: Problem, pairs: Integers) -> Rows:
        """A copy of these pairs, in which gamma is multiplied in and staying put is solved in closed form."""
        states = _states(problem, pairs)
        moves = problem.dynamics.select(pairs, 1, pairs[:0], problem.gamma, states)
        return cls(moves, pairs[:0], moves.reward, states, 1.0)

    def sweep(self, v: Floats) -> tuple[float, float]:
        """Give each state in turn the value of its best pair. Returns the largest and the mean change."""
        largest, total = _relax(len(self.moves.onward), *self, v)
        return largest, total / len(v)


def _states(problem: Problem, pairs: Integers) -> Integers:
    return pairs // np.uint32(problem.n_actions)


@Tiered
def _relax(
    moves: Dynamics, rows: Integers, reward: Floats, states: Integers, gamma: float, v: Floats
) -> tuple[float, float]:
    offsets, next_state, onward, _, _, is_gapless = moves
    is_long, is_in_order = offsets[-1] > LONG_ROW * (len(offsets) - 1), len(rows) == 0
    best, largest, total = -np.inf, 0.0, 0.0
    for i in range(len(states)):
        row, s = np.uint32(i if is_in_order else rows[i]), states[i]
        future = weighted_sum(onward, next_state, v, offsets[row], offsets[row + 1], is_long, is_gapless)
        best = max(best, reward[i] + gamma * future)
        if i + 1 == len(states) or states[i + 1] != s:
            largest, total = max(largest, abs(best - v[s])), total + (best - v[s])
            v[s], best = best, -np.inf
    return largest, total
