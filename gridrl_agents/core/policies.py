"""Policy tables: checking them, and making them from action values."""

from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_envs import checks

Mask = NDArray[np.bool_] | None
FEW_ACTIONS = 12  # up to this many, comparing whole columns is quicker than `max` along each row


def as_probabilities(
    policy: ArrayLike, n_states: int, n_actions: int, mask: Mask = None, name: str = "policy"
) -> NDArray[np.float64]:
    """`policy` as a checked (states, actions) table of probabilities.

    It may be "uniform", a (states,) table of actions or a (states, actions) table of probabilities.
    """
    legal = legal_actions(mask, (n_states, n_actions))
    if isinstance(policy, str):
        checks.choice(name, policy, ["uniform"])
        return legal / legal.sum(axis=1, keepdims=True)
    table = _numbers(name, policy)
    if table.shape == (n_states,):
        probabilities = np.zeros((n_states, n_actions))
        probabilities[np.arange(n_states), as_actions(table, n_actions, name)] = 1.0
    elif table.shape == (n_states, n_actions):
        probabilities = _normalised(name, table)
    else:
        raise ValueError(
            f"{name} must hold an action for each state, shape ({n_states},), or probabilities, "
            f"shape ({n_states}, {n_actions}), not shape {table.shape}"
        )
    if mask is not None and probabilities[~legal].any():
        state, action = np.argwhere((probabilities > 0) & ~legal)[0]
        raise ValueError(
            f"{name} takes action {action} in state {state}, where only "
            f"{np.flatnonzero(legal[state]).tolist()} are legal"
        )
    return probabilities


def as_actions(policy: ArrayLike, n_actions: int, name: str = "policy") -> NDArray[np.int32]:
    """A checked copy of a table of actions, whose last axis is states."""
    table = _numbers(name, policy)
    if table.dtype.kind == "b":
        raise TypeError(f"{name} must hold actions, not True and False")
    wrong = (table < 0) | (table >= n_actions)
    if table.dtype.kind == "f":
        wrong |= table != np.floor(table)
    if wrong.any():
        place = np.argwhere(wrong)[0]
        raise ValueError(
            f"{name} has {table[tuple(place)]} in state {place[-1]}, but an action is a whole number "
            f"from 0 to {n_actions - 1}"
        )
    return table.astype(np.int32, order="C")


def greedy_actions(q: ArrayLike, mask: Mask = None) -> NDArray[np.intp]:
    """The first best legal action in each state. `q` is (..., states, actions)."""
    return np.argmax(q if mask is None else best_actions(q, mask), axis=-1)


def best_actions(q: ArrayLike, mask: Mask = None) -> NDArray[np.bool_]:
    """True for every legal action that no other legal action beats. `q` is (..., states, actions)."""
    legal = legal_actions(mask, np.shape(q))
    return legal & (q == best_values(q, mask)[..., None])


def best_values(q: ArrayLike, mask: Mask = None) -> NDArray[np.float64]:
    """The value of the best legal action in each state. `q` is (..., states, actions)."""
    q = np.asarray(q) if mask is None else np.where(legal_actions(mask, np.shape(q)), q, -np.inf)
    if q.shape[-1] > FEW_ACTIONS:
        return q.max(axis=-1)
    return np.asarray(reduce(np.maximum, np.moveaxis(q, -1, 0)))


def epsilon_greedy(q_or_optimal: ArrayLike, epsilon: float, mask: Mask = None) -> NDArray[np.float64]:
    """Probabilities that give `epsilon` to the legal actions alike, and share the rest among the best.

    The table holds action values, or True for the best actions. Its last axis is actions.
    """
    epsilon = checks.number("epsilon", epsilon, 0, 1)
    q = _numbers("q", q_or_optimal)
    if not q.ndim or not q.shape[-1] or np.isnan(q).any():
        raise ValueError("q must hold a number for each action, and no NaN")
    best, legal = best_actions(q, mask), legal_actions(mask, q.shape)
    greedy, explore = (table / table.sum(axis=-1, keepdims=True) for table in (best, legal))
    return (1 - epsilon) * greedy + epsilon * explore


def kept_legal(probabilities: NDArray[np.float64], mask: Mask) -> NDArray[np.float64]:
    """The illegal actions give their share to the legal ones, in each state where those have any."""
    if mask is None:
        return probabilities
    legal = probabilities * legal_actions(mask, probabilities.shape)
    total = legal.sum(axis=-1, keepdims=True)
    must_change = (total > 0) & (legal != probabilities).any(axis=-1, keepdims=True)
    return np.divide(legal, total, out=probabilities.copy(), where=must_change)


def legal_actions(mask: Mask, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The mask in this shape. Where it allows nothing the episode is over, so any action will do."""
    if mask is None:
        return np.ones(shape, bool)
    legal = np.asarray(mask, bool)
    if not legal.ndim or legal.shape != shape[-legal.ndim :]:
        raise ValueError(f"a mask of shape {legal.shape} does not fit a table of shape {shape}")
    return np.broadcast_to(legal | ~legal.any(axis=-1, keepdims=True), shape)


def _numbers(name: str, table: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(table)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length") from None
    if array.dtype.kind not in "biuf":
        hint = ". Pass its .policy" if hasattr(table, "policy") else ""
        raise TypeError(f"{name} must be a table of numbers, not {table!r:.60}{hint}")
    return array


def _normalised(name: str, table: np.ndarray) -> NDArray[np.float64]:
    probabilities = table.astype(np.float64, order="C")
    with np.errstate(all="ignore"):
        total = probabilities.sum(axis=1)
    wrong = ~(np.abs(total - 1) <= 1e-5) | (probabilities < 0).any(axis=1)  # float32 tables pass
    if wrong.any():
        state = wrong.argmax()
        raise ValueError(
            f"{name} must hold probabilities that sum to 1 in each state, but state {state} has "
            f"{table[state].tolist()!s:.100}. For action values, pass greedy_actions(q)"
        )
    return probabilities / total[:, None]
