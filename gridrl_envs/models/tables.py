"""Between a Model's flat arrays and the forms that people write an MDP in: a `P` table, or matrices."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_envs import checks
from gridrl_envs.models.arrays import MAX_OUTCOMES, check_outcome_count, numeric, private

if TYPE_CHECKING:
    from scipy.sparse import sparray

    from gridrl_envs.models.model import Model

Table = dict[int, dict[int, list[tuple[float, int, float, bool]]]]
Rows: TypeAlias = Mapping | Sequence  # P[s][a], as dicts or lists
Matrix: TypeAlias = "ArrayLike | sparray"

_COLUMNS = {"prob": np.float64, "next_state": np.int32, "reward": np.float64, "terminated": np.bool_}


class _Listing(dict):
    """A dict that refuses edits, since the env would not follow them."""

    def __setitem__(self, key: int, value: object) -> NoReturn:
        raise TypeError(
            "P only lists the model. Edit copy.deepcopy(P), then use Model.from_table(P, start) as the model"
        )

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


def write_table(model: "Model") -> Table:
    """`P[s][a]`, a list of (probability, next state, reward, terminated)."""
    outcomes = list(zip(*(getattr(model, name).tolist() for name in _COLUMNS), strict=True))
    offsets, actions = model.offsets.tolist(), range(model.n_actions)

    def listed(pair: int) -> list[tuple]:
        own = outcomes[offsets[pair] : offsets[pair + 1]]
        certain = all(outcome[1:] == own[0][1:] for outcome in own)
        return [(1.0, *own[0][1:])] if certain else own

    return _Listing(
        (s, _Listing((a, listed(s * len(actions) + a)) for a in actions)) for s in range(model.n_states)
    )


def read_table(
    table: Rows, start: ArrayLike, mask: ArrayLike | None, noise: ArrayLike | None
) -> dict[str, Any]:
    """The fields of the Model that a `P` table describes."""
    rows = _numbered("P", table)
    if not rows or set(rows) != set(range(len(rows))):
        raise ValueError(f"the states of P must be numbered from 0 with no gaps, not {list(rows)!r:.60}")
    states, actions, counts, outcomes = [], [], [], []
    for s in range(len(rows)):
        for a, listed in _numbered(f"P[{s}]", rows[s]).items():
            try:
                outcomes += [(p, next_s, reward, ends) for p, next_s, reward, ends in listed]
                counts.append(len(listed))
            except (TypeError, ValueError):
                raise ValueError(
                    f"P[{s}][{a!r}] must be a list of (probability, next state, reward, terminated), "
                    f"not {listed!r:.60}"
                ) from None
            states.append(s)
            actions.append(a)
    if not outcomes:
        raise ValueError("P lists no outcomes")
    action = private("the actions of P", actions, np.int32, (len(actions),))
    checks.integer("an action of P", action.min(), 0, MAX_OUTCOMES)
    shape = len(rows), int(action.max()) + 1
    check_outcome_count(shape[0] * shape[1])
    columns = {
        name: private(f"{name} in P", column, dtype, (len(outcomes),))
        for (name, dtype), column in zip(_COLUMNS.items(), zip(*outcomes, strict=True), strict=True)
    }
    pair = np.repeat(np.array(states) * shape[1] + action, counts)
    listed = np.bincount(pair, minlength=shape[0] * shape[1]).reshape(shape) > 0
    if mask is None and (listed.any(axis=1) != listed.all(axis=1)).any():
        mask = listed
    # A state is terminal if it lists nothing but staying put for nothing, and ending.
    idle = (columns["next_state"] == pair // shape[1]) & (columns["reward"] == 0) & columns["terminated"]
    terminal = np.bincount(pair[~idle] // shape[1], minlength=shape[0]) == 0
    return _fields(shape, pair, columns, terminal, start, mask, noise)


def read_arrays(
    transitions: Any,
    rewards: Any,
    start: ArrayLike,
    terminal: ArrayLike | None,
    mask: ArrayLike | None,
    noise: ArrayLike | None,
) -> dict[str, Any]:
    """The fields of the Model that a transition matrix and its rewards describe."""
    matrix = transitions if hasattr(transitions, "tocoo") else numeric("transitions", transitions)
    size = matrix.shape
    cube = len(size) == 3 and size[0] == size[2]
    if 0 in size or not (cube or (len(size) == 2 and size[0] % size[1] == 0)):
        raise ValueError(
            f"transitions must be (states, actions, states) or (states * actions, states), not {size}"
        )
    shape = size[-1], size[1] if cube else size[0] // size[1]
    check_outcome_count(shape[0] * shape[1])
    matrix = matrix.reshape(shape[0] * shape[1], shape[0])
    if isinstance(matrix, np.ndarray):
        pair, next_state = np.nonzero(matrix)
        prob = matrix[pair, next_state]
    else:
        entries = matrix.tocoo()
        pair, next_state, prob = entries.row, entries.col, entries.data

    paid = rewards if hasattr(rewards, "tocsr") else numeric("rewards", rewards)
    if paid.shape == size:
        paid = paid.reshape(matrix.shape)
        reward = np.ravel((paid if isinstance(paid, np.ndarray) else paid.tocsr())[pair, next_state])
    elif paid.shape in (shape, matrix.shape[:1]):
        reward = numeric("rewards", paid).ravel()[pair]
    else:
        raise ValueError(f"rewards must have shape {shape} or {size}, not {paid.shape}")

    ends = _chosen_states(terminal, shape[0])
    prob = np.where(ends[pair // shape[1]], 0, prob)  # what a terminal state would do is left out
    columns = dict(zip(_COLUMNS, (prob, next_state, reward, ends[next_state]), strict=True))
    return _fields(shape, pair, columns, ends, start, mask, noise)


def _fields(
    shape: tuple[int, int],
    pair: np.ndarray,
    columns: dict[str, np.ndarray],
    terminal: NDArray[np.bool_],
    start: ArrayLike,
    mask: ArrayLike | None,
    noise: ArrayLike | None,
) -> dict[str, Any]:
    """Sort outcomes by pair. Terminal states, and illegal actions that have no outcome, stay put."""
    states, actions = shape
    kept = columns["prob"] != 0
    missing = np.flatnonzero(np.bincount(pair[kept], minlength=states * actions) == 0)
    stays = missing // actions
    needed = ~terminal[stays]
    if mask is not None:
        mask = private("mask", mask, np.bool_, shape)
        needed &= mask.ravel()[missing]
    if needed.any():
        s, a = divmod(missing[needed][0], actions)
        raise ValueError(f"the probabilities of state {s}, action {a} sum to 0, not 1")

    pair = np.concatenate([pair[kept], missing])
    order = np.argsort(pair, kind="stable")
    fillers = np.ones(len(missing)), stays, np.zeros(len(missing)), terminal[stays]
    fields: dict[str, Any] = {
        name: np.concatenate([column[kept], filler])[order]
        for (name, column), filler in zip(columns.items(), fillers, strict=True)
    }
    if noise is not None:
        spread = numeric("noise", noise)
        spread = private("noise", np.full(shape, spread) if spread.ndim == 0 else spread, np.float64, shape)
        fields["noise"] = np.where(terminal[:, None], 0.0, spread).ravel()[pair[order]]
    if numeric("start", start).ndim == 0:
        start = np.arange(states) == checks.integer("start", start, 0, states - 1)
    offsets = np.concatenate([[0], np.cumsum(np.bincount(pair))])
    return fields | {
        "n_states": states,
        "n_actions": actions,
        "offsets": offsets,
        "start": start,
        "mask": mask,
    }


def _numbered(name: str, items: object) -> Mapping:
    if isinstance(items, list | tuple):
        return dict(enumerate(items))
    if not isinstance(items, dict | Mapping):
        raise TypeError(f"{name} must be a dict or a list, not {items!r:.60}")
    return items


def _chosen_states(terminal: ArrayLike | None, states: int) -> NDArray[np.bool_]:
    given = numeric("terminal", [] if terminal is None else terminal)
    if given.dtype == np.bool_:
        return private("terminal", given, np.bool_, (states,))
    listed = [checks.integer("a terminal state", s, 0, states - 1) for s in given.ravel().tolist()]
    if len(set(listed)) < len(listed):
        raise ValueError("terminal lists a state twice; to give a flag for each state, use True and False")
    return np.isin(np.arange(states), listed)
