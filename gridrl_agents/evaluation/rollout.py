"""Playing a policy in an env, and `evaluate`, which adds up what it earns."""

import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.budget import MOST_EPISODES, NEVER, Budget, Progress, checked_seed
from gridrl_agents.core.task import Task, checked_reset, wrong_answer
from gridrl_agents.evaluation.outside import Asking
from gridrl_agents.evaluation.policy import TablePolicy, as_policy
from gridrl_agents.evaluation.simulation import Chunk, can_simulate, simulate
from gridrl_agents.planning.solution import Solution
from gridrl_agents.training import LiveRun, Run
from gridrl_envs import ModelEnv, checks

# The observation, action, reward, next observation, terminated, truncated and next info.
Transition = tuple[Any, Any, float, Any, bool, bool, dict]


def rollout(
    act: Asking, env: gym.Env, seed: int | None, limit: int = NEVER, clock: int | None = None
) -> Generator[Transition]:
    """The steps of one episode after another, until the generator is closed.

    An episode is truncated after `limit` steps. Given a `clock`, a map that changes is held as it stands
    after that many steps.
    """
    inner, holding = env.unwrapped, ExitStack()
    if isinstance(inner, ModelEnv) and inner.model.changes:
        if clock is not None:
            holding.enter_context(inner.held(clock))
        elif seed is not None:
            inner.set_state(inner.get_state()._replace(clock=0))
    with holding:
        (observation, info), t = checked_reset(env, seed), 0
        while True:
            action, t = act(observation, info), t + 1
            outcome: tuple = env.step(action)
            try:
                next_observation, reward, terminated, truncated, info = outcome
            except TypeError, ValueError:
                raise TypeError(wrong_answer("step", outcome)) from None
            truncated = truncated or t >= limit
            yield observation, action, reward, next_observation, terminated, truncated, info
            observation = next_observation
            if terminated or truncated:
                (observation, info), t = env.reset(), 0


def clock_of(policy: object, task: Task | None = None) -> int | None:
    """The step at which to hold a changing map: where a run ended, or where a solution's map begins."""
    if isinstance(policy, Solution) and task and task.own_model:
        phase_starts = [0, *(at for at, _ in task.own_model.changes)]
        return phase_starts[min(policy.problem.phase, len(phase_starts) - 1)]
    return policy.steps if isinstance(policy, Run | LiveRun) else None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The episodes that `evaluate` played."""

    returns: NDArray[np.float64]  # undiscounted, one for each episode
    lengths: NDArray[np.int64]
    cut_off: NDArray[np.bool_]  # the episode was stopped before it terminated

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    def __repr__(self) -> str:
        episodes = f"{len(self.returns):,} episodes, {self.cut_off.sum():,} cut off"
        return f"<Evaluation: mean return {self.mean:.6g} over {episodes}>"


def evaluate(
    policy: object,
    env: gym.Env,
    episodes: int = 100,
    seed: int | None = 0,
    *,
    max_steps: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Play episodes with no learning and no exploration. A stochastic policy draws its actions.

    `policy` is a Run, a table of actions or probabilities, a function of the observation, or anything with
    `predict` or `act`. An episode stops at the env's time limit or at `max_steps`. If there is neither, the
    limit is 1,000 steps or ten for each state, whichever is more. A map that changes is held still.
    """
    task, seed = Task.of(env), checked_seed(seed)
    episodes = checks.integer("episodes", episodes, 1, MOST_EPISODES)
    limit = task.step_limit if max_steps is None else checks.integer("max_steps", max_steps, 1)
    player, clock = as_policy(policy, task, seed), clock_of(policy, task) or 0
    result = Evaluation(np.zeros(episodes), np.zeros(episodes, np.int64), np.zeros(episodes, bool))
    if isinstance(player, TablePolicy) and can_simulate(player, task):
        work = _note_chunks(simulate(player, task, seed, Budget(episodes), limit, clock), result)
    else:
        work = _note_steps(rollout(player.act, env, seed, limit, clock), result)
    with closing(work):
        for done in work:
            if progress:
                progress(done / episodes)
    return result


def _note_chunks(chunks: Iterator[Chunk], result: Evaluation) -> Generator[int]:
    """Fill in the result, yielding the count of episodes so far."""
    done = 0
    for chunk in chunks:
        rows = slice(done, done := done + len(chunk.episodes[0]))
        result.returns[rows], result.lengths[rows], result.cut_off[rows] = chunk.episodes
        yield done


def _note_steps(steps: Generator[Transition], result: Evaluation) -> Generator[int]:
    with closing(steps):
        for episode in range(len(result.returns)):
            total, length, terminated, truncated = 0.0, 0, False, False
            while not (terminated or truncated):
                _, _, reward, _, terminated, truncated, _ = next(steps)
                total, length = total + float(reward), length + 1
            if not math.isfinite(total):
                raise ValueError(f"the env gave a reward that is NaN or infinite in episode {episode + 1}")
            result.returns[episode], result.lengths[episode] = total, length
            result.cut_off[episode] = not terminated
            yield episode + 1
