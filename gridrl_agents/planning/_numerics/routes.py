"""Searching backwards along a model's moves: which states can get somewhere, and by what action."""

import heapq

import numpy as np

from gridrl_agents.core.prefetching import prefetch
from gridrl_agents.planning._numerics.dynamics import Dynamics
from gridrl_agents.planning._numerics.kernels import AHEAD, Flags, Floats, Integers, Tiered, highest_first

QUEUES, RING = 3, 1 << 15  # Dijkstra's method has so many queues, each of this length


class Routes:
    """For each state, the pairs of state and action that can lead to it."""

    def __init__(self, dynamics: Dynamics, n_states: int, ending_pairs: Integers) -> None:
        self.dynamics, self.n_states, self.ending_pairs = dynamics, n_states, ending_pairs
        self.n_actions = len(dynamics.reward) // n_states
        self.offsets, self.pairs = (
            np.zeros(n_states + 2, np.uint32),
            np.empty(len(dynamics.onward), np.uint32),
        )
        _reverse(len(self.pairs), dynamics, self.offsets, self.pairs)

    def search(
        self, allowed: Flags, goals: Integers, worth: Floats | None = None
    ) -> tuple[Integers, Integers]:
        """The states that may get to one of the pairs `goals` by `allowed` actions, nearest first.

        Also, for every state, an action that may bring it nearer, or -1. Goals of less `worth` get only
        the states that no better one can be reached from.
        """
        if worth is None:
            worth = np.zeros(len(goals))
        else:
            best_first = highest_first(worth)
            goals, worth = goals[best_first], worth[best_first]
        order, action = np.empty(self.n_states, np.uint32), np.full(self.n_states, -1, np.int32)
        arguments = ((self.offsets, self.pairs), allowed.flatten(), goals, worth, order, action)
        return order[: _search(len(self.pairs), *arguments)], action

    def best_first(self, worth: Floats, gamma: float) -> tuple[Integers, Floats]:
        """The states of a model with no chance, best first, and their values, by Dijkstra's method.

        Each is taken to be worth at least `worth`. A step that pays can leave a value too low.
        """
        worth, order, v = np.array(worth), np.empty(self.n_states, np.uint32), np.empty(self.n_states)
        waiting, reverse = highest_first(worth), (self.offsets, self.pairs)
        _dijkstra(len(self.pairs), reverse, self.dynamics.reward, gamma, waiting, worth, order, v)
        return order, v

    def to_an_ending(self, allowed: Flags) -> Integers:
        """For every state, an allowed action that may bring the end of the episode nearer, or -1."""
        return self.search(allowed, self.ending_pairs[allowed.ravel()[self.ending_pairs]])[1]

    def may_always_finish(self, policy: Integers) -> bool:
        """Whether `policy` can end the episode from every state. If so, it is certain to."""
        return bool(self.to_an_ending(self._taken(policy)).min() >= 0)

    def finishing(self, policy: Integers, allowed: Flags) -> Integers:
        """`policy`, changed to finish for certain wherever a policy of `allowed` actions can."""
        # Drop the actions that risk a state with no way out, until none is left to drop.
        while True:
            way_out = self.to_an_ending(allowed)
            trapped = np.where(way_out < 0, -np.inf, 0.0)
            safe = allowed & (self.dynamics.back_up(trapped, 1.0)[0] > -np.inf)
            if not ((safe != allowed) & (way_out >= 0)[:, None]).any():
                break
            allowed = safe
        keeps = self.to_an_ending(self._taken(policy) & safe.ravel()) >= 0
        return np.where(keeps | (way_out < 0), policy, way_out)

    def _taken(self, policy: Integers) -> Flags:
        taken = np.zeros(self.n_states * self.n_actions, bool)
        taken[np.arange(0, taken.size, self.n_actions) + policy] = True
        return taken


