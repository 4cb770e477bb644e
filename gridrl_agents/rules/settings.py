"""How the class of an algorithm becomes a frozen, checked set of settings."""

import dataclasses
import os
import sys
import typing
from annotationlib import Format, get_annotations
from contextlib import suppress
from functools import cached_property, lru_cache
from numbers import Real
from pathlib import Path
from types import FunctionType, NoneType, SimpleNamespace, UnionType
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

import gridrl_agents
from gridrl_agents.core.features import Features
from gridrl_agents.core.schedules import Schedule
from gridrl_agents.core.table_files import read_table
from gridrl_agents.rules.declare import Table, Variable, fields_of
from gridrl_envs import checks

SIZES = ("n_states", "n_actions", "n_rows")
BASES = ("gridrl_agents.rules.base", "gridrl_agents.rules.agent", "gridrl_agents.rules.predictor")
# gridrl calls these hooks by a private name, so a user may still call a table `action_values`.
HOOKS = {
    "action_values": "_values_of_actions",
    "state_value": "_value_of_state",
    "start_run": "_on_starting_run",
    "start_episode": "_on_starting_episode",
}
# A user's class may use these names for something of its own, and then goes without our setting.
YIELDING = ("features", "w0")
STARTS = {"q0": "q", "v0": "v", "w0": "weights"}  # the settings that start a table, and its name in a Run


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("gridrl_agents.")


@dataclass_transform(kw_only_default=True)
class Settings:
    """Makes each subclass a frozen dataclass of checked settings."""

    def __init_subclass__(cls, *, live: bool = False) -> None:
        if live:
            return
        annotations = get_annotations(cls, format=Format.FORWARDREF)
        for name, inherited in fields_of(*reversed(cls.__bases__)).items():
            if name in YIELDING and name in vars(cls) and not isinstance(vars(cls)[name], Features):
                annotations.setdefault(name, ClassVar)
            # A new default keeps the setting's type and limits, with or without an annotation.
            elif name in vars(cls) and not isinstance(vars(cls)[name], dataclasses.Field):
                annotations[name] = inherited.type
                setattr(cls, name, dataclasses.field(default=vars(cls)[name], metadata=inherited.metadata))
        for name, annotation in annotations.items():
            if "ClassVar" not in str(annotation):
                _allow_array_default(cls, name)
        if not is_built_in(cls):
            _refuse_clashes(cls, [*vars(cls), *annotations])
        for hook, private in HOOKS.items():
            if (function := _hook_of(cls, hook)) and function is not getattr(cls, private, None):
                setattr(cls, private, function)
            if function is not getattr(cls, hook, None):
                _refuse_hiding(cls, hook)
        cls.__annotations__ = annotations
        dataclasses.dataclass(cls, frozen=True, kw_only=True, eq=False)
        scope = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        for field in fields_of(cls).values():
            with suppress(NameError):  # an annotation that names something out of reach checks nothing
                holder = SimpleNamespace(__annotations__={"it": field.type})
                field.type = typing.get_type_hints(holder, scope)["it"]

    def __new__(cls, *_: object, **given: object) -> Self:
        for name in given:
            checks.choice(f"{cls.__name__} setting", name, fields_of(cls))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, field in fields_of(type(self)).items():
            if isinstance(value := vars(self).get(name), Schedule) and name in _fixed_settings(type(self)):
                raise TypeError(f"{name} cannot follow a schedule, since it must be the same for a whole run")
            if name in vars(self):
                object.__setattr__(self, name, checked(field, value))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name)) for name, value in self.settings.items()
        )

    def __hash__(self) -> int:
        return hash(type(self))

    @property
    def settings(self) -> dict[str, Any]:
        """The settings by name."""
        return {name: getattr(self, name) for name in fields_of(type(self))}

    def replace(self, **changes: object) -> Self:
        """The same algorithm with some settings changed."""
        return type(self)(**self.settings | changes)


def _fixed_settings(cls: type) -> set[object]:
    """The discount, and the settings that a run reads only as it starts."""
    declared = (member for base in cls.__mro__ for member in vars(base).values())
    return {"gamma", "w0", *(member.fill for member in declared if isinstance(member, Table))}


def _allow_array_default(cls: type, name: str) -> None:
    """A dataclass refuses a default that could change. A setting's array cannot, as it is frozen."""
    given = vars(cls).get(name)
    default = given.default if isinstance(given, dataclasses.Field) else given
    if isinstance(default, np.ndarray):
        metadata = given.metadata if isinstance(given, dataclasses.Field) else None
        setattr(cls, name, dataclasses.field(default_factory=default.copy, metadata=metadata))


def _refuse_clashes(cls: type, names: list[str]) -> None:
    """Raise if a user's class would hide state or a method that gridrl relies on."""
    ours = {name: m for base in reversed(cls.__mro__) if is_built_in(base) for name, m in vars(base).items()}
    for name in (ours.keys() & names) - {*HOOKS, *HOOKS.values()}:
        is_method, is_private = hasattr(vars(cls).get(name), "__get__"), name[0] == "_" != name[1]
        is_state = name in SIZES or isinstance(ours[name], Table | Variable | FunctionType | cached_property)
        if is_private or (is_state and not is_method):
            raise TypeError(f"{cls.__name__} cannot declare {name}, which gridrl uses; pick another name")
    if "__init__" in vars(cls):
        raise TypeError(
            f"{cls.__name__} must not define __init__. Declare a setting as `kappa: float = 0.1`, and "
            "what a run remembers as `counts = table(STATES, ACTIONS)` or `total = variable(0.0)`"
        )


