"""The compiled loop: the pieces of loop.py around a Model, with no Python between one step and the next."""

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.compiler import Store
from gridrl_agents.compiler.native import check_in, check_out
from gridrl_agents.core.prefetching import prefetch
from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import table, variable
from gridrl_agents.training.engine.loop import (
    Progress,
    begin_episode,
    decide,
    exploring_start,
    learn_from_step,
    may_begin_episode,
    may_step,
)
from gridrl_envs import Model, sampling

CACHED_OUTCOMES = 20_000  # up to about this many stay in a core's own cache


class Simulator:
    """An env's `reset` and `step`, read from its Model with the draws that the env itself would make."""

    n_actions = 0
    several = False  # there is more than one run, so they can take turns
    n_ways = 0  # the outcomes of each action, if all have the same odds and no noise
    is_large = False  # its `n_ways` outcomes for each pair do not all fit in the nearest cache

    stream = variable(np.uint64(0))
    offsets = table("outcomes", dtype="uint32", given=True)  # unsigned, so that no index can wrap around
    next_state = table("outcomes", dtype="uint32", given=True)
    cumulative = table("outcomes", given=True)
    reward = table("outcomes", given=True)
    noise = table("outcomes", given=True)
    terminated = table("outcomes", dtype=bool, given=True)
    start_states = table("starts", dtype="uint32", given=True)
    start_cumulative = table("starts", given=True)
    start_choices = table("starts", dtype="uint32", given=True)

    def random(self) -> float:
        self.stream = sampling.advance(self.stream)
        return sampling.uniform(self.stream)

    def reset(self) -> int:
        count = len(self.start_states)
        start = sampling.pick(self.start_cumulative, 0, count, self.random()) if count > 1 else 0
        return int(self.start_states[start])

    def step(self, s: int, a: int) -> tuple[int, float, bool]:
        pair = s * self.n_actions + a
        if self.n_ways:  # the first pair's odds serve for all, so the draw need not wait for the action
            outcome = pair * self.n_ways + self.pick(0, self.n_ways)
        else:
            outcome = self.pick(int(self.offsets[pair]), int(self.offsets[pair + 1]))
        reward = self.reward[outcome]
        if not self.n_ways and len(self.noise) and self.noise[outcome] > 0:
            reward += self.noise[outcome] * sampling.normal(self.random(), self.random())
        next_s = int(self.next_state[outcome])
        if self.is_large:  # the next outcomes can be on their way while the agent chooses
            width = self.n_actions * self.n_ways
            middle = next_s * width + width // 2
            prefetch(self.next_state, middle)
            prefetch(self.reward, middle)
        return next_s, reward, self.terminated[outcome]

    def pick(self, first: int, end: int) -> int:
        return sampling.pick(self.cumulative, first, end, self.random()) if end - first > 1 else first


def simulators(model: Model, seeds: NDArray[np.uint64]) -> Store:
    """A Simulator for each seed. `load` must give them a phase of the model before they are used."""
    ways = {phase.n_ways for phase in model.phases}
    n_ways = ways.pop() if len(ways) == 1 else 0
    is_large = model.n_states * model.n_actions * n_ways > CACHED_OUTCOMES
    envs = Store(
        Simulator(),
        len(seeds),
        n_actions=model.n_actions,
        n_ways=n_ways,
        several=len(seeds) > 1,
        is_large=is_large,
    )
    envs["stream"] = sampling.new_stream(seeds, sampling.FOR_ENV)
    return envs


def load(envs: Store, phase: Model) -> None:
    """Put this phase of the model in force."""
    for name in ("offsets", "next_state", "start_states"):
        envs.attach(name, getattr(phase, name).view(np.uint32))
    for name in ("reward", "terminated", "start_cumulative"):
        envs.attach(name, getattr(phase, name))
    envs.attach("noise", np.zeros(0) if phase.noise is None else phase.noise)
    n_ways = envs.constants["n_ways"] if "n_ways" in envs.constants else envs["n_ways"].item(0)
    envs.attach("cumulative", phase.prob[:n_ways].cumsum() if n_ways else phase.cumulative)


def ready(agent: Algorithm, progress: Progress, env: Simulator) -> bool:
    """Begin an episode if none is under way. False if it is time to pause."""
    if not may_step(agent, progress):
        return False
    if progress.state < 0:
        if not may_begin_episode(agent, progress):
            return False
        if agent.exploring_starts:
            start = int(env.start_choices[exploring_start(agent, len(env.start_choices))])
        else:
            start = env.reset()
        begin_episode(agent, progress, start)
    return True


def take(agent: Algorithm, progress: Progress, env: Simulator, a: int) -> None:
    next_s, reward, terminated = env.step(progress.state, a)
    learn_from_step(agent, progress, a, reward, next_s, terminated, False)


def goes_on(agent: Algorithm, progress: Progress) -> bool:
    """Whether the episode has another step to take now."""
    return progress.state >= 0 and may_step(agent, progress)


def play(agent: Algorithm, progress: Progress, env: Simulator) -> None:
    """Train until it is time to pause. An episode has a loop of its own, so that its steps check less."""
    while ready(agent, progress, env):
        while True:
            take(agent, progress, env, decide(agent, progress))
            if not goes_on(agent, progress):
                break


def play_beside(
    agent: Algorithm,
    progress: Progress,
    env: Simulator,
    agents: Algorithm,
    progresses: Progress,
    envs: Simulator,
    run: int,
) -> None:
    """Take turns with another run until either must pause. The processor overlaps their steps."""
    other, its_progress, its_env = check_out(agents, run), check_out(progresses, run), check_out(envs, run)
    while ready(agent, progress, env) and ready(other, its_progress, its_env):
        while True:
            a, its_a = decide(agent, progress), decide(other, its_progress)
            take(agent, progress, env, a)
            take(other, its_progress, its_env, its_a)
            if not (goes_on(agent, progress) and goes_on(other, its_progress)):
                break
    check_in(agents, run, other)
    check_in(progresses, run, its_progress)
    check_in(envs, run, its_env)


def play_runs(
    agents: Algorithm, progresses: Progress, envs: Simulator, first: int, runs: int, work: int
) -> int:
    """Play the runs from `first` on, for `work` steps in all. Returns the first run that has more to do."""
    for run in range(first, runs):
        agent, progress, env = check_out(agents, run), check_out(progresses, run), check_out(envs, run)
        began, goal = agent.steps, progress.stop_steps
        progress.stop_steps = goal if goal < began + work else began + work  # `min` is slow to compile
        if envs.several and run + 1 < runs:
            play_beside(agent, progress, env, agents, progresses, envs, run + 1)
        play(agent, progress, env)
        work, progress.stop_steps = work - (agent.steps - began), goal
        check_in(agents, run, agent)
        check_in(progresses, run, progress)
        check_in(envs, run, env)
        if agent.steps < goal and agent.episodes < progress.stop_episodes and not progress.endless:
            return run
    return runs
