"""The inner loops of `chain`."""

from typing import NamedTuple

import numpy as np

from gridrl_agents.planning._numerics.dynamics import Dynamics
from gridrl_agents.planning._numerics.kernels import Flags, Floats, Integers, Tiered

MAX_BAND = 4_000_000  # numbers held while solving one component
MAX_WORK = 200_000_000  # multiplications in one component, and between chances for Ctrl-C
EACH_WEIGHT = 25  # multiplications that take as long as the rest of eliminating one weight
SPARSE_WORK = 4000  # multiplications that take as long as a sparse solver needs for a node, at the least
DONE = 2**31  # more than there are states


class Graph(NamedTuple):
    """The nodes of a chain, in order of their components, and the moves between them."""

    offsets: Integers  # (nodes + 1,): the moves of node i are offsets[i] to offsets[i + 1] - 1
    successor: Integers  # (moves,)
    prob: Floats  # (moves,)
    bounds: Integers  # (components + 1,): component c is nodes bounds[c] to bounds[c + 1] - 1
    closed: Flags  # (components,): True if it cannot be left


@Tiered
def condense(
    dynamics: Dynamics, pairs: Integers, roots: Integers, scratch: Integers, nodes_of: Integers, graph: Graph
) -> tuple[int, int]:
    """Number the states that each run reaches, by component, and write out their moves as one chain."""
    offsets, next_state, onward, _, ending, _ = dynamics
    node_offsets, successor, prob, bounds, closed = graph
    node, node_state, node_pair = nodes_of[0], nodes_of[1], nodes_of[2]
    seen, low, cursor = scratch[0], scratch[1], scratch[2]
    path, waiting, slot = scratch[3], scratch[4], scratch[5]
    runs, states = pairs.shape
    nodes = components = moves = 0
    for run in range(runs):
        first_node, first_component = nodes, components
        for s in range(states):
            low[s] = 0

        # Tarjan's algorithm, which completes a component only after all those that it leads to.
        # `low` is 0 until a state is seen, and DONE plus its component's number once that is complete.
        clock = height = 0
        for root in roots:
            path[0], depth = root, 0 if low[root] else 1
            while depth:
                s = path[np.uint32(depth - 1)]
                pair = pairs[run, s]
                if not low[s]:
                    clock += 1
                    seen[s], low[s], cursor[s], waiting[np.uint32(height)] = clock, clock, offsets[pair], s
                    height += 1
                lowest, is_explored = low[s], True
                for outcome in range(cursor[s], offsets[pair + 1]):
                    reached = low[next_state[outcome]] if onward[outcome] > 0 else lowest
                    if not reached:
                        cursor[s], path[np.uint32(depth)], is_explored = outcome, next_state[outcome], False
                        break
                    lowest = min(lowest, reached)
                low[s], depth = lowest, depth - 1 if is_explored else depth + 1
                if is_explored and lowest == seen[s]:
                    slot[components - first_component], closed[components] = nodes, True
                    while low[s] < DONE:
                        height -= 1
                        low[waiting[np.uint32(height)]] = DONE + components - first_component
                        nodes += 1
                    components += 1
                    bounds[components] = nodes

        # States keep their order within a component, so that a grid gives a narrow band.
        for s in range(np.uint32(states)):
            if low[s]:
                own = np.uint32(low[s] - DONE)
                i, slot[own] = slot[own], slot[own] + 1
                node[np.uint32(run * states + s)], node_state[i], node_pair[i] = i, s, pairs[run, s]
        numbers = node[run * states :]
        for i in range(np.uint32(first_node), np.uint32(nodes)):
            pair, label = np.uint32(node_pair[i]), low[np.uint32(node_state[i])]
            is_closed = ending[pair] == 0
            for outcome in range(offsets[pair], offsets[pair + 1]):
                if onward[outcome] > 0:
                    move, target = np.uint32(moves), next_state[outcome]
                    successor[move], prob[move], moves = numbers[target], onward[outcome], moves + 1
                    is_closed &= low[target] == label
            closed[first_component + int(np.int64(label)) - DONE] &= is_closed
            node_offsets[i + 1] = moves
    return nodes, components


