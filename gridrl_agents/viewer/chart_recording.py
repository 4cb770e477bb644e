"""The frames of a recording of a problem that is no map."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.budget import checked_seed
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.policy import as_policy
from gridrl_agents.evaluation.rollout import rollout
from gridrl_agents.viewer.learners import OutsideSubject
from gridrl_agents.viewer.stage import Stage
from gridrl_agents.viewer.subjects import Subject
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
        return list(map(_chart, stage.subjects))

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


def _chart(subject: Subject) -> Chart:
    if not isinstance(subject, OutsideSubject):
        return chart_of(subject.source, subject.env, "policy")
    learned = subject.training.estimates
    return chart_of(learned.preferred, subject.env, "policy" if learned.q is None else "actions")


def _episode(chart: Chart, seed: int | None, most: int) -> list[int | None]:
    """The states in which the policy acts. Without a Model, no state is marked."""
    if chart.model is None or chart.policy is None or chart.chosen is None:
        return [None]
    env, seed = ModelEnv(chart.model), checked_seed(seed)
    policy = as_policy(chart.policy if chart.chosen.dtype == bool else chart.chosen, Task.of(env), seed)
    states: list[int | None] = []
    for state, *_, terminated, truncated, _ in rollout(policy.act, env, seed, most):
        states.append(state)
        if terminated or truncated:
            break
    return states
