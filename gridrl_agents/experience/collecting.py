"""Recording what a policy does."""

import warnings
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from gridrl_agents.core.spaces import Numbering
from gridrl_agents.experience.cells import MAX_ROWS
from gridrl_agents.experience.transitions import Experience
from gridrl_agents.training.evaluation import actor, first_reset, step_limit
from gridrl_agents.training.runs import checked_seed
from gridrl_agents.training.session import checked_budget
from gridrl_agents.training.task import checked_env, observations_of
from gridrl_agents.training.train import deferred_interrupt

REPORT_EVERY = 1000  # steps


class CollectInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped the recording. `experience` holds the transitions so far."""

    def __init__(self, experience: Experience) -> None:
        super().__init__(f"stopped after {len(experience):,} steps; this exception's .experience holds them")
        self.experience = experience


def collect(
    policy: Any,
    env: Any,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = 0,
    progress: Callable[[float], Any] | None = None,
) -> Experience:
    """Record `policy` acting for `episodes` or `steps`; given both, until the first is reached.

    `policy` is "uniform" or anything that `evaluate` takes. A Run acts greedily; pass `run.probabilities` to
    have it explore. Without `steps`, an episode is bounded as in `evaluate`. `progress` is as in `train`.
    Ctrl-C raises a KeyboardInterrupt whose `experience` holds the transitions so far.
    """
    (episodes, steps), seed = checked_budget(episodes, steps), checked_seed(seed)
    if min(size for size in (episodes, steps) if size is not None) > MAX_ROWS:
        raise ValueError(f"experience holds at most {MAX_ROWS:,} transitions; ask for fewer")
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function, not {progress!r:.60}")
    state_number, act = observations_of(checked_env(env)).number, actor(policy, env, seed)
    action_number, limit = Numbering(env.action_space, "action").number, step_limit(env)

    rows, count, ended, t = array("d"), 0, 0, 0
    with deferred_interrupt() as interrupts:
        while count != steps and ended != episodes and not interrupts:
            if count == MAX_ROWS:
                warnings.warn(f"stopped at the limit of {MAX_ROWS:,} transitions", stacklevel=2)
                break
            if progress and count % REPORT_EVERY == 0:
                progress(max(count / (steps or MAX_ROWS), ended / (episodes or MAX_ROWS)))
            if t == 0:
                observation, info = env.reset() if count else first_reset(env, seed, policy)
                s = state_number(observation)
            action = act(observation, info)
            a = action_number(action)
            observation, reward, terminated, truncated, info = env.step(action)
            count, t, next_s = count + 1, t + 1, state_number(observation)
            truncated = truncated or (steps is None and t >= limit)
            rows.extend((s, a, float(reward), next_s, bool(terminated), bool(truncated)))
            s = next_s
            if terminated or truncated:
                ended, t = ended + 1, 0
        experience = Experience(*np.asarray(rows).reshape(-1, 6).T)
    if interrupts:
        raise CollectInterrupted(experience)
    return experience
