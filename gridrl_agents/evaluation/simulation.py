"""Playing a table policy on a Model, with the training loop's Simulator in place of `reset` and `step`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gridrl_agents.compiler import NotCompilableError, Store, compiled, interpreted
from gridrl_agents.compiler.native import check_in, check_out
from gridrl_agents.core.budget import NEVER, Budget
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.policy import TablePolicy
from gridrl_agents.rules import table, variable
from gridrl_agents.training import Step
from gridrl_agents.training.engine.compiled_loop import Simulator, load, simulators
from gridrl_agents.training.engine.loop import BETWEEN_EPISODES
from gridrl_envs import Model, sampling
from gridrl_envs.envs import TabulatedEnv

EPISODE_COLUMNS = ("returns", "lengths", "cut_off")
INTERPRETED_CHUNK, COMPILED_CHUNK = 1 << 10, 1 << 14  # steps
WORTH_COMPILING = 100_000  # steps, which Python takes about as long to play as numba takes to compile

# The steps played in this process, for each form of the loop, so that many small calls also get it compiled.
_PLAYED: Counter[tuple] = Counter()


class Player:
    """A policy, the episode that it is in, and a record of its last chunk of steps."""

    n_actions = 0
    limit = NEVER  # the steps after which an episode is truncated
    size = COMPILED_CHUNK

    actions = table("states", dtype="uint32", given=True)  # empty if the policy draws its actions
    cumulative = table("pairs", given=True)  # the running sum of its chances in each state
    uniforms = table("steps", given=True)  # a random number for each step of the chunk

    state = variable(BETWEEN_EPISODES)
    t = variable(0)
    total = variable(0.0)
    ended = variable(0)  # episodes in the chunk

    s = table("size", dtype=int)
    a = table("size", dtype=int)
    reward = table("size")
    next_s = table("size", dtype=int)
    terminated = table("size", dtype=bool)
    truncated = table("size", dtype=bool)
    returns = table("size")
    lengths = table("size", dtype=int)
    cut_off = table("size", dtype=bool)

    def act(self, s: int, step: int) -> int:
        if len(self.actions):
            return int(self.actions[s])
        first, end = s * self.n_actions, (s + 1) * self.n_actions
        u = self.uniforms[step] * self.cumulative[end - 1]  # a mask may have taken some chances away
        return sampling.pick(self.cumulative, first, end, u) - first


def play(player: Player, env: Simulator, steps: int, episodes: int) -> int:
    """Play until either count is reached. Returns the steps taken."""
    s, t, total, i, ended = player.state, player.t, player.total, 0, 0
    while i < steps and ended < episodes:
        if s == BETWEEN_EPISODES:
            s = env.reset()
        a = player.act(s, i)
        next_s, reward, terminated = env.step(s, a)
        t, total = t + 1, total + reward
        truncated = t >= player.limit
        player.s[i], player.a[i], player.reward[i], player.next_s[i] = s, a, reward, next_s
        player.terminated[i], player.truncated[i] = terminated, truncated
        s, i = next_s, i + 1
        if terminated or truncated:
            player.returns[ended], player.lengths[ended], player.cut_off[ended] = total, t, not terminated
            s, t, total, ended = BETWEEN_EPISODES, 0, 0.0, ended + 1
    player.state, player.t, player.total, player.ended = s, t, total, ended
    return i


def play_chunk(players: Player, envs: Simulator, steps: int, episodes: int) -> int:
    player, env = check_out(players, 0), check_out(envs, 0)
    taken = play(player, env, steps, episodes)
    check_in(players, 0, player)
    check_in(envs, 0, env)
    return taken


class Chunk(NamedTuple):
    """Some steps, and the episodes that ended in them. The next chunk overwrites these arrays."""

    steps: list[np.ndarray]  # a column for each field of a Step
    episodes: list[np.ndarray]  # the EPISODE_COLUMNS
    share: float  # of the budget that is done


def can_simulate(policy: TablePolicy, task: Task) -> bool:
    """Whether the Model gives all that stepping the env would, random numbers included."""
    if task.own_model is None or task.env is None or task.why_stepped or task.observations.n != task.n_states:
        return False
    # An env from `tabulate` refuses an illegal action, and must get the chance to.
    return not isinstance(task.env.unwrapped, TabulatedEnv) or policy.keeps_to(task.mask)


def simulate(
    policy: TablePolicy, task: Task, seed: int, budget: Budget, limit: int, clock: int | None
) -> Iterator[Chunk]:
    """What `rollout` gives on our envs, in chunks, until the budget is used. The env is not touched."""
    model = task.need_model()
    player = Store(Player(), 1, n_actions=model.n_actions, limit=min(limit, task.time_limit or NEVER))
    env = simulators(model, np.array([seed], np.uint64))
    most_episodes, most_steps = (NEVER if count is None else count for count in budget)
    form, program, size = tuple(env.constants.items()), interpreted(play, player, env), INTERPRETED_CHUNK
    steps, episodes, share, loaded = 0, 0, 0.0, None
    while steps < most_steps and episodes < most_episodes:
        if (phase := model.phases[model.phase_at(steps if clock is None else clock)]) is not loaded:
            _load(player, env, policy, loaded := phase)
        to_come = steps / share - steps if share else 0
        if size == INTERPRETED_CHUNK and _PLAYED[form] + to_come > WORTH_COMPILING:
            size = COMPILED_CHUNK
            with suppress(NotCompilableError):  # numba is switched off
                program = compiled(play_chunk, player, env)
        change = next((at for at, _ in model.changes if at > steps and clock is None), NEVER)
        count = min(size, most_steps - steps, change - steps)
        if policy.table().ndim == 2:
            player.attach("uniforms", policy.generator.random(count))

        taken, ended = program(count, most_episodes - episodes), player["ended"].item(0)

        _PLAYED[form] += taken
        steps, episodes = steps + taken, episodes + ended
        share = budget.share(episodes, steps)
        yield Chunk(
            [player[name][0, :taken] for name in Step._fields],
            [player[name][0, :ended] for name in EPISODE_COLUMNS],
            share,
        )


def _load(player: Store, env: Store, policy: TablePolicy, phase: Model) -> None:
    load(env, phase)
    choices = policy.table() if phase.mask is None else policy.within(phase.mask)
    if choices.ndim == 1:
        player.attach("actions", choices.astype(np.uint32))
    else:
        player.attach("actions", np.zeros(0, np.uint32))
        player.attach("cumulative", choices.cumsum(axis=1).ravel())
