"""What linear values can be for a policy, at best and by TD. Sutton & Barto, sections 9.2 and 9.4."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.planning._numerics.kernels import Floats, PolicyTable
from gridrl_agents.planning._numerics.visits import moves_of
from gridrl_agents.planning.problem import Problem


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Each error is the root of the book's VE. Of weights that give equal values, these are the least."""

    v: Floats  # (states,): the policy's true values
    time_shares: Floats  # (states,): how much each state counts, the book's mu
    best_weights: Floats  # (d,): those of least error, which Monte Carlo finds
    best_error: float
    td_weights: Floats  # (d,): the TD(0) fixed point. Off-policy, TD itself may diverge from it
    td_error: float


def linear_fit(problem: Problem, features: ArrayLike, policy: PolicyTable, mu: Floats) -> LinearFit:
    """Fit (states, d) `features` to a policy's values, with the states weighted by `mu`."""
    x = np.asarray(features, np.float64)
    if x.ndim != 2 or len(x) != problem.n_states or not x.size or not np.isfinite(x).all():
        raise ValueError(f"features must be finite numbers of shape ({problem.n_states}, d), not {x.shape}")
    chain = problem.chain(policy)
    nodes, seen = chain.node[0], np.flatnonzero(mu)
    v = chain.values().v[nodes]
    if np.isinf(v[seen]).any():
        raise ValueError("the policy never finishes and its values are infinite; use a gamma below 1")

    # In a basis that is orthonormal under mu, features that are nearly alike cost little precision.
    root = np.sqrt(mu[seen])
    basis, sizes, directions = np.linalg.svd(root[:, None] * x[seen], full_matrices=False)
    kept = sizes > sizes.max(initial=0.0) * max(x.shape) * np.finfo(float).eps
    basis, to_weights = basis[:, kept], directions[kept].T / sizes[kept]
    best = to_weights @ (basis.T @ (root * v[seen]))

    next_x = (moves_of(chain) @ x[chain.state])[nodes[seen]]
    a = basis.T @ (root[:, None] * (x[seen] - problem.gamma * next_x)) @ to_weights
    b = basis.T @ (root * chain.reward[nodes[seen]])
    td = to_weights @ np.linalg.lstsq(a, b)[0]
    best_error, td_error = (float(np.linalg.norm(root * (x[seen] @ w - v[seen]))) for w in (best, td))
    return LinearFit(v, mu, best, best_error, td, td_error)
