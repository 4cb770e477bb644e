"""Transitions in columns."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.experience import csv_file
from gridrl_agents.evaluation.experience.cells import COLUMNS, MAX_NUMBER, MAX_ROWS
from gridrl_envs.models import HandedOver
from gridrl_envs.models.arrays import MAX_REWARD


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Experience:
    """Transitions, in the order in which they happened. Each column is a checked, read-only array.

    States and actions are numbers from 0, as in `run.q`. Slices and `+` give new Experience.
    """

    s: NDArray[np.int64]
    a: NDArray[np.int64]
    reward: NDArray[np.float64]
    next_s: NDArray[np.int64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]

    def __init__(
        self,
        s: ArrayLike,
        a: ArrayLike,
        reward: ArrayLike,
        next_s: ArrayLike,
        terminated: ArrayLike,
        truncated: ArrayLike | None = None,
    ) -> None:
        truncated = np.zeros(np.shape(terminated), bool) if truncated is None else truncated
        for name, given in zip(COLUMNS, (s, a, reward, next_s, terminated, truncated), strict=True):
            column = _checked(name, given)
            object.__setattr__(self, name, column)
            if len(column) != len(self.s):
                raise ValueError(f"{name} has {len(column):,} entries, but s has {len(self.s):,}")

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, decimal: str | None = None) -> Experience:
        """Read a CSV file. `decimal`, "." or ",", is needed only if the file leaves 1,250 in doubt.

        Cells may be separated by commas, semicolons, tabs or bars. The header must be within the first 100
        lines, in any order and letter case, and may have other columns. It may say `state`, `action` and
        `next state`, and leave out `truncated`. Numbers may have decimal points or commas, exponents and
        thousands separators. Flags are 1 and 0, TRUE and FALSE, or yes and no. A byte-order mark, a title,
        empty rows and spaces around cells are skipped.
        """
        return cls(**csv_file.read(path, decimal))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a CSV file that `load` reads back exactly. A file that is already there is replaced."""
        csv_file.write(path, self.columns)

    @classmethod
    def from_episodes(cls, episodes: Iterable[object], env: gym.Env) -> Experience:
        """From whole episodes in the env's own spaces, such as a Minari dataset.

        Each has `observations` (one more than its steps), `actions`, `rewards`, `terminations` and
        `truncations`, as attributes or as keys.
        """
        task = Task.of(env)
        observations, actions = task.observations, task.actions
        parts = []
        for count, episode in enumerate(episodes, 1):
            try:
                states = np.atleast_1d(observations.numbers(_field(episode, "observations")))
                taken = np.atleast_1d(actions.numbers(_field(episode, "actions")))
                if len(states) != len(taken) + 1:
                    raise ValueError(
                        f"{len(taken):,} actions need {len(taken) + 1:,} observations, not {len(states):,}"
                    )
                flags = _field(episode, "terminations"), _field(episode, "truncations")
                parts.append(cls(states[:-1], taken, _field(episode, "rewards"), states[1:], *flags).closed())
            except ValueError as error:
                raise ValueError(f"episode {count:,}: {error}") from None
        return cls.join(parts)

    @classmethod
    def join(cls, parts: Iterable[Experience]) -> Experience:
        """One after another."""
        parts = list(parts) or [cls([], [], [], [], [])]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS))

    def closed(self) -> Experience:
        """The same, with a last episode that is still under way marked as truncated."""
        if not len(self) or self.terminated[-1] or self.truncated[-1]:
            return self
        return Experience(**self.columns | {"truncated": np.append(self.truncated[:-1], True)})

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The columns by name, as `pandas.DataFrame` takes them."""
        return {name: getattr(self, name) for name in COLUMNS}

    @property
    def starts(self) -> NDArray[np.intp]:
        """The first row of each episode. One also begins where a row does not follow from the last."""
        ends = (self.terminated | self.truncated)[:-1] | (self.next_s[:-1] != self.s[1:])
        return np.flatnonzero(np.append(len(self) > 0, ends))

    @property
    def episodes(self) -> int:
        return len(self.starts)

    @property
    def returns(self) -> NDArray[np.float64]:
        """The undiscounted return of each episode."""
        return np.add.reduceat(self.reward, self.starts)

    def __len__(self) -> int:
        return len(self.s)

    def __getitem__(self, rows: int | slice | np.ndarray) -> Experience:
        return Experience(*(np.atleast_1d(column[rows]) for column in self.columns.values()))

    def __add__(self, other: Experience) -> Experience:
        return self.join([self, other]) if isinstance(other, Experience) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Experience) and all(
            np.array_equal(column, getattr(other, name)) for name, column in self.columns.items()
        )

    def __repr__(self) -> str:
        return f"<Experience: {len(self):,} transitions in {self.episodes:,} episodes>"


def _field(episode: object, name: str) -> ArrayLike:
    value = episode.get(name) if isinstance(episode, Mapping) else getattr(episode, name, None)
    if value is None:
        raise ValueError(f"it has no {name}")
    return value


def _checked(name: str, given: ArrayLike) -> np.ndarray:
    values, dtype = np.asarray(given), COLUMNS[name]
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a list of numbers, one for each transition, not {given!r:.60}")
    if len(values) > MAX_ROWS:
        raise ValueError(f"{len(values):,} transitions are more than the limit of {MAX_ROWS:,}")
    if dtype is np.float64:
        right, what = np.abs(values) <= MAX_REWARD, f"a finite number within ±{MAX_REWARD:g}"
    elif dtype is np.bool_:
        right, what = (values == 0) | (values == 1), "True or False"
    else:
        right, what = (values >= 0) & (values <= MAX_NUMBER), f"a whole number from 0 to {MAX_NUMBER:,}"
        if values.dtype.kind == "f":
            right &= values == np.floor(values)
    if not right.all():
        row = right.argmin()
        raise ValueError(f"transition {row + 1:,}: {name} must be {what}, not {values[row]}")
    column: np.ndarray = values.astype(dtype, copy=not isinstance(given, HandedOver))
    column.flags.writeable = False
    return column
