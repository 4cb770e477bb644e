"""`gridrl demo`. Every number that it prints comes from the runs that it has just made."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import gymnasium as gym
import numpy as np
from typer import Option

import gridrl_envs
from gridrl_agents import (
    ExpectedSarsa,
    Linear,
    NStepSarsa,
    QLearning,
    Sarsa,
    Study,
    epsilon_greedy,
    plot_curves,
    plot_grid,
    policy_value,
    solve,
    study,
)
from gridrl_agents.cli import options, outputs, summary, terminal
from gridrl_agents.cli.comparing import print_table
from gridrl_agents.cli.terminal import counted, number
from gridrl_agents.core.budget import checked_seed
from gridrl_agents.core.estimates import Estimates
from gridrl_agents.rules import Algorithm
from gridrl_agents.views.tables import grid_of
from gridrl_envs import checks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EPISODES, EPSILON = 500, 0.1
MOST_RUNS = 100_000
FILES = ("cliff-paths.png", "cliff-curves.png", "forbidden-paths.png", "forbidden-curves.png")
Typical = dict[str, tuple[int, Estimates]]  # for each agent, the seed and the values of its median run


def demo(
    runs: Annotated[int, options.count("Seeds for each agent.")] = 200,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="For the figures. By default, a new folder here.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Q-learning against Sarsa on the cliff, then the TD methods on the forbidden grid. Needs no display."""
    folder = outputs.claim_folder(out or outputs.unused("gridrl-demo", ""), FILES, overwrite)
    checks.integer("runs", runs, 1, MOST_RUNS)
    checked_seed(seed)
    print("Each agent is compiled on its first use, so the first demo is the slowest.")
    with _compiling_ahead():
        for part, names in ((_cliff, FILES[:2]), (_forbidden_grid, FILES[2:])):
            print()
            figures = zip(part(runs, seed), names, strict=True)
            outputs.announce(*(outputs.deliver_figure(f, folder / name, overwrite) for f, name in figures))
    print("\nNext, try: gridrl watch CliffWalk-v0 --agent sarsa --agent q-learning")


@contextmanager
def _compiling_ahead() -> Iterator[None]:
    """numba compiles on one core. Meanwhile a second process puts the later part's code in the disk cache."""
    if (os.process_cpu_count() or 1) < 2:
        yield
        return
    command = sys.executable, "-P", "-c", f"import {__name__} as demo; demo.compile_second_part()"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as helper:
        try:
            yield
        finally:
            helper.terminate()


def compile_second_part() -> None:
    study(_td_methods(), gridrl_envs.make("ForbiddenGrid-v0"), runs=2, episodes=1, workers=1, score=False)


def _cliff(runs: int, seed: int) -> list[Figure]:
    env = gridrl_envs.make("CliffWalk-v0")
    agents: dict[str, Algorithm] = {
        "Q-learning": QLearning(alpha=0.5, epsilon=EPSILON),
        "Sarsa": Sarsa(alpha=0.5, epsilon=EPSILON),
    }
    settings = (
        "Each step costs 1, but the one into the goal is free. A fall costs 100 and ends the episode.\n"
        f"alpha 0.5, epsilon {EPSILON}, no discount"
    )
    result, typical = _compare("The cliff", settings, agents, env, runs, seed)
    terminal.explain(
        "Online return is what an agent earns per episode while it explores, ± a 95% confidence interval. "
        "Greedy value is exactly what its final policy earns with no exploring, within the time limit. A "
        "policy that loops pays for every step up to that limit, which drags the mean far below the median. "
        "The last two columns count the runs whose policy is optimal, and those whose policy loops."
    )
    for name, (_, learned) in typical.items():
        summary.print_path(grid_of(env), learned.policy, f"{name}, a typical greedy path")
    terminal.explain(
        "Q-learning learns the best policy for an agent that never explores, so it hugs the cliff, and its "
        "random steps often take it over the edge. Sarsa learns the value of what it really does, random "
        "steps included, so it keeps its distance: a longer path, but fewer falls while it learns."
    )
    if loops := int(result["Sarsa"].measure("loops").sum()):
        terminal.explain(
            f"Sarsa's final greedy policy loops in {loops:,} of {counted(runs, 'run')}. Such loops are no "
            "bug. With a constant alpha and epsilon its values never settle, and at any moment a step into a "
            "wall or back again may look best. While it learns, the next updates and random steps undo that; "
            "a frozen policy is stuck. Letting alpha and epsilon fall makes loops rare."
        )
    return [
        _paths(typical, env, columns=1, panel=(8, 3.6)),
        plot_curves(result, smooth=10, title="The cliff"),
    ]


