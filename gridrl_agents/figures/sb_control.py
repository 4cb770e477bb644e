"""Sutton & Barto, chapter 6: temporal-difference control."""

import math
from functools import partial
from typing import Unpack

import numpy as np

from gridrl_agents import (
    DoubleQLearning,
    ExpectedSarsa,
    QLearning,
    Sarsa,
    greedy_actions,
    plot_grid,
    solve,
    study,
)
from gridrl_agents.figures.drawing import Drawn, Options, Progress, caption, lines, mark, panels
from gridrl_agents.figures.numbers import by_alpha, curves, joined
from gridrl_envs import make


def example_6_5(**options: Unpack[Options]) -> Drawn:
    """The curve grows steeper as Sarsa's episodes grow shorter."""
    env = make("WindyGrid-v0")
    agent = Sarsa(alpha=0.5, epsilon=0.1)
    result = study(agent, env, steps=8000, checkpoints=range(0, 8000, 10), keep="curves", **options)
    table, best = curves(result, "episodes"), solve(env)

    figure, (chart, grid) = panels("ab", 11.5, 5.2)
    lines(chart, table, "step", "Episodes finished")
    plot_grid(
        best, show="policy", arrows="none", title=f"The best path: {-best.start_value:g} steps", ax=grid
    )
    caption(figure, "alpha 0.5, epsilon 0.1.", options["runs"])
    return figure, table


def example_6_6(**options: Unpack[Options]) -> Drawn:
    """Q-learning learns the shortest path, and falls off it as it explores. Sarsa allows for exploring."""
    env = make("CliffWalkTextbook-v0", max_episode_steps=-1)
    agents = {"Sarsa": Sarsa(alpha=0.5, epsilon=0.1), "Q-learning": QLearning(alpha=0.5, epsilon=0.1)}
    table = curves(study(agents, env, episodes=500, keep="curves", score=False, **options), "returns")
    # One run of Sarsa may end on any route, or in a loop. The mean of some runs' tables shows the usual one.
    some = study(agents, env, episodes=500, keep="tables", runs=100, seed=options["seed"], workers=1)

    figure, (*grids, chart) = panels("ab;cc", 10, 7.6, height_ratios=(1, 2))
    for ax, (name, results) in zip(grids, some.items(), strict=True):
        policy = greedy_actions(results.q.mean(axis=0))
        plot_grid(policy, env, title=f"{name}: greedy by the mean Q of 100 runs", ax=ax)
    lines(chart, table, "episode", "Sum of rewards during the episode")
    mark(chart, "optimal, without exploring", y=solve(env).start_value)
    chart.set_ylim(-100, 0)
    chart.legend(loc="lower right")
    caption(figure, "alpha 0.5, epsilon 0.1. The first episodes are off the scale.", options["runs"])
    return figure, table


def figure_6_3(runs: int, seed: int, workers: int | None, progress: Progress) -> Drawn:
    """Expected Sarsa does best at every step size. In the long run, Sarsa needs a small one."""
    env = make("CliffWalkTextbook-v0", max_episode_steps=-1)
    agents = {"Sarsa": Sarsa(), "Q-learning": QLearning(), "Expected Sarsa": ExpectedSarsa()}
    grid = {"alpha": np.arange(2, 21) / 20}
    compare = partial(study, agents, env, grid=grid, keep="summary", score=False, seed=seed, workers=workers)

    long_runs = math.ceil(runs / 5000)  # the book has 10 of these, to 50,000 short ones
    split = runs / (runs + 1000 * long_runs)  # the short runs' share of the episodes
    short = compare(runs=runs, episodes=100, progress=_part(progress, 0, split))
    long = compare(runs=long_runs, episodes=100_000, progress=_part(progress, split, 1))
    interim = by_alpha(short, "mean_return", panel="interim")
    asymptotic = by_alpha(long, "mean_return", panel="asymptotic")

    figure, (ax,) = panels("a", 8.5, 6.4)
    ylabel = "Sum of rewards per episode"
    lines(ax, asymptotic, "alpha", ylabel, label="{}, asymptotic", marker="o")
    lines(ax, interim, "alpha", ylabel, label="{}, interim", marker="o", linestyle=":", fillstyle="none")
    ax.set(ylim=(-160, 0), xticks=np.arange(1, 11) / 10, xlabel="Step size alpha")
    ax.legend(loc="lower center", bbox_to_anchor=(0.52, 0), ncols=2, fontsize=9)
    caption(
        figure,
        f"Interim: {runs:,} x the first 100 episodes. Asymptotic: {long_runs:,} x 100,000 episodes.\n"
        "epsilon 0.1. Bands: 95% confidence. Asymptotic Sarsa is off the scale at alpha 1.",
    )
    return figure, joined([interim, asymptotic])


def figure_6_5(**options: Unpack[Options]) -> Drawn:
    """Going left loses 0.1 on average, but the largest of many noisy estimates makes it look good."""
    agents = {"Q-learning": QLearning(), "Double Q-learning": DoubleQLearning()}
    result = study(agents, make("MaximizationBias-v0"), episodes=300, keep="curves", score=False, **options)
    table = curves(result, "lengths")
    table |= {name: table[name] - 1 for name in ("value", "low", "high")}  # left takes 2 steps, and right 1

    figure, (ax,) = panels("a", 8, 5.4)
    lines(ax, table, "episode", "Share of runs that go left from A")
    mark(ax, "optimal, with exploration", y=0.1 / 2)
    ax.set_ylim(0, 1)
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.legend()
    caption(figure, "alpha 0.1, epsilon 0.1, ten actions in B.", options["runs"])
    return figure, table


def _part(progress: Progress, start: float, end: float) -> Progress:
    return progress and (lambda done: progress(start + done * (end - start)))
