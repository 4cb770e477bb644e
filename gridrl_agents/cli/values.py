"""Settings and env arguments, from the text that was typed."""

import ast
import dataclasses
import re
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym

import gridrl_envs
from gridrl_agents.core.features import FEATURES, Features
from gridrl_agents.core.schedules import SCHEDULES, Schedule
from gridrl_envs import checks
from gridrl_envs.reflection import signature_of

WORDS = {"true": True, "false": False, "none": None}
SCHEDULE_FORMS = (
    "linear:START:END:OVER[:steps]",
    "exponential:START:END:DECAY[:steps]",
    "visits[:START:END:POWER]",
    "listed:[VALUE,...][:steps]",
)
FEATURE_FORMS = "aggregation:GROUPS, polynomial:ORDER, fourier:ORDER, tiles:TILINGS:TILES"


def literal(text: str) -> Any:
    """A number, true, false, none, a list or a dict. Anything else stays text, and nothing is run."""
    text = text.strip()
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    if span := re.fullmatch(r"range\((\d+)(?:, *(\d+))?\)", text):
        return range(*map(int, filter(None, span.groups())))
    try:
        return ast.literal_eval(text)
    except ValueError, TypeError, SyntaxError, MemoryError, RecursionError:
        if re.fullmatch(r"\[[^][]*\]", text):  # the shell has eaten the quotes of ["up","down"]
            return [item.strip() for item in text[1:-1].split(",")]
        return text


def pairs(option: str, typed: list[str] | None) -> dict[str, str]:
    """NAME=VALUE words as a dict."""
    found: dict[str, str] = {}
    for word in typed or ():
        name, equals, value = word.partition("=")
        name = name.strip().replace("-", "_")
        if not (name and equals):
            raise ValueError(f"{option} takes NAME=VALUE, not {word!r:.60}")
        if name in found:
            raise ValueError(f"{name} is given twice")
        found[name] = value
    return found


def schedule(name: str, text: str) -> Schedule:
    """From such text as linear:1:0.1:90, visits:power=0.8 or listed:[1,0.5,0.1]."""
    return _made(name, text, SCHEDULES, f"a number or a schedule ({', '.join(SCHEDULE_FORMS)})")


def features(text: str) -> Features:
    """From such text as fourier:3 or tiles:8:8."""
    return _made("features", text, FEATURES, f"one of {FEATURE_FORMS}, or a .npy or .csv file")


def _made[Made: (Schedule, Features)](
    name: str, text: str, classes: dict[str, type[Made]], wanted: str
) -> Made:
    kind, *parts = text.strip().lower().split(":")
    forms = f"{name} must be {wanted}, not {text!r:.60}"
    if kind not in classes:
        raise ValueError(forms)
    unnamed = [part for part in parts if "=" not in part]
    fields = [field.name for field in dataclasses.fields(classes[kind])]
    if len(unnamed) > len(fields):
        raise ValueError(forms)
    named = [f"{field}={part}" for field, part in zip(fields, unnamed, strict=False)]
    given = pairs(name, named + [part for part in parts if "=" in part])
    try:
        return classes[kind](
            **{checks.choice("part", key, fields): literal(part) for key, part in given.items()}
        )
    except TypeError:
        raise ValueError(forms) from None
    except ValueError as error:
        raise ValueError(f"{name} {text}: {error}") from None


def import_from(folder: Path) -> None:
    """Let the user's own modules there be found. An installed command does not look in the current folder."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def make_env(
    name: str, typed: list[str] | None = None, tabulate: bool = False, masks: bool = True
) -> gym.Env:
    """The env for an id or a path, with the arguments of --env-arg."""
    arguments: dict[str, Any] = {}
    for key, text in pairs("--env-arg", typed).items():
        table, dot, entry = key.partition(".")
        if table in arguments and not (dot and isinstance(arguments[table], dict)):
            raise ValueError(f"{table} is given twice")
        arguments[table] = arguments.get(table, {}) | {entry: literal(text)} if dot else literal(text)
    if "render_mode" in arguments:
        raise ValueError("for a window use --render or `gridrl watch`, and not render_mode")
    if (limit := arguments.get("max_episode_steps", -1)) != -1:  # -1 is Gymnasium's way to say no limit
        arguments["max_episode_steps"] = checks.integer("max_episode_steps", limit, 1)
    if ":" in name:
        if name.rpartition(":")[0].endswith(".py"):
            raise ValueError(
                "an env of your own is named as module:id, with no .py, such as corridor:Corridor-v0. "
                "The module must register that id with gym.register"
            )
        import_from(Path.cwd())
    try:
        env = gridrl_envs.make(name, **arguments)
    except TypeError as error:
        raise TypeError(str(error).partition(" was raised from the environment creator")[0]) from None
    except (KeyError, AssertionError, gym.error.Error) as error:
        why = f"it does not know {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} cannot be made with {arguments or 'its defaults'}: {why}") from None
    # Other people's envs do not check their flags, and would take any word, such as "no", for true.
    for key, parameter in signature_of(type(env.unwrapped).__init__).parameters.items():
        if isinstance(parameter.default, bool) and arguments.get(key, False) not in (True, False):
            raise ValueError(f"{key} must be true or false, not {arguments[key]!r:.60}")
    return gridrl_envs.tabulate(env, masks=masks) if tabulate else env
