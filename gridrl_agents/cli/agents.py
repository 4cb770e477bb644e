"""Agents from the command line: an option for each declared setting, and users' own classes."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import Field
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from typer import Option

from gridrl_agents.algorithms import ALGORITHMS
from gridrl_agents.cli import errors, keeping, options, values
from gridrl_agents.compiler import is_ours
from gridrl_agents.core.features import Features
from gridrl_agents.core.table_files import read_table
from gridrl_agents.rules import Algorithm
from gridrl_agents.rules.declare import fields_of
from gridrl_agents.rules.settings import STARTS, kinds_of
from gridrl_agents.training import Training
from gridrl_envs import checks

STEPS_TO_FIND_A_LINE = 200_000
RULE_ERRORS = (IndexError, AssertionError, RuntimeError)  # the last is a study's, if every run failed
POLICY = {str, np.ndarray}  # the types that a setting takes if it is a policy
SET_HELP = "Any setting by name, such as one of your own class. Repeat it for more."


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's `settings` argument into an option for each setting. It gets them as text, by name."""
    added_options: dict[str, object] = {
        "set": Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help=SET_HELP)]
    }
    declared = {
        name: field for cls in reversed(ALGORITHMS.values()) for name, field in fields_of(cls).items()
    }
    declared |= fields_of(ALGORITHMS["q-learning"])
    added_options |= {name: _option(field) for name, field in declared.items()}

    def run(**given: Any) -> None:
        typed = {name: given.pop(name) for name in added_options}
        words = typed.pop("set") or []
        words += [f"{name}={value}" for name, value in typed.items() if value is not None]
        command(**given, settings=values.pairs("--set", words))

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in added_options.items()
    ]
    run.__doc__, run.__annotations__ = command.__doc__, {p.name: p.annotation for p in own + added}
    run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    return run


def _option(field: Field) -> object:
    kinds, about = kinds_of(field), field.metadata["about"]
    owners = [name for name, cls in ALGORITHMS.items() if field.name in fields_of(cls)]
    text = f"{about[0].upper()}{about[1:]}.".replace('"uniform" or a table', "uniform, optimal or a run's")
    text += f" For {', '.join(owners)}." if len(owners) < 6 else ""
    defaults = {repr(fields_of(ALGORITHMS[owner])[field.name].default) for owner in owners}
    is_usual = field.default is not None and (len(defaults) == 1 or field.name in ("alpha", "epsilon"))
    text += f"  [default: {field.default}]" if is_usual else ""
    if bool in kinds:
        return Annotated[bool | None, Option(help=text)]
    form = "N" if int in kinds else "X|SCHEDULE" if field.name in ("alpha", "epsilon", "temperature") else "X"
    form = "uniform|optimal|RUN.npz" if kinds >= POLICY else form
    form = "X|RUN.npz|FILE.npy|FILE.csv" if field.name in STARTS else form
    form = "KIND:N|FILE" if Features in kinds else form
    text += f" One of {values.FEATURE_FORMS}." if Features in kinds else ""
    flag = f"--{field.name.replace('_', '-')}"
    return Annotated[str | None, Option(flag, metavar="|".join(field.metadata["choices"]) or form, help=text)]


def split_agent(typed: str) -> list[str]:
    """The name in such text as "sarsa,alpha=0.1,0.5,epsilon=0", and then each of its NAME=VALUE words."""
    return re.split(r",\s*(?=[\w-]+=)", typed)


def asks_for_the_optimal_policy(typed: list[str], settings: dict[str, str]) -> bool:
    """Whether a policy is given as "optimal", among the settings for all agents or those of any one."""
    own = [values.pairs("--agent", split_agent(text)[1:]) for text in typed]
    texts = (given.get(name, "") for given in (settings, *own) for name in ("policy", "behaviour"))
    return any(value.strip() == "optimal" for text in texts for value in text.split(","))


def make_agent(typed: str, settings: dict[str, str], env: gym.Env) -> Algorithm:
    """One agent, from such text as "sarsa" or "rule.py:Mine,kappa=0.2"."""
    (agent,) = make_agents([typed], settings, env).values()
    return agent


def make_agents(typed: list[str], settings: dict[str, str], env: gym.Env) -> dict[str, Algorithm]:
    """Agents by label. Each takes those of `settings` that it has, unless it is given its own."""
    parts = [split_agent(text) for text in typed]
    named = {name: agent_class(name) for name, *_ in parts}
    classes = [named[name] for name, *_ in parts]
    for name in settings:
        checks.choice(f"{' or '.join(cls.__name__ for cls in classes)} setting", name, fields_of(*classes))
    agents: dict[str, Algorithm] = {}
    for (name, *words), cls in zip(parts, classes, strict=True):
        has_namesake = any(other.__name__ == cls.__name__ and other is not cls for other in classes)
        label = " ".join([name if is_ours(cls) or has_namesake else cls.__name__, *words])
        if label in agents:
            raise ValueError(f"{label} is given twice; tell two apart as in --agent sarsa,alpha=0.5")
        texts = {key: text for key, text in settings.items() if key in fields_of(cls)}
        texts |= values.pairs("--agent", words)
        agents[label] = cls(**{key: _value(cls, key, text, env) for key, text in texts.items()})
    return agents


