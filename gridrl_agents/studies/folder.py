"""A study's folder: `study.json`, and in `parts/` an .npz of plain arrays for each finished batch.

Every file is written whole or not at all, so a kill loses only the batches under way. Nothing is pickled.
"""

import functools
import itertools
import json
import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridrl_agents.compiler.sources import Sources
from gridrl_agents.core.budget import Budget
from gridrl_agents.core.task import Task
from gridrl_agents.rules import Algorithm
from gridrl_agents.studies.batch import FAILED, STATUSES, Batch, final_returns
from gridrl_agents.studies.plan import KEEPS, MOST_RUNS, Experiment, Label, Plan, plain
from gridrl_agents.studies.results import Results
from gridrl_agents.studies.scoring import Scoring
from gridrl_agents.studies.statistics import Moments
from gridrl_agents.training.saving import arrays_in
from gridrl_envs import checks
from gridrl_envs.atomic import atomic_write, check_writable

FORMAT = 2
SHARED = ("first_seed", "episodes", "steps", "checkpoints", "metrics", "keep", "score")
About = dict[str, Any]  # what `study.json` says, or a part of that


class StudyFolderError(ValueError):
    """A folder holds another study, or one that this version cannot read."""


class Match(NamedTuple):
    """How a study fits into a folder."""

    about: About  # with the number under which each experiment's batches are kept
    is_part: bool  # the folder has experiments that this study lacks
    rescored: list[int]  # the numbers of those whose saved scores have another definition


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
                about = _from_format_1(about) if about["format"] == 1 else about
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

    def match(self, about: About, verify: bool) -> Match:
        """Find a study's experiments among those that are here, or refuse it. This writes nothing."""
        if not self.index.exists() and any(self.parts.glob("*.npz")):
            raise StudyFolderError(f"{self.path} has parts of a study but no {self.index.name}; use another")
        old = self.read()[0] if self.index.exists() else about | {"results": []}
        unmatched = {each["name"]: each for each in old["results"] if self._has_results(each["number"])}
        ignored, names = () if verify else ("code",), {entry["name"] for entry in about["results"]}
        if unmatched:
            shared = [{name: each[name] for name in SHARED} | each["envs"] for each in (old, about)]
            if change := _first_difference(shared[0], shared[1], ignored):
                raise self.refusal(change)
        runs = max(about["runs"], old["runs"] if unmatched else 0)
        unused = self._unused_numbers([each["number"] for each in unmatched.values()])
        listed, entries, rescored = {each["name"]: each["number"] for each in old["results"]}, [], []
        for entry in about["results"]:
            # A name changes when a grid or a second env is added, though the experiment is the same.
            renamed = (
                name for name, each in unmatched.items() if name not in names and _is_same(each, entry)
            )
            found = unmatched.pop(entry["name"] if entry["name"] in listed else next(renamed, ""), None)
            if found and (change := _change(found, entry, ignored)):
                raise self.refusal(change)
            if found and (found["scoring"] != entry["scoring"] or found.get("is_outdated")):
                rescored.append(found["number"])
            is_kept = found and found["number"] not in rescored
            entries.append(entry | {"number": found["number"] if found and is_kept else next(unused)})
        if unmatched:  # this study is a part of the folder's, and must leave the folder's record as it is
            if rescored or runs > old["runs"] or not all(_is_listed(each, old, ignored) for each in entries):
                raise self.refusal(
                    f"it has {', '.join(unmatched):.200} too. To add to it, list all that it has"
                )
            entries = [entry | {"number": listed[entry["name"]]} for entry in entries]
        return Match(about | {"runs": runs, "results": entries}, bool(unmatched), rescored)

    def _unused_numbers(self, used: list[int]) -> Iterator[int]:
        names = (file.stem.partition("-")[0] for file in self.parts.glob("*.npz"))
        return itertools.count(max([-1, *used, *(int(name) for name in names if name.isdecimal())]) + 1)

    def record(self, match: Match) -> Path | None:
        """Write `study.json`. If runs are to be redone, the study so far is first copied; this says where."""
        if match.is_part:
            return None
        copy = None
        if match.rescored:
            copy = next(path for n in itertools.count(1) if not (path := self.path / f"earlier-{n}").exists())
            shutil.copytree(self.parts, copy / self.parts.name)
            shutil.copy(self.index, copy)
        dropped = match.rescored + [
            each["number"]
            for each in (self.read()[0]["results"] if self.index.exists() else ())
            if not self._has_results(each["number"])
        ]
        with atomic_write(self.index, "utf-8") as index:
            json.dump(match.about, index, indent=1, ensure_ascii=False)
        for file in [file for number in dropped for file in self.parts.glob(f"{number}-*.npz")]:
            file.unlink()
        return copy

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
        end = 0
        for first in sorted(int(name[1]) for name in names if name):
            if first < end:  # a batch that went wrong, and was redone as part of another
                continue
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
                end = first + batch.runs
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
    if "final_return" not in batch.columns and "returns" in batch.columns:  # in format 1
        batch.columns["final_return"] = final_returns(batch.columns["returns"], batch.columns["episodes"])
    return batch


