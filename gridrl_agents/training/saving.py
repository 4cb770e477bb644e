"""The file of a saved run: an .npz of plain arrays, one of which, `about`, is JSON. Nothing is pickled."""

import dataclasses
import json
import math
import os
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from gridrl_agents.algorithms import ALGORITHMS, Algorithm
from gridrl_agents.algorithms.learned_model import LearnedModel
from gridrl_agents.compiler.store import CONTAINERS, MAX_BYTES
from gridrl_agents.core.policies import as_probabilities
from gridrl_agents.core.schedules import SCHEDULES
from gridrl_agents.training.origin import Origin
from gridrl_agents.training.run import Run
from gridrl_agents.training.runs import checked_seed
from gridrl_envs import EnvState, checks
from gridrl_envs.atomic import atomic_write

FORMAT = 1
MAX_FILE_BYTES = MAX_BYTES + (1 << 30)  # once unpacked
QUICK_TO_PACK = 8 << 20  # larger runs are written as they are, which is many times faster


class RunFileError(ValueError):
    """A file is not a saved run that this version can read."""


def save(run: Run, path: str | os.PathLike[str]) -> None:
    agent = run.need_agent()
    arrays: dict[str, Any] = {}
    numbers, settings = {}, {}
    for name, value in run.state.items():
        if isinstance(value, np.ndarray):
            arrays[name] = value
        elif not isinstance(value, CONTAINERS):
            numbers[name] = value
        elif repr(value) != repr(getattr(agent, name.removeprefix("agent."))):
            numbers[name] = math.nan  # marks what the run put in a list or dict as lost
    for name, value in agent.settings.items():
        if isinstance(value, np.ndarray):
            arrays[f"setting.{name}"] = value
        else:
            settings[name] = _setting_to_json(name, value)
    arrays |= {f"scores.{name}": curve for name, curve in run.scores.items()}
    extras = {"mask": run.mask, "terminal": run.terminal, "given": run.given}
    arrays |= {name: array for name, array in extras.items() if array is not None}
    about = {
        "format": FORMAT,
        "gridrl": version("gridrl"),
        "algorithm": next((name for name, cls in ALGORITHMS.items() if cls is type(agent)), None),
        "class": [type(agent).__module__, type(agent).__name__],
        "settings": settings,
        "seed": run.seed,
        "gamma": run.gamma,
        "compiled": run.compiled,
        "env": run.origin.to_json(),
        "env_state": run.env_state and [int(part) for part in run.env_state],
        "numbers": numbers,
        "arrays": list(arrays),  # a damaged zip can lose entries without complaint
    }
    arrays["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
    small = sum(np.asarray(array).nbytes for array in arrays.values()) < QUICK_TO_PACK
    with atomic_write(path) as file:
        (np.savez_compressed if small else np.savez)(file, **arrays)


def load(path: str | os.PathLike[str], agent: type[Algorithm] | None = None) -> Run:
    """Read a run that `run.save` wrote.

    A file never makes Python import anything. To resume a rule of your own, import its class first or pass
    it as `agent`; without it the run can still be read, drawn and evaluated.
    """
    if agent is not None and not (isinstance(agent, type) and issubclass(agent, Algorithm)):
        raise TypeError(f"agent must be the class of the saved run's algorithm, not {agent!r:.60}")
    with Path(path).open("rb") as file:
        try:
            return _run_from(arrays_in(file), agent)
        except RunFileError as error:
            raise RunFileError(f"{path} {error}") from None
        except Exception as error:  # zip, numpy and json each fail in many ways on damaged bytes
            raise RunFileError(
                f"{path} is damaged or is not a saved run ({type(error).__name__}: {error!s:.200})"
            ) from None


def arrays_in(file: Any) -> dict[str, Any]:
    """The arrays of an .npz file, each checked before any memory is set aside for it."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
            raise RunFileError(f"unpacks to more than the limit of {MAX_FILE_BYTES >> 30} GiB")
        for entry in archive.infolist():
            with archive.open(entry) as member:
                np.lib.format.read_magic(member)
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                claimed = math.prod(shape) * dtype.itemsize
                if dtype.kind not in "biuf" or claimed != entry.file_size - member.tell():
                    raise ValueError(f"{entry.filename} is not the array of numbers that it claims to be")
                member.seek(0)
                name = entry.filename.removesuffix(".npy")
                arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
    return arrays


def _run_from(arrays: dict[str, Any], cls: type[Algorithm] | None) -> Run:
    def part(prefix: str) -> dict[str, Any]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    about = json.loads(arrays["about"].tobytes())
    if about["format"] > FORMAT:
        raise RunFileError(
            f"has format {about['format']}, and this gridrl reads up to {FORMAT}; upgrade gridrl"
        )
    if missing := set(about["arrays"]) - set(arrays):
        raise ValueError(f"it lacks {', '.join(sorted(missing))}")
    module, name = about["class"]
    if cls is not None and cls.__name__ != name:
        raise RunFileError(f"holds a run of {name}, not of {cls.__name__}")
    cls = cls or (ALGORITHMS[about["algorithm"]] if about["algorithm"] else None)
    settings = {key: _setting_from_json(value) for key, value in about["settings"].items()} | part("setting.")
    try:
        agent = cls(**settings) if cls else _agent_if_imported(module, name, settings)
    except (TypeError, ValueError) as error:
        raise RunFileError(f"holds settings that {name} does not take: {error}") from None
    run = Run(
        agent=agent,
        agent_name=str(name),
        seed=checked_seed(about["seed"]),
        gamma=checks.number("gamma", about["gamma"], 0, 1),
        compiled=bool(about["compiled"]),
        origin=Origin.from_json(about["env"]),
        state=about["numbers"] | {k: v for k, v in arrays.items() if k.startswith(("agent.", "progress."))},
        env_state=about["env_state"]
        and EnvState(*(checks.integer("env state", n, 0, 2**64 - 1) for n in about["env_state"])),
        mask=arrays.get("mask"),
        terminal=arrays["terminal"],
        given=arrays.get("given"),
        scores=part("scores."),
        from_file=True,
    )
    _check(run)
    return run


def _check(run: Run) -> None:
    """Raise if the parts of a run do not fit together."""
    states, actions = run.origin.observations.n, run.origin.actions.n
    episodes = checks.integer("episodes", run.state["agent.episodes"], 0)
    steps = checks.integer("steps", run.state["agent.steps"], episodes)
    checks.integer("the time in the episode", run.state["agent.t"], 0, steps)
    checks.integer("state", run.state["progress.state"], -1, states - 1)
    checks.integer("action", run.state["agent.chosen"], 0, actions - 1)
    for name, value in run.state.items():
        if isinstance(value, int):
            low, high = (0, 2**64 - 1) if name == "agent.stream" else (-(2**62), 2**62)
            checks.integer(name, int(value), low, high)
        elif not isinstance(value, float | np.ndarray):
            raise TypeError(f"{name} is not a number")
    table, shape = (run.state["agent.v"], (states,)) if run.q is None else (run.q, (states, actions))
    expected: list[Any] = [
        (table, shape, float),
        (run.returns, (episodes,), float),
        (run.lengths, (episodes,), int),
        (run.cut_off, (episodes,), bool),
        (run.terminal, (states,) if run.terminal.ndim else (), bool),
    ]
    expected += [] if run.mask is None else [(run.mask, (states, actions), bool)]
    if any(array.shape != shape or array.dtype != dtype for array, shape, dtype in expected):
        raise ValueError("a table has the wrong shape or type")
    if not np.isfinite(table).all():
        raise ValueError("the values are not finite")
    if isinstance(run.agent, LearnedModel):
        _check_links(run.state)
    if run.q is None or run.given is not None:
        as_probabilities(run.given, states, actions)


def _check_links(state: dict[str, Any]) -> None:
    """In a learned model each outcome links to an earlier one. Following a ring would never end."""
    count = checks.integer("the number of outcomes", state["agent.n_outcomes"], 0)
    for kind in ("outcome", "into"):
        firsts, links = (state.get(f"agent.{end}_{kind}", np.zeros(1)) for end in ("first", "next"))
        latest = (np.arange(len(links)) - 1).clip(0)
        if not (np.all((firsts >= 0) & (firsts <= count)) and np.all((links >= 0) & (links <= latest))):
            raise ValueError("the learned model's outcomes are out of order")


def _agent_if_imported(module: str, name: str, settings: dict[str, Any]) -> Algorithm | None:
    """From the latest class of this name that exists already, preferably in the same module."""
    found, pending = [], [Algorithm]
    while pending:
        cls = pending.pop(0)
        pending += cls.__subclasses__()
        if cls.__name__ == name and "__dataclass_fields__" in vars(cls):
            found.append(cls)
    try:
        return max(reversed(found), key=lambda cls: cls.__module__ == module)(**settings)
    except (TypeError, ValueError):  # there is none, or it has changed; the results are still worth having
        return None


def _setting_to_json(name: str, value: Any) -> Any:
    for kind, cls in SCHEDULES.items():
        if type(value) is cls:
            return {
                "schedule": kind,
                **{k: np.asarray(v).item() for k, v in dataclasses.asdict(value).items()},
            }
    if isinstance(value, tuple):
        return [_setting_to_json(name, item) for item in value]
    if not isinstance(value, int | float | str | None):
        raise TypeError(
            f"the setting {name} is a {type(value).__name__}; only numbers, text and tables can be saved"
        )
    return value


def _setting_from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return SCHEDULES[value.pop("schedule")](**value)
    return tuple(map(_setting_from_json, value)) if isinstance(value, list) else value
