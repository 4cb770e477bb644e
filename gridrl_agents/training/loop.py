"""The pieces of the training loop: what happens at each step, and where a run stands.

All of this is plain Python that `gridrl_agents.compiler` compiles together with an algorithm. The reset/step
loop (drivers.py) calls `begin` and `carry_on` around a real env; compiled_loop.py does without them.
"""

import math

from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import ACTIONS, ROWS, STATES, table, variable

BETWEEN_EPISODES = -1  # as a state
RESET, PAUSE = -1, -2  # in place of an action
NEVER = 2**62


class Progress:
    """Where a run is, what its episodes brought, and when to pause."""

    n_rows = 0
    grows = False  # the algorithm has tables sized by ROWS

    state = variable(BETWEEN_EPISODES)
    total = variable(0.0)  # the return of the episode so far
    endless = variable(False)  # an episode outlasted `patience`
    returns = table(ROWS)
    lengths = table(ROWS, dtype=int)
    cut_off = table(ROWS, dtype=bool)  # ended by a time limit

    time_limit = variable(NEVER)
    patience = variable(NEVER)
    stop_steps = variable(NEVER)
    stop_episodes = variable(NEVER)
    last_step = table(6)  # kept for a viewer


# ---- Shared by every loop ----


def has_room(agent: Algorithm, progress: Progress) -> bool:
    if progress.grows:
        return agent.rows_used() + 2 < agent.n_rows
    return True


def may_step(agent: Algorithm, progress: Progress) -> bool:
    return agent.steps < progress.stop_steps and has_room(agent, progress)


def may_begin_episode(agent: Algorithm, progress: Progress) -> bool:
    return (
        agent.episodes < progress.stop_episodes and agent.episodes < progress.n_rows and not progress.endless
    )


def decide(agent: Algorithm, progress: Progress) -> int:
    return agent.choose_next(progress.state)


def learn_from_step(
    agent: Algorithm,
    progress: Progress,
    a: int,
    reward: float,
    next_s: int,
    terminated: bool,
    truncated: bool,
) -> None:
    """Action `a` was taken in `progress.state`."""
    s = progress.state
    truncated = truncated or agent.t + 1 >= progress.time_limit
    agent.chosen_in = BETWEEN_EPISODES
    if agent.watched:
        agent.n_updates, last = 0, progress.last_step
        last[0], last[1], last[2], last[3], last[4], last[5] = s, a, reward, next_s, terminated, truncated
    if agent.counting:
        agent.visits[s, a] += 1
    if agent.alpha_by_visits:
        agent.alpha = agent.step_size(s, a)

    agent.learn(s, a, reward, next_s, terminated)

    agent.t += 1
    agent.steps += 1
    progress.total += reward
    progress.state = next_s
    if terminated or truncated:
        end_episode(agent, progress, terminated)
    elif agent.changes_each_step:
        agent.follow_schedules()


def end_episode(agent: Algorithm, progress: Progress, terminated: bool) -> None:
    agent.end_episode(progress.state, terminated)
    progress.returns[agent.episodes], progress.lengths[agent.episodes] = progress.total, agent.t
    progress.cut_off[agent.episodes] = not terminated
    progress.endless = agent.t >= progress.patience
    progress.state, progress.total = BETWEEN_EPISODES, 0.0
    agent.chosen_in, agent.t = BETWEEN_EPISODES, 0
    agent.episodes += 1
    agent.follow_schedules()


def abandon_episode(agent: Algorithm, progress: Progress) -> None:
    """End the episode where it stands, as a time limit would."""
    if agent.t > 0:
        end_episode(agent, progress, False)
    progress.state = BETWEEN_EPISODES


def exploring_start(agent: Algorithm, n_choices: int) -> int:
    return agent.randint(n_choices)


# ---- For the reset/step loop, which makes one call a step ----


def next_move(agent: Algorithm, progress: Progress) -> int:
    """The action to take now, or RESET, or PAUSE."""
    if not may_step(agent, progress):
        return PAUSE
    if progress.state < 0:
        return RESET if may_begin_episode(agent, progress) else PAUSE
    return decide(agent, progress)


def begin(agent: Algorithm, progress: Progress, s: int) -> int:
    """Be in state `s`, at the start of an episode or after a pause."""
    progress.state = s
    return next_move(agent, progress)


def carry_on(
    agent: Algorithm,
    progress: Progress,
    a: int,
    reward: float,
    next_s: int,
    terminated: bool,
    truncated: bool,
) -> int:
    if not math.isfinite(reward):
        raise ValueError("the env gave a reward that is NaN or infinite")
    if not 0 <= next_s < agent.n_states:
        raise ValueError("the env gave an observation outside its observation space")
    learn_from_step(agent, progress, a, reward, next_s, terminated, truncated)
    return next_move(agent, progress)


# ---- For a loop written by hand, and for recorded experience ----


def choose(agent: Algorithm, progress: Progress, s: int) -> int:
    if progress.state >= 0 and progress.state != s:  # the env was reset in mid-episode
        abandon_episode(agent, progress)
    a = agent.choose_next(s)
    agent.chosen_in = BETWEEN_EPISODES
    return a


def observe(
    agent: Algorithm,
    progress: Progress,
    s: int,
    a: int,
    reward: float,
    next_s: int,
    terminated: bool,
    truncated: bool,
) -> bool:
    """Learn from a transition that need not follow the last. False means: make room, then call again."""
    if not has_room(agent, progress) or agent.episodes + 3 > progress.n_rows:
        return False
    if progress.state >= 0 and progress.state != s:
        abandon_episode(agent, progress)
    progress.state = s
    learn_from_step(agent, progress, a, reward, next_s, terminated, truncated)
    return True


class Transitions:
    """Recorded experience, in columns."""

    s = table("rows", dtype=int, given=True)
    a = table("rows", dtype=int, given=True)
    reward = table("rows", given=True)
    next_s = table("rows", dtype=int, given=True)
    terminated = table("rows", dtype=bool, given=True)
    truncated = table("rows", dtype=bool, given=True)


def observe_rows(agent: Algorithm, progress: Progress, rows: Transitions, first: int, end: int) -> int:
    """Learn from these rows. Returns the first that there was no room for."""
    for i in range(first, end):
        s, a, reward, next_s = rows.s[i], rows.a[i], rows.reward[i], rows.next_s[i]
        if not observe(agent, progress, s, a, reward, next_s, rows.terminated[i], rows.truncated[i]):
            return i
    return end


# ---- For pictures ----


class Policy:
    n_states = n_actions = 0
    probabilities = table(STATES, ACTIONS)


def tabulate(agent: Algorithm, policy: Policy) -> None:
    """Write down the policy that the agent acts by."""
    for s in range(agent.n_states):
        any_legal = False
        for a in range(agent.n_actions):
            any_legal = any_legal or agent.allowed(s, a)
        if any_legal:
            pi = agent.probabilities(s)
            for a in range(agent.n_actions):
                policy.probabilities[s, a] = pi[a]
