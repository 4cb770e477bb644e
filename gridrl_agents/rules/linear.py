"""Linear functions of a state's features. Without features, a state is its own single feature: a table."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from gridrl_agents.rules.bookkeeping import Bookkeeping

Vector = NDArray[np.float64]  # a number for each feature


def feature(agent: Bookkeeping, s: int, j: int) -> tuple[int, float]:
    """The number and the value of the j-th of the `agent._n_active` features that are listed for `s`."""
    if agent._is_tabular:
        return s, 1.0
    if agent._is_dense:
        return j, agent._feature_values[s, j]
    if agent._lists_only_ones:
        return int(agent._feature_numbers[s, j]), 1.0
    return int(agent._feature_numbers[s, j]), agent._feature_values[s, j]


def dot(w: Vector, x: Vector, n: int) -> float:
    """The sum of the first n products, in the order in which a processor can take four at a time."""
    sums = [-0.0] * 5  # adding to minus zero changes nothing, so the compiler can skip it
    for i in range(n):
        sums[i % 4 if i < n - n % 4 else 4] += w[i] * x[i]
    return (sums[0] + sums[2]) + (sums[1] + sums[3]) + sums[4]


def dots(w: NDArray[np.float64], x: Vector, n: int, row: Vector) -> None:
    """The `dot` of each row of w with x, written to `row`."""
    for a in range(len(row)):
        row[a] = dot(w[a], x, n)


def add_scaled(w: Vector, x: Vector, n: int, amount: float) -> None:
    w[:n] += amount * x[:n]


def value(agent: Bookkeeping, w: Vector, s: int) -> float:
    """w . x(s)."""
    if agent._is_tabular:
        return w[s]
    if agent._is_dense:
        return dot(w, agent._feature_values[s], agent._n_active)
    total = 0.0
    for j in range(agent._n_active):
        i, x = feature(agent, s, j)
        total += w[i] * x
    return total


def values(agent: Bookkeeping, w: NDArray[np.float64], s: int, row: Vector) -> Vector:
    """w[a] . x(s) for each action, written to `row`."""
    if agent._is_dense:
        dots(w, agent._feature_values[s], agent._n_active, row)
        return row
    for a in range(len(row)):
        row[a] = value(agent, w[a], s)
    return row


def add(agent: Bookkeeping, w: Vector, s: int, amount: float) -> None:
    """w <- w + amount x(s)."""
    if agent._is_dense:
        add_scaled(w, agent._feature_values[s], agent._n_active, amount)
        return
    for j in range(agent._n_active):
        i, x = feature(agent, s, j)
        w[i] += amount * x
