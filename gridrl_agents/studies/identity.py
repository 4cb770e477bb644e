"""Telling one study from another, so that a folder never mixes two."""

import dataclasses
import dis
import functools
import hashlib
import sys
from types import CodeType, FunctionType, MethodType
from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_agents.algorithms import Algorithm
from gridrl_agents.compiler.sources import home_of, is_library, is_ours
from gridrl_agents.studies.places import Place
from gridrl_agents.studies.plan import shown
from gridrl_agents.training.origin import Origin
from gridrl_envs import World

PROBE_STEPS = 300
DEEPEST = 8


def fingerprint(thing: Any) -> str:
    """Changes with an object's data and with the user's code that it runs, and not between processes."""
    return hashlib.sha256(repr(_facts(thing, DEEPEST, set())).encode()).hexdigest()[:24]


def describe_agent(agent: Any) -> dict[str, Any]:
    kind = agent.func if isinstance(agent, functools.partial) else agent
    about: dict[str, Any] = {"kind": getattr(kind, "__name__", type(kind).__name__)}
    if isinstance(agent, Algorithm):
        about["settings"] = {name: plain(value) for name, value in agent.settings.items()}
    return about | {"fingerprint": fingerprint(agent)}


def describe_env(place: Place) -> dict[str, Any]:
    about: dict[str, Any] = {
        "time_limit": place.time_limit,
        "masks": place.masks,
        "gamma": place.gamma,
        "env": str(place.sample),
    }
    if place.is_made:
        about["function"] = fingerprint(place.source)
    try:
        origin = Origin.of(place.sample, place.task).to_json()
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


def _facts(thing: Any, depth: int, seen: set[int]) -> Any:
    def of(*parts: Any) -> Any:
        return [_facts(part, depth - 1, seen) for part in parts]

    if isinstance(thing, int | float | str | bytes | np.generic | None):
        return thing.item() if isinstance(thing, np.generic) else thing
    if isinstance(thing, np.ndarray):
        return of(thing.tolist()) if thing.dtype.hasobject else hashlib.sha256(thing.tobytes()).hexdigest()
    if isinstance(thing, list | tuple):
        return of(*thing) if depth > -DEEPEST else None
    if isinstance(thing, dict | set | frozenset):
        return sorted(map(repr, of(*(thing.items() if isinstance(thing, dict) else thing))))
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_names, of(*thing.co_consts)
    name = getattr(thing, "__name__", type(thing).__name__)
    if depth <= 0 or id(thing) in seen:
        return name
    if isinstance(thing, FunctionType | type):
        seen.add(id(thing))
        return name if _is_installed(thing) else (name, of(*_code_of(thing)))
    if isinstance(thing, functools.partial):
        return of(thing.func, thing.args, thing.keywords)
    if isinstance(thing, MethodType | staticmethod | classmethod | property):
        return of(thing.fget if isinstance(thing, property) else thing.__func__)
    if isinstance(thing, World):
        return of(thing.settings())
    if dataclasses.is_dataclass(thing):
        return of(type(thing), *(getattr(thing, field.name) for field in dataclasses.fields(thing)))
    return name if _is_installed(thing) else of(type(thing), getattr(thing, "__dict__", None))


def _code_of(thing: Any) -> list[Any]:
    """A class's members, or a function's code and the values that it reads."""
    if isinstance(thing, type):
        members = [
            (name, member)
            for base in thing.__mro__
            if not _is_installed(base)
            for name, member in vars(base).items()
        ]
        made_by_dataclass = dataclasses.is_dataclass(thing)
        return [
            (name, member)
            for name, member in members
            if not name.startswith("__") or (name in ("__init__", "__call__") and not made_by_dataclass)
        ]
    names, pending = set(), [thing.__code__]
    while pending:
        code = pending.pop()
        names |= {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    read = {name: thing.__globals__[name] for name in names if name in thing.__globals__}
    cells = [cell.cell_contents for cell in thing.__closure__ or ()]
    return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, *sorted(read.items())]


def _is_installed(thing: Any) -> bool:
    file = getattr(sys.modules.get(home_of(thing)), "__file__", None) or ""
    return is_ours(thing) or is_library(thing) or "-packages" in file
