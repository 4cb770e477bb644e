"""Recording what a policy does."""

import warnings
from array import array
from collections.abc import Iterator
from contextlib import closing

import gymnasium as gym
import numpy as np

from gridrl_agents.core.budget import NEVER, Budget, Progress, checked_seed, supervise
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.experience.cells import COLUMNS, MAX_ROWS
from gridrl_agents.evaluation.experience.transitions import Experience
from gridrl_agents.evaluation.policy import TablePolicy, as_policy
from gridrl_agents.evaluation.rollout import Transition, clock_of, rollout
from gridrl_agents.evaluation.simulation import Chunk, can_simulate, simulate
from gridrl_envs.models import HandedOver

REPORT_EVERY = 100  # steps


class CollectInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped the recording. `experience` holds the transitions so far."""

    def __init__(self, experience: Experience) -> None:
        super().__init__(f"stopped after {len(experience):,} steps; this exception's .experience holds them")
        self.experience = experience


def collect(
    policy: object,
    env: gym.Env,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = 0,
    progress: Progress | None = None,
) -> Experience:
    """Record `policy` acting for `episodes` or `steps`; given both, until the first is reached.

    `policy` is "uniform" or anything that `evaluate` takes. A Run acts greedily; pass `run.probabilities` to
    have it explore. Without `steps`, an episode is bounded as in `evaluate`. `progress` is as in `train`.
    Ctrl-C raises a KeyboardInterrupt whose `experience` holds the transitions so far.
    """
    budget, task, seed = Budget.checked(episodes, steps), Task.of(env), checked_seed(seed)
    if min(size for size in budget if size is not None) > MAX_ROWS:
        raise ValueError(f"experience holds at most {MAX_ROWS:,} transitions; ask for fewer")
    player, clock = as_policy(policy, task, seed, exploring=True), clock_of(policy)
    limit = task.step_limit if steps is None else NEVER
    most = min((budget.episodes or 0) * limit if budget.steps is None else budget.steps, MAX_ROWS)
    capped = Budget(budget.episodes, most)
    if isinstance(player, TablePolicy) and can_simulate(player, task):
        chunks = simulate(player, task, seed, capped, limit, clock)
        experience, is_finished = _from_chunks(chunks, most, progress)
    else:
        with closing(rollout(player.act, env, seed, limit, clock)) as played:
            experience, is_finished = _from_steps(played, task, capped, progress)
    if not is_finished:
        raise CollectInterrupted(experience)
    ends = experience.terminated, experience.truncated
    if len(experience) == MAX_ROWS and budget.share(np.logical_or(*ends).sum(), MAX_ROWS) < 1:
        warnings.warn(f"stopped at the limit of {MAX_ROWS:,} transitions", stacklevel=2)
    return experience


def _from_chunks(chunks: Iterator[Chunk], most: int, progress: Progress | None) -> tuple[Experience, bool]:
    """The experience, and whether the work was finished."""
    # Rows that are never written take no memory.
    columns: list[np.ndarray] = [np.empty(most, dtype) for dtype in COLUMNS.values()]
    count = 0

    def work() -> Iterator[float]:
        nonlocal count
        for chunk in chunks:
            rows = slice(count, count := count + len(chunk.steps[0]))
            for column, part in zip(columns, chunk.steps, strict=True):
                column[rows] = part
            yield chunk.share

    is_finished = supervise(work(), progress)
    kept = (column.view(HandedOver) if count == most else column[:count] for column in columns)
    return Experience(*kept), is_finished


def _from_steps(
    played: Iterator[Transition], task: Task, budget: Budget, progress: Progress | None
) -> tuple[Experience, bool]:
    state, action, rows = task.observations.number, task.actions.number, array("d")

    def work() -> Iterator[float]:
        count = ended = 0
        while ended != budget.episodes and count != budget.steps:
            if count % REPORT_EVERY == 1:
                yield budget.share(ended, count)
            observation, taken, reward, next_observation, terminated, truncated, _ = next(played)
            rows.extend(
                (state(observation), action(taken), reward, state(next_observation), terminated, truncated)
            )
            count, ended = count + 1, ended + bool(terminated or truncated)

    is_finished = supervise(work(), progress)
    return Experience(*np.asarray(rows).reshape(-1, 6).T), is_finished
