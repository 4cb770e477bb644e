"""The Model: a finite MDP as flat arrays. Envs, solvers and the compiled loop read nothing else."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """For each state and action, a few outcomes of (probability, next state, reward, terminated).

    The outcomes of action `a` in state `s` are entries `offsets[i]` to `offsets[i + 1] - 1` of the four
    outcome arrays, where `i = s * n_actions + a`. Every pair has at least one, and each has a probability
    above 0. All arrays are checked, contiguous and read-only, so compiled code may trust them.
    """

    n_states: int
    n_actions: int
    offsets: NDArray[np.int32]  # (states * actions + 1,)
    prob: NDArray[np.float64]  # (outcomes,)
    next_state: NDArray[np.int32]  # (outcomes,)
    reward: NDArray[np.float64]  # (outcomes,), the mean where there is noise
    terminated: NDArray[np.bool_]  # (outcomes,)
    start: NDArray[np.float64]  # (states,), the probability of starting in each
    gamma: float = 0.99
    mask: NDArray[np.bool_] | None = None  # (states, actions), True where legal
    noise: NDArray[np.float64] | None = None  # (outcomes,), the reward's standard deviation
    changes: tuple[tuple[int, "Model"], ...] = ()  # (n, model): in force once n steps have been taken

    @cached_property
    def start_states(self) -> NDArray[np.int32]:
        """The states that an episode can start in."""
        return np.flatnonzero(self.start).astype(np.int32)

    @cached_property
    def start_cumulative(self) -> NDArray[np.float64]:
        """The running sum of their probabilities."""
        return np.cumsum(self.start[self.start_states])

    @property
    def phases(self) -> tuple["Model", ...]:
        """This model, then each that replaces it."""
        return (self, *(model for _, model in self.changes))

    def phase_at(self, steps: Any) -> int:
        """Which of `phases` is in force once this many steps have been taken since a seeded reset."""
        return sum(steps >= at for at, _ in self.changes)
