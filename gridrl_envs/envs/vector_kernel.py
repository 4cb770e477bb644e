"""Stepping many copies of a Model in compiled code. Importing this loads numba."""

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from gridrl_envs import sampling
from gridrl_envs.jit import kernel, source_key
from gridrl_envs.models import Model, check_outcome_count
from gridrl_envs.sampling import advance, bits, normal, pick, uniform

for _function in (advance, bits, normal, pick, uniform):
    register_jitable(_function)

# An env's status. One that is OVER is reset by the next step; one that is DUE, by any call.
PLAYING, OVER, DUE = 0, 1, 2
BAD_ACTION = -1

Records = NDArray[np.void]


def _record(**fields: str) -> np.dtype[np.void]:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))  # has attributes in Python too


ENV = _record(stream="u8", clock="i8", elapsed="i8", state="u4", action="i4", phase="u4", status="u4")
_OUTCOME = _record(cumulative="f8", reward="f8", noise="f8", next_state="u4", terminated="?")
_START = _record(cumulative="f8", state="u4")
_PHASE = _record(until="i8", first_start="i8", end_start="i8")


def pack(model: Model) -> tuple[NDArray[np.uint32], Records, Records, Records]:
    """All the phases of a model in four arrays for `step_all`, since each argument of a kernel costs time."""
    phases = model.phases
    outcome_bounds = np.cumsum([0, *(len(phase.prob) for phase in phases)])
    start_bounds = np.cumsum([0, *(len(phase.start_states) for phase in phases)])
    check_outcome_count(outcome_bounds[-1])
    offsets = np.empty((len(phases), len(model.offsets)), np.uint32)  # into the outcomes
    outcomes, starts = np.zeros(outcome_bounds[-1], _OUTCOME), np.zeros(start_bounds[-1], _START)
    periods = np.zeros(len(phases), _PHASE)
    for i, (phase, until) in enumerate(zip(phases, [*(at for at, _ in model.changes), -1], strict=True)):
        offsets[i] = phase.offsets + outcome_bounds[i]
        for name in _OUTCOME.names or ():
            if (column := getattr(phase, name)) is not None:
                outcomes[name][outcome_bounds[i] : outcome_bounds[i + 1]] = column
        own = starts[start_bounds[i] : start_bounds[i + 1]]
        own["cumulative"], own["state"] = phase.start_cumulative, phase.start_states
        periods[i] = until, start_bounds[i], start_bounds[i + 1]
    return offsets, outcomes, starts, periods


def _step_all(
    offsets: NDArray[np.uint32],
    outcomes: Records,
    starts: Records,
    phases: Records,
    envs: Records,
    n_actions: int,
    time_limit: int,
    stepping: bool,
    actions: NDArray[np.int64],
    states: NDArray[np.int64],
    rewards: NDArray[np.float64],
    terminated: NDArray[np.bool_],
    truncated: NDArray[np.bool_],
) -> int:
    """Reset each env that waits for it and, if `stepping`, step the rest. Gives how many episodes ended.

    Every env's state goes to `states`; the other results must start as zeros. With an action out of
    range, it gives BAD_ACTION and changes nothing.
    """
    bad = False
    for i in range(len(envs)):
        bad |= (actions[i] < 0) | (actions[i] >= n_actions)
    if bad:
        return BAD_ACTION

    cumulative, start_states, start_cumulative = outcomes["cumulative"], starts["state"], starts["cumulative"]
    ended, one = 0, np.uint64(1)  # unsigned indices spare numba a test for negative ones
    for i in range(len(envs)):
        env = envs[i]
        stream = env.stream
        if stepping and env.status == PLAYING:
            pair = np.uint64(env.state * n_actions + actions[i])
            first, end = np.int64(offsets[env.phase, pair]), np.int64(offsets[env.phase, pair + one])
            if end - first > 1:
                stream = advance(stream)
                first = pick(cumulative, first, end, uniform(stream))
            outcome = outcomes[np.uint64(first)]
            reward = outcome.reward
            if outcome.noise:
                u = uniform(advance(stream))
                stream = advance(advance(stream))
                reward += outcome.noise * normal(u, uniform(stream))
            env.state, env.action = outcome.next_state, actions[i]
            env.elapsed += 1
            env.clock += 1
            if env.clock == phases[env.phase].until:
                env.phase += 1
            done, late = outcome.terminated, env.elapsed == time_limit
            rewards[i], terminated[i], truncated[i] = reward, done, late
            env.status = done | late  # OVER, without a branch
            ended += done | late
        elif stepping or env.status == DUE:
            first, end = phases[env.phase].first_start, phases[env.phase].end_start
            if end - first > 1:
                stream = advance(stream)
                first += np.searchsorted(start_cumulative[first : end - 1], uniform(stream), "right")
            env.state = start_states[first]
            env.elapsed, env.action, env.status = 0, -1, PLAYING
        env.stream = stream
        states[i] = env.state
    return ended


step_all = kernel(_step_all, key=source_key(sampling))
