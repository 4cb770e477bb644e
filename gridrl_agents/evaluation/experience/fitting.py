"""Learning from recorded experience."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.budget import MOST_EPISODES, Budget, Progress, checked_seed, supervise
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.experience.transitions import Experience
from gridrl_agents.rules import Agent, Algorithm
from gridrl_agents.training import Interrupted, Run
from gridrl_agents.training.engine import Engine, RecordedDriver
from gridrl_agents.training.run import check_resume
from gridrl_envs import checks


def fit(
    agent: Algorithm,
    experience: Experience,
    env: gym.Env,
    *,
    passes: int = 1,
    shuffle: bool = False,
    seed: int | None = 0,
    debug: bool = False,
    masks: bool = True,
    progress: Progress | None = None,
    resume: Run | None = None,
) -> Run:
    """Let `agent` learn from the transitions in order, as if it had made them, `passes` times over.

    `env` gives the spaces, the discount and the legal actions; no step is taken in it. The run's `returns`
    are those of the recorded episodes. Nothing is known of an action that was never tried, so the policy
    and the targets choose among those that were, in any state where one was. The other arguments are
    `train`'s, and:

    shuffle: replay the episodes in a new random order in each pass.
    resume: go on from this run's tables.
    """
    if not isinstance(experience, Experience):
        raise TypeError(f"experience must be an Experience, as from Experience.load, not {experience!r:.60}")
    check_resume(resume)
    if not len(experience):
        raise ValueError("the experience has no transitions")
    passes = checks.integer("passes", passes, 1, MOST_EPISODES // experience.episodes)
    task, seed, debug = Task.of(env, masks), checked_seed(seed), checks.flag("debug", debug)
    engine = Engine(agent, task, [seed], debug=debug, resumable=True, replaying=True)
    _check_agent(agent)
    _check_rows(experience, engine)
    if masks and task.model is None and _gives_masks(env, seed):
        raise ValueError(
            "this env masks actions, and neither it nor the experience has a table of its masks; "
            "pass masks=False to take every action as legal"
        )
    if resume is not None:
        resume.continue_in(engine)
    _check_same_map(engine, len(experience), passes)
    legal = engine.mask
    if isinstance(agent, Agent):
        _keep_to_tried_actions(engine, experience)
    generator = np.random.default_rng(seed) if checks.flag("shuffle", shuffle) else None
    driver = RecordedDriver(engine, experience.columns, experience.starts, generator)
    driver.restore(None)
    budget, first_step = Budget(steps=passes * len(experience)), engine.steps

    def work() -> Iterator[float]:
        with engine.explaining_errors():
            for _ in driver.chunks(budget.plus(0, first_step), patient=True):
                engine.glance_for_divergence()
                yield budget.share(0, engine.steps - first_step)

    is_finished = supervise(work(), progress, debug=debug)
    run = Run.of(engine, None, "debug=True interprets" if debug else engine.obstacle, copy=False)
    run = dataclasses.replace(run, mask=legal)  # training on from here may try any legal action
    if not is_finished:
        raise Interrupted(run)
    return run


def _gives_masks(env: gym.Env, seed: int) -> bool:
    """An env that only holds the spaces has no `reset` to ask."""
    with suppress(NotImplementedError):
        start = env.reset(seed=seed)
        return isinstance(start, tuple) and "action_mask" in start[1]
    return False


def _keep_to_tried_actions(engine: Engine, experience: Experience) -> None:
    tried = engine.agents["_was_tried"][0].copy()
    tried[experience.s, experience.a] = True
    choices = (tried | ~tried.any(axis=1, keepdims=True)) & (True if engine.mask is None else engine.mask)
    if not choices.all():
        engine.use_mask(choices)


def _check_agent(agent: Algorithm) -> None:
    if agent.on_policy is True:
        raise ValueError(
            f"{type(agent).__name__} is on-policy: its targets follow the actions that come next, so from a "
            "record it would learn the values of whatever acted, and not of its own policy. "
            "For recorded experience use QLearning, ExpectedSarsa, TreeBackup or DynaQ"
        )
    agent._refuse_recorded_steps()


def _check_same_map(engine: Engine, rows: int, passes: int) -> None:
    """A run is scored and drawn on the map that its count of steps has reached, and each pass counts."""
    model = engine.task.model
    if model and model.phase_at(engine.steps + rows) != model.phase_at(engine.steps + passes * rows):
        raise ValueError(
            f"this env's map changes, and {passes:,} passes would end on a later map than one pass does. "
            "Fit on the map that you mean, as in gridrl_envs.make(env.unwrapped.world.phase(0))"
        )


def _check_rows(experience: Experience, engine: Engine) -> None:
    """Compiled code checks no index, so every row is checked here."""
    task, s, a = engine.task, experience.s, experience.a

    def refuse(wrong: NDArray[np.bool_], why: str) -> None:
        if wrong.any():
            row = wrong.argmax()
            cells = f"s={s[row]}, a={a[row]}, next_s={experience.next_s[row]}"
            raise ValueError(f"transition {row + 1:,} ({cells}): {why}")

    outside = (s >= task.n_states) | (experience.next_s >= task.n_states)
    refuse(outside, f"this env's states are 0 to {task.n_states - 1}")
    refuse(a >= task.n_actions, f"this env's actions are 0 to {task.n_actions - 1}")
    if task.model is not None and task.mask is not None:
        if task.model.changes:
            raise ValueError("experience cannot be fitted on an env whose legal actions change")
        refuse(~task.mask[s, a], "the action is illegal in that state; masks=False allows it")
        stuck = (task.mask.sum(axis=1) == 0)[experience.next_s] & ~experience.terminated
        refuse(stuck, "no action is legal in the next state, so the episode must terminate")
    if engine.given is not None:
        refuse(engine.given[s, a] == 0, "the agent's given policy never takes that action there")
