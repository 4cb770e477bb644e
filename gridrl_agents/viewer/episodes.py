"""An episode of a policy to show, played on an env of its own so that the learner is left alone."""

import io
import pickle
from dataclasses import dataclass, field, replace

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gridrl_agents.core.budget import NEVER, checked_seed
from gridrl_agents.core.task import Task, checked_env
from gridrl_agents.evaluation.policy import Policy, TablePolicy, as_policy
from gridrl_agents.evaluation.rollout import rollout
from gridrl_agents.viewer.envs import picture_of, state_of
from gridrl_agents.viewer.inspector import number_text
from gridrl_agents.viewer.subjects import Pose, Subject
from gridrl_envs.render.renderer import png_of

LOOP_STEPS = 8  # steps shown of a policy that has begun to go round in circles


@dataclass
class Episode:
    """On a grid it has a pose for each moment, and on an env that draws itself a picture."""

    is_stochastic: bool
    totals: list[float] = field(default_factory=lambda: [0.0])  # the return so far
    poses: list[Pose] = field(default_factory=list)
    pictures: list[bytes] = field(default_factory=list)  # compressed, since there may be a thousand
    ending: str = ""

    def moment(self, steps: float) -> int:
        return min(int(steps), len(self.totals) - 1)

    def line(self, moment: int) -> str:
        kind = "sampled" if self.is_stochastic else "greedy"
        ending = self.ending if moment == len(self.totals) - 1 else ""
        return f"{kind} · step {moment:,} · return {number_text(self.totals[moment])}{ending}"

    def picture(self, moment: int) -> NDArray[np.uint8]:
        return np.asarray(Image.open(io.BytesIO(self.pictures[moment])))

    def add_picture(self, picture: NDArray[np.uint8]) -> None:
        self.pictures.append(png_of(picture, compress_level=1))


def greedy_episode(subject: Subject, seed: int | None) -> Episode:
    """One episode, slips and all, cut short if it gets nowhere. A stochastic policy draws its actions."""
    task, seed = Task.of(subject.spare_env()), checked_seed(seed)
    if subject.draws_itself:
        with subject.actor() as actor:
            return _played(as_policy(actor, task, seed), subject, task, seed)
    # The table that is drawn is followed, whatever form the env's observations have.
    by_state = replace(task, observation_space=gym.spaces.Discrete(task.n_states), observation=None)
    return _played(as_policy(subject.policy(), by_state, seed), subject, task, seed)


def _played(policy: Policy, subject: Subject, task: Task, seed: int) -> Episode:
    table = policy.table() if isinstance(policy, TablePolicy) else np.zeros(0)
    episode, env = Episode(table.ndim == 2 and bool((table.max(axis=1) < 1).any())), checked_env(task.env)
    is_certain = not episode.is_stochastic and task.model is not None and task.model.n_ways == 1
    seen: set[int] = set()

    def act(observation: object, info: dict) -> object:
        if subject.draws_itself:
            seen.add(hash(pickle.dumps(observation)))
            episode.add_picture(picture_of(env))
            return policy.act(observation, info)
        seen.add(state := state_of(task, observation))
        episode.poses.append((state, action := int(policy.act(state, info))))
        return action

    steps = rollout(act, env, seed, task.step_limit if subject.draws_itself else NEVER, subject.clock)
    most, terminated, truncated = 1, False, False
    while not (terminated or truncated) and len(episode.totals) <= most:
        _, _, reward, last, terminated, truncated, _ = next(steps)
        episode.totals.append(episode.totals[-1] + float(reward))
        most = len(seen) + LOOP_STEPS if is_certain else 200 + 10 * len(seen)
    if subject.draws_itself:
        episode.add_picture(picture_of(env))
    else:
        episode.poses.append((state_of(task, last), None))
    if not terminated and (subject.draws_itself or not subject.world.continuing):
        episode.ending = " · time is up" if truncated else " · does not finish"
    return episode
