"""Learning from recorded experience."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.algorithms import (
    Algorithm,
    MonteCarlo,
    NStepSarsa,
    OffPolicyMonteCarlo,
    Sarsa,
    SarsaLambda,
)
from gridrl_agents.compiler import Store
from gridrl_agents.experience.transitions import Experience
from gridrl_agents.training import loop
from gridrl_agents.training.drivers import Driver
from gridrl_agents.training.origin import Origin
from gridrl_agents.training.run import Run
from gridrl_agents.training.runs import Runs, checked_seed
from gridrl_agents.training.session import MOST_EPISODES
from gridrl_agents.training.task import Task
from gridrl_agents.training.train import Interrupted, deferred_interrupt
from gridrl_envs import checks

ON_POLICY = (Sarsa, NStepSarsa, SarsaLambda, MonteCarlo)


def fit(
    agent: Algorithm,
    experience: Experience,
    env: Any,
    *,
    passes: int = 1,
    shuffle: bool = False,
    seed: int | None = 0,
    debug: bool = False,
    masks: bool = True,
    progress: Callable[[float], Any] | None = None,
    resume: Run | None = None,
) -> Run:
    """Let `agent` learn from the transitions in order, as if it had made them, `passes` times over.

    `env` gives the spaces, the discount and the legal actions; no step is taken in it. The run's `returns`
    are those of the recorded episodes. The other arguments are `train`'s, and:

    shuffle: replay the episodes in a new random order in each pass.
    resume: go on from this run's tables.
    """
    if not isinstance(experience, Experience):
        raise TypeError(f"experience must be an Experience, as from Experience.load, not {experience!r:.60}")
    if not len(experience):
        raise ValueError("the experience has no transitions")
    passes = checks.integer("passes", passes, 1, MOST_EPISODES // experience.episodes)
    task, seed = Task.of(env, masks), checked_seed(seed)
    runs, origin = Runs(agent, task, [seed], debug=checks.flag("debug", debug)), Origin.of(env, task)
    _check_agent(agent)
    _check_rows(experience, runs)
    if masks and task.model is None and "action_mask" in env.reset(seed=seed)[1]:
        raise ValueError(
            "this env masks actions, and neither it nor the experience has a table of its masks; "
            "pass masks=False to take every action as legal"
        )
    if resume is not None:
        resume.origin.refuse_other(origin)
        resume.restore_into(runs)

    def result() -> Run:
        runs.refuse_divergence()
        return Run.of(runs, 0, origin, None, compiled=not (runs.debug or runs.obstacle), copy=False)

    replay, first_step = Replay(runs, experience), runs.agents["steps"].item(0)
    generator = np.random.default_rng(seed) if checks.flag("shuffle", shuffle) else None
    with deferred_interrupt(enabled=not debug) as interrupts, runs.explaining_errors():
        for _ in range(passes):
            if generator:
                replay.shuffle(generator)
            for _ in replay.one_pass():
                runs.refuse_divergence(now=False)
                if progress:
                    progress((runs.agents["steps"].item(0) - first_step) / (passes * len(experience)))
                if interrupts:
                    raise Interrupted(result())
    return result()


class Replay(Driver):
    """Feeds recorded rows to one run, in chunks of a few hundredths of a second."""

    work = 64

    def __init__(self, runs: Runs, experience: Experience) -> None:
        super().__init__(runs)
        self.starts, self.count = experience.starts, len(experience)
        self.lengths = np.diff(self.starts, append=self.count)
        # Every episode is closed, so that none can run into another when their order changes.
        truncated = np.zeros(self.count, bool)
        truncated[self.starts + self.lengths - 1] = True
        self.columns = experience.columns | {"truncated": truncated}
        self.rows = Store(loop.Transitions(), 1)
        for name, column in self.columns.items():
            self.rows.attach(name, column)

    def shuffle(self, generator: np.random.Generator) -> None:
        order = generator.permutation(len(self.starts))
        lengths = self.lengths[order]
        rows = np.arange(self.count) + np.repeat(self.starts[order] - (np.cumsum(lengths) - lengths), lengths)
        for name, column in self.columns.items():
            self.rows.attach(name, column[rows])

    def one_pass(self) -> Iterator[None]:
        observe_rows, row = self.runs.program(loop.observe_rows, self.runs.progress, self.rows), 0
        while row < self.count:
            began = time.perf_counter()
            row = observe_rows(row, min(row + self.work, self.count))
            if row < self.count:
                self._keep_pace(began, 0)
            yield


def _check_agent(agent: Algorithm) -> None:
    name = type(agent).__name__
    if isinstance(agent, ON_POLICY):
        raise ValueError(
            f"{name} is on-policy: its targets follow the actions that come next, so from a record it would "
            "learn the values of whatever acted, and not of its own policy. "
            "For recorded experience use QLearning, ExpectedSarsa, TreeBackup or DynaQ"
        )
    if isinstance(agent, OffPolicyMonteCarlo) and agent.behaviour is None:
        raise ValueError(f'{name} must be told the policy that was recorded, as in behaviour="uniform"')


def _check_rows(experience: Experience, runs: Runs) -> None:
    """Compiled code checks no index, so every row is checked here."""
    task, s, a = runs.task, experience.s, experience.a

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
    if runs.agent.given_policy() is not None:
        refuse(runs.agents["guide"][s, a] == 0, "the agent's given policy never takes that action there")
