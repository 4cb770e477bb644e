"""`tabulate`: it checks its arguments, runs the search and wraps the table as an env."""

import copy
import gc
import random
from collections.abc import Callable, Hashable, Iterator
from itertools import compress

import gymnasium as gym

from gridrl_envs import checks
from gridrl_envs.envs import ModelEnv, TabulatedEnv
from gridrl_envs.envs.tabulated_env import Reader
from gridrl_envs.inspection import NoModelError, model_of, world_of
from gridrl_envs.inspection.wrappers import wrappers_of
from gridrl_envs.models import Model
from gridrl_envs.tabulation.playing import play_against
from gridrl_envs.tabulation.search import Search
from gridrl_envs.tabulation.snapshots import GENERATORS, Snapshot, generator_state
from gridrl_envs.tabulation.trials import ChangedError, Trials
from gridrl_envs.tabulation.variables import variables_of
from gridrl_envs.worlds import Sketch


def tabulate(
    env: gym.Env,
    state: Callable[[gym.Env], Hashable] | None = None,
    *,
    gamma: float | None = None,
    masks: bool = True,
    max_states: int = 100_000,
) -> gym.Env:
    """An env that behaves as this one, on an exact Model, so that it can be compiled, solved and scored.

    It has the same spaces and time limit. Where the observation is not the state, `state(env)` says what is,
    and the new env shows its number. With `masks`, illegal actions are never tried. `env` is left as it was.
    Raises NoModelError, naming the line or the state, if the env has no such table.

    With `state`, the result's `unwrapped.numbered(env)` makes the original show those numbers too. `gamma` is
    by default the world's, or 0.99. Chances are exact to 1e-11.

    The env itself is stepped, so no other thread may use it meanwhile. It is put back with the globals that
    its code names, but files that it writes and the contents of objects such as tensors are not.

    A state is tried again whenever one of the env's attributes first has another value there, and for 4,000
    more steps with further values. Attributes of some 100,000 numbers are compared only every few steps. The
    last check plays episodes of at most 100,000 steps, and 1,000 short ones.
    """
    if not isinstance(env, gym.Env):
        raise TypeError(f"env must be a single Gymnasium env, such as gym.make gives, not {env!r:.60}")
    if state is not None and not callable(state):
        raise TypeError(f"state must be a function of the env, not {state!r:.60}")
    masks, max_states = checks.flag("masks", masks), checks.integer("max_states", max_states, 1)
    ours = env.unwrapped if isinstance(env.unwrapped, ModelEnv) else None
    if ours and state is None and gamma is None and masks and _has_model(env):
        return copy.deepcopy(env)
    if ours and ours.model.changes:
        raise NoModelError("the map of this env changes with time, so no one table holds for it")
    gamma = checks.number("gamma", (ours.gamma if ours else 0.99) if gamma is None else gamma, 0, 1)
    reader = Reader(env, state)
    model, time_limit = _find(env, reader, gamma, masks, max_states)
    world = None if state else world_of(env)
    if world and (isinstance(world, Sketch) or not world.model.agrees_with(model) or world.gamma != gamma):
        world = Sketch.of(world, model)
    exact = TabulatedEnv(model, reader, world)
    return exact if time_limit is None else gym.wrappers.TimeLimit(exact, time_limit)


def _has_model(env: gym.Env) -> bool:
    try:
        return bool(model_of(env))
    except NoModelError:
        return False


def _all_generators() -> Iterator[object]:
    """Every generator of random numbers in this process, except those whose state cannot be read."""
    classes = {*GENERATORS, *(cls for base in GENERATORS for cls in base.__subclasses__())}
    classes.discard(random.SystemRandom)
    everything = gc.get_objects()
    return compress(everything, map(classes.__contains__, map(type, everything)))


def _find(
    env: gym.Env, reader: Reader, gamma: float, masks: bool, max_states: int
) -> tuple[Model, int | None]:
    """The model and the time limit.

    Two things are too slow to watch at every step: the env's large attributes, and the process's other
    generators. They are compared afterwards, and if one has changed, the search is repeated and watches it.
    """
    original = Snapshot((env, *variables_of([*wrappers_of(env), env.unwrapped])))
    others = [(generator, generator_state(generator)) for generator in _all_generators()]
    changing: set[int] = set()
    suspects: list[object] = []
    while True:
        trials, refusal = None, None
        try:
            trials = Trials(env, reader, masks, changing, suspects)
            search = Search(trials, max_states)
            model = search.model(gamma)
            play_against(search, model)
        except (NoModelError, ChangedError) as error:
            refusal = error
        finally:
            changed = trials.changed() if trials else set()
            moved = [] if suspects else [each for each, state in others if generator_state(each) != state]
            original.restore()
        if not (changed or moved):
            if refusal or not trials:
                raise refusal  # type: ignore[misc]
            return model, trials.time_limit
        changing |= changed
        suspects += moved
