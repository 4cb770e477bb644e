"""The pieces of the training loop: what happens at each step, and where a run stands.

All of this is plain Python that `gridrl_agents.compiler` compiles together with an algorithm. The reset/step
loop (drivers.py) calls `begin` and `carry_on` around a real env; compiled_loop.py does without them.
"""

import math

from gridrl_agents.core.budget import NEVER
from gridrl_agents.rules import ROWS, Algorithm, table, variable
from gridrl_agents.rules.scheduling import follow_time, follow_visits, look_at, state_visits

BETWEEN_EPISODES = -1  # as a state
RESET, PAUSE = -1, -2  # in place of an action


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


def begin_episode(agent: Algorithm, progress: Progress, s: int) -> None:
    progress.state = s
    if agent._has_start_hooks:
        look_at(agent, s)
        if agent.steps == 0 and not agent._has_started:
            agent._has_started = True
            agent._on_starting_run()
        agent._on_starting_episode(s)


def decide(agent: Algorithm, progress: Progress) -> int:
    look_at(agent, progress.state)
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
    agent._chosen_in = BETWEEN_EPISODES
    if agent._is_watched:
        agent._n_logged, last = 0, progress.last_step
        last[0], last[1], last[2], last[3], last[4], last[5] = s, a, reward, next_s, terminated, truncated
    if agent._counts_visits:
        agent.visits[s, a] += 1
    if agent._notes_tries:
        agent._was_tried[s, a] = True
    if agent._alpha_by_visits:
        agent.alpha = agent.step_size(s, a)
    if agent._any_by_visits:
        follow_visits(agent, state_visits(agent, s) - 1)

    agent.learn(s, a, reward, next_s, terminated)

    agent.t += 1
    agent.steps += 1
    progress.total += reward
    progress.state = next_s
    if terminated or truncated:
        end_episode(agent, progress, terminated)
    elif agent._any_by_steps:
        follow_time(agent)


def end_episode(agent: Algorithm, progress: Progress, terminated: bool) -> None:
    agent.end_episode(progress.state, terminated)
    progress.returns[agent.episodes], progress.lengths[agent.episodes] = progress.total, agent.t
    progress.cut_off[agent.episodes] = not terminated
    progress.endless = agent.t >= progress.patience
    progress.state, progress.total = BETWEEN_EPISODES, 0.0
    agent._chosen_in, agent.t = BETWEEN_EPISODES, 0
    agent.episodes += 1
    follow_time(agent)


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
    if progress.state < 0 <= s:
        begin_episode(agent, progress, s)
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


def arrive(agent: Algorithm, progress: Progress, s: int) -> None:
    """Be in state `s`. If the last step led elsewhere, the env was reset and a new episode begins."""
    if progress.state != s:
        abandon_episode(agent, progress)
        begin_episode(agent, progress, s)


def has_room_to_arrive(agent: Algorithm, progress: Progress) -> bool:
    return has_room(agent, progress) and agent.episodes + 3 <= progress.n_rows


def choose(agent: Algorithm, progress: Progress, s: int) -> int:
    """The action to take in `s`. PAUSE means: make room, then call again."""
    if not has_room_to_arrive(agent, progress):
        return PAUSE
    arrive(agent, progress, s)
    a = decide(agent, progress)
    agent._chosen_in = BETWEEN_EPISODES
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
    if not has_room_to_arrive(agent, progress):
        return False
    arrive(agent, progress, s)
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
