"""A study's folder: `study.json`, and in `parts/` an .npz of plain arrays for each finished batch.

Every file is written whole or not at all, and none is changed afterwards, so a kill loses only the batches
under way. Nothing is pickled.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gridrl_agents.studies.part import STATUSES, Part
from gridrl_agents.studies.statistics import Moments
from gridrl_agents.training.saving import arrays_in
from gridrl_envs.atomic import atomic_write

FORMAT = 1
NOT_COMPARED = ("versions", "batch", "baselines")
FINGERPRINTS = ("fingerprint", "function", "behaviour")  # and each metric
VOUCHED_FOR = "any"  # put in place of a fingerprint by a user who knows that an edit is harmless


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
        self._is_new = False
        self._saved: set[Path] = set()

    def read(self) -> dict[str, Any]:
        """What `study.json` says."""
        if not self.index.exists():
            raise FileNotFoundError(f"{self.path} holds no study: it has no {self.index.name}")
        try:
            about = json.loads(self.index.read_bytes())
            newer = about["format"] > FORMAT
        except (ValueError, TypeError, KeyError) as error:
            raise StudyFolderError(f"{self.index} is damaged or is not a study ({error!r:.200})") from None
        if newer:
            raise StudyFolderError(
                f"{self.path} has format {about['format']}, and this gridrl reads up to {FORMAT}; "
                "upgrade gridrl"
            )
        return dict(about)

    def claim(self, about: dict[str, Any]) -> dict[str, Any]:
        """Begin this study here, or make sure that it is the one begun before. Returns what is recorded."""
        about = json.loads(json.dumps({"format": FORMAT} | about))
        if self.index.exists():
            recorded = self.read()
            versions = [{"gridrl": each.get("versions", {}).get("gridrl")} for each in (recorded, about)]
            if change := _first_change(recorded, about) or _first_change(versions[0], versions[1]):
                raise StudyFolderError(
                    f"{self.path} holds a different study: {change}. Use another folder, or read this one "
                    "with load_study"
                )
            about = recorded
        elif any(self.parts.glob("*.npz")):
            raise StudyFolderError(f"{self.path} has parts of a study but no {self.index.name}; use another")
        else:
            with atomic_write(self.index, "utf-8") as file:
                json.dump(about, file, indent=1, ensure_ascii=False)
            self._is_new = True
        return about

    def release(self) -> None:
        """Take back a claim that was made just now and gave no results, so that a mended study can begin."""
        if self._is_new and self._saved.issuperset(self.parts.glob("*.npz")):  # no other process is at it
            for file in [*self._saved, self.index]:
                file.unlink(missing_ok=True)

    def refuse_unwritable(self) -> None:
        self.parts.mkdir(parents=True, exist_ok=True)
        with self._naming_errors():
            tempfile.TemporaryFile(dir=self.parts).close()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None

    def save(self, arm: int, first: int, part: Part) -> None:
        arrays = {f"moments.{name}": moments.packed for name, moments in part.curves.items()}
        arrays |= {f"column.{name}": column for name, column in part.columns.items()}
        about = json.dumps({"arrays": list(arrays), "errors": part.errors}).encode()
        # Numbered entries, since a metric's name may be any text.
        with self._naming_errors(), atomic_write(self._file(arm, first)) as file:
            np.savez(file, *arrays.values(), about=np.frombuffer(about, np.uint8))
        self._saved.add(self._file(arm, first))

    def load(self, arm: int, first: int, count: int) -> Part | None:
        """The batch of `count` runs that begins with run `first`, if it was finished."""
        path = self._file(arm, first)
        if not path.exists():
            return None
        with path.open("rb") as file:
            try:
                arrays = arrays_in(file)
                about = json.loads(arrays["about"].tobytes())
                part = Part({}, errors={int(seed): str(text) for seed, text in about["errors"].items()})
                for number, (kind, _, name) in enumerate(name.partition(".") for name in about["arrays"]):
                    if kind == "moments":
                        part.curves[name] = Moments(*arrays[f"arr_{number}"])
                    else:
                        part.columns[name] = arrays[f"arr_{number}"]
                if {len(column) for column in part.columns.values()} != {count}:
                    raise ValueError(f"it does not hold {count:,} runs")
                if not np.isin(part.columns["status"], range(len(STATUSES))).all():
                    raise ValueError("a run's status is unknown")
            except Exception as error:  # zip, numpy and json each fail in many ways on damaged bytes
                raise StudyFolderError(
                    f"{path} is damaged ({error!r:.200}). Running the study again redoes this part"
                ) from None
        return part

    def _file(self, arm: int, first: int) -> Path:
        return self.parts / f"{arm}-{first}.npz"


def _first_change(old: Any, new: Any, where: str = "") -> str:
    """The first thing that differs between two descriptions, in words."""
    if isinstance(old, list) and isinstance(new, list) and where == "results":
        old, new = ({each.get("name"): each for each in some} for some in (old, new))
        if list(old) != list(new):
            return f"it has {', '.join(map(str, old)):.200}, not {', '.join(new):.200}"
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old | new if key not in NOT_COMPARED or where == "metrics"]
        changes = (_first_change(old.get(key), new.get(key), f"{where}/{key}".lstrip("/")) for key in keys)
        return next(filter(None, changes), "")
    is_fingerprint = where.endswith(FINGERPRINTS) or where.startswith("metrics/")
    if old == new or (is_fingerprint and old == VOUCHED_FOR and new):
        return ""
    where = where.removeprefix("results/")
    if is_fingerprint and old and new:
        return (
            f"{where} has changed, in its code or in a value that it reads (if that cannot alter the "
            f'results, put "{VOUCHED_FOR}" in place of "{old}" in study.json)'
        )
    if where.startswith("metrics/") or where.endswith(("dynamics", "legal")):
        return f"{where} has changed"
    return f"{where} is {old!r:.80} there, not {new!r:.80}"
