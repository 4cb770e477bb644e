"""The exact value of a policy, or of many at once, by solving the Bellman equations directly.

A policy makes a Markov chain. Its strongly connected components are solved one at a time, each after
those that it leads to. A component that cannot be left is a *loop*.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gridrl_agents.planning import chain_kernels as kernels
from gridrl_agents.planning.table import Flags, Floats, Integers, Table

CANCELLED = 1e-12  # gains and losses that agree this closely are equal


class Evaluation(NamedTuple):
    """After n steps, the expected return tends to n * gain + bias. The gain is 0 unless gamma is 1."""

    gain: Floats
    bias: Floats

    @property
    def v(self) -> Floats:
        """The value: at gamma 1, the limit of the discounted value as gamma rises to 1."""
        return np.where(self.gain == 0, self.bias, np.copysign(np.inf, self.gain))


class Chain:
    """What (runs, states) `policies` can reach from the states `roots`, as one chain of nodes."""

    def __init__(self, table: Table, policies: Integers, roots: Integers, gamma: float) -> None:
        self.gamma = gamma
        runs, states = policies.shape
        size, actions = policies.size, len(table.reward) // states
        pairs = (policies + np.arange(0, states * actions, actions)).astype(np.uint32, order="C")
        room = runs * int(np.diff(table.offsets).reshape(states, actions).max(axis=1).sum())

        self.node = np.full((runs, states), -1, np.int32)  # of each run's each state, if reached
        state, pair = np.empty(size, np.uint32), np.empty(size, np.uint32)
        bounds, offsets = np.zeros(size + 1, np.uint32), np.zeros(size + 1, np.uint32)
        successor, prob, closed = np.empty(room, np.uint32), np.empty(room), np.empty(size, bool)
        nodes, components = kernels.condense(
            room,
            *(*table[:3], table.ending, pairs, roots.astype(np.uint32), np.empty((7, states + 1), np.int64)),
            *(self.node, state, pair, bounds, closed, offsets, successor, prob),
        )
        self.state = state[:nodes]
        self.reward, self.ending = table.reward[pair[:nodes]], table.ending[pair[:nodes]]
        self.offsets = offsets[: nodes + 1]
        self.successor, self.prob = successor[: offsets[nodes]], prob[: offsets[nodes]]
        self.bounds = bounds[: components + 1]  # component c is nodes bounds[c] to bounds[c + 1] - 1
        self.closed = closed[:components]
        self.loops = np.flatnonzero(self.closed)
        self.anchors = self.bounds[self.loops + 1] - 1  # the last node of each loop
        self._large: dict[int, Any] = {}

    def evaluate(self, reward: Floats, guess: Floats | None = None) -> Evaluation:
        """The gain and bias of each node, if each pays this reward."""
        if self.gamma < 1 or not len(self.loops) or not reward[self._in_loop].any():
            return Evaluation(np.zeros(len(reward)), self._total(reward, guess=guess))
        gain = self._gain(reward)
        relative = self._total(reward - gain, guess=guess)  # to the anchors
        return Evaluation(gain, relative - self._on_arrival(self._loop_mean(relative)))

    def may_reach(self, loops: Integers) -> Flags:
        """Whether each node may end up in one of these loops, however unlikely that is."""
        reaches = np.zeros(len(self.state), bool)
        if len(loops):
            reaches[self.bounds[loops]] = True
            kernels.inherit(len(self.prob), self.offsets, self.successor, self.bounds, reaches)
        return reaches

    def _gain(self, reward: Floats) -> Floats:
        mean = self._loop_mean(reward)
        if reward.min() < 0 < reward.max():
            mean[np.abs(mean) <= CANCELLED * self._loop_mean(np.abs(reward))] = 0.0
        gain = self._on_arrival(mean)
        pays, costs = self.may_reach(self.loops[mean > 0]), self.may_reach(self.loops[mean < 0])
        if (pays & costs).any():
            gain[np.abs(gain) <= CANCELLED * self._on_arrival(np.abs(mean))] = 0.0
        # A risk too small for a float still counts.
        return np.where(pays == costs, gain, np.where(pays, 1, -1) * np.maximum(np.abs(gain), 1e-300))

    @cached_property
    def _in_loop(self) -> Flags:
        return np.repeat(self.closed, np.diff(self.bounds))

    @cached_property
    def _lap_steps(self) -> Floats:
        return self._lap(np.ones(len(self.state)))

    def _loop_mean(self, amount: Floats) -> Floats:
        """The long-run mean of `amount` per step in each loop."""
        return self._lap(amount) / self._lap_steps

    def _lap(self, amount: Floats) -> Floats:
        """The expected sum of `amount` from each loop's anchor round to it again."""
        back = self._total(amount, components=self.loops)
        first = self.offsets[self.anchors].astype(np.intp)
        counts = self.offsets[self.anchors + 1] - first
        starts = np.cumsum(counts) - counts
        moves = np.repeat(first - starts, counts) + np.arange(counts.sum())
        return amount[self.anchors] + np.add.reduceat(self.prob[moves] * back[self.successor[moves]], starts)

    def _on_arrival(self, prize: Floats) -> Floats:
        """What each node can expect if each loop gives its prize once."""
        return self._total(np.zeros(len(self.state)), at_anchors=prize)

    def _total(
        self, amount: Floats, at_anchors: Any = 0.0, components: Any = None, guess: Floats | None = None
    ) -> Floats:
        """Solve x = amount + gamma P x. At gamma 1 a loop leaves that open, so x is given at its anchor."""
        x = np.array(amount)
        if self.gamma == 1:
            x[self.anchors] = at_anchors
        todo = np.arange(len(self.closed)) if components is None else components
        scratch = np.empty(min(kernels.MAX_BAND, 2 * len(x) ** 2)), np.empty(len(x))
        graph = (self.offsets, self.successor, self.prob, self.ending, self.bounds, self.closed)
        while len(todo):
            done, too_large = kernels.eliminate(self._work, *graph, self.gamma, todo, x, *scratch)
            if too_large:
                self._solve_large(int(todo[done]), x, scratch[1], guess)
            todo = todo[done + too_large :]
        return x

    @cached_property
    def _work(self) -> int:
        return len(self.prob) + int(np.diff(self.bounds).max()) ** 2

    def _solve_large(self, component: int, x: Floats, leak: Floats, guess: Floats | None) -> None:
        from gridrl_agents.planning.large_system import LargeSystem

        first, end = map(int, self.bounds[component : component + 2])
        if component not in self._large:
            moves = slice(self.offsets[first], self.offsets[end])
            self._large[component] = LargeSystem(
                rows=np.repeat(np.arange(end - first), np.diff(self.offsets[first : end + 1])),
                columns=self.successor[moves].astype(np.intp) - first,
                weights=self.gamma * self.prob[moves],
                leak=leak[first:end],
                anchored=self.gamma == 1 and self.closed[component],
            )
        x[first:end] = self._large[component].solve(x[first:end], None if guess is None else guess[first:end])
