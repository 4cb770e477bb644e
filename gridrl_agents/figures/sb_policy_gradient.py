"""Sutton & Barto, chapter 13: REINFORCE in the short corridor."""

from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from gridrl_agents import Aggregation, Reinforce, policy_value, study
from gridrl_agents.figures.drawing import Drawn, Options, caption, lines, mark, panels, run_count
from gridrl_agents.figures.numbers import Numbers, joined, rows
from gridrl_envs import make

COLLAPSED = -500  # a run that ends below this has a policy that is all but deterministic
# All states look alike, and the first policy goes right one time in twenty.
reinforce = partial(Reinforce, features=Aggregation(1), w0=np.log([[0.95], [0.05]]))


def figure_13_1(**options: Unpack[Options]) -> Drawn:
    """With a good step size REINFORCE nears the best policy. With a larger one, more runs collapse."""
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
    right = 2 - np.sqrt(2)  # the best chance of going right (Example 13.1)
    best = policy_value(env, np.tile([1 - right, right], (4, 1)))[0]

    everyone, sound, usual = [], [], []
    for name, results in result.items():
        final = results.returns[:, -100:].mean(axis=1)
        usual.append(rows(panel="median run, last 100 episodes", line=name, value=np.median(final)))
        everyone.append(_mean("all runs", name, results.returns))
        sound.append(_mean("not collapsed", name, results.returns[final > COLLAPSED]))

    figure, axes = panels("ab", 11.5, 5.4, sharey=True)
    titles = "All runs", "Without the runs that collapsed"
    for ax, tables, title in zip(axes, (everyone, sound), titles, strict=True):
        lines(ax, joined(tables), "episode", "Total reward", linewidth=0.9)
        mark(ax, "the best policy", y=best)
        ax.set(title=title, ylim=(-90, -5))
    lost = [f"{options['runs'] - table['runs'][0]:,} collapsed" for table in sound]
    axes[0].legend(loc="lower right")
    axes[1].legend(axes[1].lines[:-1], lost, loc="lower right")
    settings = (
        "The first policy goes right 5% of the time. A collapsed run is stuck at the limit of 1,000 steps."
    )
    caption(figure, f"{settings}\n{run_count(options)}")
    return figure, joined(everyone + sound + usual)


def _mean(panel: str, line: str, returns: NDArray[np.float64]) -> Numbers:
    mean = returns.mean(axis=0) if len(returns) else np.nan
    return rows(panel=panel, line=line, episode=range(1, 1001), value=mean, runs=len(returns))
