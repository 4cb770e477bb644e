"""The subjects that learn: our algorithms, and outside learners. Watching changes nothing that they learn."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.budget import Budget, checked_seed
from gridrl_agents.core.estimates import Estimates
from gridrl_agents.evaluation.outside import is_model, undisturbed
from gridrl_agents.planning import policy_value, solve
from gridrl_agents.rules import Algorithm
from gridrl_agents.training import Run, Training
from gridrl_agents.viewer.curve import BlockMeans
from gridrl_agents.viewer.envs import picture_of, private_copy
from gridrl_agents.viewer.inspector import change_card, changed_states, step_card, update_card
from gridrl_agents.viewer.outside import OutsideTraining, own_loop_error
from gridrl_agents.viewer.scene import Card
from gridrl_agents.viewer.subjects import Pose, Subject
from gridrl_agents.views.tables import Drawable, drawable_of, grid_of
from gridrl_envs import World

OPEN_ENDED_EPISODES = 10_000_000  # the limit if there is no budget, since each episode takes memory


class LearningSubject[SomeTraining: (Training, OutsideTraining)](Subject):
    env: gym.Env
    training: SomeTraining
    curve: BlockMeans
    gamma: float

    def __init__(self, name: str, env: gym.Env, agent: object, seed: int | None, budget: Budget) -> None:
        super().__init__(name, env)
        self.seed = seed
        self.budget = budget if budget.episodes is not None else budget._replace(episodes=OPEN_ENDED_EPISODES)
        self._start(agent)

    def _start(self, agent: object) -> None:
        env = private_copy(self.env)
        if self.draws_itself:
            env.reset(seed=checked_seed(self.seed))  # so that there is a picture before the first step
        self._begin_training(agent, env)
        self.curve = BlockMeans()
        self._truth: tuple[World, NDArray[np.float64]] | None = None
        self._drawn: tuple[int, Drawable] | None = None  # at a number of steps
        self._before: tuple[int, Estimates] | None = None  # likewise, just before a single step

    def _begin_training(self, agent: object, env: gym.Env) -> None:
        raise NotImplementedError

    def move_to(self, env: gym.Env) -> None:
        self.training.move_to(private_copy(env))
        self.env, self._drawn = env, None

    # ---- Learning ----

    @property
    def done(self) -> bool:
        return self.budget.share(self.training.episodes, self.training.steps) >= 1

    def advance(self, steps: int, episodes: int | None = None) -> None:
        if steps and not self.done:
            if steps == 1 and not self.draws_itself:
                self.remember_estimates()
            left = self.budget.plus(-self.training.episodes, -self.training.steps)
            self.training.advance(**left.within(Budget(episodes, steps))._asdict())

    def remember_estimates(self) -> None:
        """Call this before a step, so that the inspector sees all that it changes."""
        self._before = self.training.steps, copy.deepcopy(self.training.estimates)

    # ---- What is shown ----

    @property
    def clock(self) -> int:
        return self.training.steps

    @property
    def _phase(self) -> int:
        return grid_of(self.env).model.phase_at(self.clock)

    @property
    def world(self) -> World:
        return grid_of(self.env).phase(self._phase)

    def drawable(self) -> Drawable:
        if self._drawn is None or self._drawn[0] != self.clock:
            self._drawn = self.clock, drawable_of(self.training.estimates, self.world)
        return self._drawn[1]

    def picture(self) -> NDArray[np.uint8]:
        return picture_of(self.training.env)

    def extra(self, name: str) -> np.ndarray | None:
        if name == "visits":
            return np.asarray(self.training.visits.sum(axis=1))
        if name == "traces":
            traces = self.training.traces
            return traces if traces is None or traces.ndim == 1 else traces.max(axis=1)
        v = self.drawable().v
        is_relative = self.training.estimates.average_reward  # then only differences between values are true
        return None if v is None or is_relative else v - self._true_values()

    def _true_values(self) -> NDArray[np.float64]:
        if self._truth is None or self._truth[0] is not self.world:
            estimates, gamma, phase = self.training.estimates, self.gamma, self._phase
            if estimates.predicts:
                truth = policy_value(self.env, estimates.scored_policy, gamma=gamma, phase=phase)
            else:
                truth = solve(self.env, gamma=gamma, phase=phase).v
            self._truth = self.world, truth
        return self._truth[1]

    def pose(self) -> Pose | None:
        step, state = self.training.last_step, self.training.state
        if step is None:
            return int(self.world.model.start_states[0]), None
        return (step.next_s, step.a) if state is None or state == step.next_s else (state, None)

    def progress(self) -> str:
        return f"episode {self.training.episodes:,} · step {self.training.steps:,}"

    def inspect(self) -> tuple[Card | None, Sequence[int]]:
        self.curve.follow(self.training.returns)
        if self.draws_itself:
            return None, ()
        world, step, updates = self.world, self.training.last_step, self.training.updates
        if step is None or self._before is None or self._before[0] != self.clock - 1:
            changed = list({update.s for update in updates if update.new != update.old})
            return update_card(world, step, updates) if updates else step_card(world, step), changed
        before, now = self._before[1], self.training.estimates
        changed = changed_states(world, before, now)
        if changed and not updates:
            return change_card(world, step, before, now, len(changed)), changed
        return update_card(world, step, updates), changed


class TrainingSubject(LearningSubject[Training]):
    """One of our algorithms, or a user's subclass."""

    def _begin_training(self, agent: object, env: gym.Env) -> None:
        assert isinstance(agent, Algorithm)
        compiled = False if self.draws_itself else None  # the compiled loop would leave the env standing
        self.source = self.training = Training(agent, env, self.seed, watch=True, compiled=compiled)
        self.gamma = self.training.engine.gamma

    def reset(self) -> None:
        self._start(self.training.agent)

    def progress(self) -> str:
        words = [super().progress()]
        for name, letter in (("epsilon", "ε"), ("alpha", "\N{GREEK SMALL LETTER ALPHA}")):
            if (value := self.setting(name)) is not None:
                words.append(f"{letter} {value:.2g}")
        return " · ".join(words)

    def setting(self, name: str) -> float | None:
        """Alpha or epsilon as it is now, or None if the algorithm goes without."""
        agent = self.training.agent
        unused = name == "epsilon" and (
            agent._given_policy() is not None
            or agent._has_own_policy
            or getattr(agent, "temperature", None) is not None
        )
        if unused or getattr(agent, name, None) is None:
            return None
        return float(self.training.table(name))

    def result(self) -> Run:
        return self.training.snapshot()


class OutsideSubject(LearningSubject[OutsideTraining]):
    """A learner with `act` and `learn`, or a class or a function that makes one."""

    def _begin_training(self, agent: object, env: gym.Env) -> None:
        if is_model(agent) and not isinstance(agent, type):
            raise own_loop_error(agent)
        self._untrained = None
        with suppress(TypeError):  # one that cannot be copied cannot be made to forget
            self._untrained = copy.deepcopy(agent, {id(self.env): self.env})
        self.training = OutsideTraining(agent, env, checked_seed(self.seed))
        self.source, self.gamma = self.training.learner, self.training.task.gamma

    def reset(self) -> None:
        if self._untrained is not None:
            self._start(self._untrained)

    @contextmanager
    def actor(self) -> Iterator[object]:
        with undisturbed(self.source, self.training.env) as asked:
            yield asked
