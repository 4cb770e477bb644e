"""What a run has learned, in the one form that scores, metrics, pictures and `predict` read."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.policies import Mask, best_values, greedy_actions, kept_legal

DIVERGED = 1e30  # far above any true value, since rewards are at most 1e12


class NoEstimatesError(ValueError):
    """A rule learns only in tables of its own, and has no hook that says what they mean."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates:
    """The values and the policy of one run or, along a first axis, of many.

    The policy is `probabilities` where there are any, and is otherwise greedy in `q`.
    """

    q: NDArray[np.float64] | None = None  # (states, actions)
    state_values: NDArray[np.float64] | None = None  # (states,), if they are learned and not taken from q
    probabilities: NDArray[np.float64] | None = None  # (states, actions)
    predicts: bool = False  # the policy was given, so the truth is its own values and not the optimal ones
    average_reward: bool = False  # it is judged by its reward per step, and its values are differences
    mask: Mask = None  # (states, actions): the actions that the policy chooses among
    terminal: NDArray[np.bool_] | bool = False  # (states,): the states that are known to be worth 0

    @property
    def v(self) -> NDArray[np.float64] | None:
        """(states,): the state values, which from `q` are the best action values."""
        values = self.state_values if self.q is None else best_values(self.q, self.mask)
        return None if values is None else np.where(self.terminal, 0.0, values)

    @property
    def preferred(self) -> NDArray[np.float64]:
        """(states, actions): the table in which the policy's first choice is highest."""
        table = self.q if self.probabilities is None else self.probabilities
        assert table is not None
        return table

    @property
    def policy(self) -> NDArray[np.intp]:
        """(states,): the greedy or the likeliest action, the first of any that tie."""
        return greedy_actions(self.preferred, self.mask)

    @property
    def scored_policy(self) -> np.ndarray:
        """The probabilities of a stochastic policy, or else the greedy actions."""
        return self.policy if self.probabilities is None else self.probabilities

    @property
    def tables(self) -> dict[str, NDArray[np.float64]]:
        """Those of the three tables that exist, by name."""
        found = {"q": self.q, "state_values": self.state_values, "probabilities": self.probabilities}
        return {name: table for name, table in found.items() if table is not None}

    def within(self, mask: Mask) -> Estimates:
        """The same, with a policy that also keeps to the mask of the env on which it is scored.

        A run under a wrapper knows only the masks of the states that it met, and those may be the wrapper's.
        """
        if mask is None:
            return self
        both = mask if self.mask is None else mask & self.mask
        probabilities = None if self.probabilities is None else kept_legal(self.probabilities, mask)
        legal = np.where(both.any(axis=1, keepdims=True), both, mask)
        return replace(self, probabilities=probabilities, mask=legal)

    def __getitem__(self, runs: int | slice | np.ndarray | None) -> Estimates:
        """One or some of many runs. With None, a single run becomes a batch of one."""
        return replace(self, **{name: table[runs] for name, table in self.tables.items()})  # type: ignore[arg-type]
