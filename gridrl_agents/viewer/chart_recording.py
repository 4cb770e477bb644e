"""The frames of a recording of a problem that is no map."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.viewer.stage import Stage
from gridrl_agents.views.problem_figures import chart_frame
from gridrl_agents.views.problems import Chart, chart_of
from gridrl_envs import ModelEnv, checks

MOST_STEPS = 20  # of the closing episode, since a chart takes long to draw
STEP, REST = 0.5, 2.0  # seconds


def chart_pictures(
    stage: Stage, training: Iterator[float], frames: int, size: tuple[int, int]
) -> Iterator[tuple[NDArray[np.uint8], float]]:
    """A picture for each moment of `training`, and then for each step of a greedy episode."""
    show = checks.choice("show", stage.show, ("values", "actions", "policy"))

    def charts() -> list[Chart]:
        return [chart_of(subject.source, subject.env, "policy") for subject in stage.subjects]

    def picture(shown: list[Chart], states: Sequence[int | None]) -> NDArray[np.uint8]:
        titles = (" · ".join(filter(None, (each.name, each.progress()))) for each in stage.subjects)
        return chart_frame(
            list(zip(titles, shown, states, strict=True)), None if show == "values" else show, size
        )

    for seconds in training:
        yield picture(charts(), [None] * len(stage.subjects)), seconds
    final = charts()
    episodes = [_episode(chart, stage.seed, min(frames, MOST_STEPS)) for chart in final]
    for step in range(longest := max(map(len, episodes))):
        states = [episode[min(step, len(episode) - 1)] for episode in episodes]
        yield picture(final, states), REST if step == longest - 1 else STEP


def _episode(chart: Chart, seed: int | None, most: int) -> list[int | None]:
    """The states in which the greedy policy acts. Without a Model, no state is marked."""
    if chart.model is None or chart.policy is None:
        return [None]
    env = ModelEnv(chart.model)
    env.reset(seed=seed)
    states: list[int | None] = [env.s]
    while len(states) < most and not env.step(int(chart.policy[env.s]))[2]:
        states.append(env.s)
    return states
