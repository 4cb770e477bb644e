"""A study's folder: `study.json`, and in `parts/` an .npz of plain arrays for each finished batch.

Every file is written whole or not at all, so a kill loses only the batches under way. Nothing is pickled.
"""

import functools
import json
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from gridrl_agents.compiler.sources import Sources
from gridrl_agents.core.budget import Budget
from gridrl_agents.core.task import Task
from gridrl_agents.rules import Algorithm
from gridrl_agents.studies.batch import FAILED, STATUSES, Batch
from gridrl_agents.studies.plan import KEEPS, MOST_RUNS, Experiment, Label, Plan, plain
from gridrl_agents.studies.results import Results
from gridrl_agents.studies.statistics import Moments
from gridrl_agents.training.saving import arrays_in
from gridrl_envs import checks
from gridrl_envs.atomic import atomic_write, check_writable

FORMAT = 1
SHARED = ("runs", "first_seed", "episodes", "steps", "checkpoints", "metrics", "keep", "score")
About = dict[str, Any]  # what `study.json` says, or a part of that


class StudyFolderError(ValueError):
    """A folder holds another study, or one that this version cannot read."""


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"folder must be a path, not {path!r:.60}")
        if path == "":
            raise ValueError('folder must not be empty text; the current folder is "."')
        self.path = Path(path).expanduser()
        self.index, self.parts = self.path / "study.json", self.path / "parts"

    def read(self) -> tuple[About, list[Results]]:
        """What `study.json` says, and the Results that it lists, as yet without their runs."""
        if not self.index.exists():
            raise FileNotFoundError(f"{self.path} holds no study: it has no {self.index.name}")
        try:
            about = json.loads(self.index.read_bytes())
            if about["format"] <= FORMAT:
                about = _upgraded(about)
                return about, _results_in(about)
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise StudyFolderError(f"{self.index} is damaged or is not a study ({error!r:.200})") from None
        raise StudyFolderError(
            f"{self.path} has format {about['format']}, and this gridrl reads up to {FORMAT}; upgrade gridrl"
        )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other studies out. The system frees the lock if this process is killed."""
        import filelock

        check_writable(self.parts)
        self.parts.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / ".lock", timeout=0).acquire()
        except filelock.Timeout:
            raise StudyFolderError(f"another study is running in {self.path}; wait, or use another") from None
        with held:
            yield

    def claim(self, about: About, verify: bool) -> About:
        """Begin this study here, or make sure that it is the one begun before. Returns what is recorded."""
        if self.index.exists():
            recorded, _ = self.read()
            if any(self._has_results(entry["number"]) for entry in recorded["results"]):
                if change := _change(recorded, about, verify):
                    raise self.refusal(change)
                return recorded
            for file in self.parts.glob("*.npz"):  # every run in them failed
                file.unlink()
        elif any(self.parts.glob("*.npz")):
            raise StudyFolderError(f"{self.path} has parts of a study but no {self.index.name}; use another")
        with atomic_write(self.index, "utf-8") as index:
            json.dump(about, index, indent=1, ensure_ascii=False)
        return about

    def refusal(self, why: str) -> StudyFolderError:
        advice = "Use another folder, or read this one with load_study"
        return StudyFolderError(f"{self.path} holds a different study: {why}. {advice}")

    def _has_results(self, number: int) -> bool:
        try:
            return any((batch.columns["status"] != FAILED).any() for _, batch in self.batches(number))
        except StudyFolderError:
            return True

    def save(self, number: int, first: int, batch: Batch) -> None:
        arrays = {f"moments.{name}": moments.packed for name, moments in batch.curves.items()}
        arrays |= {f"column.{name}": column for name, column in batch.columns.items()}
        about = json.dumps({"arrays": list(arrays), "errors": batch.errors}).encode()
        with atomic_write(self.parts / f"{number}-{first}.npz") as file:
            # The arrays are numbered, since a metric's name may be any text.
            np.savez(file, *arrays.values(), about=np.frombuffer(about, np.uint8))

    def batches(self, number: int, *, only_sound: bool = False) -> Iterator[tuple[int, Batch]]:
        """The saved batches of one experiment in order, each with the number of its first run.

        only_sound: pass over those that are damaged, or in which a run raised an error.
        """
        names = (re.fullmatch(r"\d+-(\d+)", file.stem) for file in self.parts.glob(f"{number}-*.npz"))
        for first in sorted(int(name[1]) for name in names if name):
            path = self.parts / f"{number}-{first}.npz"
            try:
                batch = _load(path)
            except OSError:
                raise
            except Exception as error:  # zip, numpy and json each fail in many ways on damaged bytes
                if only_sound:
                    continue
                advice = "Running the study again redoes this part"
                raise StudyFolderError(f"{path} is damaged ({error!r:.200}). {advice}") from None
            if not (only_sound and batch.errors):
                yield first, batch


def _load(path: Path) -> Batch:
    with path.open("rb") as file:
        arrays = arrays_in(file)
    about = json.loads(arrays["about"].tobytes())
    batch = Batch({}, errors={int(seed): str(text) for seed, text in about["errors"].items()})
    for number, (kind, _, name) in enumerate(name.partition(".") for name in about["arrays"]):
        if kind == "moments":
            batch.curves[name] = Moments(*arrays[f"arr_{number}"])
        else:
            batch.columns[name] = arrays[f"arr_{number}"]
    if {len(column) for column in batch.columns.values()} != {batch.runs}:
        raise ValueError("its columns differ in length")
    if not np.isin(batch.columns["status"], range(len(STATUSES))).all():
        raise ValueError("a run's status is unknown")
    return batch


# ---- What study.json says ----


def describe(experiments: list[Experiment], plan: Plan) -> About:
    """What is known to decide the results, as JSON can hold it."""
    libraries = ("gridrl", "gymnasium", "numba", "numpy", "scipy")
    tasks = {each.label.env: each.env.task for each in experiments}
    about = {"format": FORMAT, "runs": plan.runs, "first_seed": plan.first_seed, **plan.budget._asdict()}
    about |= {"checkpoints": plan.checkpoints, "metrics": list(plan.metrics)}
    about |= {"keep": plan.keep, "score": plan.score}
    about["results"] = [_entry(each) | {"number": number} for number, each in enumerate(experiments)]
    about["envs"] = {name: _describe_env(task) for name, task in tasks.items()}
    about["versions"] = {"python": platform.python_version()} | {name: version(name) for name in libraries}
    return json.loads(json.dumps(about))


def _entry(experiment: Experiment) -> About:
    agent, label = experiment.agent, experiment.label
    kind = agent.func if isinstance(agent, functools.partial) else agent
    learner: About = {"kind": getattr(kind, "__name__", type(kind).__name__)}
    if isinstance(agent, Algorithm):
        learner["settings"] = {name: plain(value) for name, value in agent.settings.items()}
        learner["code"] = Sources(type(agent)).digest
    return label._asdict() | {
        "settings": {name: plain(value) for name, value in label.settings.items()},
        "learner": learner,
        "baselines": {name: experiment.baselines(name) for name in ("returns", "greedy_value")},
    }


def _describe_env(task: Task) -> About:
    facts = {"time_limit": task.time_limit, "masks": task.masks, "gamma": task.gamma}
    return facts | task.description.to_json() | {"legal_actions": task.model and task.model.mask_digest}


def _upgraded(about: About) -> About:
    """A folder of the first release numbers its results by their order, and knows a table only by shape."""
    for number, entry in enumerate(about["results"]):
        entry["number"] = checks.integer("number", entry.get("number", number), 0)
        settings = entry["learner"].get("settings", {})
        for name in [name for name, value in settings.items() if str(value).startswith("a table of shape")]:
            del settings[name]
    return about | {"metrics": list(about["metrics"])}


def _results_in(about: About) -> list[Results]:
    plan = Plan(
        checks.integer("runs", about["runs"], 1, MOST_RUNS),
        checks.integer("first_seed", about["first_seed"], 0, 2**62),
        Budget.checked(about["episodes"], about["steps"]),
        tuple(checks.integer("a checkpoint", at, 0) for at in about["checkpoints"]),
        dict.fromkeys(about["metrics"]),
        checks.choice("keep", about["keep"], KEEPS),
        checks.flag("score", about["score"]),
    )
    checks.integer("the number of results", len(about["results"]), 1)
    return [
        Results(Label(*(entry[part] for part in Label._fields)), plan, dict(entry["baselines"]).get)
        for entry in about["results"]
    ]


def _change(old: About, new: About, verify: bool) -> str:
    """The first thing that differs between two studies, in words."""

    def compared(about: About) -> About:
        learners = {entry["name"]: entry["learner"] for entry in about["results"]}
        return {name: about[name] for name in SHARED} | {"agents": list(learners)} | learners | about["envs"]

    return _first_difference(compared(old), compared(new), () if verify else ("code",))


def _first_difference(old: object, new: object, ignored: tuple[str, ...], where: str = "") -> str:
    """What only one of them records, such as a setting that a later version added, is not compared."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old if key in new and key not in ignored]
        found = (_first_difference(old[key], new[key], ignored, f"{where}/{key}".lstrip("/")) for key in keys)
        return next(filter(None, found), "")
    if old == new:
        return ""
    if where.endswith("/code"):
        return f"{where} has changed (if that cannot alter the results, pass verify=False)"
    if where.endswith(("/dynamics", "/legal_actions")):
        return f"{where} has changed"
    return f"{where} is {old!r:.80} there, not {new!r:.80}"
