"""The exact value of a policy, or of many at once, by solving the Bellman equations directly.

A policy makes a Markov chain. Its strongly connected components are solved one at a time, each after
those that it leads to. A component that cannot be left is a *loop*.
"""

import decimal
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridrl_agents.core.policies import best_values
from gridrl_agents.planning._numerics import chain_kernels as kernels
from gridrl_agents.planning._numerics.dynamics import Dynamics
from gridrl_agents.planning._numerics.kernels import Flags, Floats, Integers, PolicyTable

if TYPE_CHECKING:
    from gridrl_agents.planning._numerics.large_system import LinearSystem

CANCELLED = 10**12  # gains and losses that agree to one part in this many are equal
HUGE = 1e250  # the floats of a solve are kept below this
MAX_IN_DECIMALS = 1_000  # states of one policy


class GainAndBias(NamedTuple):
    """After n steps, the expected return tends to n * gain + bias. The gain is 0 unless gamma is 1."""

    gain: Floats
    bias: Floats

    @property
    def v(self) -> Floats:
        """The value: at gamma 1, the limit of the discounted value as gamma rises to 1."""
        return np.where(self.gain == 0, self.bias, np.copysign(np.inf, self.gain))


def _most_moves(dynamics: Dynamics, pairs: Integers) -> int:
    """A bound on the outcomes of these (runs, states) pairs, which is quick to find for many runs."""
    runs, states = pairs.shape
    if pairs.size <= len(dynamics.reward):
        return dynamics.count_outcomes(pairs)
    return runs * int(best_values(np.diff(dynamics.offsets).reshape(states, -1)).sum())


