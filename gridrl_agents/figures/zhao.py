"""Zhao's Mathematical Foundations of Reinforcement Learning, on its grids with forbidden cells."""

from typing import Unpack

import gymnasium as gym
import numpy as np

from gridrl_agents import Agent, QLearning, Sarsa, plot_grid, solve, study, sweeps, train
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, panels
from gridrl_agents.figures.numbers import cells, curves, joined, rows
from gridrl_agents.views import greedy_path
from gridrl_envs import make


def endless_grid(forbidden: float, **options: object) -> gym.Env:
    """The grid as the book mostly has it: the target pays 1 each time, and ends nothing."""
    rewards = {"bump": -1, "forbidden": forbidden, "goal": 1, "step": 0}
    return make("ForbiddenGrid-v0", rewards=rewards, continuing=True, **options)


def figure_3_4() -> Drawn:
    """A far-sighted agent crosses forbidden cells, unless they cost enough."""
    figure, axes = panels("ab;cd", 9, 10.6)
    tables = []
    cases = [("a", 0.9, -1), ("b", 0.5, -1), ("c", 0.0, -1), ("d", 0.9, -10)]
    for ax, (panel, gamma, forbidden) in zip(axes, cases, strict=True):
        best = solve(env := endless_grid(forbidden), gamma=gamma)
        plot_grid(best, path=False, title=f"({panel}) gamma {gamma:g}, forbidden {forbidden}", ax=ax)
        tables.append(cells(env, best.v, best.optimal, panel=panel, gamma=gamma, forbidden=forbidden))
    caption(figure, "Optimal values, and every optimal action. A ring means stay.")
    return figure, joined(tables)


def figure_5_3() -> Drawn:
    """MC Basic tries every action once from every cell. Acting greedily on the returns is then optimal."""
    rewards = {"bump": -1, "forbidden": -1, "goal": 1, "step": 0}
    places = [(2, 1), (0, 2)]
    env = make("ForbiddenGrid-v0", size=3, target=(2, 2), forbidden=places, rewards=rewards, continuing=True)
    start = ["^>v<o".index(arrow) for arrow in "^v>>vv>>o"]
    _, first, _, second, *_ = sweeps(env, "mc-basic", start, episode_length=200)

    figure, (left, middle, right) = panels("abc", 12.5, 5.4)
    plot_grid(first, path=False, title="The first policy and its values", ax=left)
    plot_grid(
        first, show="actions", arrows="none", path=False, title="The return after each action", ax=middle
    )
    plot_grid(second, path=False, title="After one improvement", ax=right)
    caption(figure, "gamma 0.9, episodes of 200 steps. A ring means stay.")
    returns = rows(
        panel="returns from the start", action=["up", "right", "down", "left", "stay"], value=first.q[0]
    )
    return figure, joined(
        [cells(env, first.v, panel="first"), returns, cells(env, second.v, panel="improved")]
    )


def figure_5_7() -> Drawn:
    """An agent that must explore much does best to keep away from the target and its forbidden cells."""
    figure, axes = panels("ab;cd", 9, 10.6)
    tables = []
    for ax, panel, epsilon in zip(axes, "abcd", (0.0, 0.1, 0.2, 0.5), strict=True):
        best = solve(env := endless_grid(forbidden=-10), epsilon=epsilon)
        plot_grid(best, path=False, title=f"({panel}) epsilon {epsilon:g}", ax=ax)
        tables.append(cells(env, best.v, best.optimal, panel=panel, epsilon=epsilon))
    caption(figure, "Values with the exploration included, and the greedy actions. A ring means stay.")
    return figure, joined(tables)


def figure_7_2(**options: Unpack[Options]) -> Drawn:
    """Sarsa learns the way from the start, and little about the cells that are off it."""
    return find_a_path(Sarsa(alpha=0.1, epsilon=0.1), **options)


def figure_7_3(**options: Unpack[Options]) -> Drawn:
    """The same task for Q-learning."""
    return find_a_path(QLearning(alpha=0.1, epsilon=0.1), **options)


def find_a_path(agent: Agent, **options: Unpack[Options]) -> Drawn:
    env = make("ForbiddenGrid-v0", rewards={"bump": -10, "forbidden": -10, "goal": 0, "step": -1})
    result = study(agent, env, episodes=500, keep="curves", score=False, **options)
    (results,) = result.values()
    first = train(agent, env, episodes=500, seed=results.seeds[0])
    path = greedy_path(first)
    outcome = "loops" if path[-1] in path[:-1] else f"takes {len(path) - 1} steps"

    figure, (grid, top, bottom) = panels("ab;ac", 10.5, 5.8, width_ratios=(1, 1.3))
    plot_grid(first, show="policy", title=f"Greedy path {outcome}", ax=grid)
    returns, lengths = (curves(result, name, panel=name) for name in ("returns", "lengths"))
    lines(top, returns, "episode", "Total reward", linewidth=1)
    lines(bottom, lengths, "episode", "Episode length", linewidth=1)
    caption(
        figure, "alpha 0.1, epsilon 0.1, gamma 0.9. The policy is that of the first run.", options["runs"]
    )
    y, x = np.divmod(path, 5)
    visited = rows(panel="path", line=results.name, step=range(len(path)), x=x, y=y)
    return figure, joined([returns, lengths, visited])


def figure_7_4(**options: Unpack[Options]) -> Drawn:
    """One long random walk is enough to find the optimal policy, and sooner if Q starts near the truth."""
    env = endless_grid(forbidden=-1, max_episode_steps=-1)
    agents = {f"q0 = {q0}": QLearning(alpha=0.1, behaviour="uniform", q0=q0) for q0 in (0, 10, 100)}
    every = range(0, 100_000, 250)
    result = study(
        agents, env, steps=100_000, checkpoints=every, metrics=["value_error"], keep="curves", **options
    )
    first = train(agents["q0 = 0"], env, steps=100_000, seed=result["q0 = 0"].seeds[0])

    figure, (optimal, behaviour, learned, *charts) = panels("abc;def", 12, 8.4, height_ratios=(1.7, 1))
    plot_grid(solve(env), path=False, title="Optimal values and actions", ax=optimal)
    plot_grid("uniform", env, title="Behaviour: all five actions alike", ax=behaviour)
    plot_grid(first, path=False, title="Learned from q0 = 0", ax=learned)
    for ax, name in zip(charts, agents, strict=True):
        lines(ax, curves({name: result[name]}, "value_error"), "step", "RMS error of the values")
        ax.set(title=name, xticks=(0, 50_000, 100_000))
    caption(figure, "alpha 0.1, gamma 0.9. The learned values are those of the first run.", options["runs"])
    return figure, curves(result, "value_error")
