"""The layers of an env, and which of them may change what it does."""

from collections.abc import Iterator

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

HARMLESS = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
# These are known by name and package, since Monitor is Stable-Baselines3's, which may not be installed.
_RECORDERS = ("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering", "Monitor")


class NoModelError(ValueError):
    """No table is known to describe all that an env does."""


def changing_wrappers(env: gym.Env) -> list[gym.Wrapper]:
    """The wrappers that may change what the agent meets, outermost first. A time limit is not one of them."""
    return [w for w in wrappers_of(env) if type(w) not in HARMLESS or replaced(w, "step", "reset")]


def only_records(wrapper: object) -> bool:
    """Whether a wrapper only records. It leaves the dynamics alone, but every step must go through it."""
    cls = type(wrapper)
    return cls.__name__ in _RECORDERS and cls.__module__.startswith(("gymnasium.", "stable_baselines3."))


def time_limit_of(env: object) -> int | None:
    """The tightest time limit among an env's wrappers, if it has one."""
    return min((w._max_episode_steps for w in wrappers_of(env) if isinstance(w, TimeLimit)), default=None)


def wrappers_of(env: object) -> Iterator[gym.Wrapper]:
    """All of an env's wrappers, outermost first."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def replaced(env: object, *methods: str) -> str:
    """The first of these methods that is not as Gymnasium or we wrote it, or "" if all are."""
    for name in methods:
        method = getattr(env, name)
        package = getattr(method, "__globals__", {}).get("__name__", "").partition(".")[0]
        if getattr(method, "__self__", None) is not env or package not in ("gymnasium", "gridrl_envs"):
            return name
    return ""
