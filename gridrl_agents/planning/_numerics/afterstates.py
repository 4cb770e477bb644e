"""Quicker backups for a model in which many pairs of state and action have the very same moves.

In a shop, all that matters tomorrow is the stock after ordering, and not how much of it was ordered. Such a
position is an *afterstate* (Sutton & Barto, section 6.8), and what follows it need be summed only once.
"""

from typing import NamedTuple

import numpy as np

from gridrl_agents.planning._numerics.dynamics import FEW_OUTCOMES, Dynamics
from gridrl_agents.planning._numerics.kernels import Backup, Floats, Integers, Tiered

FEW_ACTIONS = 4  # with so few, too little is shared to pay for the search
HASH_BITS = 16
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which spreads hashes evenly


class Afterstates(NamedTuple):
    """`dynamics` with each distinct row of moves held once. It gives the same backups."""

    dynamics: Dynamics
    moves: Dynamics  # one row for each afterstate, with no reward
    of_pair: Integers  # (states, actions), each pair's afterstate

    def back_up(self, v: Floats, gamma: float) -> Backup:
        """Action values; each state's best; and its first best action."""
        future = self.moves.back_up(v, gamma, actions=1)[1]
        if future.max() == np.inf:  # an illegal action must still be worth minus infinity
            return self.dynamics.back_up(v, gamma)
        shape, reward = self.of_pair.shape, self.dynamics.reward
        backup = np.empty(shape), np.empty(len(v)), np.empty(len(v), np.int32)
        _add_rewards(len(self.dynamics.onward), future, self.of_pair, reward.reshape(shape), *backup)
        return backup

    def paying(self, reward: Floats) -> Afterstates:
        """The same moves with other rewards."""
        return self._replace(dynamics=self.dynamics.paying(reward))


def find_afterstates(dynamics: Dynamics, states: int) -> Afterstates | None:
    """The afterstates, if they are far fewer than the pairs."""
    pairs, outcomes = len(dynamics.reward), len(dynamics.onward)
    if pairs <= FEW_ACTIONS * states or outcomes <= FEW_OUTCOMES:
        return None
    of_pair, examples = np.empty((2, pairs), np.uint32)
    latest = np.zeros(2**HASH_BITS, np.uint32)
    rows = dynamics.offsets, dynamics.next_state, dynamics.onward.view(np.uint64)
    if not (count := _match(outcomes, *rows, latest, examples, of_pair)):
        return None
    moves = dynamics.select(examples[:count], 1, examples[:0], 1.0).paying(np.zeros(count))
    return Afterstates(dynamics, moves.noting_gaps(), of_pair.reshape(states, -1))


@Tiered
def _add_rewards(
    future: Floats, of_pair: Integers, reward: Floats, q: Floats, best: Floats, action: Integers
) -> None:
    for s in range(len(q)):
        most, chosen = -np.inf, 0
        for a in range(q.shape[1]):
            q[s, a] = value = reward[s, a] + future[of_pair[s, a]]
            chosen = a if value > most else chosen
            most = value if value > most else most
        best[s], action[s] = most, chosen


@Tiered
def _match(
    offsets: Integers,
    next_state: Integers,
    bits: Integers,
    latest: Integers,
    examples: Integers,
    of_pair: Integers,
) -> int:
    """Number the afterstates, and note a pair of each in `examples`. Gives their count, or 0 if it is large.

    A row is compared in full with the `latest` example that had its hash. `bits` are those of its chances.
    """
    count = 0
    for pair in range(len(of_pair)):
        first, end = offsets[pair], offsets[pair + 1]
        middle, last = np.uint32((first + end) // 2), np.uint32(end - 1)
        mixed = (bits[first] + next_state[first]) * SCRAMBLE + bits[middle] + next_state[last]
        slot = (mixed * SCRAMBLE) >> np.uint64(64 - HASH_BITS)
        example = examples[latest[slot]] if count else np.uint32(0)
        other = offsets[example]
        is_new = count == 0 or offsets[example + 1] - other != end - first
        for outcome in range(first, first if is_new else end):
            if bits[outcome] != bits[other] or next_state[outcome] != next_state[other]:
                is_new = True
                break
            other = np.uint32(other + 1)
        if is_new:
            latest[slot], examples[count], count = count, pair, count + 1
            if count > len(of_pair) // 32 + pair // 3:
                return 0
        of_pair[pair] = latest[slot]
    return count