# ---- What study.json says ----


def describe(experiments: list[Experiment], plan: Plan) -> About:
    """What is known to decide the results, as JSON can hold it."""
    libraries = ("gridrl", "gymnasium", "numba", "numpy", "scipy")
    tasks = {each.label.problem: each.env.task for each in experiments}
    about = {"format": FORMAT, "runs": plan.runs, "first_seed": plan.first_seed, **plan.budget._asdict()}
    about |= {"checkpoints": plan.checkpoints, "metrics": list(plan.metrics)}
    about |= {"keep": plan.keep, "score": plan.score}
    about["results"] = [_entry(each, plan) for each in experiments]
    about["envs"] = {name: _describe_env(task) for name, task in tasks.items()}
    about["versions"] = {"python": platform.python_version()} | {name: version(name) for name in libraries}
    return json.loads(json.dumps(about))


def _entry(experiment: Experiment, plan: Plan) -> About:
    agent, label, scoring = experiment.agent, experiment.label, experiment.scoring(plan)
    kind = agent.func if isinstance(agent, functools.partial) else agent
    learner: About = {"kind": getattr(kind, "__name__", type(kind).__name__)}
    settings = agent.settings if isinstance(agent, Algorithm) else getattr(agent, "keywords", {})
    learner["settings"] = {name: _lasting(value) for name, value in settings.items()}
    if isinstance(agent, Algorithm):
        learner["code"] = Sources(type(agent)).digest
    return label._asdict() | {
        "settings": {name: plain(value) for name, value in label.settings.items()},
        "problem": label.problem,
        "learner": learner,
        "scoring": scoring and scoring._asdict(),
        "baselines": {
            name: experiment.baselines(plan, name) for name in ("returns", "greedy_value", "optimum")
        },
    }


def _lasting(value: object) -> object:
    """A setting without any memory address in it, since that differs from one process to the next."""
    text = plain(value)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text) if isinstance(text, str) else text


def _describe_env(task: Task) -> About:
    facts = {"time_limit": task.time_limit, "masks": task.masks, "gamma": task.gamma}
    return facts | task.description.to_json() | {"legal_actions": task.model and task.model.mask_digest}


def _from_format_1(about: About) -> About:
    """The first release scored each agent at its own gamma, with no time limit."""
    is_scored = about["score"] or about["metrics"]
    for number, entry in enumerate(about["results"]):
        env, is_ours = about["envs"][entry["env"]], "settings" in entry["learner"]
        settings = entry["learner"].get("settings", entry["settings"])
        known = {name: value for name, value in settings.items() if not str(value).startswith("a table of")}
        gamma = env["gamma"] if not is_ours or known.get("gamma") is None else known["gamma"]
        scoring = Scoring(gamma)._asdict() if "legal" in env and is_scored else None
        entry |= {"number": number, "problem": entry["env"], "scoring": scoring}
        entry["learner"]["settings"] = known
        # Prediction's error has changed, a model now finishes its rollout, and `final_return` needs returns.
        is_changed = is_scored and (entry["predicts"] or (about["steps"] and not is_ours))
        entry["is_outdated"] = bool(is_changed or about["keep"] in ("summary", "curves"))
    for env in about["envs"].values():
        env.pop("kwargs", None)  # it could be a fingerprint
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
    everyone = []
    for entry in about["results"]:
        checks.integer("number", entry["number"], 0)
        label, scoring = Label(*(entry[part] for part in Label._fields)), entry["scoring"]
        everyone.append(Results(label, plan, scoring and Scoring(**scoring), dict(entry["baselines"]).get))
    return everyone


def _is_same(old: About, new: About) -> bool:
    return all(old[part] == new[part] for part in ("agent", "problem", "learner"))


def _is_listed(entry: About, about: About, ignored: tuple[str, ...]) -> bool:
    namesakes = (each for each in about["results"] if each["name"] == entry["name"])
    return any(
        each["scoring"] == entry["scoring"] and not _change(each, entry, ignored) for each in namesakes
    )


def _change(old: About, new: About, ignored: tuple[str, ...]) -> str:
    first, second = ({"env": entry["problem"]} | entry["learner"] for entry in (old, new))
    return _first_difference(first, second, ignored, new["name"])


def _first_difference(old: object, new: object, ignored: tuple[str, ...], where: str = "") -> str:
    """The first difference, in words. What only one side records, such as a newer setting, is ignored."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old if key in new and key not in ignored]
        found = (_first_difference(old[key], new[key], ignored, f"{where}/{key}".lstrip("/")) for key in keys)
        return next(filter(None, found), "")
    if old == new:
        return ""
    if where.endswith("/code"):
        return f"{where} has changed (if that cannot alter the results, pass verify=False or --no-verify)"
    if where.endswith(("/dynamics", "/legal_actions")):
        return f"{where} has changed"
    return f"{where} is {old!r:.80} there, not {new!r:.80}"
