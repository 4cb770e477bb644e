"""A greedy episode to show, played on an env of its own so that the learner is left alone."""

from typing import NamedTuple

from gridrl_agents.viewer.inspector import figure
from gridrl_agents.viewer.subjects import Pose, Subject
from gridrl_agents.views.paths import follow
from gridrl_envs import ModelEnv

LOOP_STEPS = 8  # steps shown of a policy that has begun to go round in circles


class Episode(NamedTuple):
    poses: list[Pose]
    totals: list[float]  # the return so far, at each pose
    ending: str

    def at(self, index: int) -> tuple[Pose, str]:
        """The pose after this many steps, and a line about it."""
        index = min(index, len(self.poses) - 1)
        ending = self.ending if index == len(self.poses) - 1 else ""
        return self.poses[index], f"greedy · step {index:,} · return {figure(self.totals[index])}{ending}"


def greedy_episode(subject: Subject, seed: int | None) -> Episode:
    """One episode of the policy, slips and all. It is cut short if it gets nowhere."""
    tables, env = subject.tables(), subject.spare_env()
    world, policy, inner = tables.world, tables.policy, env.unwrapped
    assert policy is not None
    env.reset(seed=None if seed is None else int(seed))
    state = int(inner.s)
    planned = len(follow(world, policy, state))
    certain = isinstance(inner, ModelEnv) and inner.model.n_ways == 1
    most = planned + LOOP_STEPS if certain else 200 + 10 * planned
    poses: list[Pose] = []
    totals, terminated, truncated = [0.0], False, False
    while not (terminated or truncated) and len(poses) < most:
        poses.append((state, int(policy[state])))
        _, reward, terminated, truncated, _ = env.step(int(policy[state]))
        state = int(inner.s)
        totals.append(totals[-1] + reward)
    poses.append((state, None))
    ending = " · time is up" if truncated else " · does not finish"
    return Episode(poses, totals, "" if terminated or world.continuing else ending)
