"""GIFs of training and of greedy episodes, made with no display."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_agents.core.budget import Budget
from gridrl_agents.planning.problem import magnitude
from gridrl_agents.viewer import scene
from gridrl_agents.viewer.arguments import as_env, budget_of, need_pictures, results_of, subjects_of
from gridrl_agents.viewer.diagram_recording import diagram_pictures
from gridrl_agents.viewer.displays import SMALLEST
from gridrl_agents.viewer.gif import write_gif
from gridrl_agents.viewer.learners import LearningSubject
from gridrl_agents.viewer.stage import Stage
from gridrl_agents.viewer.subjects import PlanningSubject
from gridrl_agents.views.diagrams import has_no_map
from gridrl_agents.views.output import in_notebook
from gridrl_envs import World, checks
from gridrl_envs.atomic import atomic_write
from gridrl_envs.render.layout import checked_size, natural_size
from gridrl_envs.render.paint_pygame import blank, pixels_of

MOST_FRAMES = 10_000
SIZE = (1120, 630)
REPLAY_STEP, REST = 0.2, 2.0  # seconds
STRIDE = 100_000  # steps between looks at the budget
VISIBLE = 1e-4  # a change in one sweep, as a share of the largest value


def record(
    agents: object,
    env: gym.Env | World | None,
    path: str | os.PathLike[str],
    seed: int | None = 0,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    show: str = "values",
    frames: int = 80,
    fps: float = 10,
    size: tuple[int, int] | None = None,
) -> Any:
    """Write a GIF, frame by frame and with no display. Returns what `watch` would. A notebook shows it.

    agents: as in `watch`. Algorithms are shown training, for `episodes` or `steps`, and then in a greedy
        episode; planners until they converge. Of a run, a solution or a policy table, only the greedy episode
        is shown, and `env` may be None if it has a grid of its own.
        The same holds for an outside learner, unless there is a budget.
    frames: the most for the training, and again for the episode. Early learning gets the larger share.
    """
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"a recording is a GIF, so its name must end in .gif, unlike {os.fspath(path)!r}")
    frames, fps = checks.integer("frames", frames, 1, MOST_FRAMES), checks.number("fps", fps, 0.1, 50)
    budget = budget_of(episodes, steps)
    subjects = subjects_of(agents, as_env(env), seed, budget, learning=budget != Budget())
    if budget == Budget() and any(isinstance(subject, LearningSubject) for subject in subjects):
        raise ValueError("give a budget for the training that is recorded: episodes=... or steps=...")
    stage = Stage(subjects, show, seed)
    as_diagrams = any(
        has_no_map(each.source, each.env) and not (each.draws_itself and show == "values")
        for each in subjects
    )
    if not as_diagrams:
        need_pictures(subjects)
    if not as_diagrams and size is None and len(subjects) == 1 and subjects[0].curve is None:
        only = subjects[0]
        width, height = (
            only.picture().shape[1::-1] if only.draws_itself else natural_size(only.world, cell=80)
        )
        size = max(width, 640), max(height + 80, 320)
    surface = blank(checked_size(SIZE if size is None else size, SMALLEST))

    def pictures() -> Iterator[tuple[np.ndarray, float]]:
        for seconds in _moments(stage, frames, fps):
            scene.draw(surface, stage.panels())
            yield pixels_of(surface), seconds

    with atomic_write(path) as file:
        diagrams = diagram_pictures(stage, _training(stage, frames, fps), frames, surface.get_size())
        write_gif(file, diagrams if as_diagrams else pictures())
    if in_notebook():
        from IPython.display import Image, display

        display(Image(Path(path).expanduser().read_bytes(), format="gif"))
    return results_of(agents, subjects)


def _moments(stage: Stage, frames: int, fps: float) -> Iterator[float]:
    """Moves the stage on to each frame in turn, and yields how long to show it."""
    yield from _training(stage, frames, fps)
    stage.start_replay()
    for step in np.unique(np.linspace(0, stage.replay_length - 1, max(frames, 2)).round()):
        stage.replayed = step
        yield REST if step == stage.replay_length - 1 else REPLAY_STEP


def _training(stage: Stage, frames: int, fps: float) -> Iterator[float]:
    sweeps = {
        subject: _visible_sweeps(subject)
        for subject in stage.subjects
        if isinstance(subject, PlanningSubject)
    }
    longest = max(map(len, sweeps.values()), default=0) if len(sweeps) == len(stage.subjects) else frames
    for frame in range(1, frames + 1):
        if stage.done:
            break
        yield max(1 / fps, min(0.5, frames / fps / max(longest, 1)))  # a few sweeps are shown slowly
        for subject in stage.subjects:
            share = (frame / frames) ** 2.5
            if isinstance(subject, LearningSubject):
                _train_to(subject, share, wander=7 * frame % 11)
            elif isinstance(subject, PlanningSubject) and not subject.done:
                numbers = sweeps[subject]
                due = max(frame, math.ceil(share * len(numbers)))
                subject.advance(numbers[due - 1] - subject.source.number)


def _visible_sweeps(planner: PlanningSubject) -> list[int]:
    """The numbers of the sweeps that change the picture, and of the last. Most sweeps only add digits."""
    numbers = []
    while not planner.done:
        before = planner.source
        planner.advance(1)
        sweep = planner.source
        improved = not np.array_equal(np.asarray(sweep.followed), np.asarray(before.followed))
        if improved or planner.done or sweep.residual > VISIBLE * magnitude(sweep.v):
            numbers.append(sweep.number)
    planner.reset()
    return numbers


def _train_to(learner: LearningSubject, share: float, wander: int) -> None:
    """Spend this share of the budget, and `wander` more steps so that the agent is seen mid-episode."""
    due = Budget(*(limit and int(share * limit) for limit in learner.budget))
    while due.share(learner.training.episodes, learner.training.steps) < 1:
        left = due.plus(-learner.training.episodes, -learner.training.steps)
        learner.advance(min(left.steps or STRIDE, STRIDE), left.episodes)
    learner.advance(wander)
    learner.advance(1)