class Chain:
    """What a batch of `policies`, actions or probabilities, can reach from the states `roots`, as nodes."""

    def __init__(self, dynamics: Dynamics, policies: PolicyTable, roots: Integers, gamma: float) -> None:
        self.gamma, self.huge, self._made_from = gamma, HUGE, (dynamics, policies, roots)
        runs, states = policies.shape[:2]
        dynamics, pairs = dynamics.following(policies)
        size, room = pairs.size, _most_moves(dynamics, pairs)
        offsets, bounds = np.zeros((2, size + 1), np.uint32)
        successor, prob, closed = np.empty(room, np.uint32), np.empty(room), np.empty(size, bool)
        found, scratch = np.empty((3, size), np.int32), np.empty((6, states + 1), np.uint32)
        found[0] = -1
        graph = kernels.Graph(offsets, successor, prob, bounds, closed)
        nodes, parts = kernels.condense(room, dynamics, pairs, roots.astype(np.uint32), scratch, found, graph)
        moves = offsets[nodes]
        self.graph = graph = kernels.Graph(
            offsets[: nodes + 1], successor[:moves], prob[:moves], bounds[: parts + 1], closed[:parts]
        )
        self.node = found[0].reshape(runs, states)  # of each run's each state, or -1 if it is not reached
        self.state, pair = found[1:, :nodes]
        self.reward, self.ending = dynamics.reward.take(pair), dynamics.ending.take(pair)
        self.sizes = graph.bounds[1:] - graph.bounds[:-1]  # of the components
        self.loops = graph.closed.nonzero()[0]
        self.anchor_at(bounds[self.loops + 1] - 1)

    def anchor_at(self, anchors: Integers) -> None:
        """Choose one node of each loop. At gamma 1, sums over a loop run until they come to it."""
        self.anchors = anchors
        self._large: dict[int, LinearSystem] = {}
        for stale in ("lap_steps", "_cut"):
            vars(self).pop(stale, None)

    @cached_property
    def _cut(self) -> tuple[kernels.Graph, Floats]:
        """The graph and the chances of ending, if every walk ends at an anchor."""
        if self.gamma < 1 or not len(self.anchors):
            return self.graph, self.ending
        goes_on = np.ones(len(self.ending), bool)
        goes_on[self.anchors] = False
        prob = self.graph.prob * np.repeat(goes_on, np.diff(self.graph.offsets))
        return self.graph._replace(prob=prob), self.ending + ~goes_on

    def evaluate(self, reward: Floats, guess: Floats | None = None, *, only_v: bool = False) -> GainAndBias:
        """The gain and bias of each node, if each pays this reward. Values past `huge` are cut short.

        With `only_v`, they need to be right only so far as they decide `v`.
        """
        if self.gamma < 1 or not reward[in_loop := np.repeat(self.graph.closed, self.sizes)].any():
            return GainAndBias(np.zeros(len(reward)), self._total(reward, guess=guess))
        if only_v and reward[in_loop].max() < 0:  # any risk of a loop is then worth minus infinity
            at_risk = self.may_reach(self.loops)
            return GainAndBias(np.where(at_risk, -1.0, 0.0), self._total(reward * ~at_risk))
        gain = self._gain(reward)
        excess = reward - gain
        excess *= abs(excess) * 10**14 > abs(gain)  # mere rounding would make equal policies look different
        relative = self._total(excess, guess=guess)  # to the anchors
        return GainAndBias(gain, relative - self._on_arrival(self._loop_mean(relative)))

    def values(self, *, only_v: bool = False) -> GainAndBias:
        """The gain and bias of each node, right even if a policy takes more steps than a float can count."""
        with np.errstate(all="ignore"):
            gain, bias = self.evaluate(self.reward, only_v=only_v)
            rarest = self.ending.min(initial=self.graph.prob.min(initial=1), where=self.ending > 0)
            if self.gamma < 1 or (rarest ** self.node.shape[1] > 1e-200 and not self._large):
                return GainAndBias(gain, bias)
            # Chances that underflow, or are rounded by another solver, matter only over this many steps.
            steps, limit = self._total(np.ones(len(gain))), 1e13 if self._large else HUGE / 10
        dynamics, policies, roots = self._made_from
        for run in np.flatnonzero((~(steps < limit)[self.node] & (self.node >= 0)).any(axis=1)):
            nodes = np.sort(self.node[run][self.node[run] >= 0])
            alone = Chain(dynamics, policies[run : run + 1], roots, 1)
            if not self._large and len(nodes) <= MAX_IN_DECIMALS:
                gain[nodes], bias[nodes] = alone._in_decimals()
            else:
                unknown = nodes[~(np.abs(bias[nodes]) < limit / 100 * np.abs(alone.reward).max())]
                bias[unknown] = np.where(bias[unknown] > 0, np.inf, -np.inf)
        return GainAndBias(gain, bias)

    def quick_values(self, most_work: float) -> Floats | None:
        """The discounted value of each node, or None if that takes more than so many multiplications."""
        v, count = np.array(self.reward), len(self.sizes)
        return v if self._eliminate(np.arange(count), v, most_work)[0] == count else None

    def _in_decimals(self) -> GainAndBias:
        """Evaluate with the same code on numbers that neither overflow nor underflow."""
        with decimal.localcontext(decimal.Context(Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)) as context:
            wide: Any = np.frompyfunc(context.create_decimal_from_float, 1, 1)
            self.graph = self.graph._replace(prob=wide(self.graph.prob))
            self.ending, self.huge = wide(self.ending), wide(np.inf)
            gain, bias = self.evaluate(wide(self.reward))
        return GainAndBias(gain.astype(float), bias.astype(float))

    def may_reach(self, components: Integers) -> Flags:
        """Whether each node may come to one of these components, however unlikely that is."""
        offsets, successor, _, bounds, _ = self.graph
        reaches = np.zeros(len(self.state), bool)
        if len(components):
            reaches[bounds[components]] = True
            kernels.inherit(len(successor), offsets, successor, bounds, reaches)
        return reaches

    def causes(self, short: Flags, excused: Flags) -> Flags:
        """The nodes of each component that falls `short` with no node `excused`, and leads to no other."""
        offsets, successor, _, bounds, _ = self.graph
        component = np.repeat(np.arange(len(bounds) - 1), self.sizes)
        source = np.repeat(component, np.diff(offsets))
        clear = np.zeros(len(bounds) - 1, bool)
        clear[source[short[successor] & (component[successor] != source)]] = clear[component[excused]] = True
        return short & ~clear[component]

    def _gain(self, reward: Floats) -> Floats:
        firsts = self.graph.bounds[:-1].astype(np.intp)
        least_and_most = (each.reduceat(reward, firsts)[self.loops] for each in (np.minimum, np.maximum))
        mean = np.clip(self._loop_mean(reward), *least_and_most)  # exact, if every step pays the same
        if reward.min() < 0 < reward.max():
            mean[CANCELLED * np.abs(mean) <= self._loop_mean(np.abs(reward))] = 0
        gain = self._on_arrival(mean)
        if self._large:  # its rounding must not rank the nodes that are sure of the best gain
            may_end = np.flatnonzero(np.maximum.reduceat(self.ending, firsts) > 0)
            gain[~self.may_reach(np.append(self.loops[mean < mean.max()], may_end))] = mean.max()
        pays, costs = self.may_reach(self.loops[mean > 0]), self.may_reach(self.loops[mean < 0])
        if (pays & costs).any():
            gain[CANCELLED * np.abs(gain) <= self._on_arrival(np.abs(mean))] = 0
        least = type(self.huge)(1e-300)  # a risk too small for a float still counts
        return np.where(pays == costs, gain, np.where(pays, 1, -1) * np.maximum(np.abs(gain), least))

    @cached_property
    def lap_steps(self) -> Floats:
        """The expected number of steps from each loop's anchor round to it again."""
        return self._lap(np.ones_like(self.ending))

    def _loop_mean(self, amount: Floats) -> Floats:
        """The long-run mean of `amount` per step in each loop."""
        return self._lap(amount) / self.lap_steps

    def _lap(self, amount: Floats) -> Floats:
        """The expected sum of `amount` from each loop's anchor round to it again."""
        offsets, successor, prob, _, _ = self.graph
        onward = np.append(prob * self._total(amount, components=self.loops)[successor], 0)
        return (amount + np.add.reduceat(onward, offsets[:-1].astype(np.intp)))[self.anchors]

    def _on_arrival(self, prize: Floats) -> Floats:
        """What each node can expect if each loop gives its prize once."""
        sizes, closed = self.sizes, self.graph.closed
        amount = np.zeros_like(self.ending)
        amount[np.repeat(closed, sizes)] = np.repeat(prize, sizes[self.loops])
        return self._total(amount, at_anchors=prize, components=np.flatnonzero(~closed))

    def _total(
        self,
        amount: Floats,
        at_anchors: Floats | int = 0,
        components: Integers | None = None,
        guess: Floats | None = None,
    ) -> Floats:
        """Solve x = amount + gamma P x. At gamma 1 a loop leaves that open, so x is given at its anchor."""
        x = np.array(amount)
        if self.gamma == 1:
            x[self.anchors] = at_anchors
        todo = np.arange(len(self.sizes)) if components is None else components
        while len(todo):
            done, too_large, leak = self._eliminate(todo, x, kernels.MAX_WORK)
            if too_large:
                self._solve_large(int(todo[done]), x, leak, guess)
            todo = todo[done + too_large :]
        return x

    def _eliminate(self, todo: Integers, x: Floats, most_work: float) -> tuple[int, bool, Floats]:
        """What `kernels.eliminate` returns, and the weight that leaves each node's component."""
        (graph, ending), largest = self._cut, int(self.sizes.max()) ** 2
        scratch = np.empty(2 * len(x) + min(kernels.MAX_BAND, largest), x.dtype)
        in_floats = partial(kernels.eliminate, len(graph.prob) + largest)
        eliminate = kernels.eliminate.function if x.dtype == object else in_floats
        done, too_large = eliminate(graph, ending, self.gamma, self.huge, float(most_work), todo, x, scratch)
        return done, too_large, scratch[: len(x)]

    def _solve_large(self, component: int, x: Floats, leak: Floats, guess: Floats | None) -> None:
        from gridrl_agents.planning._numerics.large_system import component_system

        first, end = map(int, self.graph.bounds[component : component + 2])
        if component not in self._large:
            self._large[component] = component_system(self._cut[0], component, self.gamma, leak[first:end])
        x[first:end] = self._large[component].solve(x[first:end], None if guess is None else guess[first:end])
