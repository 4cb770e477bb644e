"""Eligibility traces, kept as a list."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.rules import linear
from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import FEATURES, ROWS, Scheduled, setting, table, variable
from gridrl_agents.rules.predictor import Predictor


class TraceList(Algorithm):
    """Keeps a list of the traces above `cutoff`, so that a step costs the same in a world of any size.

    An entry is the trace z of a state, or with features of one feature, and of an action.
    """

    lam: Scheduled = setting(0.9, "lambda, the decay of the traces", low=0, high=1)
    cutoff: float = setting(1e-6, "traces below this are dropped", low=0, high=1)

    n_traces = variable(0)
    traced_s = table(ROWS, dtype=int)
    traced_a = table(ROWS, dtype=int)
    z = table(ROWS)

    _active_place = table(FEATURES, dtype=int, when="_has_features")  # from 1, while a state is looked at
    _active_trace = table("_n_active")

    def add_trace(self, s: int, a: int, amount: float, replace: bool) -> None:
        """z <- gamma lambda z + amount x(s, a). With `replace`, an active feature's old trace is dropped."""
        self._note_active(s, True)
        for j in range(0 if replace else self._n_active):
            self._active_trace[j] = 0.0
        kept = 0
        for entry in range(self.n_traces):
            i, b, z = self.traced_s[entry], self.traced_a[entry], self.gamma * self.lam * self.z[entry]
            self.traced_s[kept], self.traced_a[kept], self.z[kept] = i, b, z
            is_active = (self._place_of(i, s) > 0) & (b == a)
            kept += (abs(z) > self.cutoff) & (not is_active)  # a sum is quicker than a branch
            if not replace and is_active:
                self._active_trace[self._place_of(i, s) - 1] = z
        for j in range(self._n_active):
            i, x = linear.feature(self, s, j)
            if x != 0:
                self.traced_s[kept], self.traced_a[kept] = i, a
                self.z[kept] = amount * x if replace else self._active_trace[j] + amount * x
                kept += 1
        self.n_traces = kept
        self._note_active(s, False)

    def trace_along(self, s: int) -> float:
        """z . x(s), for traces of states."""
        self._note_active(s, True)
        total = 0.0
        for entry in range(self.n_traces):
            place = self._place_of(self.traced_s[entry], s)
            if place > 0:
                _, x = linear.feature(self, s, place - 1)
                total += self.z[entry] * x
        self._note_active(s, False)
        return total

    def spread(self, delta: float) -> None:
        """Add alpha delta z to every value or weight."""
        for entry in range(self.n_traces - 1, -1, -1):
            self._shift_entry(self.traced_s[entry], self.traced_a[entry], delta, self.z[entry])  # type: ignore[attr-defined]

    def end_episode(self, last_s: int, terminated: bool) -> None:
        self.n_traces = 0

    def rows_used(self) -> int:
        return self.n_traces + self._n_active - 1

    def _note_active(self, s: int, is_active: bool) -> None:
        for j in range(self._n_active):
            if self._has_features:
                i, x = linear.feature(self, s, j)
                self._active_place[i] = j + 1 if is_active and x != 0 else 0

    def _place_of(self, i: int, s: int) -> int:
        """Where feature `i` stands among those active in `s`, from 1. It is 0 if it is not active."""
        if self._has_features:
            return self._active_place[i]
        return int(i == s)

    def _dense_traces(self) -> NDArray[np.float64]:
        dense, listed = np.zeros((self.n_actions, self._n_features)), slice(self.n_traces)
        dense[self.traced_a[listed], self.traced_s[listed]] = self.z[listed]
        if self._has_features:  # each state's share of the next update
            dense = np.array(
                [linear.values(self, dense, s, np.empty(len(dense))) for s in range(self.n_states)]
            ).T
        return dense[-1] if isinstance(self, Predictor) else dense.T


class Traces(TraceList):
    trace: str = setting("replacing", "what a repeated visit does", choices=["replacing", "accumulating"])

    def mark(self, s: int, a: int) -> None:
        """z <- gamma lambda z; then z(s, a) <- 1 if replacing, or z(s, a) + 1 if accumulating.

        Only features that are 0 or 1 can replace their traces. Others accumulate.
        """
        self.add_trace(s, a, 1.0, self._replaces and self._is_binary)

    @cached_property
    def _replaces(self) -> bool:
        return self.trace == "replacing"
