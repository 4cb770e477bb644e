"""Sutton & Barto, chapter 13: REINFORCE in the short corridor."""

from functools import partial
from typing import Unpack

import numpy as np

from gridrl_agents import Aggregation, Reinforce, policy_value, study
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, mark, panels, run_count
from gridrl_agents.figures.numbers import curves, joined, rows
from gridrl_envs import make

# All states look alike, and the first policy goes right one time in twenty.
reinforce = partial(Reinforce, features=Aggregation(1), w0=np.log([[0.95], [0.05]]))


def figure_13_1(**options: Unpack[Options]) -> Drawn:
    """With a good step size REINFORCE nears the best policy. With a larger one, a few runs collapse."""
    agents = {f"alpha 2^{power}": reinforce(alpha=2.0**power, baseline=False) for power in (-12, -13, -14)}
    return in_the_corridor(agents, **options)


def figure_13_2(**options: Unpack[Options]) -> Drawn:
    """A baseline lowers the variance, which allows a far larger step size."""
    agents = {
        "with baseline, alpha 2^-9, critic_alpha 2^-6": reinforce(alpha=2**-9, critic_alpha=2**-6),
        "without baseline, alpha 2^-13": reinforce(alpha=2**-13, baseline=False),
    }
    return in_the_corridor(agents, **options)


def in_the_corridor(agents: dict[str, Reinforce], **options: Unpack[Options]) -> Drawn:
    env = make("ShortCorridor-v0", max_episode_steps=1000)
    result = study(agents, env, episodes=1000, keep="episodes", score=False, **options)
    table = curves(result, "returns", panel="mean")
    usual = [np.median(results.returns[:, -100:].mean(axis=1)) for results in result.values()]
    right = 2 - np.sqrt(2)  # the best chance of going right (Example 13.1)

    figure, (ax,) = panels("a", 8, 5.4)
    lines(
        ax,
        {name: table[name] for name in ("line", "episode", "value")},
        "episode",
        "Total reward",
        linewidth=0.9,
    )
    mark(ax, "the best policy", y=policy_value(env, np.tile([1 - right, right], (4, 1)))[0])
    ax.set_ylim(-90, -5)
    ax.legend(loc="lower right")
    caption(
        figure,
        f"The first policy goes right 5% of the time. Episodes are cut at 1,000 steps. {run_count(options)}",
    )
    return figure, joined(
        [table, rows(panel="median run, last 100 episodes", line=list(agents), value=usual)]
    )
