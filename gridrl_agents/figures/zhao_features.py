"""Zhao, chapter 8: TD(0) with linear features, on the grid with forbidden cells."""

from typing import Unpack

import numpy as np

from gridrl_agents import TD0, Features, Fourier, Polynomial, policy_value, train
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, panels, seeds, surface
from gridrl_agents.figures.numbers import cells, joined, rows
from gridrl_agents.figures.zhao import endless_grid
from gridrl_agents.studies import mean_interval


def figure_8_7(**options: Unpack[Options]) -> Drawn:
    """A plane cannot fit the values. Higher powers fit better, but never exactly."""
    sizes = {1: 3, 2: 6, 3: 10}
    return td_linear({size: Polynomial(order, centred=True) for order, size in sizes.items()}, **options)


def figure_8_8(**options: Unpack[Options]) -> Drawn:
    """The same with Fourier features."""
    return td_linear({(order + 1) ** 2: Fourier(order) for order in (1, 2, 3)}, **options)


def td_linear(by_size: dict[int, Features], **options: Unpack[Options]) -> Drawn:
    env = endless_grid(forbidden=-1, start="anywhere", max_episode_steps=500)
    values, errors = [], []
    for seed in seeds(options):
        rng = np.random.default_rng(seed)
        agents = [TD0(alpha=0.0005, features=x, w0=rng.normal(size=size)) for size, x in by_size.items()]
        trained = [train(agent, env, episodes=500, seed=seed, score_every=5) for agent in agents]
        values.append([run.v for run in trained])
        errors.append([run.scores["value_error"] for run in trained])
    names = [f"{size} features" for size in by_size]
    mean, low, high, _, _ = mean_interval(errors)
    place = {"panel": "error", "line": np.c_[names], "episode": trained[0].scores["episodes"]}
    tables = [rows(**place, value=mean, low=low, high=high, runs=options["runs"])]

    figure, (*solids, chart) = panels("abcd;eeee", 11.5, 7.2)
    learned = dict(zip(names, np.mean(values, axis=0), strict=True))
    drawn = {"true values": policy_value(env, "uniform")} | learned
    for ax, (name, v) in zip(solids, drawn.items(), strict=True):
        tables.append(cells(env, v, panel="values", line=name))
        solid = surface(ax, tables[-1], "y", "x", name.capitalize())
        solid.set(xticks=range(5), yticks=range(5), xlabel="Row", ylabel="Column")
        solid.set(zlim=(-4.6, -2.6), zticks=(-4, -3))
    lines(chart, tables[0], "episode", "RMS error of the values")
    chart.set(yscale="log", ylim=(0.08, 5), ylabel="RMS error of the values (log scale)")
    chart.set_yticks((0.1, 0.2, 0.5, 1, 2, 5), ("0.1", "0.2", "0.5", "1", "2", "5"))
    chart.minorticks_off()
    chart.legend()
    caption(
        figure,
        "The uniform policy, alpha 0.0005, episodes of 500 steps, weights drawn from N(0, 1).",
        options["runs"],
    )
    return figure, joined(tables)
