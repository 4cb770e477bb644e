"""Sutton & Barto, chapters 3 and 4: exact values."""

import math
from dataclasses import replace

import numpy as np

from gridrl_agents import plot_grid, policy_value, solve, sweeps
from gridrl_agents.figures.drawing import Drawn, caption, lines, panels, surface
from gridrl_agents.figures.numbers import cells, joined, rows
from gridrl_envs import make, model_of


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


def figure_4_2() -> Drawn:
    """From moving no cars, four improvements find the optimal policy."""
    model = model_of(make("CarRental-v0"))
    move_none = np.full(model.n_states, model.actions.index(0))
    followed = sweeps(model, "policy-iteration", move_none, direct=True)
    evaluated = [sweep for sweep in followed if sweep.stage == "evaluation"]
    first, second = np.transpose(list(model.states))
    tables = [
        rows(
            k=k, first_site=first, second_site=second, moved=np.take(model.actions, each.policy), value=each.v
        )
        for k, each in enumerate(evaluated)
    ]

    figure, (*maps, last) = panels("abc;def", 12.5, 8.2)
    for k, (ax, table) in enumerate(zip(maps, tables, strict=True)):
        moved = table["moved"].reshape(21, 21)
        ax.imshow(moved, origin="lower", cmap="RdBu", vmin=-8, vmax=8)
        for y, x in np.argwhere(moved):
            ax.text(x, y, str(moved[y, x]), ha="center", va="center", fontsize=6)
        ax.set(title=f"Policy {k}", xticks=range(0, 21, 5), yticks=range(0, 21, 5))
        ax.set(xlabel="Cars at the second site", ylabel="Cars at the first site")
    values = surface(last, tables[-1], "first_site", "second_site", "Values of policy 4")
    values.set(xticks=(0, 10, 20), yticks=(0, 10, 20))
    caption(figure, "Cars moved overnight from the first site to the second; blank is none. gamma 0.9.")
    return figure, joined(tables)


def figure_4_3() -> Drawn:
    """Value iteration in place. Most capitals have several best stakes, of which the book draws the least."""
    env, capital = make("Gambler-v0"), np.arange(1, 100)
    followed, best = list(sweeps(env, in_place=True)), solve(env)
    shown = {f"sweep {k}": followed[k].v for k in (1, 2, 3)} | {"final": best.v}
    values = joined(rows(line=name, capital=capital, value=v[capital]) for name, v in shown.items())
    stakes, optimal = np.array(best.model.actions), best.optimal[capital]
    policy = rows(line="stake", capital=capital, value=stakes[optimal.argmax(axis=1)])

    figure, (top, bottom) = panels("a;b", 8, 8, sharex=True)
    lines(top, values, "capital", "Estimated chance of winning")
    top.legend()
    lines(bottom, policy, "capital", "Stake", label="least optimal stake", drawstyle="steps-mid")
    where, which = np.nonzero(optimal)
    bottom.plot(capital[where], stakes[which], ".", color="grey", markersize=3, label="every optimal stake")
    bottom.legend()
    caption(figure, "The coin wins with chance 0.4. Sweeps are in place, from the least capital up.")
    return figure, joined([values, policy])