@Tiered
def eliminate(
    graph: Graph,
    ending: Floats,
    gamma: float,
    huge: float,
    most_work: float,
    todo: Integers,
    x: Floats,
    scratch: Floats,
) -> tuple[int, bool]:
    """Turn x from b into the solution of x = b + gamma P x, by banded Gaussian elimination.

    Returns how many components of `todo` are done, and whether the next is too large. If so, its
    `x` and `leak` (the weight that leaves it) are ready for another solver. No value gets past `huge`.
    One that needs over `most_work` multiplications is too large. It also stops once it has done so many.

    A pivot is the sum of the weights that leave its node, not 1 less the weight that stays (Grassmann,
    Taksar and Heyman). Nothing cancels, so a policy that takes 1e50 steps to finish still gets its value.
    """
    offsets, successor, prob, bounds, _ = graph
    nodes, work = len(x), 0.0
    leak, row, band = scratch[:nodes], scratch[nodes : 2 * nodes], scratch[2 * nodes :]
    for done in range(len(todo)):
        if work > most_work:
            return done, False
        first, end = np.int64(bounds[todo[done]]), np.int64(bounds[todo[done] + 1])
        size = int(end - first)
        below = above = weights = 0  # the band's reach on each side, and the places in it under the diagonal
        needed = False
        for i in range(first, end):
            away, earliest = ending[i], i
            for move in range(offsets[i], offsets[i + 1]):
                j = int(np.int64(successor[move]))
                if j < first:
                    x[i] += gamma * prob[move] * x[j]
                    away += prob[move]
                elif size > 1:
                    earliest, above = min(earliest, j), max(above, j - i)
            leak[i] = (1 - gamma) + gamma * away
            below, weights = max(below, int(i - earliest)), weights + int(i - earliest)
            needed |= x[i] != 0
        if size == 1 or not needed:
            if needed:
                x[first] /= max(leak[first], 1 / huge)
            continue

        width, cost = above + 1, 1.0 * weights * (above + EACH_WEIGHT)
        is_wide = 1.0 * size * below * above > MAX_WORK and cost > SPARSE_WORK * size  # such as a ring
        if size * width > len(band) or cost > most_work or is_wide:
            return done, True
        work += cost + size * width
        b, out = x[first:end], leak[first:end]
        for i in range(size):
            row[i] = 0
        # Row by row, a move to an earlier node is replaced by that node's own moves, which all lead on.
        # They are kept in `band`: the pivot of node k at k * width, and its weight to k + j at j past that.
        for i in range(size):
            earliest, total, leaving = i, b[i], out[i]
            for move in range(offsets[first + i], offsets[first + i + 1]):
                j = int(np.int64(successor[move]) - first)
                if j >= 0:
                    row[j], earliest = row[j] + gamma * prob[move], min(earliest, j)
            for k in range(earliest, i):
                if row[k] > 0:
                    factor, row[k] = row[k] / band[k * width], 0
                    total, leaving = total + factor * b[k], leaving + factor * out[k]
                    for j in range(1, min(width, size - k)):
                        row[np.uint64(k + j)] += factor * band[np.uint64(k * width + j)]
            b[i], out[i], row[i] = total, leaving, 0
            for j in range(1, min(width, size - i)):
                leaving += row[i + j]
                band[i * width + j], row[i + j] = row[i + j], 0
            band[i * width] = max(leaving, 1 / huge)
        for k in range(size - 1, -1, -1):
            total = b[k]
            for j in range(1, min(width, size - k)):
                total += band[k * width + j] * b[k + j]
            b[k] = min(max(total / band[k * width], -huge), huge)
    return len(todo), False


@Tiered
def inherit(offsets: Integers, successor: Integers, bounds: Integers, marked: Flags) -> None:
    """Mark every node that may lead to a component whose first node is marked."""
    for component in range(len(bounds) - 1):
        first, end = bounds[component], bounds[component + 1]
        mark = marked[first]
        for move in range(offsets[first], offsets[end]):
            mark |= marked[successor[move]]
        for i in range(first, end):
            marked[i] = mark