@Tiered
def _reverse(dynamics: Dynamics, into: Integers, pairs: Integers) -> None:
    """A counting sort of the outcomes by next state."""
    offsets, next_state, onward, _, _, _ = dynamics
    for outcome in range(len(onward)):
        if onward[outcome] > 0:
            into[next_state[outcome] + 2] += 1
    for s in range(2, len(into)):
        into[s] += into[s - 1]
    for pair in range(len(offsets) - 1):
        for outcome in range(offsets[pair], offsets[pair + 1]):
            if onward[outcome] > 0:
                slot = np.uint32(next_state[outcome] + 1)
                pairs[into[slot]] = pair
                into[slot] += 1


@Tiered
def _search(
    reverse: tuple[Integers, Integers],
    allowed: Flags,
    goals: Integers,
    worth: Floats,
    order: Integers,
    action: Integers,
) -> int:
    into, pairs = reverse
    actions = len(allowed) // len(action)
    found = expanded = 0
    for i in range(len(goals)):
        s = np.uint32(np.uint32(goals[i]) // np.uint32(actions))
        if action[s] < 0:
            action[s], order[found] = goals[i] - s * actions, s
            found += 1
        if i + 1 < len(goals) and worth[i + 1] == worth[i]:
            continue
        while expanded < found:
            target = order[expanded]
            expanded += 1
            if expanded + AHEAD < found:
                prefetch(pairs, into[order[expanded + AHEAD]])
            for entry in range(into[target], into[target + 1]):
                pair = pairs[entry]
                s = np.uint32(pair // np.uint32(actions))
                if action[s] < 0 and allowed[pair]:
                    action[s], order[found] = np.int64(pair) - s * actions, s
                    found += 1
    return found


@Tiered
def _dijkstra(
    reverse: tuple[Integers, Integers],
    reward: Floats,
    gamma: float,
    waiting: Integers,
    worth: Floats,
    order: Integers,
    v: Floats,
) -> None:
    """States start out `waiting`, already sorted. One whose worth rises joins a queue that stays sorted.

    On a map with few kinds of step, one of the queues nearly always will do. If not, it goes on a heap.
    """
    into, pairs = reverse
    actions, placed, next_waiting = np.uint32(len(reward) // len(worth)), 0, 0
    queued, queued_worth = np.empty((QUEUES, RING), np.uint32), np.empty((QUEUES, RING))
    heads, tails, heap = np.zeros(QUEUES, np.int64), np.zeros(QUEUES, np.int64), [(np.inf, 0)]
    while placed < len(order):
        target, source = np.int64(waiting[next_waiting]), -1
        value = worth[target]
        for k in range(QUEUES):
            if heads[k] < tails[k] and queued_worth[k, heads[k] % RING] > value:
                source, value = k, queued_worth[k, heads[k] % RING]
        if -heap[0][0] > value:
            target = np.int64(heapq.heappop(heap)[1])
        elif source >= 0:
            target = np.int64(queued[source, heads[source] % RING])
            heads[source] += 1
            if heads[source] + AHEAD < tails[source]:
                coming = queued[source, (heads[source] + AHEAD) % RING]
                prefetch(pairs, into[coming])
                prefetch(reward, coming * actions)
                prefetch(worth, coming)
        else:
            next_waiting += 1
        value = worth[target]
        if value == np.inf:  # which marks a state that has its place
            continue
        order[placed], v[target], worth[target] = target, value, np.inf
        placed += 1
        for entry in range(into[target], into[target + 1]):
            pair = pairs[entry]
            s, q = pair // actions, reward[pair] + gamma * value
            if q > worth[s]:
                worth[s] = q
                for k in range(QUEUES):
                    length = tails[k] - heads[k]
                    if length == 0 or (length < RING and q <= queued_worth[k, (tails[k] - 1) % RING]):
                        queued[k, tails[k] % RING], queued_worth[k, tails[k] % RING] = s, q
                        tails[k] += 1
                        break
                else:
                    heapq.heappush(heap, (-q, int(np.int64(s))))