def make_grid(
    typed: list[str], settings: dict[str, str], env: gym.Env
) -> tuple[dict[str, Algorithm], dict[str, list | dict[str, list]]]:
    """Agents by label, and the grid of those settings that list several values, for all or for one."""

    def lists_in(texts: dict[str, str]) -> dict[str, list[str]]:
        return {name: text.split(",") for name, text in texts.items() if re.match(r"[^([]*,", text)}

    def listed(agent: Algorithm, name: str, texts: list[str]) -> list:
        return [_value(type(agent), name, text, env) for text in texts]

    parts = [split_agent(text) for text in typed]
    own, lists = [lists_in(values.pairs("--agent", words)) for _, *words in parts], lists_in(settings)
    fixed = [
        ",".join([name, *(word for word in words if not lists_in({"": word}))]) for name, *words in parts
    ]
    agents = make_agents(fixed, settings | {name: texts[0] for name, texts in lists.items()}, env)
    grid: dict[str, list | dict[str, list]] = {}
    for name, texts in lists.items():
        if any(f" {name}=" in label for label in agents):
            raise ValueError(f"give {name} to each agent and not as a list, as in --agent NAME,{name}=VALUE")
        grid[name] = listed(next(agent for agent in agents.values() if name in agent.settings), name, texts)
    for (label, agent), own_lists in zip(agents.items(), own, strict=True):
        if own_lists:
            grid[label] = {name: listed(agent, name, texts) for name, texts in own_lists.items()}
    return agents, grid


def _value(cls: type[Algorithm], name: str, text: str, env: gym.Env) -> Any:
    fields = fields_of(cls)
    kinds = kinds_of(fields[checks.choice(f"{cls.__name__} setting", name, fields)])
    value = values.literal(text)
    if Features in kinds and isinstance(value, str):
        return read_table(Path(value)) if Path(value).suffix[1:].isalpha() else values.features(value)
    if name in STARTS and isinstance(value, str) and np.ndarray in kinds:
        return keeping.load_run(Path(value)) if keeping.is_run(Path(value)) else value
    if kinds == {np.ndarray} and isinstance(value, str):
        return read_table(Path(value))
    if isinstance(value, tuple) and kinds & {float, int}:
        raise ValueError(f"{name} takes one number here, with a decimal point; `gridrl compare` takes a list")
    if isinstance(value, str) and float in kinds:
        return values.schedule(name, value)
    if isinstance(value, str) and kinds >= POLICY:
        return named_policy(name, value, env, exploring=name == "behaviour")
    return text if kinds == {str} else value


def named_policy(name: str, text: str, env: gym.Env, *, exploring: bool = False) -> str | np.ndarray:
    """The uniform policy, the optimal one, or a saved run's: greedy unless `exploring`."""
    if text not in ("uniform", "optimal") and keeping.is_run(Path(text)):
        run = keeping.load_run(Path(text))
        return run.probabilities if exploring else run.estimates.scored_policy
    if checks.choice(name, text, ["uniform", "optimal", "RUN.npz"]) == "uniform":
        return text
    from gridrl_agents.planning import solve

    return solve(env).policy


def agent_class(name: str) -> type[Algorithm]:
    """One of ours by name, or a user's as module:Class or file.py:Class."""
    source, _, wanted = (name, "", "") if name.lower().endswith(".py") else name.rpartition(":")
    if not source:
        by_letters = {_letters(word): cls for key, cls in ALGORITHMS.items() for word in (key, cls.__name__)}
        if _letters(name).endswith("iteration"):
            raise ValueError(f"{name} plans and does not learn: see `gridrl solve` and `gridrl watch`")
        if _letters(name) not in by_letters:
            advice = checks.suggest(name, ALGORITHMS)
            raise ValueError(f"unknown agent {name!r:.60}. {advice}, or your own as file.py:Class")
        return by_letters[_letters(name)]
    module = _imported(source)
    found = {k: v for k, v in vars(module).items() if isinstance(v, type) and issubclass(v, Algorithm)}
    own = [key for key, cls in found.items() if not is_ours(cls)]
    if wanted in found or (not wanted and len(own) == 1):
        return found[wanted or own[0]]
    if not own:
        raise ValueError(f"{source} defines no subclass of gridrl_agents.Agent or Predictor")
    raise ValueError(f"name an agent of {source} after a colon. {checks.suggest(wanted, own)}")


def _letters(name: str) -> str:
    return re.sub(r"[\s_()-]", "", name.lower().replace("+", "plus"))


def _imported(source: str) -> ModuleType:
    path = Path(source if source.lower().endswith(".py") else f"{source}.py").expanduser()
    is_file = source.lower().endswith(".py") or path.is_file()
    values.import_from(path.resolve().parent if is_file else Path.cwd())
    # Python tells an edit by size and whole seconds, so cached bytecode could hide a quick one.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        if not is_file:
            return importlib.import_module(source)
        import cloudpickle

        code = compile(path.read_bytes(), path.resolve(), "exec")
        name = f"rule_{re.sub(r'[^0-9A-Za-z]', '_', path.stem)}"
        while name in sys.modules and sys.modules[name].__file__ != code.co_filename:
            name += "_"  # a file of the same name, in another folder
        module = ModuleType(name)
        module.__file__, sys.modules[module.__name__] = code.co_filename, module
        exec(code, vars(module))
        cloudpickle.register_pickle_by_value(module)  # workers need not have the file
        return module
    finally:
        sys.dont_write_bytecode = before


@contextmanager
def finding_the_line(
    agents: list[Algorithm], env: gym.Env, seed: int, budget: options.Limits
) -> Iterator[None]:
    """Compiled code reports no line. So if a user's rule fails, let it fail again as plain Python."""
    try:
        yield
    except Exception as error:
        if type(error) in RULE_ERRORS and not errors.users_frames(error):
            steps = min(budget["steps"] or STEPS_TO_FIND_A_LINE, STEPS_TO_FIND_A_LINE)
            for agent in {type(agent): agent for agent in agents if not is_ours(type(agent))}.values():
                Training(agent, env, seed, debug=True).advance(episodes=budget["episodes"], steps=steps)
        raise
