"""The Model and the map of the envs whose code we know: ours, and Gymnasium's toy-text envs."""

import os
from dataclasses import replace
from functools import lru_cache

import gymnasium as gym

from gridrl_envs.envs import GridEnv, ModelEnv, TabulatedEnv
from gridrl_envs.envs.tabulated_env import UNTRIED
from gridrl_envs.inspection import toy_text
from gridrl_envs.inspection.wrappers import (
    HARMLESS,
    NoModelError,
    changing_wrappers,
    only_records,
    replaced,
    wrappers_of,
)
from gridrl_envs.models import Model
from gridrl_envs.worlds import Sketch, World

_HARMLESS_OVERRIDES = {"metadata", "render", "picture", "close", "get_keys_to_action"}
_TABULATE = "If the env is finite, gridrl_envs.tabulate(env) finds its table"
_VOUCH = f"{_TABULATE}; or vouch for its P with Model.from_table(P, start)"


def model_of(env: object, masks: bool = True) -> Model:
    """The Model of an env, a World or a Model, if it is certain to describe all that the env does.

    That holds for our envs and for Gymnasium's FrozenLake, CliffWalking and Taxi, as `gym.make` gives
    them. Otherwise this raises NoModelError and says why. With `masks=False` every action is legal.
    """
    if isinstance(env, Sketch):
        raise NoModelError(env.refusal)
    if isinstance(env, World):
        return env.model
    if isinstance(env, Model):
        return env if masks or env.mask is None else _unmasked(env)
    if isinstance(env, str | os.PathLike):
        raise NoModelError(f"{env!r:.60} is only a name; pass gridrl_envs.make({env!r:.60})")
    if isinstance(env, gym.vector.VectorEnv):
        raise NoModelError("pass a single env from gym.make, not a vector env")
    for wrapper in changing_wrappers(env) if isinstance(env, gym.Env) else ():
        if type(wrapper) in HARMLESS:
            _check_methods(wrapper, type(wrapper))  # says which method was replaced
        raise NoModelError(f"the wrapper {type(wrapper).__name__} may change what the env does. {_TABULATE}")
    inner = getattr(env, "unwrapped", env)
    known = _known_class(inner)
    if known is None:
        raise NoModelError(f"{type(inner).__name__} is not an env whose table is known to be exact. {_VOUCH}")
    _check_methods(inner, known)
    if isinstance(inner, TabulatedEnv) and not masks and inner.model.mask is not None:
        raise NoModelError(f"this table holds only with its masks, since {UNTRIED}")
    if isinstance(inner, ModelEnv):
        return model_of(inner.model, masks)
    return toy_text.model(inner, masks and known.__name__ == "TaxiEnv")


def world_of(env: object) -> World | None:
    """The grid whose cells are this env's states, if there is one.

    Where no World has the env's dynamics, as under a wrapper, it is a Sketch, which can only be drawn.
    """
    if isinstance(env, World):
        return env
    if not isinstance(env, gym.Env):
        return None
    inner = env.unwrapped
    for wrapper in wrappers_of(env):
        if isinstance(wrapper, gym.ObservationWrapper) or (
            (wrapper.observation_space, wrapper.action_space) != (inner.observation_space, inner.action_space)
        ):
            return None
    if (known := _known_class(inner)) is None or known.__name__ == "TaxiEnv":
        return None
    unchanged = all(map(only_records, changing_wrappers(env)))
    try:
        model = model_of(inner) if unchanged else None
    except NoModelError:
        model = None
    if not isinstance(inner, ModelEnv):
        return toy_text.world(inner, model)
    return inner.world if model or inner.world is None else Sketch.of(inner.world)


def _known_class(env: object) -> type | None:
    for cls in type(env).__mro__:
        if cls in (GridEnv, TabulatedEnv, ModelEnv) or f"{cls.__module__}.{cls.__name__}" in toy_text.CLASSES:
            return cls
    return None


def _check_methods(env: object, known: type) -> None:
    """Raise unless the env behaves as the known class was written to."""
    ancestors = type(env).__mro__
    for cls in ancestors[: ancestors.index(known)]:
        for name in vars(cls).keys() - _HARMLESS_OVERRIDES:
            intercepts = name in ("__getattribute__", "__setattr__", "s")
            if intercepts or (hasattr(known, name) and not name.startswith("__")):
                raise NoModelError(f"{cls.__name__} overrides {name} of {known.__name__}. {_VOUCH}")
    if ancestors[-len(known.__mro__) :] != known.__mro__:
        raise NoModelError(f"{type(env).__name__} mixes another class into {known.__name__}. {_VOUCH}")
    methods = ("step", "reset", "action_mask") if known.__name__ == "TaxiEnv" else ("step", "reset")
    if name := replaced(env, *methods):
        raise NoModelError(f"{name} of this {type(env).__name__} has been replaced. {_VOUCH}")


@lru_cache(maxsize=1)
def _unmasked(model: Model) -> Model:
    changes = tuple((at, replace(later, mask=None)) for at, later in model.changes)
    return replace(model, mask=None, changes=changes)
