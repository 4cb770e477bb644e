"""Recording what a policy does."""

import warnings
from array import array
from collections.abc import Iterator
from contextlib import closing

import gymnasium as gym
import numpy as np

from gridrl_agents.core.budget import NEVER, Budget, Progress, checked_seed, supervise
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.experience.cells import MAX_ROWS
from gridrl_agents.evaluation.experience.transitions import Experience
from gridrl_agents.evaluation.policy import as_policy
from gridrl_agents.evaluation.rollout import clock_of, rollout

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
    state, action, rows = task.observations.number, task.actions.number, array("d")
    act = as_policy(policy, task, seed, exploring=True).act
    played = rollout(act, env, seed, task.step_limit if steps is None else NEVER, clock_of(policy))

    def work() -> Iterator[float]:
        count = ended = 0
        while ended != budget.episodes and count != budget.steps:
            if count == MAX_ROWS:
                warnings.warn(f"stopped at the limit of {MAX_ROWS:,} transitions", stacklevel=4)
                return
            if count % REPORT_EVERY == 1:
                yield budget.share(ended, count)
            observation, taken, reward, next_observation, terminated, truncated, _ = next(played)
            rows.extend(
                (state(observation), action(taken), reward, state(next_observation), terminated, truncated)
            )
            count, ended = count + 1, ended + bool(terminated or truncated)

    with closing(played):
        is_finished = supervise(work(), progress)
    experience = Experience(*np.asarray(rows).reshape(-1, 6).T)
    if not is_finished:
        raise CollectInterrupted(experience)
    return experience
