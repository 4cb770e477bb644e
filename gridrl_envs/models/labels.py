"""What states and actions are called: any hashable values, listed in the order of their numbers."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks

NUMBERS = (int, float, np.integer, np.floating, np.bool_)


class Labels(tuple):
    """A tuple of labels with a quick `index`. `axes` names a label's parts, where that is known."""

    axes: tuple[str, ...] = ()

    @classmethod
    def of(cls, labels: Iterable[Hashable], name: str = "") -> Labels:
        """Named tuples name their own parts. `name` is for labels that have only one."""
        made = cls(labels)
        fields = next((label._fields for label in made if hasattr(label, "_fields")), ())
        made.axes = fields or ((name,) if name else ())
        return made

    @cached_property
    def numbers(self) -> dict[Hashable, int]:
        """The number of each label."""
        return {label: number for number, label in enumerate(self)}

    def index(self, label: object, *_: object) -> int:
        if label not in self.numbers:
            raise ValueError(f"{label!r:.60} is not among the labels")
        return self.numbers[label]


@dataclass(frozen=True)
class Lattice(Sequence):
    """Every tuple of whole numbers in a box, such as the cells of a map, without listing them.

    The last part varies fastest, or with `order="F"` the first. Parts count from `lows`, or else from 0.
    """

    sizes: tuple[int, ...]
    order: Literal["C", "F"] = "C"
    axes: tuple[str, ...] = ()
    lows: tuple[int, ...] | int = 0

    def __len__(self) -> int:
        return math.prod(self.sizes)

    def __getitem__(self, number: int | slice) -> tuple:
        if isinstance(picked := range(len(self))[number], range):
            return tuple(self[each] for each in picked)
        return tuple(self.points(np.array([picked]))[0].tolist())

    def points(self, numbers: NDArray[np.integer]) -> NDArray[np.intp]:
        """(numbers, parts): the tuples that have these numbers."""
        return np.stack(np.unravel_index(numbers, self.sizes, order=self.order), axis=1) + self.lows

    def index(self, label: object, *_: object) -> int:
        if np.shape(parts := np.asarray(label)) != (len(self.sizes),):
            raise ValueError(f"{label!r:.60} does not have {len(self.sizes)} parts")
        return int(np.ravel_multi_index(tuple(parts - self.lows), self.sizes, order=self.order))


def checked(name: str, labels: Iterable[Hashable] | None, count: int) -> Sequence:
    """`count` distinct labels. Without any, they are the numbers."""
    if labels is None or (isinstance(labels, range) and labels == range(len(labels))):
        return range(count)
    if not isinstance(labels, (range, Lattice, Labels)):
        if isinstance(labels, (str, set, frozenset)) or not isinstance(labels, Iterable):
            raise TypeError(f"{name} must be a list of labels, not {labels!r:.60}")
        labels = Labels.of(labels.tolist() if isinstance(labels, np.ndarray) else labels)
        if len({hashable(f"each of {name}", label) for label in labels}) < len(labels):
            raise ValueError(f"{name} must not list a label twice")
    if len(labels) != count:
        raise ValueError(f"{name} must list {count:,} labels, not {len(labels):,}")
    return labels


def hashable(name: str, label: object) -> Hashable:
    """The label itself, if it can be a key of a dict."""
    try:
        hash(label)
    except TypeError:
        raise TypeError(
            f"{name} must be hashable, such as a number, a name or a tuple, not {label!r:.60}"
        ) from None
    return label


def number_of(label: object, labels: Sequence, kind: str = "state") -> int:
    """The place of a label among `labels`, or an error that says what they look like."""
    try:
        plain = label.item() if isinstance(label, np.generic) else label  # a range finds an int at once
        return labels.index(tuple(plain) if isinstance(plain, (list, np.ndarray)) else plain)
    except ValueError, TypeError:
        hint = f"They run from {labels[0]!r:.60} to {labels[-1]!r:.60}"
        if len(labels) <= 30 and all(isinstance(each, str) for each in labels):
            hint = checks.suggest(label, labels)
        raise ValueError(f"there is no {kind} {label!r:.60}. {hint}") from None


def in_order(labels: Iterable[Hashable]) -> list[Hashable]:
    """Sort the labels, with any that are not numbers, such as "end", last. If that fails, keep the order."""
    found = list(labels)
    try:
        return sorted(found, key=lambda label: (1, 0) if parts(label) is None else (0, label))
    except TypeError:
        return found


def parts(label: object) -> tuple | None:
    """The numbers that a label is made of, or None if it holds anything else."""
    if isinstance(label, NUMBERS):
        return (label,)
    if not isinstance(label, tuple):
        return None
    flat: tuple = ()
    for part in label:
        if (own := parts(part)) is None:
            return None
        flat += own
    return flat


def coordinates(labels: Sequence, terminal: NDArray[np.bool_]) -> NDArray[np.float64] | None:
    """(labels, parts): the numbers in each label, or None unless all labels have equally many.

    A terminal state may have another kind of label. It is then given the first other state's coordinates.
    """
    if isinstance(labels, range):
        return np.arange(labels.start, labels.stop, labels.step, dtype=np.float64)[:, None]
    if isinstance(labels, Lattice):
        return labels.points(np.arange(len(labels))).astype(np.float64)
    rows = [parts(label) for label in labels]
    usual = rows[terminal.argmin()]
    fits = [bool(usual) and len(row or ()) == len(usual or ()) for row in rows]
    if not usual or not (terminal | fits).all():
        return None
    return np.array([row if fit else usual for row, fit in zip(rows, fits, strict=True)], np.float64)


def axes(labels: Sequence, count: int) -> tuple[str, ...]:
    """A name for each of the labels' `count` parts."""
    if len(given := getattr(labels, "axes", ())) == count:
        return given
    return ("state",) if count == 1 else tuple(f"state[{part}]" for part in range(count))


def by_label(
    table: np.ndarray, states: Sequence, actions: Sequence, terminal: np.ndarray, mask: np.ndarray | None
) -> dict:
    """The table as a dict, without illegal actions. A whole number for each state is taken as a policy."""
    if table.shape not in (shapes := ((len(states),), (len(states), len(actions)))):
        raise ValueError(f"the table must have shape {shapes[0]} or {shapes[1]}, not {table.shape}")
    found = {}
    for s in np.flatnonzero(~terminal).tolist():
        entry = table[s].tolist()
        if table.ndim == 2:
            entry = {actions[a]: each for a, each in enumerate(entry) if mask is None or mask[s, a]}
        found[states[s]] = actions[entry] if table.ndim == 1 and table.dtype.kind in "iu" else entry
    return found


def name_pair(pair: int | np.integer, states: Sequence, actions: Sequence) -> str:
    """A state and action, as a message names them."""
    s, a = divmod(int(pair), len(actions))
    return f"state {states[s]!r:.60}, action {actions[a]!r:.60}"
