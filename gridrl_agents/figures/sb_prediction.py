"""Sutton & Barto, chapters 6 and 7: prediction on the random walk."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Unpack

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from gridrl_agents import (
    TD0,
    Experience,
    MonteCarloPrediction,
    NStepTD,
    Predictor,
    StudyWarning,
    collect,
    policy_value,
    study,
    train,
)
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, panels, seeds
from gridrl_agents.figures.numbers import Numbers, by_alpha, curves, joined, rows
from gridrl_agents.studies.statistics import mean_interval
from gridrl_envs import make


def example_6_2(**options: Unpack[Options]) -> Drawn:
    """TD(0) gets nearer to the true values than Monte Carlo, and sooner."""
    env = make("RandomWalk-v0")
    td = {f"TD, alpha {a}": TD0(alpha=a, v0=0.5) for a in (0.05, 0.1, 0.15)}
    mc = {
        f"MC, alpha {a}": MonteCarloPrediction(alpha=a, v0=0.5, first_visit=False)
        for a in (0.01, 0.02, 0.03, 0.04)
    }
    result = study(
        td | mc, env, episodes=100, checkpoints=range(101), metrics=["value_error"], keep="curves", **options
    )
    errors = curves(result, "value_error", panel="error")

    agent, seed = td["TD, alpha 0.1"], result["TD, alpha 0.1"].seeds[0]
    values = {f"after {n}": train(agent, env, episodes=n, seed=seed).v for n in (0, 1, 10, 100)}
    values["true values"] = policy_value(env, "uniform")
    estimates = joined(
        rows(panel="values", line=name, state=list("ABCDE"), value=v[1:-1]) for name, v in values.items()
    )

    figure, (left, right) = panels("ab", 11, 5.2)
    lines(left, estimates, "state", "Estimated value", marker="o")
    left.lines[-1].set(color="black")
    left.set(title="The first run of TD(0), alpha 0.1", ylim=(0, 1))
    left.legend(title="Episodes")
    lines(right, errors, "episode", "RMS error over the five states")
    for line in right.lines[len(td) :]:
        line.set_linestyle("--")
    right.set(title="TD(0) and every-visit Monte Carlo", ylim=(0, 0.25))
    right.legend(ncols=2, fontsize=9)
    caption(figure, "All values start at 0.5.", options["runs"])
    return figure, joined([errors, estimates])


def figure_6_2(**options: Unpack[Options]) -> Drawn:
    """Batch Monte Carlo fits the returns so far best, yet batch TD(0) is nearer to the true values."""
    env = make("RandomWalk-v0")
    truth, runs, errors = policy_value(env, "uniform"), options["runs"], []
    for seed in seeds(options):
        estimates = batch_values(collect("uniform", env, episodes=100, seed=seed))
        errors.append(np.sqrt(np.mean((estimates - truth)[..., 1:-1] ** 2, axis=2)))
    mean, low, high, _, _ = mean_interval(errors)
    table = rows(line=[["TD"], ["MC"]], episode=range(1, 101), value=mean, low=low, high=high, runs=runs)

    figure, (ax,) = panels("a", 8, 5.4)
    lines(ax, table, "episode", "RMS error over the five states")
    ax.set_ylim(0, 0.25)
    ax.legend()
    caption(figure, "All episodes so far are replayed until nothing changes. MC is every-visit.", runs)
    return figure, table


def batch_values(walks: Experience) -> NDArray[np.float64]:
    """(2, episodes, states): where batch TD(0) and batch Monte Carlo settle, after each episode.

    Monte Carlo settles on the mean returns, and TD on the exact values of the counted moves (section 6.3).
    """
    ends, here = walks.terminated, np.eye(7)[walks.s]

    def so_far(amount: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.cumsum(amount, axis=0)[ends]

    visits, unseen = so_far(here), so_far(here) == 0  # a state that was never visited keeps 0.5
    moves = so_far(here[:, :, None] * np.eye(7)[walks.next_s, None] * ~ends[:, None, None])
    rewards = so_far(here * walks.reward[:, None]) + 0.5 * unseen
    # Only the last step pays, so every step of an episode has the same return.
    returns = so_far(here * walks.returns[np.cumsum(ends) - ends, None]) + 0.5 * unseen
    td = np.linalg.solve((visits + unseen)[..., None] * np.eye(7) - moves, rewards[..., None])[..., 0]
    return np.array([td, returns / (visits + unseen)])


def figure_7_2(**options: Unpack[Options]) -> Drawn:
    """An n between one step and the whole episode does best."""
    env = make("RandomWalk-v0", length=19, left_reward=-1)
    agents = {f"n = {n}": NStepTD(n=n) for n in (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)}
    table = early_errors(agents, env, **options)

    figure, (ax,) = panels("a", 8.5, 5.8)
    by_step_size(ax, table)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    caption(figure, "All values start at 0, and every setting sees the same walks.", options["runs"])
    return figure, table


def early_errors(agents: Mapping[str, Predictor], env: gym.Env, **options: Unpack[Options]) -> Numbers:
    """Each agent's mean error over its first 10 episodes, by step size. It is NaN where a run diverged."""
    alphas = (np.arange(1, 41) / 40) ** 2  # closer together near 0, where a long look ahead has its best
    measured = partial(study, checkpoints=1, metrics=["value_error"], keep="summary", score=False)
    with warnings.catch_warnings(action="ignore", category=StudyWarning):
        result = measured(agents, env, episodes=10, grid={"alpha": alphas.round(6)}, **options)
    table = by_alpha(result, "mean_value_error")
    for name in ("value", "low", "high"):
        table[name][table["runs"] < options["runs"]] = np.nan
    return table


def by_step_size(ax: Axes, table: Numbers, title: str = "") -> None:
    """Draw the errors against alpha. A mean far above the chart gets no band, which would reach into it."""
    low = np.where(table["value"] > 0.7, np.nan, table["low"])
    lines(ax, table | {"low": low}, "alpha", "RMS error, mean over the first 10 episodes")
    ax.set(xlim=(0, 1), ylim=(0.24, 0.55), xlabel="Step size alpha", title=title)
