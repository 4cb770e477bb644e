"""Sutton & Barto, chapter 8: planning with a learned model. As in the book, it keeps the last outcome."""

from typing import Unpack

import gymnasium as gym

from gridrl_agents import DynaQ, DynaQPlus, plot_grid, study
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, mark, panels
from gridrl_agents.figures.numbers import curves, where
from gridrl_agents.views.tables import grid_of
from gridrl_envs import make


def figure_8_2(**options: Unpack[Options]) -> Drawn:
    """The more planning after each step, the fewer episodes it takes to find the way."""
    env = make("DynaMaze-v0", max_episode_steps=-1)
    agents = {f"{n} planning steps": DynaQ(planning_steps=n, model="last") for n in (0, 5, 50)}
    result = study(agents, env, episodes=50, keep="curves", score=False, **options)
    table = curves(result, "lengths")

    figure, (chart, grid) = panels("ab", 11, 5.2, width_ratios=(1.6, 1))
    lines(chart, where(table, table["episode"] > 1), "episode", "Steps per episode")
    mark(chart, "shortest path, 14 steps", y=14)
    chart.set_ylim(bottom=0)
    chart.legend()
    plot_grid(env, title="The maze", ax=grid)
    settings = "alpha 0.1, epsilon 0.1, gamma 0.95. The first episode, a random walk for all, is left out."
    caption(figure, settings, options["runs"])
    return figure, table


def figure_8_4(**options: Unpack[Options]) -> Drawn:
    """No reward comes while an agent looks for the new way. The bonus for exploring shortens that."""
    return changing_maze(make("BlockingMaze-v0"), steps=3000, **options)


def figure_8_5(**options: Unpack[Options]) -> Drawn:
    """Dyna-Q's model says that there is no shortcut, so it never looks. Dyna-Q+ does."""
    return changing_maze(make("ShortcutMaze-v0"), steps=6000, **options)


def changing_maze(env: gym.Env, steps: int, **options: Unpack[Options]) -> Drawn:
    agents = {
        "Dyna-Q+": DynaQPlus(alpha=1.0, planning_steps=20, model="last", kappa=0.001),
        "Dyna-Q": DynaQ(alpha=1.0, planning_steps=20, model="last"),
    }
    every = range(0, steps, 20)
    result = study(agents, env, steps=steps, checkpoints=every, keep="curves", score=False, **options)
    table, world = curves(result, "total_reward"), grid_of(env)
    ((change, _),) = world.model.changes

    figure, (chart, before, after) = panels("ab;ac", 10.5, 6.6, width_ratios=(2, 1))
    lines(chart, table, "step", "Cumulative reward")
    mark(chart, "the maze changes", x=change)
    chart.legend(loc="upper left")
    plot_grid(world.phase(0), title="At first", ax=before)
    plot_grid(world.phase(1), title=f"After {change:,} steps", ax=after)
    caption(figure, "alpha 1, epsilon 0.1, gamma 0.95, 20 planning steps, kappa 0.001.", options["runs"])
    return figure, table
