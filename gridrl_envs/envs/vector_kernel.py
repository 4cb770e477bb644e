"""Stepping many copies of a Model in compiled code. Importing this loads numba."""

from collections.abc import Callable
from functools import cache

import numba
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
    """All the phases of a model in four arrays for `_step_all`, since each of its arguments costs time."""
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
    n_ways: int,
    time_limit: int,
    stepping: bool,
    actions: NDArray[np.int64],
    states: NDArray[np.int64],
    rewards: NDArray[np.float64],
    terminated: NDArray[np.bool_],
    truncated: NDArray[np.bool_],
) -> int:
    """Reset each env that waits for it and, if `stepping`, step the rest. Gives how many episodes ended.

    `n_ways` is the number of outcomes of every action, if all have the same chances, with no noise and no
    change of map. Otherwise it is 0, and only then do the envs' clocks run.

    Every env's state goes to `states`; the other results must start as zeros. With an action out of
    range, it gives BAD_ACTION and changes nothing.
    """
    bad: np.bool_ = np.False_
    for i in range(len(envs)):
        bad |= np.uint64(actions[i]) >= np.uint64(n_actions)  # as unsigned, a negative action is huge
    if bad:
        return BAD_ACTION

    cumulative, start_states, start_cumulative = outcomes["cumulative"], starts["state"], starts["cumulative"]
    ended, one = 0, np.uint64(1)  # unsigned indices spare numba a test for negative ones
    for i in range(len(envs)):
        env = envs[i]
        if stepping and env.status == PLAYING:
            action = actions[i]
            pair = np.uint64(env.state * n_actions + action)
            if n_ways:  # every pair has the same chances, so the first pair's serve for all
                picked = np.int64(pair) * n_ways
                if n_ways > 1:
                    env.stream = advance(env.stream)
                    picked += pick(cumulative, 0, n_ways, uniform(env.stream))
            else:
                picked, end = np.int64(offsets[env.phase, pair]), np.int64(offsets[env.phase, pair + one])
                if end - picked > 1:
                    env.stream = advance(env.stream)
                    picked = pick(cumulative, picked, end, uniform(env.stream))
                env.clock += 1
                if env.clock == phases[env.phase].until:
                    env.phase += 1
            outcome = outcomes[np.uint64(picked)]
            reward = outcome.reward
            if not n_ways and outcome.noise:
                u = uniform(advance(env.stream))
                env.stream = advance(advance(env.stream))
                reward += outcome.noise * normal(u, uniform(env.stream))
            state, done, elapsed = outcome.next_state, outcome.terminated, env.elapsed + 1
            env.state, env.action, env.elapsed = state, action, elapsed
            states[i], rewards[i] = state, reward
            if done | (elapsed == time_limit):
                terminated[i], truncated[i], env.status = done, elapsed == time_limit, OVER
                ended += 1
            continue
        if stepping or env.status == DUE:
            first, end = phases[env.phase].first_start, phases[env.phase].end_start
            if end - first > 1:
                env.stream = advance(env.stream)
                first = pick(start_cumulative, first, end, uniform(env.stream))
            env.state = start_states[first]
            env.elapsed, env.action, env.status = 0, -1, PLAYING
        states[i] = env.state
    return ended


@cache
def compiled_step(n_ways: int) -> Callable[..., int]:
    """`_step_all` for this `n_ways` alone, which spares each env the tests on it.

    It trusts the types of its arguments. Checking them would be a third of a step.
    """
    step_all = kernel(_step_all, key=source_key(sampling), _nrt=False)  # it makes no arrays
    if numba.config.DISABLE_JIT:
        return step_all
    records = [numba.from_dtype(record)[::1] for record in (_OUTCOME, _START, _PHASE, ENV)]
    numbers = numba.int64, numba.types.IntegerLiteral(n_ways), numba.int64, numba.boolean
    rows = [kind[::1] for kind in (numba.int64, numba.int64, numba.float64, numba.boolean, numba.boolean)]
    return step_all.compile((numba.uint32[:, ::1], *records, *numbers, *rows))
