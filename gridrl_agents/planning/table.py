"""Dynamics in the form that planning needs, and the loops that back values up through them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.planning.tiered import Tiered, frozen
from gridrl_envs.models import Model

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[Any]

ROUNDING = 8 * 2.0**-52  # the relative error of one backup


class Table(NamedTuple):
    """One row for each pair of state and action. Indices are unsigned, which spares numba a test on each."""

    offsets: Integers  # (pairs + 1,), as in a Model
    next_state: Integers  # (outcomes,)
    onward: Floats  # (outcomes,), the outcome's probability, or 0 if it ends the episode
    reward: Floats  # (pairs,), the expected reward, or -inf if the action is illegal
    ending: Floats  # (pairs,), the probability that the episode ends

    @classmethod
    def of(cls, model: Model, legal: Flags | None) -> "Table":
        """The table of a model."""
        offsets, pairs = model.offsets.view(np.uint32), model.n_states * model.n_actions
        onward = np.where(model.terminated, 0.0, model.prob) if model.terminated.any() else model.prob
        reward, ending = np.empty(pairs), np.empty(pairs)
        _expect(len(onward), offsets, model.prob, model.reward, model.terminated, reward, ending)
        if legal is not None:
            reward[~legal.ravel()], ending[~legal.ravel()] = -np.inf, 0.0
        return cls(*map(frozen, (offsets, model.next_state.view(np.uint32), onward, reward, ending)))

    def back_up(self, v: Floats, gamma: float) -> tuple[Floats, Floats, Integers]:
        """q(s, a) = r(s, a) + gamma * sum of p(s' | s, a) v(s'); each state's best q and first best a."""
        states = len(v)
        q = np.empty((states, len(self.reward) // states))
        best, action = np.empty(states), np.empty(states, np.int32)
        _back_up(len(self.onward), *self[:4], gamma, v, q, best, action)
        return q, best, action

    def paying(self, reward: Floats) -> "Table":
        """The same moves with other rewards."""
        return self._replace(reward=frozen(np.ascontiguousarray(reward).ravel()))

    def select(
        self, states: Integers, rank: Integers, gamma: float, policy: Any = None, solve_stays: bool = False
    ) -> "Table":
        """The rows of `states`, renumbered by `rank` and with `gamma` multiplied in, side by side in memory.

        With a `policy`, only its rows. With `solve_stays`, an action is repeated until it leaves the state,
        which does not change the optimal values.
        """
        actions = len(self.reward) // len(states)
        first_pairs, width = (states * actions, actions) if policy is None else (states * actions + policy, 1)
        rows, outcomes = len(states) * width, len(self.onward)
        offsets, next_state = np.zeros(rows + 1, np.uint32), np.empty(outcomes, np.uint32)
        selected: list[Any] = [offsets, next_state, np.empty(outcomes), np.empty(rows)]
        _select(
            outcomes, *self[:4], first_pairs.astype(np.uint32), width, rank, gamma, solve_stays, *selected
        )
        return Table._make([*map(frozen, selected), np.empty(0)])  # backups do not need `ending`

    def mixed(self, probabilities: Floats) -> "Table":
        """The table with one action, which is to follow a (states, actions) policy."""
        share = probabilities.ravel()
        onward = self.onward * np.repeat(share, np.diff(self.offsets))
        reward, ending = (
            (np.where(share > 0, column, 0.0) * share).reshape(probabilities.shape).sum(axis=1)
            for column in (self.reward, self.ending)
        )
        offsets = self.offsets[:: probabilities.shape[1]].copy()
        return Table(*map(frozen, (offsets, self.next_state, onward, reward, ending)))


@Tiered
def _expect(offsets: Any, prob: Any, reward: Any, terminated: Any, expected: Any, ending: Any) -> None:
    for pair in range(len(expected)):
        mean = size = ends = 0.0
        for outcome in range(offsets[pair], offsets[pair + 1]):
            mean += prob[outcome] * reward[outcome]
            size += prob[outcome] * abs(reward[outcome])
            ends += prob[outcome] * terminated[outcome]
        # A fair bet must come to exactly 0, or repeating it would be worth infinity.
        expected[pair] = mean if abs(mean) > ROUNDING * size else 0.0
        ending[pair] = ends


@Tiered
def _back_up(
    offsets: Any,
    next_state: Any,
    onward: Any,
    reward: Any,
    gamma: float,
    v: Any,
    q: Any,
    best: Any,
    action: Any,
) -> None:
    states, actions = q.shape
    for s in range(states):
        most, chosen = -np.inf, 0
        for a in range(actions):
            pair = np.uint32(s * actions + a)
            future = 0.0
            for outcome in range(offsets[pair], offsets[pair + 1]):
                if onward[outcome] > 0:  # 0 times an infinite value is 0
                    future += onward[outcome] * v[next_state[outcome]]
            value = reward[pair] + gamma * future
            value = value if value == value else -np.inf  # inf - inf
            q[s, a] = value
            chosen = a if value > most else chosen
            most = max(most, value)
        best[s], action[s] = most, chosen


@Tiered
def _select(
    offsets: Any,
    next_state: Any,
    onward: Any,
    reward: Any,
    first_pairs: Any,
    width: int,
    rank: Any,
    gamma: float,
    solve_stays: bool,
    new_offsets: Any,
    new_next_state: Any,
    new_onward: Any,
    new_reward: Any,
) -> None:
    row = kept = 0
    for s in range(len(first_pairs)):
        for pair in range(first_pairs[s], np.uint32(first_pairs[s] + width)):
            leaves = 1.0
            for outcome in range(offsets[pair], offsets[pair + 1]):
                target, weight = rank[next_state[outcome]], gamma * onward[outcome]
                if solve_stays and target == s:  # keep the outcome: rows of one length are swept faster
                    leaves, weight = leaves - weight, 0.0
                new_next_state[kept], new_onward[kept] = target, weight
                kept += 1
            new_reward[row] = reward[pair]
            if leaves < 1:
                leaves = max(leaves, 1e-15)
                new_reward[row] /= leaves
                for entry in range(new_offsets[row], kept):
                    new_onward[entry] /= leaves
            row += 1
            new_offsets[row] = kept
