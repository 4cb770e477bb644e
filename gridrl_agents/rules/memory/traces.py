"""Eligibility traces, kept as a list."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import ROWS, Scheduled, setting, table, variable
from gridrl_agents.rules.predictor import Predictor


class Traces(Algorithm):
    """Keeps a list of the traces above `cutoff`, so that a step costs the same in a world of any size."""

    lam: Scheduled = setting(0.9, "lambda, the decay of the traces", low=0, high=1)
    trace: str = setting("replacing", "what a repeated visit does", choices=["replacing", "accumulating"])
    cutoff: float = setting(1e-6, "traces below this are dropped", low=0, high=1)

    n_traces = variable(0)
    traced_s = table(ROWS, dtype=int)
    traced_a = table(ROWS, dtype=int)
    z = table(ROWS)

    def mark(self, s: int, a: int) -> None:
        """z <- gamma lambda z; then z(s, a) <- 1 if replacing, or z(s, a) + 1 if accumulating."""
        kept, own = 0, 0.0
        for i in range(self.n_traces):
            z = self.gamma * self.lam * self.z[i]
            if self.traced_s[i] == s and self.traced_a[i] == a:
                own = z
            elif z > self.cutoff:
                self.traced_s[kept], self.traced_a[kept], self.z[kept] = self.traced_s[i], self.traced_a[i], z
                kept += 1
        self.traced_s[kept], self.traced_a[kept] = s, a
        self.z[kept] = 1.0 if self.replacing else own + 1.0
        self.n_traces = kept + 1

    def end_episode(self, last_s: int, terminated: bool) -> None:
        self.n_traces = 0

    def rows_used(self) -> int:
        return self.n_traces

    @cached_property
    def replacing(self) -> bool:
        return self.trace == "replacing"

    def _dense_traces(self) -> NDArray[np.float64]:
        dense = np.zeros((self.n_states, self.n_actions)[: 1 if isinstance(self, Predictor) else 2])
        listed = slice(self.n_traces)
        dense[(self.traced_s[listed], self.traced_a[listed])[: dense.ndim]] = self.z[listed]
        return dense
