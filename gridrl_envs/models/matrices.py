"""Between a Model and matrices of transitions and rewards, dense or sparse."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_envs import checks
from gridrl_envs.models import labels
from gridrl_envs.models.arrays import MAX_OUTCOMES, check_outcome_count, checked_copy, numeric
from gridrl_envs.models.assembly import COLUMNS, assemble

if TYPE_CHECKING:
    from scipy.sparse import sparray

    from gridrl_envs.models.model import Model

type Matrix = ArrayLike | sparray | list[sparray]
ORDERS = ("state-action", "action-state")


def read_arrays(
    transitions: Matrix,
    rewards: Matrix,
    start: object,
    terminal: Iterable | None,
    mask: ArrayLike | None,
    noise: ArrayLike | None,
    order: str | None,
    states: Iterable[Hashable] | None,
    actions: Iterable[Hashable] | None,
) -> dict[str, Any]:
    """The fields of the Model that a transition matrix and its rewards describe."""
    if order is None:
        by_action = _is_sparse_list(transitions)
    else:
        by_action = checks.choice("order", order, ORDERS) == "action-state"
    matrix, size = _stacked("transitions", transitions)
    shape = _shape(size, by_action)
    check_outcome_count(shape[0] * shape[1])
    names = labels.checked("states", states, shape[0]), labels.checked("actions", actions, shape[1])
    if isinstance(matrix, np.ndarray):
        row, next_state = np.nonzero(matrix)
        prob = matrix[row, next_state]
    else:
        entries = matrix.tocoo()
        row, next_state, prob = entries.row, entries.col, entries.data
    pair = row % shape[0] * shape[1] + row // shape[0] if by_action else row

    paid, paid_size = _stacked("rewards", rewards)
    if paid_size == size:
        reward = np.ravel((paid if isinstance(paid, np.ndarray) else paid.tocsr())[row, next_state])
    elif paid_size in (shape, matrix.shape[:1], shape[:1]):
        each = paid if isinstance(paid, np.ndarray) else paid.toarray()
        if paid_size != shape:  # a reward for each row of the matrix, or for each state
            each = each.reshape(-1, shape[0]).T if by_action else each.reshape(shape[0], -1)
        each = np.broadcast_to(each, shape)
        reward = each.ravel()[pair]
        if (banned := each == -np.inf).any():  # such an action may have no outcomes to carry its reward
            mask = ~banned if mask is None else checked_copy("mask", mask, np.bool_, shape) & ~banned
    else:
        is_transposed = paid_size == shape[::-1]
        hint = ". Rewards are [state, action] in either order; transpose them" if is_transposed else ""
        raise ValueError(f"rewards must have shape {shape}, {shape[:1]} or {size}, not {paid_size}{hint}")

    ends = _chosen_states(terminal, names[0])
    prob = np.where(ends[pair // shape[1]], 0, prob)  # what a terminal state would do is left out
    columns = dict(zip(COLUMNS, (prob, next_state, reward, ends[next_state]), strict=True))
    return assemble(*names, pair, columns, ends, start, mask, noise)


def write_arrays(model: Model, order: str, sparse: bool) -> tuple[Matrix, NDArray[np.float64]]:
    """The transitions and the expected rewards, with one more state if episodes need somewhere to end."""
    from scipy.sparse import csr_array

    by_action = checks.choice("order", order, ORDERS) == "action-state"
    actions, pair, prob = model.n_actions, model.pair, model.prob
    elsewhere = model.terminated & ~model.terminal[model.next_state]
    next_state = np.where(elsewhere, model.n_states, model.next_state)
    states = model.n_states + bool(elsewhere.any())
    rewards = np.bincount(pair, prob * model.reward, states * actions).astype(float).reshape(states, actions)
    if model.mask is not None:
        rewards[: model.n_states][~model.mask] = -np.inf
    added = np.arange(model.n_states * actions, states * actions)
    entries = np.append(pair, added), np.append(next_state, added // actions)
    matrix = csr_array((np.append(prob, np.ones(len(added))), entries), shape=(states * actions, states))
    if checks.flag("sparse", sparse):
        return [matrix[a::actions] for a in range(actions)] if by_action else matrix, rewards
    if states * actions * states > MAX_OUTCOMES:
        raise ValueError(
            f"a dense array of {states:,} x {actions:,} x {states:,} is too large; pass sparse=True"
        )
    dense = matrix.toarray().reshape(states, actions, states)
    return np.ascontiguousarray(dense.swapaxes(0, 1)) if by_action else dense, rewards


def _is_sparse_list(given: object) -> bool:
    is_list = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.dtype == object)
    return is_list and any(hasattr(each, "tocoo") for each in given)  # type: ignore[attr-defined]


def _stacked(name: str, given: Any) -> tuple[Any, tuple[int, ...]]:
    """The array or sparse matrix with no more than two axes, and the shape that it came in."""
    if _is_sparse_list(given):
        from scipy import sparse

        blocks = [sparse.csr_array(each) for each in given]
        if len(sizes := {block.shape for block in blocks}) > 1:
            raise ValueError(f"the matrices in {name} must have one shape, not {sorted(sizes)!r:.60}")
        return sparse.vstack(blocks), (len(blocks), *blocks[0].shape)
    if isinstance(given, np.ndarray) and given.dtype == object:
        given = given.tolist()
    array = given if hasattr(given, "tocoo") else numeric(name, given)
    size = array.shape
    return array.reshape(size[0] * size[1], size[2]) if len(size) == 3 else array, size


def _shape(size: tuple[int, ...], by_action: bool) -> tuple[int, int]:
    """(states, actions) of transitions of this size."""
    if 0 not in size and len(size) == 2 and size[0] % size[1] == 0:
        return size[1], size[0] // size[1]
    cube = 0 not in size and len(size) == 3
    if cube and size[by_action] == size[2]:
        return size[2], size[not by_action]
    forms = ("states, actions", "states * actions"), ("actions, states", "actions * states")
    message = "transitions must be ({}, states) or ({}, states), not {}".format(*forms[by_action], size)
    if cube and size[not by_action] == size[2]:
        message += f". That fits ({forms[not by_action][0]}, states): pass order={ORDERS[not by_action]!r}"
    raise ValueError(message)


def _chosen_states(terminal: Iterable | None, states: Sequence) -> NDArray[np.bool_]:
    given = [] if terminal is None else list(terminal) if np.iterable(terminal) else [terminal]
    if isinstance(terminal, str):
        given = [terminal]
    if given and all(isinstance(each, bool | np.bool_) for each in given):
        return checked_copy("terminal", given, np.bool_, (len(states),))
    if states == range(len(states)):
        numbers = numeric("terminal", given).ravel().tolist()
        listed = [checks.integer("a terminal state", s, 0, len(states) - 1) for s in numbers]
    else:
        listed = [labels.number_of(label, states, "terminal state") for label in given]
    if len(set(listed)) < len(listed):
        raise ValueError("terminal lists a state twice; to give a flag for each state, use True and False")
    return np.isin(np.arange(len(states)), listed)
