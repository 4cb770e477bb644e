"""Between a Model and a table `P[s][a]` of outcomes, as Gymnasium's toy-text envs have."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from gridrl_envs.models import labels
from gridrl_envs.models.arrays import check_outcome_count, checked_copy
from gridrl_envs.models.assembly import COLUMNS, assemble, mask_of_listed

if TYPE_CHECKING:
    from gridrl_envs.models.model import Model

Table = dict[int, dict[int, list[tuple[float, int, float, bool]]]]
type Rows = Mapping | Sequence  # P[s][a], as dicts or lists


class _ReadOnly(dict):
    """A dict that refuses edits, since the env would not follow them."""

    def __setitem__(self, key: int, value: object) -> NoReturn:
        raise TypeError(
            "P only lists the model. Edit copy.deepcopy(P), then use Model.from_table(P, start) as the model"
        )

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


def write_table(model: Model) -> Table:
    """`P[s][a]`, a list of (probability, next state, reward, terminated)."""
    outcomes = list(zip(*(getattr(model, name).tolist() for name in COLUMNS), strict=True))
    offsets, actions = model.offsets.tolist(), range(model.n_actions)

    def listed(pair: int) -> list[tuple]:
        own = outcomes[offsets[pair] : offsets[pair + 1]]
        certain = all(outcome[1:] == own[0][1:] for outcome in own)
        return [(1.0, *own[0][1:])] if certain else own

    return _ReadOnly(
        (s, _ReadOnly((a, listed(s * len(actions) + a)) for a in actions)) for s in range(model.n_states)
    )


def read_table(table: Rows, start: object, mask: ArrayLike | None, noise: ArrayLike | None) -> dict[str, Any]:
    """The fields of the Model that a `P` table describes."""
    rows = _keyed("P", table)
    numbered = set(rows) == set(range(len(rows)))
    states: Sequence = range(len(rows)) if numbered else labels.Labels.of(rows)
    left, taken, counts, outcomes = [], [], [], []
    for s, state in enumerate(states):
        for action, listed in _keyed(f"P[{state!r}]", rows[state]).items():
            try:
                outcomes += [(p, next_s, reward, ends) for p, next_s, reward, ends in listed]
                counts.append(len(listed))
            except TypeError, ValueError:
                raise ValueError(
                    f"P[{state!r}][{action!r}] must be a list of (probability, next state, reward, "
                    f"terminated), not {listed!r:.60}"
                ) from None
            left.append(s)
            taken.append(action)
    if not outcomes:
        raise ValueError("P lists no outcomes")

    given = dict(zip(COLUMNS, zip(*outcomes, strict=True), strict=True))
    if not numbered:  # a state that only ends episodes needs no row of its own
        ends = (labels.hashable("a next state", outcome[1]) for outcome in outcomes if outcome[3])
        states = labels.Labels.of(dict.fromkeys([*states, *ends]))
        given["next_state"] = tuple(
            labels.number_of(after, states, "row in P for") for after in given["next_state"]
        )
    actions: Sequence = labels.Labels.of(dict.fromkeys(taken))
    if all(isinstance(a, labels.NUMBERS) and a >= 0 and a % 1 == 0 for a in actions):
        actions = range(int(max(actions)) + 1)
    else:
        taken = [actions.index(action) for action in taken]
    check_outcome_count(len(states) * len(actions))
    shape = len(states), len(actions)
    columns = {
        name: checked_copy(f"{name} in P", given[name], dtype, (len(outcomes),))
        for name, dtype in COLUMNS.items()
    }
    pair = np.repeat(np.array(left) * shape[1] + np.array(taken, np.intp), counts)
    # A state is terminal if each of its outcomes stays put, pays 0 and ends the episode.
    idle = (columns["next_state"] == pair // shape[1]) & (columns["reward"] == 0) & columns["terminated"]
    terminal = np.bincount(pair[~idle] // shape[1], minlength=shape[0]) == 0
    mask = mask_of_listed(pair, shape) if mask is None else mask
    return assemble(states, actions, pair, columns, terminal, start, mask, noise)


def _keyed(name: str, items: object) -> Mapping:
    if isinstance(items, (list, tuple)):
        return dict(enumerate(items))
    if not isinstance(items, (dict, Mapping)):
        raise TypeError(f"{name} must be a dict or a list, not {items!r:.60}")
    return items
