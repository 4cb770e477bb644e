"""Baird's counterexample: Sutton & Barto, Figure 11.1."""

import numpy as np

from gridrl_envs.models import Model, sealed

# A state's value is its row times the eight weights.
FEATURES = sealed(np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]]))


def baird() -> Model:
    """The dashed action leads to one of states 1 to 6, and the solid one to 7. Nothing pays or ends.

    The book's features are `gridrl_envs.problems.baird.FEATURES`.
    """
    return Model.from_dynamics(_outcomes, dict.fromkeys(range(1, 8), 1 / 7), ["dashed", "solid"], gamma=0.99)


def _outcomes(state: int, action: str) -> list[tuple]:
    return [(1, 7, 0, False)] if action == "solid" else [(1 / 6, upper, 0, False) for upper in range(1, 7)]
