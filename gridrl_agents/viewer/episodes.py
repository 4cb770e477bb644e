"""An episode of a policy to show, played on an env of its own so that the learner is left alone."""

from dataclasses import replace
from typing import NamedTuple

import gymnasium as gym

from gridrl_agents.core.budget import checked_seed
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.policy import as_policy
from gridrl_agents.evaluation.rollout import clock_of, rollout
from gridrl_agents.viewer.inspector import figure
from gridrl_agents.viewer.subjects import Pose, Subject, state_of

LOOP_STEPS = 8  # steps shown of a policy that has begun to go round in circles


class Episode(NamedTuple):
    poses: list[Pose]
    totals: list[float]  # the return so far, at each pose
    kind: str  # of policy
    ending: str

    def at(self, index: int) -> tuple[Pose, str]:
        """The pose after this many steps, and a line about it."""
        index = min(index, len(self.poses) - 1)
        ending = self.ending if index == len(self.poses) - 1 else ""
        line = f"{self.kind} · step {index:,} · return {figure(self.totals[index])}{ending}"
        return self.poses[index], line


def greedy_episode(subject: Subject, seed: int | None) -> Episode:
    """One episode, slips and all, cut short if it gets nowhere. A stochastic policy draws its actions."""
    table, env, seed = subject.policy(), subject.spare_env(), checked_seed(seed)
    task = Task.of(env)
    by_state = replace(task, observation_space=gym.spaces.Discrete(task.n_states), observation=None)
    policy, is_stochastic = (
        as_policy(table, by_state, seed),
        table.ndim == 2 and (table.max(axis=1) < 1).any(),
    )
    is_certain = not is_stochastic and task.model is not None and task.model.n_ways == 1
    poses: list[Pose] = []
    totals, seen = [0.0], set()

    def act(observation: object, info: dict) -> int:
        state = state_of(task, observation)
        seen.add(state)
        poses.append((state, action := int(policy.act(state, info))))
        return action

    for _, _, reward, last, terminated, truncated, _ in rollout(
        act, env, seed, clock=clock_of(subject.source)
    ):
        totals.append(totals[-1] + float(reward))
        most = len(seen) + LOOP_STEPS if is_certain else 200 + 10 * len(seen)
        if terminated or truncated or len(poses) > most:
            poses.append((state_of(task, last), None))
            break
    ending = " · time is up" if truncated else " · does not finish"
    finished = terminated or subject.world.continuing
    return Episode(poses, totals, "sampled" if is_stochastic else "greedy", "" if finished else ending)
