"""Sutton & Barto, chapters 3 and 4: exact values."""

import math
from dataclasses import replace

from gridrl_agents import plot_grid, policy_value, solve, sweeps
from gridrl_agents.figures.drawing import Drawn, caption, panels
from gridrl_agents.figures.numbers import cells, joined
from gridrl_envs import make


def figure_3_2() -> Drawn:
    """A is worth less than the 10 it pays, as it leads to the edge; B is worth more than its 5."""
    env = make("JumpGrid-v0")
    v = policy_value(env, "uniform")

    figure, (left, right) = panels("ab", 8.5, 5.2)
    plot_grid(env, title="The grid", ax=left)
    plot_grid(v, env, show="values", title="Values of the random policy, gamma 0.9", ax=right)
    return figure, cells(env, v)


def figure_3_5() -> Drawn:
    """Where a cell has several arrows, each of them is optimal."""
    env = make("JumpGrid-v0")
    best = solve(env)

    figure, (left, middle, right) = panels("abc", 12, 5.2)
    plot_grid(env, title="The grid", ax=left)
    plot_grid(best, arrows="none", title="Optimal values, gamma 0.9", ax=middle)
    plot_grid(best, show="policy", title="Optimal actions", ax=right)
    return figure, cells(env, best.v, best.optimal)


def figure_4_1() -> Drawn:
    """Values of the random policy after k sweeps. From k = 3 on, their greedy actions are optimal."""
    env = make("CornerGrid-v0")
    followed = list(sweeps(env, policy="uniform"))
    shown = {k: followed[k] for k in (0, 1, 2, 3, 10)} | {math.inf: followed[-1]}

    figure, axes = panels("abc;def", 10.5, 8.6)
    tables = []
    for ax, (k, sweep) in zip(axes, shown.items(), strict=True):
        greedy = replace(sweep, followed=None)  # arrows for the greedy policy, not the random one
        plot_grid(greedy, title=f"k = {k}".replace("inf", "\N{INFINITY}"), ax=ax)
        tables.append(cells(env, sweep.v, sweep.greedy, k=k))
    caption(figure, "Values of the random policy, and the greedy actions for them. A goal is worth 0.")
    return figure, joined(tables)
