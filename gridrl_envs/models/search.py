"""Which nodes of a graph can be reached."""

import numpy as np
from numpy.typing import NDArray

# Below this many edges, a search in Python is over sooner than scipy is imported.
_SMALL = 50_000


def reached(
    firsts: NDArray[np.int32], targets: NDArray[np.int32], followed: NDArray[np.bool_], sources: np.ndarray
) -> NDArray[np.bool_]:
    """True for each node that `followed` edges lead to from `sources`.

    The edges of node `i` go to `targets[firsts[i] : firsts[i + 1]]`.
    """
    root = len(firsts) - 1  # one more node, with an edge to each source; edges not followed return to it
    targets = np.concatenate([targets, sources], dtype=np.int32)
    targets[: len(followed)][~followed] = root
    firsts = np.concatenate([firsts, [len(targets)]], dtype=np.int32)
    if len(targets) < _SMALL:
        edges, bounds = targets.tolist(), firsts.tolist()
        order, seen = [root], {root}
        for node in order:
            new = set(edges[bounds[node] : bounds[node + 1]]) - seen
            seen |= new
            order += new
    else:
        from scipy.sparse import csgraph, csr_array

        graph = csr_array((np.broadcast_to(1.0, len(targets)), targets, firsts), shape=(root + 1, root + 1))
        order = csgraph.breadth_first_order(graph, root, return_predecessors=False)
    found = np.zeros(root + 1, np.bool_)
    found[order] = True
    return found[:root].copy()
