"""Sutton & Barto, chapter 2: the 10-armed testbed."""

from collections.abc import Mapping
from typing import Unpack

import numpy as np
from matplotlib.axes import Axes

from gridrl_agents import UCB, Algorithm, GradientBandit, QLearning, Visits, study
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, panels
from gridrl_agents.figures.numbers import Numbers, joined, rows
from gridrl_envs import Model, checks, make

ARMS, STEPS = 10, 1000


def testbed(
    agents: Mapping[str, Algorithm], mean: float = 0.0, **options: Unpack[Options]
) -> tuple[Numbers, Numbers]:
    """At each step, the mean reward and the chance of pulling the best arm, over `runs` random bandits.

    The bandits are the states of one Model, and an episode pulls one arm of each. With gamma 0 they are
    learned independently, and far sooner than as thousands of envs.
    """
    n = checks.integer("runs", options["runs"], 1, 100_000)
    values = np.random.default_rng(options["seed"]).normal(mean, 1, (n, ARMS)).tolist()
    outcomes = [[[(1.0, (s + 1) % n, value, s == n - 1)] for value in values[s]] for s in range(n)]
    env = make(Model.from_table(outcomes, start=0, gamma=0, noise=1), max_episode_steps=-1)
    options["runs"] = 1
    result = study(
        agents, env, episodes=STEPS, checkpoints=range(STEPS), metrics=["optimal_share"], **options
    )

    rewards, best, steps = [], [], np.arange(1, STEPS + 1)
    for name, results in result.items():
        epsilon = getattr(agents[name], "epsilon", 0)  # optimal_share leaves out the exploring
        chance = (1 - epsilon) * results.metric("optimal_share")[0, :STEPS] + epsilon / ARMS
        rewards.append(rows(panel="reward", line=name, step=steps, value=results.returns[0] / n, runs=n))
        best.append(rows(panel="best arm", line=name, step=steps, value=chance, runs=n))
    return joined(rewards), joined(best)


def figure_2_2(**options: Unpack[Options]) -> Drawn:
    """The greedy method settles on a poor arm. A little exploring is slow, but does not stop improving."""
    agents = {f"epsilon {epsilon}": QLearning(alpha=Visits(), epsilon=epsilon) for epsilon in (0.1, 0.01, 0)}
    rewards, best = testbed(agents, **options)

    figure, (top, bottom) = panels("a;b", 8, 7.6)
    _rewards(top, rewards)
    _best_arm(bottom, best)
    caption(figure, f"Epsilon-greedy on sample averages. {_bandits(options)}")
    return figure, joined([rewards, best])


def figure_2_3(**options: Unpack[Options]) -> Drawn:
    """High first estimates make even a greedy method try every arm."""
    agents = {
        "optimistic: q0 5, epsilon 0": QLearning(alpha=0.1, q0=5, epsilon=0),
        "realistic: q0 0, epsilon 0.1": QLearning(alpha=0.1, q0=0, epsilon=0.1),
    }
    _, best = testbed(agents, **options)

    figure, (ax,) = panels("a", 8, 5)
    _best_arm(ax, best)
    caption(figure, f"alpha 0.1. {_bandits(options)}")
    return figure, best


def figure_2_4(**options: Unpack[Options]) -> Drawn:
    """UCB earns more, once it has tried each of the ten arms."""
    agents = {"UCB, c 2": UCB(c=2), "epsilon 0.1": QLearning(alpha=Visits(), epsilon=0.1)}
    rewards, _ = testbed(agents, **options)

    figure, (ax,) = panels("a", 8, 5)
    _rewards(ax, rewards)
    caption(figure, f"Sample averages. {_bandits(options)}")
    return figure, rewards


def figure_2_5(**options: Unpack[Options]) -> Drawn:
    """When all rewards are near 4, the gradient bandit needs its baseline."""
    agents = {
        f"alpha {alpha}, {name} baseline": GradientBandit(alpha=alpha, baseline=name == "with")
        for name in ("with", "without")
        for alpha in (0.1, 0.4)
    }
    _, best = testbed(agents, mean=4, **options)

    figure, (ax,) = panels("a", 8, 5)
    _best_arm(ax, best)
    caption(figure, f"The arms' values are drawn around 4. {_bandits(options)}")
    return figure, best


def _rewards(ax: Axes, table: Numbers) -> None:
    lines(ax, table, "step", "Average reward", linewidth=0.8)
    ax.legend(loc="lower right")


def _best_arm(ax: Axes, table: Numbers) -> None:
    lines(ax, table, "step", "Chance of pulling the best arm")
    ax.set_ylim(0, 1)
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.legend(loc="lower right", ncols=2 if len(ax.lines) > 3 else 1)


def _bandits(options: Options) -> str:
    return f"Mean over {options['runs']:,} random bandits." if options["runs"] > 1 else "One bandit."
