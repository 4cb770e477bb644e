"""Sutton & Barto, chapter 11: off-policy learning on Baird's counterexample."""

from functools import partial
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from gridrl_agents import TDC, OffPolicyPredictor, OffPolicyTD, batched, study
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, panels, run_count
from gridrl_agents.figures.numbers import Numbers, joined, rows
from gridrl_envs import make
from gridrl_envs.problems.baird import FEATURES

Weights = NDArray[np.float64]  # (steps + 1, 8)

STEPS, GAMMA, SOLID = 1000, 0.99, 1
FIRST_WEIGHTS = np.array([1.0, 1, 1, 1, 1, 1, 10, 1])
POLICY, BEHAVIOUR = np.full(7, SOLID), np.tile([6 / 7, 1 / 7], (7, 1))
# The solid action always leads to the last state and pays nothing, so the TD errors are TD_ERRORS @ w.
TD_ERRORS = GAMMA * FEATURES[-1] - FEATURES


def figure_11_2(**options: Unpack[Options]) -> Drawn:
    """Zero weights would be exact, yet they grow without bound, even with no sampling at all."""
    agent = OffPolicyTD(alpha=0.01, features=FEATURES, w0=FIRST_WEIGHTS, policy=POLICY, behaviour=BEHAVIOUR)
    swept = [w := FIRST_WEIGHTS]
    for _ in range(STEPS):
        swept.append(w := w + 0.01 * (TD_ERRORS @ w) @ FEATURES / 7)
    sampled = _weights("sampled", weights_of(agent, **options))
    expected = _weights("expected", np.array(swept))

    figure, (left, right) = panels("ab", 11, 5.4, sharey=True)
    _draw(left, sampled, "Semi-gradient off-policy TD", "Steps")
    _draw(right, expected, "Semi-gradient DP: w1 to w6 coincide", "Sweeps")
    left.legend(ncols=2)
    caption(figure, f"alpha 0.01. {run_count(options)}")
    return figure, joined([sampled, expected])


def figure_11_5(**options: Unpack[Options]) -> Drawn:
    """TDC soon brings the projected Bellman error near 0. The value error then falls very slowly."""
    alpha, beta = 0.005, 0.05
    agent = TDC(
        alpha=alpha, beta=beta, features=FEATURES, w0=FIRST_WEIGHTS, policy=POLICY, behaviour=BEHAVIOUR
    )
    swept, u = [w := FIRST_WEIGHTS], np.zeros(8)
    for _ in range(STEPS):
        delta, guess = TD_ERRORS @ w, FEATURES @ u
        swept.append(w := w + alpha * (delta @ FEATURES - GAMMA * guess.sum() * FEATURES[-1]) / 7)
        u = u + beta * (delta - guess) @ FEATURES / 7

    figure, axes = panels("ab", 11.5, 5.4, sharey=True)
    tables = []
    cases = [
        ("sampled", weights_of(agent, **options), "TDC", "Steps"),
        ("expected", np.array(swept), "Expected TDC: w1 to w6 coincide", "Sweeps"),
    ]
    for ax, (panel, weights, title, unit) in zip(axes, cases, strict=True):
        # The true values are 0. These features can represent any values, so projecting changes nothing.
        errors = [np.sqrt(np.mean((weights @ each.T) ** 2, axis=1)) for each in (FEATURES, TD_ERRORS)]
        both = rows(panel=panel, line=[["root VE"], ["root PBE"]], step=range(STEPS + 1), value=errors)
        tables.append(joined([_weights(panel, weights), both]))
        _draw(ax, tables[-1], title, unit)
        for line, dashes in zip(ax.lines[-2:], ("--", ":"), strict=True):
            line.set(color="black", linestyle=dashes, linewidth=1.8)
    axes[0].set_ylabel("Weight or error")
    axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    caption(
        figure, f"alpha 0.005, beta 0.05. The errors are those of the weights shown. {run_count(options)}"
    )
    return figure, joined(tables)


def weights_of(agent: OffPolicyPredictor, **options: Unpack[Options]) -> Weights:
    """The weights at first and after each step, as a mean over the runs."""
    metrics = {f"w{i + 1}": batched(partial(lambda i, runs: runs.weights[:, i], i)) for i in range(8)}
    measured = partial(study, checkpoints=range(STEPS), metrics=metrics, keep="curves", score=False)
    (results,) = measured(agent, make("Baird-v0", max_episode_steps=-1), steps=STEPS, **options).values()
    return np.column_stack([results.curve(name).mean for name in metrics])


def _weights(panel: str, weights: Weights) -> Numbers:
    return rows(panel=panel, line=[[f"w{i}"] for i in range(1, 9)], step=range(STEPS + 1), value=weights.T)


def _draw(ax: Axes, table: Numbers, title: str, unit: str) -> None:
    lines(ax, table, "step", "Weight" if unit == "Steps" else "")
    ax.set(title=title, xlabel=unit)