def _refuse_hiding(cls: type, hook: str) -> None:
    """The class uses a hook's name for something else. Raise if it inherits code that calls the hook."""
    for base, name, method in _methods_of(cls):
        if is_built_in(base) and hook in method.__code__.co_names and getattr(cls, name) is method:
            raise TypeError(
                f"{cls.__name__} cannot declare {hook}, which {method.__qualname__} calls; pick another name"
            )


def _methods_of(cls: type) -> list[tuple[type, str, FunctionType]]:
    members = ((base, name, member) for base in cls.__mro__ for name, member in vars(base).items())
    return [(base, name, member) for base, name, member in members if isinstance(member, FunctionType)]


def _hook_of(cls: type, hook: str) -> FunctionType | None:
    """The method that answers to a hook.

    One that the rule itself calls is only its helper, if it is a `start_...` or does not take just a state.
    """
    methods = _methods_of(cls)
    is_called = any(
        hook in m.__code__.co_names for base, _, m in methods if m.__name__ != hook and not is_built_in(base)
    )
    for base, name, method in methods:
        if name == hook:
            needed = method.__code__.co_argcount - len(method.__defaults__ or ())
            if is_built_in(base) or not (is_called and (hook.startswith("start") or needed != 2)):
                return method
    return None


def defines(cls: type, hook: str) -> bool:
    """Whether a class has a version of its own of a method, in place of the default."""
    return getattr(cls, HOOKS.get(hook, hook)).__module__ not in BASES


@lru_cache(maxsize=1024)
def kinds_of(field: dataclasses.Field) -> set[object]:
    """The types that a setting's annotation allows, such as {float, NoneType}."""
    return _kinds(field.type)


def _kinds(annotation: Any) -> set[object]:
    kind, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if isinstance(kind, typing.TypeAliasType):
        try:
            value = kind.__value__
        except NameError:  # as for any annotation that names something out of reach
            return {kind}
        return _kinds(value[arguments] if arguments and getattr(value, "__parameters__", ()) else value)
    return set().union(*map(_kinds, arguments)) if kind is UnionType else {kind}


def _starting_table(name: str, source: object) -> object:
    """The table that a run, a solution or a file holds for `q0`, `v0` or `w0`, or else `source` itself."""
    if isinstance(source, str | os.PathLike) and Path(source).suffix[1:].isalpha():
        if Path(source).suffix.lower() != ".npz":
            table = read_table(Path(source))
            return table.ravel() if name != "q0" and table.ndim == 2 and 1 in table.shape else table
        source = gridrl_agents.load(source)
    if not hasattr(source, "v"):
        return source
    if (held := getattr(source, STARTS[name], None)) is None:
        raise ValueError(f"{source!r:.80} has no {STARTS[name]} for {name} to start from")
    return np.where(np.isneginf(held), 0.0, held)  # a solution marks illegal actions so


def checked(field: dataclasses.Field, value: object) -> object:
    """The value of a setting in its declared type, or an error that says what is wrong with it."""
    name, kinds = field.name, kinds_of(field)
    low, high = field.metadata.get("low", -1e300), field.metadata.get("high", 1e300)
    if value is None and NoneType in kinds:
        return None
    if isinstance(value, Schedule):
        if float not in kinds:
            raise TypeError(f"{name} cannot follow a schedule; only a float setting can")
        for extreme in value.extremes:
            checks.number(f"each value of {name}", extreme, low, high)
        return value
    if kinds >= {float, np.ndarray} and name in STARTS and not isinstance(value, Real | np.ndarray):
        value = _starting_table(name, value)
    if Features in kinds and isinstance(value, Features):
        return value
    if field.metadata.get("choices"):
        return checks.choice(name, value, field.metadata["choices"])
    if kinds >= {str, np.ndarray} and isinstance(value, str):
        return checks.choice(name, value, ["uniform"])
    if float in kinds and not (np.ndarray in kinds and np.ndim(value)):  # type: ignore[arg-type]
        return checks.number(name, value, low, high)
    if int in kinds:
        return checks.integer(name, value, max(low, -(2**62)), min(high, 2**62))
    if bool in kinds:
        return checks.flag(name, value)
    if np.ndarray in kinds or isinstance(value, np.ndarray):
        frozen = np.array(value, order="C")
        if frozen.dtype.kind not in "biuf" or not frozen.ndim:
            example = "or a kind such as Fourier(3)" if Features in kinds else "such as run.policy"
            raise TypeError(f"{name} must be a table of numbers, {example}, not {value!r:.60}")
        for extreme in (frozen.min(initial=0), frozen.max(initial=0)) if float in kinds else ():
            checks.number(f"each value of {name}", extreme.item() + 0.0, low, high)
        frozen.flags.writeable = False
        return frozen
    return value
