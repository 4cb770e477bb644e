"""Zhao's Mathematical Foundations of Reinforcement Learning, all on its 5x5 grid."""

from typing import Any

from gridrl_agents import plot_grid, solve
from gridrl_agents.figures.drawing import Drawn, panels
from gridrl_agents.figures.numbers import cells, joined
from gridrl_envs import make


def endless_grid(forbidden: float, **options: Any) -> Any:
    """The grid as the book mostly has it: the target pays 1 each time, and ends nothing."""
    rewards = {"bump": -1, "forbidden": forbidden, "goal": 1, "step": 0}
    return make("ForbiddenGrid-v0", rewards=rewards, continuing=True, **options)


def figure_3_4() -> Drawn:
    """A far-sighted agent crosses forbidden cells, unless they cost enough."""
    figure, axes = panels("ab;cd", 9, 10.6)
    tables = []
    cases = [("a", 0.9, -1), ("b", 0.5, -1), ("c", 0.0, -1), ("d", 0.9, -10)]
    for ax, (panel, gamma, forbidden) in zip(axes, cases, strict=True):
        best = solve(endless_grid(forbidden), gamma=gamma)
        plot_grid(best, path=False, title=f"({panel}) gamma {gamma:g}, forbidden {forbidden}", ax=ax)
        tables.append(cells(best.world, best.v, best.optimal, panel=panel, gamma=gamma, forbidden=forbidden))
    return figure, joined(tables)


def figure_5_7() -> Drawn:
    """An agent that must explore much does best to keep away from the target and its forbidden cells."""
    figure, axes = panels("ab;cd", 9, 10.6)
    tables = []
    for ax, panel, epsilon in zip(axes, "abcd", (0.0, 0.1, 0.2, 0.5), strict=True):
        best = solve(endless_grid(forbidden=-10), epsilon=epsilon)
        plot_grid(best, path=False, title=f"({panel}) epsilon {epsilon:g}", ax=ax)
        tables.append(cells(best.world, best.v, best.optimal, panel=panel, epsilon=epsilon))
    return figure, joined(tables)
