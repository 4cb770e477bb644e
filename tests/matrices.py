"""A Model as SciPy sees it, to check the solver with none of its own code."""

import numpy as np
from scipy import sparse


def matrices(model):
    """For each pair of state and action, the chances of going on to each state, and the expected reward."""
    onward = sparse.csr_array((model.prob * ~model.terminated, model.next_state, model.offsets))
    onward.resize(model.n_states * model.n_actions, model.n_states)
    return onward, np.add.reduceat(model.prob * model.reward, model.offsets[:-1])
