"""Telling one study from another, so that a folder never mixes two."""

import functools
import platform
from importlib.metadata import version
from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_agents.rules import Algorithm
from gridrl_agents.studies.fingerprints import fingerprint
from gridrl_agents.studies.places import Place
from gridrl_agents.studies.plan import Arm, Protocol, shown

PROBE_STEPS = 300


def describe_study(arms: list[Arm], protocol: Protocol, sizes: list[int]) -> dict[str, Any]:
    """All that decides the results, as JSON can hold it."""
    envs = {arm.label.env: arm.place for arm in arms}
    libraries = ("gridrl", "gymnasium", "numba", "numpy", "scipy")
    return vars(protocol) | {
        "metrics": {name: fingerprint(metric) for name, metric in protocol.metrics.items()},
        "results": [
            arm.label._asdict()
            | {
                "settings": {name: plain(value) for name, value in arm.label.settings.items()},
                "learner": _describe_agent(arm.agent),
                "batch": size,
                "baselines": {name: arm.baselines(name) for name in ("returns", "greedy_value")},
            }
            for arm, size in zip(arms, sizes, strict=True)
        ],
        "envs": {name: _describe_env(place) for name, place in envs.items()},
        "versions": {"python": platform.python_version()} | {name: version(name) for name in libraries},
    }


def _describe_agent(agent: Any) -> dict[str, Any]:
    kind = agent.func if isinstance(agent, functools.partial) else agent
    about: dict[str, Any] = {"kind": getattr(kind, "__name__", type(kind).__name__)}
    if isinstance(agent, Algorithm):
        about["settings"] = {name: plain(value) for name, value in agent.settings.items()}
    return about | {"fingerprint": fingerprint(agent)}


def _describe_env(place: Place) -> dict[str, Any]:
    about: dict[str, Any] = {
        "time_limit": place.time_limit,
        "masks": place.masks,
        "gamma": place.gamma,
        "env": str(place.sample),
    }
    if place.is_made:
        about["function"] = fingerprint(place.source)
    try:
        origin = place.task.to_json()
        about |= {name: origin[name] for name in ("id", "kwargs", "grid", "dynamics")}
    except TypeError:  # its spaces fit no table, so only outside learners run on it
        about["kwargs"] = fingerprint(getattr(place.sample.spec, "kwargs", None))
    if place.model is None:  # know it by what it does, if it always does the same
        first, second = _probe(place), _probe(place)
        about["behaviour"] = first if first == second else None
    else:
        about["legal"] = fingerprint([phase.mask for phase in place.model.phases])
    return about


def plain(value: Any) -> Any:
    """A setting as JSON can hold it."""
    if isinstance(value, np.ndarray):
        return f"a table of shape {value.shape}"
    return value if isinstance(value, int | float | str | None) else shown(value)


def _probe(place: Place) -> str:
    env, seen = place.new_env(place.first_seed), []
    env.action_space.seed(0)
    _, info = env.reset(seed=0)
    for _ in range(PROBE_STEPS):
        mask = info.get("action_mask") if isinstance(env.action_space, gym.spaces.Discrete) else None
        *outcome, info = env.step(env.action_space.sample(None if mask is None else np.int8(mask)))
        seen.append(outcome)
        if outcome[2] or outcome[3]:
            _, info = env.reset()
    env.close()
    return fingerprint(seen)
