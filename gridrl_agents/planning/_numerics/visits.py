"""How often each node of a chain is visited."""

from typing import TYPE_CHECKING

import numpy as np

from gridrl_agents.planning._numerics.chain import Chain
from gridrl_agents.planning._numerics.chain_kernels import MAX_WORK, Graph
from gridrl_agents.planning._numerics.kernels import ROUNDING, Floats, Integers, Tiered

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEGLIGIBLE = 1e-25  # a chance or a discount below this adds nothing to a sum of floats
LONG_LAP = 1000  # steps, beyond the size of the loop, at which a better anchor is looked for


def moves_of(chain: Chain) -> csr_array:
    """The (nodes, nodes) matrix of a chain's probabilities."""
    from scipy.sparse import csr_array

    offsets, successor, prob, _, _ = chain.graph
    return csr_array((prob, successor.astype(np.intp), offsets.astype(np.intp)), (len(chain.state),) * 2)


def visits_in_the_long_run(chain: Chain, start: Floats) -> Floats:
    """(nodes,): numbers in proportion to one run's expected visits. If it may loop, only the loops count."""
    from scipy import sparse

    from gridrl_agents.planning._numerics.large_system import LinearSystem

    # With the moves into anchors cut, every walk ends, and one from an anchor is a lap of its loop.
    moves, anchors, mass = moves_of(chain), chain.anchors, start[chain.state]
    going_on = np.ones(len(mass))
    going_on[anchors] = 0.0
    kept = moves @ sparse.diags_array(going_on)
    stays = sparse.diags_array(kept.diagonal())
    leaves = chain.ending + (moves - stays).sum(axis=1)  # 1 less the chance of staying, without cancelling
    system = LinearSystem((sparse.diags_array(leaves * (1 + ROUNDING / 2)) - (kept - stays)).T.tocsr())
    visits = system.solve(mass * going_on)
    if len(anchors):
        arrivals, lap = (mass + visits @ moves)[anchors], system.solve(1 - going_on)
        sizes, scale = chain.sizes, np.zeros(len(chain.graph.closed))
        scale[chain.loops] = arrivals / np.add.reduceat(lap, chain.graph.bounds[:-1])[chain.loops]
        visits = lap * np.repeat(scale, sizes)
    return np.maximum(visits, 0.0)


def anchor_where_often_visited(chain: Chain) -> None:
    """A bias is summed over the steps to an anchor. If those are very many, rounding would swamp it."""
    bounds, sizes, anchors = chain.graph.bounds, chain.sizes, chain.anchors.copy()
    if chain.gamma < 1 or not chain.reward[np.repeat(chain.graph.closed & (sizes > 1), sizes)].any():
        return
    seldom = np.flatnonzero(~(chain.lap_steps <= LONG_LAP + sizes[chain.loops]))
    if len(seldom):
        visits = visits_in_the_long_run(chain, np.ones(chain.node.shape[1]))
        for i in seldom:
            first, end = bounds[chain.loops[i] : chain.loops[i] + 2]
            anchors[i] = first + visits[first:end].argmax()
        chain.anchor_at(anchors)


def visits_within(chain: Chain, start: Floats, limit: int, gamma: float) -> Floats:
    """(nodes,): the expected visits in the first `limit` steps, each discounted by `gamma`."""
    mass, runs = start[chain.state], len(chain.node)
    firsts = np.append(0, chain.node.max(axis=1) + 1)  # a run's nodes lie together
    left, discount = np.full(runs, limit), np.ones(runs)
    visits, scratch = np.zeros(len(mass)), np.zeros((3, len(mass)))
    size, steps = len(mass) + len(chain.graph.prob), 8
    while left.any():
        _advance(size * steps // 8, chain.graph, gamma, steps, firsts, left, discount, mass, visits, scratch)
        if steps * np.diff(firsts)[left > 0].sum() < MAX_WORK:
            steps *= 2  # so that a cycle of any length comes to fit in one call
    return visits


@Tiered
def _advance(
    graph: Graph,
    gamma: float,
    steps: int,
    firsts: Integers,
    left: Integers,
    discount: Floats,
    mass: Floats,
    visits: Floats,
    scratch: Floats,
) -> None:
    """Take up to `steps` of each run's `left` steps. If its `mass` comes round again, skip the whole laps."""
    offsets, successor, prob, _, _ = graph
    at_first, arriving, lap = scratch[0], scratch[1], scratch[2]
    for run in range(len(left)):
        first, end = np.uint32(firsts[run]), np.uint32(firsts[run + 1] if left[run] else 0)
        held = 0
        for i in range(first, end):
            at_first[i], lap[i] = mass[i], 0.0
            held += mass[i] > 0
        low, high, laps = first, end, 1.0  # all the mass is in nodes low to high - 1
        for step in range(1, min(steps, left[run]) + 1):
            lowest, highest, weight = end, first, discount[run]
            for i in range(low, high):
                if mass[i] > 0:
                    here, mass[i] = mass[i], 0.0
                    lap[i] += weight * here
                    for move in range(offsets[i], offsets[i + 1]):
                        j = successor[move]
                        arriving[j] += here * prob[move]
                        lowest, highest = min(lowest, j), max(highest, j)
            low, high, holding, same = lowest, np.uint32(highest + 1), 0, 0
            for i in range(low, high):
                mass[i], arriving[i] = arriving[i] if arriving[i] > NEGLIGIBLE else 0.0, 0.0
                holding += mass[i] > 0
                same += mass[i] > 0 and mass[i] == at_first[i]
            left[run], discount[run] = left[run] - 1, weight * gamma
            if holding == 0 or discount[run] < NEGLIGIBLE:
                left[run] = 0
                break
            if same == holding == held:
                more, decay = left[run] // step, step * np.log(gamma)
                laps = np.expm1(decay * (more + 1)) / np.expm1(decay) if gamma < 1 else more + 1.0
                left[run], discount[run] = left[run] % step, discount[run] * np.exp(decay * more)
                break
        for i in range(first, end):
            visits[i] += laps * lap[i]
