"""The file of a saved run: an .npz of plain arrays, one of which, `about`, is JSON. Nothing is pickled."""

import dataclasses
import json
import math
import os
import zipfile
from importlib.metadata import version
from typing import IO, TYPE_CHECKING

import numpy as np

from gridrl_agents.compiler.store import CONTAINERS, MAX_BYTES
from gridrl_agents.core.features import FEATURES, Features
from gridrl_agents.core.schedules import SCHEDULES
from gridrl_agents.training.engine.reading import learned_by
from gridrl_envs.atomic import atomic_write

if TYPE_CHECKING:
    from gridrl_agents.training.run import Run

FORMAT = 2
FAMILIES: dict[str, dict] = {"schedule": SCHEDULES, "features": FEATURES}  # settings that are objects
MAX_FILE_BYTES = MAX_BYTES + (1 << 30)  # once unpacked
QUICK_TO_PACK = 8 << 20  # larger runs are written as they are, which is many times faster


class RunFileError(ValueError):
    """A file is not a saved run that this version can read."""


def save(run: Run, path: str | os.PathLike[str]) -> None:
    agent = run.need_agent()
    arrays: dict = {"mask": run.mask, "given": run.given, "opening": run.opening}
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
    if isinstance(agent._given_features, Features) and not run.task.cells_across:
        arrays["points"], arrays["inhabited"] = run.task.coordinates or (None, None)
    arrays |= {f"scores.{name}": curve for name, curve in run.scores.items()}
    learned: str | dict[str, object] = run.learned if isinstance(run.learned, str) else _learned(run, arrays)
    arrays = {name: array for name, array in arrays.items() if array is not None}
    about = {
        "format": FORMAT,
        "gridrl": version("gridrl"),
        "class": [type(agent).__module__, type(agent).__name__],
        "settings": settings,
        "seed": run.seed,
        "gamma": run.gamma,
        "why_not_compiled": run.why_not_compiled,
        "learned": learned,
        "env": run.task.to_json(),
        "env_state": run.env_state and [int(part) for part in run.env_state],
        "numbers": numbers,
        "arrays": list(arrays),  # a damaged zip can lose entries without complaint
    }
    arrays["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
    small = sum(np.asarray(array).nbytes for array in arrays.values()) < QUICK_TO_PACK
    with atomic_write(path) as file:
        (np.savez_compressed if small else np.savez)(file, **arrays)


def _learned(run: Run, arrays: dict) -> dict[str, object]:
    """Which array holds each part of the estimates. Those that the file does not hold anyway are added."""
    estimates, source = run.estimates, learned_by(type(run.agent))[:1]
    acts_by_it = run.given is not None and np.array_equal(estimates.preferred, run.given)
    held = {"probabilities": "given"} if estimates.predicts and acts_by_it else {}
    held |= {
        name: f"agent.{own}"
        for name, own in (("q", "q"), ("state_values", "v"))
        if source == (own,) and f"agent.{own}" in arrays
    }
    parts = estimates.tables | {"mask": estimates.mask, "terminal": estimates.terminal}
    places = {name: held.get(name, f"learned.{name}") for name, part in parts.items() if part is not None}
    arrays |= {place: parts[name] for name, place in places.items() if name not in held}
    return {"predicts": estimates.predicts, "average_reward": estimates.average_reward, "arrays": places}


def _setting_to_json(name: str, value: object) -> object:
    for family, kinds in FAMILIES.items():
        for kind in (kind for kind, cls in kinds.items() if type(value) is cls):
            parts = {field.name: getattr(value, field.name) for field in dataclasses.fields(kinds[kind])}
            return {family: kind} | {key: np.asarray(part).tolist() for key, part in parts.items()}
    if isinstance(value, tuple):
        return [_setting_to_json(name, item) for item in value]
    if not isinstance(value, int | float | str | None):
        raise TypeError(
            f"the setting {name} is a {type(value).__name__}; only numbers, text and tables can be saved"
        )
    return value


def setting_from_json(value: object) -> object:
    if isinstance(value, dict):
        (family,) = FAMILIES.keys() & value.keys()
        return FAMILIES[family][value.pop(family)](**value)
    return tuple(map(setting_from_json, value)) if isinstance(value, list) else value


def arrays_in(file: IO[bytes]) -> dict[str, np.ndarray]:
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