def _td_methods() -> dict[str, Algorithm]:
    falling = Linear(1.0, EPSILON, over=90)
    return {
        "Q-learning": QLearning(epsilon=falling),
        "Sarsa": Sarsa(epsilon=falling),
        "Expected Sarsa": ExpectedSarsa(epsilon=falling),
        "10-step Sarsa": NStepSarsa(n=10, epsilon=falling),
    }


def _forbidden_grid(runs: int, seed: int) -> list[Figure]:
    env = gridrl_envs.make("ForbiddenGrid-v0")
    best = solve(env)
    settings = (
        "The goal pays 1, and a forbidden cell or the edge costs 10. Values are discounted; returns aren't.\n"
        f"alpha 0.1, epsilon from 1 to {EPSILON} over 90 episodes, gamma {best.gamma:g}"
    )
    result, typical = _compare("The forbidden grid", settings, _td_methods(), env, runs, seed)
    if loops := int(result["Sarsa"].measure("loops").sum()):
        exploring = policy_value(env, epsilon_greedy(best.optimal, EPSILON))[best.model.start_states[0]]
        terminal.explain(
            f"Sarsa keeps away from the goal in {loops:,} of {counted(runs, 'run')}, and that is no bug. "
            f"The best route is worth {number(best.start_value)} without exploring and {number(exploring)} "
            f"with epsilon {EPSILON}: random steps along it cost more than the goal pays. Sarsa counts that "
            "cost, so waiting in a safe cell can look as good as going on. Q-learning does not count it."
        )
    curves = plot_curves(result, smooth=10, ylim=(-80, 5), means=False, title="The forbidden grid")
    return [_paths(typical, env, columns=2, panel=(4.6, 5.2)), curves]


def _compare(
    title: str, settings: str, agents: dict[str, Algorithm], env: gym.Env, runs: int, seed: int
) -> tuple[Study, Typical]:
    """Run the study and print its table. Also returns each agent's run with the median greedy value."""
    terminal.heading(f"{title} ({env.spec and env.spec.id}): {counted(runs, 'run')} of {EPISODES} episodes")
    print(settings, flush=True)
    with terminal.progress_bar(title) as bar:
        result = study(agents, env, runs=runs, episodes=EPISODES, seed=seed, keep="tables", progress=bar)
    print_table(result)
    typical = {}
    for name, results in result.items():
        median = np.argsort(results.measure("greedy_value"), kind="stable")[runs // 2]
        learned = Estimates(q=results.q[median], terminal=gridrl_envs.model_of(env).terminal)
        typical[name] = int(results.seeds[median]), learned
    return result, typical


def _paths(runs: Typical, env: gym.Env, columns: int, panel: tuple[float, float]) -> Figure:
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    rows = len(runs) // columns
    figure = Figure((panel[0] * columns, panel[1] * rows), layout=ConstrainedLayoutEngine(h_pad=0.1))
    for ax, (name, (seed, learned)) in zip(figure.subplots(rows, columns).flat, runs.items(), strict=True):
        plot_grid(learned, env, title=f"{name}: the median run (seed {seed})", ax=ax)
    return figure
