"""Sutton & Barto, chapters 9 and 10: linear methods on the 1,000-state walk and the mountain car."""

from typing import Unpack

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes

from gridrl_agents import (
    TD0,
    Aggregation,
    Features,
    Fourier,
    MonteCarloPrediction,
    NStepTD,
    Polynomial,
    Predictor,
    Sarsa,
    Tiles,
    Truth,
    batched,
    policy_value,
    study,
)
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, panels, run_count
from gridrl_agents.figures.numbers import Numbers, curves, joined, rows
from gridrl_agents.figures.sb_prediction import by_step_size, early_errors
from gridrl_envs import make, model_of
from gridrl_envs.render import palette

STATES = np.arange(1, 1001)  # 0 and 1001 are the ends


def gradient_monte_carlo(features: Features, alpha: float) -> Predictor:
    return MonteCarloPrediction(features=features, alpha=alpha, first_visit=False)


def figure_9_1(**options: Unpack[Options]) -> Drawn:
    """Each group's value leans towards those of its states that are visited most."""
    table = final_values(gradient_monte_carlo(Aggregation(10), 2e-5), "gradient Monte Carlo", **options)
    shares = Truth(model_of(make("ThousandWalk-v0"))).time_shares("uniform")[STATES]

    figure, (ax,) = panels("a", 8.5, 5.4)
    _staircase(ax, table)
    behind = ax.twinx()
    behind.fill_between(STATES, shares, step="mid", color=palette.MUTED, alpha=0.25, linewidth=1)
    behind.set(ylabel="Share of the time in each state (grey)", ylim=(0, 0.016))
    caption(figure, f"Ten groups of 100 states, alpha 0.00002, 100,000 episodes. {run_count(options)}")
    return figure, joined([table, rows(line="share of the time", state=STATES, value=shares)])


def figure_9_2(**options: Unpack[Options]) -> Drawn:
    """TD settles further from the true values than Monte Carlo, but with a middling n it learns faster."""
    agent = TD0(features=Aggregation(10), alpha=2e-4)
    values = final_values(agent, "semi-gradient TD(0)", **options | {"runs": 1, "progress": None})
    agents = {f"n = {2**k}": NStepTD(n=2**k, features=Aggregation(20)) for k in range(10)}
    errors = early_errors(agents, make("ThousandWalk-v0"), **options)

    figure, (left, right) = panels("ab", 12, 5.4)
    _staircase(left, values)
    left.set_title("10 groups: near TD's fixed point")
    by_step_size(right, errors, "20 groups: n-step TD")
    right.legend(loc="upper left", bbox_to_anchor=(1, 1))
    caption(
        figure,
        "Left: one run of 100,000 episodes, alpha 0.0002. Right: all 1,000 states count alike.",
        options["runs"],
    )
    return figure, joined([rows(panel="values", **values), rows(panel="error", **errors)])


def final_values(agent: Predictor, name: str, **options: Unpack[Options]) -> Numbers:
    env = make("ThousandWalk-v0")
    (results,) = study(agent, env, episodes=100_000, keep="tables", score=False, **options).values()
    both = np.array([results.v.mean(axis=0), policy_value(env, "uniform")])
    return rows(line=[[name], ["true values"]], state=STATES, value=both[:, STATES])


def figure_9_5(**options: Unpack[Options]) -> Drawn:
    """Fourier features learn faster than polynomials, whatever the order."""
    orders = (5, 10, 20)
    agents = {f"polynomial, order {n}": gradient_monte_carlo(Polynomial(n), 1e-4) for n in orders}
    agents |= {f"Fourier, order {n}": gradient_monte_carlo(Fourier(n), 5e-5) for n in orders}
    figure, table = compare_features(
        agents, "alpha 0.0001 for polynomials and 0.00005 for Fourier", **options
    )
    for line in figure.axes[0].lines[: len(orders)]:
        line.set_linestyle("--")
    figure.axes[0].legend(ncols=2)
    return figure, table


def figure_9_10(**options: Unpack[Options]) -> Drawn:
    """Many shifted tilings learn as fast as one, and end nearer to the true values."""
    agents = {
        "one tiling (state aggregation)": gradient_monte_carlo(Tiles(1, 5), 1e-4),
        "50 tilings": gradient_monte_carlo(Tiles(50, 5), 1e-4 / 50),
    }
    return compare_features(agents, "tiles of 200 states, alpha 0.0001 / tilings", **options)


def compare_features(agents: dict[str, Predictor], settings: str, **options: Unpack[Options]) -> Drawn:
    env = make("ThousandWalk-v0")
    truth, true_v = Truth(model_of(env)), policy_value(env, "uniform")
    mu = truth.time_shares("uniform")
    metrics = {"root VE": batched(lambda runs: truth.value_error(runs.v, true_v, mu))}
    every = range(0, 5000, 50)
    result = study(
        agents, env, episodes=5000, checkpoints=every, metrics=metrics, keep="curves", score=False, **options
    )
    table = curves(result, "root VE")

    figure, (ax,) = panels("a", 8, 5.4)
    lines(ax, table, "episode", "RMS error, weighted by the time in each state")
    ax.set_ylim(0, 0.42)
    ax.legend()
    caption(figure, f"Gradient Monte Carlo, {settings}.", options["runs"])
    return figure, table


def figure_10_2(**options: Unpack[Options]) -> Drawn:
    """Values that start at 0 are optimistic, so the car explores without any epsilon."""
    env = gym.make("MountainCar-v0", max_episode_steps=-1)
    # The book's tiles end at the goal, 0.5, and Gymnasium's positions at 0.6. Wider tiles learn faster.
    env.observation_space = gym.spaces.Box(*np.array([[-1.2, -0.07], [0.5, 0.07]], np.float32))
    agents = {
        f"alpha {alpha}/8": Sarsa(features=Tiles(8, 8), alpha=alpha / 8, epsilon=0, gamma=1)
        for alpha in (0.1, 0.2, 0.5)
    }
    table = curves(study(agents, env, episodes=500, keep="curves", score=False, **options), "lengths")

    figure, (ax,) = panels("a", 8, 5.4)
    lines(ax, table, "episode", "Steps per episode (log scale)", linewidth=1)
    ax.set(yscale="log", ylim=(100, 1000))
    ax.set_yticks((100, 200, 400, 1000), ("100", "200", "400", "1000"))
    ax.minorticks_off()
    ax.legend()
    caption(figure, "Semi-gradient Sarsa, 8 tilings of 8 x 8 tiles, epsilon 0.", options["runs"])
    return figure, table


def _staircase(ax: Axes, table: Numbers) -> None:
    lines(ax, table, "state", "Value")
    ax.lines[-1].set(color="black", linewidth=1)
    ax.set_ylim(-1, 1)
    ax.legend(loc="upper left")
