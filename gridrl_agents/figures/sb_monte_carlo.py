"""Sutton & Barto, chapter 5: Monte Carlo methods on blackjack."""

from dataclasses import replace
from itertools import product
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from numpy.typing import NDArray

from gridrl_agents import (
    MonteCarlo,
    MonteCarloPrediction,
    OffPolicyMonteCarloPrediction,
    batched,
    policy_value,
    solve,
    study,
)
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, panels, run_count, surface
from gridrl_agents.figures.numbers import Numbers, curves, joined, rows
from gridrl_envs import Model, make, model_of

STICK, HIT = 0, 1
ACES = {True: "Usable ace", False: "No usable ace"}


def stick_on_20(model: Model) -> NDArray[np.intp]:
    return np.array([STICK if player >= 20 else HIT for player, _, _ in model.states])


def figure_5_1(**options: Unpack[Options]) -> Drawn:
    """Hands with a usable ace are rarer, so their estimates stay rough for longer."""
    env = make("BlackjackTextbook-v0")
    agent, tables = MonteCarloPrediction(policy=stick_on_20(model_of(env))), []
    figure, axes = panels("ac;bd", 10, 8.6)
    for episodes, column in ((10_000, axes[:2]), (500_000, axes[2:])):
        (results,) = study(agent, env, episodes=episodes, keep="tables", score=False, **options).values()
        for ax, ace in zip(column, ACES, strict=True):
            table = _hands(model_of(env), ace, value=results.v.mean(axis=0))
            _value_surface(ax, table, f"{ACES[ace]}, after {episodes:,} episodes")
            tables.append(rows(episodes=episodes, **table))
    caption(figure, f"First-visit Monte Carlo values of sticking on 20 and 21. {run_count(options)}")
    return figure, joined(tables)


def figure_5_2(**options: Unpack[Options]) -> Drawn:
    """Monte Carlo with exploring starts finds the optimal policy, but for hands where it hardly matters."""
    env = make("BlackjackTextbook-v0")
    model = model_of(env)
    agent = MonteCarlo(exploring_starts=True, q0=1e-9 * np.eye(2)[stick_on_20(model)])  # the first policy
    (results,) = study(agent, env, episodes=10_000_000, keep="tables", score=False, **options).values()
    q, best = results.q.mean(axis=0), solve(env)
    found = {"value": q.max(axis=1), "hit": q.argmax(axis=1), "optimal_hit": best.policy}
    tables = [_hands(model, ace, **found) for ace in ACES]

    figure, axes = panels("ab;cd", 10, 8.6, width_ratios=(1, 1.3))
    colours = ListedColormap(["#f6d9c4", "#c4dff0"])
    for ax, beside, name, table in zip(axes[::2], axes[1::2], ACES.values(), tables, strict=True):
        hit, optimal = table["hit"].reshape(10, 10), table["optimal_hit"].reshape(10, 10)
        ax.imshow(hit.T, origin="lower", extent=(0.5, 10.5, 11.5, 21.5), cmap=colours, vmin=0, vmax=1)
        edge = ax.stairs(11.5 + optimal.sum(axis=1), np.arange(11) + 0.5, baseline=None, color="black", lw=2)
        ax.set(title=f"{name}: learned policy", xlabel="Dealer showing", ylabel="Player sum")
        ax.set(xticks=range(1, 11), xticklabels=["A", *range(2, 11)], yticks=range(12, 22))
        _value_surface(beside, table, f"{name}: learned values")
    keys = [Patch(color=colours(STICK)), Patch(color=colours(HIT)), edge]
    axes[0].legend(keys, ["stick", "hit", "the exact optimum"], loc="lower center")
    caption(figure, f"10 million episodes with exploring starts. {run_count(options)}")
    return figure, joined(tables)


def figure_5_3(**options: Unpack[Options]) -> Drawn:
    """Weighted importance sampling has much the lower error at first."""
    model = model_of(make("BlackjackTextbook-v0"))
    hand, policy = model.index((13, 2, True)), stick_on_20(model)
    env = make(replace(model, start=np.eye(model.n_states)[hand]))
    agents = {
        name: OffPolicyMonteCarloPrediction(policy=policy, behaviour="uniform", weighted=name == "weighted")
        for name in ("ordinary", "weighted")
    }
    true_value = policy_value(env, policy)[hand]
    metrics = {"error": batched(lambda runs: (runs.v[:, hand] - true_value) ** 2)}
    at = np.unique(np.logspace(0, 4, 81).round().astype(int)).tolist()
    result = study(agents, env, episodes=10_000, checkpoints=at, metrics=metrics, keep="curves", **options)
    table = curves(result, "error")

    figure, (ax,) = panels("a", 8, 5.4)
    lines(ax, table, "episode", "Mean squared error", label="{} importance sampling")
    ax.set(xscale="log", xlim=(1, 10_000), ylim=(-0.1, 5), xlabel="Episodes (log scale)")
    ax.legend()
    settings = f"A sum of 13 with a usable ace, against a 2. Sticking on 20 and 21 is worth {true_value:.4f}."
    caption(figure, settings, options["runs"])
    return figure, table


def _hands(model: Model, ace: bool, **by_state: NDArray[np.number]) -> Numbers:
    """A row for each card of the dealer and sum of the player."""
    dealer, player = np.transpose(list(product(range(1, 11), range(12, 22))))
    states = [model.index((*hand, ace)) for hand in zip(player.tolist(), dealer.tolist(), strict=True)]
    columns = {name: values[states] for name, values in by_state.items()}
    return rows(usable_ace=ace, dealer_showing=dealer, player_sum=player, **columns)


def _value_surface(ax: Axes, table: Numbers, title: str) -> None:
    solid = surface(ax, table, "dealer_showing", "player_sum", title)
    solid.set(xticks=(1, 4, 7, 10), xticklabels=("A", 4, 7, 10), yticks=(12, 15, 18, 21))
    solid.set(zlim=(-1, 1), zticks=(-1, 0, 1))
