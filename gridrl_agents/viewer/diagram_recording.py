"""The frames of a recording of a problem that is not a grid."""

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
from gridrl_agents.views.diagram_figures import diagram_frame
from gridrl_agents.views.diagrams import Diagram, diagram_of
from gridrl_envs import ModelEnv, checks

MOST_STEPS = 20  # of the closing episode, since a diagram takes long to draw
STEP, REST = 0.5, 2.0  # seconds


def diagram_pictures(
    stage: Stage, training: Iterator[float], frames: int, size: tuple[int, int]
) -> Iterator[tuple[NDArray[np.uint8], float]]:
    """A picture for each moment of `training`, and then for each step of a greedy episode."""
    show = checks.choice("show", stage.show, ("values", "actions", "policy"))

    def diagrams() -> list[Diagram]:
        return list(map(_diagram, stage.subjects))

    def picture(shown: list[Diagram], states: Sequence[int | None]) -> NDArray[np.uint8]:
        titles = (" · ".join(filter(None, (each.name, each.progress()))) for each in stage.subjects)
        return diagram_frame(
            list(zip(titles, shown, states, strict=True)), None if show == "values" else show, size
        )

    for seconds in training:
        yield picture(diagrams(), [None] * len(stage.subjects)), seconds
    final = diagrams()
    episodes = [_episode(diagram, stage.seed, min(frames, MOST_STEPS)) for diagram in final]
    for step in range(longest := max(map(len, episodes))):
        states = [episode[min(step, len(episode) - 1)] for episode in episodes]
        yield picture(final, states), REST if step == longest - 1 else STEP


def _diagram(subject: Subject) -> Diagram:
    if not isinstance(subject, OutsideSubject):
        return diagram_of(subject.source, subject.env, "policy")
    learned = subject.training.estimates
    return diagram_of(learned.preferred, subject.env, "policy" if learned.q is None else "actions")


def _episode(diagram: Diagram, seed: int | None, most: int) -> list[int | None]:
    """The states in which the policy acts. Without a Model, no state is marked."""
    if diagram.model is None or diagram.policy is None or diagram.chosen is None:
        return [None]
    env, seed = ModelEnv(diagram.model), checked_seed(seed)
    policy = as_policy(diagram.policy if diagram.chosen.dtype == bool else diagram.chosen, Task.of(env), seed)
    states: list[int | None] = []
    for state, *_, terminated, truncated, _ in rollout(policy.act, env, seed, most):
        states.append(state)
        if terminated or truncated:
            break
    return states
