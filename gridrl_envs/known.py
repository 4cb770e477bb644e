"""What can be known about an env from outside: its model, its time limit and its grid."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from gridrl_envs.envs import GridEnv, ModelEnv
from gridrl_envs.models import Model
from gridrl_envs.worlds import World

_HARMLESS_WRAPPERS = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
_HARMLESS_OVERRIDES = {"metadata", "render", "picture", "close", "get_keys_to_action"}
# Known by name, since importing them would cost every other caller time.
_TOY_TEXT = {
    "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv",
    "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv",
    "gymnasium.envs.toy_text.taxi.TaxiEnv",
}
_VOUCH = "If its P is the whole truth, vouch for it with Model.from_table(P, start)"

# For each toy-text env: what its models were made from, and the models with and without masks.
_converted: WeakKeyDictionary[Any, tuple[Any, dict[bool, Model]]] = WeakKeyDictionary()


class NoModelError(ValueError):
    """No table is known to be the whole truth about an env."""


def model_of(env: Any, masks: bool = True) -> Model:
    """The Model of an env, a World or a Model, if it is certainly the whole truth.

    That holds for our envs and for Gymnasium's FrozenLake, CliffWalking and Taxi, as `gym.make` gives
    them. Otherwise this raises NoModelError and says why. With `masks=False` every action is legal.
    """
    if isinstance(env, World):
        return env.model
    if isinstance(env, Model):
        return env if masks or env.mask is None else _unmasked(env)
    if isinstance(env, str | os.PathLike):
        raise NoModelError(f"{env!r:.60} is only a name; pass gridrl_envs.make({env!r:.60})")
    if isinstance(env, gym.vector.VectorEnv):
        raise NoModelError("pass a single env from gym.make, not a vector env")
    for wrapper in changing_wrappers(env):
        if type(wrapper) in _HARMLESS_WRAPPERS:
            _check_methods(wrapper, type(wrapper))  # says which method was replaced
        raise NoModelError(f"the wrapper {type(wrapper).__name__} may change what the env does")
    *_, inner = _layers(env)
    known = _known_class(inner)
    if known is None:
        raise NoModelError(f"{type(inner).__name__} is not an env whose table is known to be exact. {_VOUCH}")
    _check_methods(inner, known)
    if isinstance(inner, ModelEnv):
        return model_of(inner.model, masks)
    if getattr(inner, "fickle_passenger", False):
        raise NoModelError("with fickle_passenger, Taxi changes the destination in a way that P leaves out")
    return _toy_text_model(inner, masks and known.__name__ == "TaxiEnv")


def changing_wrappers(env: gym.Env) -> list[gym.Wrapper]:
    """The wrappers that may change what the agent meets, outermost first. A time limit is not one of them."""
    *wrappers, _ = _layers(env)
    return [w for w in wrappers if type(w) not in _HARMLESS_WRAPPERS or _replaced(w, "step", "reset")]


def time_limit_of(env: Any) -> int | None:
    """The tightest time limit among an env's wrappers, if it has one."""
    limits = (layer._max_episode_steps for layer in _layers(env) if isinstance(layer, TimeLimit))
    return min(limits, default=None)


def world_of(env: Any) -> World | None:
    """The grid whose cells are this env's states, if there is one.

    That of FrozenLake or CliffWalking is for drawing only: their dynamics come from `model_of`.
    """
    if isinstance(env, World):
        return env
    *wrappers, inner = _layers(env)
    for wrapper in wrappers:
        if isinstance(wrapper, gym.ObservationWrapper) or (
            (wrapper.observation_space, wrapper.action_space) != (inner.observation_space, inner.action_space)
        ):
            return None
    if isinstance(inner, ModelEnv):
        return inner.world
    name = getattr(_known_class(inner), "__name__", None)
    if name == "FrozenLakeEnv":
        return _lake(b"\n".join(row.tobytes() for row in inner.desc).decode())
    if name == "CliffWalkingEnv" and inner.shape == (4, 12):
        return _cliff()
    return None


def _layers(env: Any) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _known_class(env: Any) -> type | None:
    for cls in type(env).__mro__:
        if cls in (GridEnv, ModelEnv) or f"{cls.__module__}.{cls.__name__}" in _TOY_TEXT:
            return cls
    return None


def _check_methods(env: Any, known: type) -> None:
    """Raise unless the env behaves as the known class was written to."""
    if type(env) is not known:
        for cls in type(env).__mro__[: type(env).__mro__.index(known)]:
            for name in vars(cls).keys() - _HARMLESS_OVERRIDES:
                spies = name in ("__getattribute__", "__setattr__", "s")
                if spies or (hasattr(known, name) and not name.startswith("__")):
                    raise NoModelError(f"{cls.__name__} overrides {name} of {known.__name__}. {_VOUCH}")
        if type(env).__mro__[-len(known.__mro__) :] != known.__mro__:
            raise NoModelError(f"{type(env).__name__} mixes another class into {known.__name__}. {_VOUCH}")
    if name := _replaced(env, "step", "reset", *["action_mask"] * (known.__name__ == "TaxiEnv")):
        raise NoModelError(f"{name} of this {type(env).__name__} has been replaced. {_VOUCH}")


def _replaced(env: object, *methods: str) -> str:
    """The first of these methods that is not as Gymnasium or we wrote it, or "" if all are."""
    for name in methods:
        method = getattr(env, name)
        package = getattr(method, "__globals__", {}).get("__name__", "").partition(".")[0]
        if getattr(method, "__self__", None) is not env or package not in ("gymnasium", "gridrl_envs"):
            return name
    return ""


@lru_cache(maxsize=1)
def _unmasked(model: Model) -> Model:
    changes = tuple((at, replace(later, mask=None)) for at, later in model.changes)
    return replace(model, mask=None, changes=changes)


def _toy_text_model(env: Any, masks: bool) -> Model:
    """Convert the table, unless it still equals the one converted last time."""
    start = np.asarray(env.initial_state_distrib)
    rest = start.tobytes(), np.asarray(getattr(env, "desc", 0)).tobytes(), repr(getattr(env, "locs", 0))
    source, models = _converted.get(env, (None, {}))
    try:
        if source != (env.P, rest) or masks not in models:
            states, actions = range(env.observation_space.n), range(env.action_space.n)
            table = {s: {a: list(map(tuple, env.P[s][a])) for a in actions} for s in states}
            if not all(all(row.values()) for row in table.values()):
                raise ValueError("an action has no outcomes")
            model = Model.from_table(table, start, mask=list(map(env.action_mask, states)) if masks else None)
            models = (models if source == (table, rest) else {}) | {masks: model}
            _converted[env] = (table, rest), models
    except (ValueError, TypeError, LookupError) as error:
        raise NoModelError(f"the P of this {type(env).__name__} is not a valid table: {error!r}") from None
    return models[masks]


@lru_cache(maxsize=8)
def _lake(rows: str) -> World | None:
    try:
        return World(
            rows.replace("F", "."),
            actions=["left", "down", "right", "up"],
            rewards={"step": 0, "goal": 1},
            tiles={"H": {"ends": True, "colour": "#27496d"}},
            gamma=0.99,
            name="FrozenLake",
        )
    except ValueError:  # a lake may have what a World may not, such as a goal out of reach
        return None


@lru_cache(maxsize=1)
def _cliff() -> World:
    layout = ["." * 12] * 3 + ["S" + "C" * 10 + "G"]
    return World(layout, rewards={"goal": -1}, fall="restart", gamma=0.99, name="CliffWalking")
