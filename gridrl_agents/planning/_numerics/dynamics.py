"""Dynamics in the form that planning needs, and the loops that back values up through them."""

import math
from typing import NamedTuple

import numpy as np

from gridrl_agents.core.prefetching import prefetch
from gridrl_agents.planning._numerics.kernels import (
    AHEAD,
    LONG_ROW,
    ROUNDING,
    Backup,
    Flags,
    Floats,
    Integers,
    PolicyTable,
    Tiered,
    frozen,
    weighted_sum,
)
from gridrl_envs.models import Model

WINDOW = 40  # rings of states that window.py sweeps at once; the low values beyond barely reach the first
SPREAD = np.arange(101) * 0.618034 % 1  # shares that take any number of actions evenly, in no regular order
NO_STATE = np.uint32(2**32 - 1)
FEW_OUTCOMES = 30_000  # in all, which are summed too soon for any short cut to pay


class Dynamics(NamedTuple):
    """One row for each pair of state and action. Indices are unsigned, which spares numba a test on each."""

    offsets: Integers  # (pairs + 1,), as in a Model
    next_state: Integers  # (outcomes,)
    onward: Floats  # (outcomes,), the outcome's probability, or 0 if it ends the episode
    reward: Floats  # (pairs,), the expected reward, or -inf if the action is illegal
    ending: Floats  # (pairs,), the probability that the episode ends
    is_gapless: bool = False  # whether each row is known to lead to consecutive states

    @classmethod
    def of(cls, model: Model, legal: Flags | None) -> Dynamics:
        offsets, pairs = model.offsets.view(np.uint32), model.n_states * model.n_actions
        if len(model.prob) == pairs:  # nothing is left to chance
            reward, ending = model.reward + 0.0, model.terminated.astype(np.float64)  # -0.0 becomes 0.0
            onward = 1 - ending
        else:
            onward = np.multiply(model.prob, ~model.terminated) if model.terminated.any() else model.prob
            reward, ending = np.empty(pairs), np.empty(pairs)
            expect = _expect_of_long_rows if len(onward) > max(LONG_ROW * pairs, FEW_OUTCOMES) else _expect
            expect(len(onward), offsets, model.prob, model.reward, model.terminated, reward, ending)
        if legal is not None:
            reward[~legal.ravel()], ending[~legal.ravel()] = -np.inf, 0.0
        return cls(offsets, model.next_state.view(np.uint32), onward, reward, ending).sealed()

    def sealed(self) -> Dynamics:
        """With read-only arrays, so that one compiled kernel serves all dynamics."""
        return Dynamics._make((*map(frozen, self[:-1]), self.is_gapless))

    def back_up(self, v: Floats, gamma: float, actions: int | None = None) -> Backup:
        """q(s, a) = r(s, a) + gamma * sum of p(s' | s, a) v(s'); each state's best q and first best a.

        Give the number of `actions` if the rows belong to other states than those that `v` values.
        """
        states = len(self.reward) // actions if actions else len(v)
        q = np.empty((states, len(self.reward) // states))
        best, action = np.empty(states), np.empty(states, np.int32)
        _back_up(len(self.onward), self, gamma, v, q, best, action)
        return q, best, action

    def sweep_in_place(self, v: Floats, gamma: float, greedy: float, chances: Floats) -> Floats:
        """`v` after each state in turn gets `greedy` times its best q, plus each q times its `chances`."""
        v = np.array(v)
        _sweep_in_place(len(self.onward), self, gamma, greedy, np.array(chances, order="C"), v)
        return v

    @property
    def row_length(self) -> float:
        """The mean number of outcomes to a pair."""
        return int(self.offsets[-1]) / len(self.reward)

    def count_outcomes(self, pairs: Integers, width: int = 1) -> int:
        """The outcomes in `width` rows from each of `pairs` on."""
        return int((self.offsets[width:].take(pairs) - self.offsets.take(pairs)).sum())

    def sample(self, states: int) -> tuple[Integers, Integers]:
        """The first and the last next state of an even sample of the pairs, and the jumps to them."""
        actions, sampled = len(self.reward) // states, np.arange(101) * (states - 1) // 100
        pairs = sampled * actions + (SPREAD * actions).astype(np.intp)
        targets = self.next_state.take([self.offsets[pairs], self.offsets[pairs + 1] - 1])
        return targets, targets - sampled

    def is_tangled(self, states: int, rank: Integers | None = None) -> bool:
        """Whether a typical move leaves the window, with the states in their own order or by `rank`."""
        (targets, _), (jumps, _) = self.sample(states)
        if rank is not None:
            jumps = rank[targets].astype(np.intp) - rank[targets - jumps]
        return bool(np.median(np.abs(jumps)) > WINDOW / 4 * math.sqrt(states))

    def noting_gaps(self) -> Dynamics:
        """The same dynamics, marked `is_gapless` if that is true and makes them quicker to back up."""
        outcomes = int(self.offsets[-1])
        may_gain = outcomes > FEW_OUTCOMES and self.row_length > 2 * LONG_ROW
        return self._replace(is_gapless=True) if may_gain and _is_gapless(outcomes, self) else self

    def paying(self, reward: Floats) -> Dynamics:
        """The same moves with other rewards."""
        return self._replace(reward=frozen(np.ascontiguousarray(reward).ravel()))

    def select(
        self, pairs: Integers, width: int, rank: Integers, gamma: float, own_states: Integers | None = None
    ) -> Dynamics:
        """`width` rows from each of `pairs` on, with states renumbered by `rank` and `gamma` multiplied in.

        An empty `rank` keeps the numbers.
        `own_states` are the states that `pairs` belong to, by their new numbers. If they are given, an action
        is repeated until it leaves its state, which keeps the optimal values.
        """
        pairs, room = pairs.astype(np.uint32), len(self.onward)
        if self.row_length > LONG_ROW:  # then counting costs less than having too much fresh memory
            room = self.count_outcomes(pairs, width)
        new = self._blank(len(pairs) * width, room)
        own_states = pairs[:0] if own_states is None else own_states
        _select(len(self.onward), self, pairs, width, rank, gamma, own_states, new)
        return new.sealed()

    def following(self, policies: PolicyTable) -> tuple[Dynamics, Integers]:
        """Dynamics, and the (runs, states) rows of them that tables of actions or of probabilities take."""
        runs, states = policies.shape[:2]
        if policies.ndim == 2:
            firsts = np.arange(0, len(self.reward), len(self.reward) // states)
            return self, (policies + firsts).astype(np.uint32, order="C")
        new = self._blank(runs * states, runs * len(self.onward))
        _mix(len(new.onward), self, np.array(policies, float, order="C"), np.full(states, -1), new)
        return new.sealed(), np.arange(runs * states, dtype=np.uint32).reshape(runs, -1)

    @classmethod
    def _blank(cls, rows: int, outcomes: int) -> Dynamics:
        indices = np.zeros(rows + 1, np.uint32), np.empty(outcomes, np.uint32)
        return cls(*indices, np.empty(outcomes), np.empty(rows), np.empty(rows))


@Tiered
def _expect(offsets: Integers, prob: Floats, reward: Floats, done: Flags, means: Floats, end: Floats) -> None:
    for pair in range(len(means)):
        mean = size = ends = 0.0
        for outcome in range(offsets[pair], offsets[pair + 1]):
            mean += prob[outcome] * reward[outcome]
            size += prob[outcome] * abs(reward[outcome])
            ends += prob[outcome] if done[outcome] else 0.0
        # A fair bet must come to exactly 0, or repeating it would be worth infinity.
        means[pair] = mean if abs(mean) > ROUNDING * size else 0.0
        end[pair] = ends


_expect_of_long_rows = Tiered(_expect.function, any_order=True)


@Tiered
def _is_gapless(dynamics: Dynamics) -> bool:
    offsets, next_state = dynamics.offsets, dynamics.next_state
    for row in range(len(offsets) - 1):
        first, differences = offsets[row], np.uint32(0)
        for step in range(offsets[row + 1] - first):
            expected = np.uint32(next_state[first] + step)
            differences = np.uint32(differences | (next_state[np.uint64(first + step)] ^ expected))
        if differences:
            return False
    return True


@Tiered
def _back_up(dynamics: Dynamics, gamma: float, v: Floats, q: Floats, best: Floats, action: Integers) -> None:
    offsets, next_state, onward, reward, _, is_gapless = dynamics
    (states, actions), is_long = q.shape, offsets[-1] > LONG_ROW * len(reward)
    for s in range(states):
        most, chosen = -np.inf, 0
        for a in range(actions):
            pair = np.uint32(s * actions + a)
            future = weighted_sum(
                onward, next_state, v, offsets[pair], offsets[pair + 1], is_long, is_gapless
            )
            value = reward[pair] + gamma * future
            if value != value:  # some values are infinite, and 0 times those must count as 0
                value = reward[pair]
                for outcome in range(offsets[pair], offsets[pair + 1]):
                    value += gamma * onward[outcome] * v[next_state[outcome]] if onward[outcome] > 0 else 0.0
                value = value if value == value else -np.inf  # inf - inf
            q[s, a] = value
            chosen = a if value > most else chosen
            most = max(most, value)
        best[s], action[s] = most, chosen


@Tiered
def _sweep_in_place(dynamics: Dynamics, gamma: float, greedy: float, chances: Floats, v: Floats) -> None:
    offsets, next_state, onward, reward, _, _ = dynamics
    states, actions = chances.shape
    for s in range(states):
        best, mean = -np.inf, 0.0
        for a in range(actions):
            q = reward[s * actions + a]
            for outcome in range(offsets[s * actions + a], offsets[s * actions + a + 1]):
                q += gamma * onward[outcome] * v[next_state[outcome]] if onward[outcome] > 0 else 0.0
            best = q if q > best else best
            mean += chances[s, a] * q if chances[s, a] > 0 else 0.0
        if abs(v[s]) < np.inf:
            value = mean + greedy * best if greedy else mean
            v[s] = value if value == value else -np.inf


@Tiered
def _select(
    old: Dynamics,
    pairs: Integers,
    width: int,
    rank: Integers,
    gamma: float,
    own_states: Integers,
    new: Dynamics,
) -> None:
    offsets, next_state, onward, reward, _, _ = old
    new_offsets, new_next_state, new_onward, new_reward, _, _ = new
    # The old rows lie far apart. Copying them in simple loops lets the processor fetch many at once.
    kept = np.uint32(0)
    for s in range(len(pairs)):
        for a in range(width):
            pair, place = np.uint32(pairs[s] + a), np.uint32(s * width + a)
            kept = np.uint32(kept + offsets[pair + 1] - offsets[pair])
            new_reward[place], new_offsets[place + 1] = reward[pair], kept
    for s in range(len(pairs)):
        if s + AHEAD < len(pairs):
            coming = offsets[pairs[s + AHEAD]]
            prefetch(next_state, coming)
            prefetch(onward, coming)
            prefetch(onward, coming + 8)  # one fetch brings only eight floats
        slot, own, may_stay = new_offsets[s * width], own_states[s] if len(own_states) else NO_STATE, False
        for outcome in range(offsets[pairs[s]], offsets[np.uint32(pairs[s] + width)]):
            target = rank[next_state[outcome]] if len(rank) else next_state[outcome]
            new_next_state[slot], new_onward[slot] = target, gamma * onward[outcome]
            may_stay |= (target == own) & (onward[outcome] > 0)
            slot = np.uint32(slot + 1)
        if not may_stay:
            continue
        for row in range(np.uint32(s * width), np.uint32(s * width + width)):
            leaves = 1.0
            for entry in range(new_offsets[row], new_offsets[row + 1]):
                if new_next_state[entry] == own:  # it is kept, as equal rows are swept faster
                    leaves, new_onward[entry] = leaves - new_onward[entry], 0.0
            if leaves < 1:
                leaves = max(leaves, 1e-15)
                new_reward[row] /= leaves
                for entry in range(new_offsets[row], new_offsets[row + 1]):
                    new_onward[entry] /= leaves


@Tiered
def _mix(old: Dynamics, policies: Floats, slot: Integers, new: Dynamics) -> None:
    """One row for each run and state, with one outcome for each state that it may lead to."""
    offsets, next_state, onward, reward, ending, _ = old
    new_offsets, new_next_state, new_onward, new_reward, new_ending, _ = new
    runs, states, actions = policies.shape
    kept = 0
    for row in range(runs * states):
        first, s = kept, row % states
        mean = size = ends = 0.0
        for a in range(actions):
            pair, chance = s * actions + a, policies[row // states, s, a]
            if chance < 2.3e-308:  # below this a float loses its digits, so the chance counts as 0
                continue
            mean, size = mean + chance * reward[pair], size + chance * abs(reward[pair])
            ends += chance * ending[pair]
            for outcome in range(offsets[pair], offsets[pair + 1]):
                target = next_state[outcome]
                if slot[target] < first:
                    slot[target], new_next_state[kept], new_onward[kept] = kept, target, 0.0
                    kept += 1
                new_onward[slot[target]] += chance * onward[outcome]
        new_reward[row] = 0.0 if abs(mean) < ROUNDING * size else mean
        new_offsets[row + 1], new_ending[row] = kept, ends
