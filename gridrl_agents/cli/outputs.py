"""Where results go. Each place is checked before the work begins, and nothing is replaced unasked."""

import itertools
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gridrl_envs.atomic import check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".svg", ".pdf")


def claim(path: Path, suffixes: Iterable[str], overwrite: bool) -> Path:
    """Check that this file may and can be written."""
    path = path.expanduser()
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"the name {path} must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file")
    if os.path.lexists(path) and not overwrite:
        raise ValueError(f"{path} exists already; choose another name, or add --overwrite")
    check_writable(path.parent)
    return path


def claim_folder(folder: Path, names: Iterable[str], overwrite: bool) -> Path:
    """Check that these files of a folder may and can be written."""
    folder = folder.expanduser()
    check_writable(folder)
    for name in names:
        claim(folder / name, [Path(name).suffix], overwrite)
    return folder


def unused(name: str, *suffixes: str) -> Path:
    """A new name in the current folder, with the first suffix. It is free with each of the others too."""
    check_writable(Path())
    stem = re.sub(r"[^\w.]+", "-", name).strip("-.")[:80]
    return _first_free(stem, suffixes)


def _first_free(stem: str, suffixes: tuple[str, ...]) -> Path:
    stems = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
    free = next(stem for stem in stems if not any(os.path.lexists(stem + end) for end in suffixes))
    return Path(free + suffixes[0])


def picture_path(out: Path | None, name: str, overwrite: bool, *, wanted: bool = True) -> Path | None:
    """The picture that --out names, or else a new one if one is `wanted`."""
    if out is None:
        return unused(name, ".png") if wanted else None
    if not wanted:
        raise ValueError("--out names a picture, so leave out --no-picture")
    return claim(out, PICTURES, overwrite)


def deliver(write: Callable[[Path], object], path: Path, overwrite: bool) -> Path:
    """Write a claimed file, and return where it went. Much may have changed since the claim.

    If another command has taken the name, it gets a new one. If the disk has filled up or the folder is gone,
    the error names a copy in the temporary folder.
    """
    if not overwrite:
        path = _first_free(str(path.with_suffix("")), (path.suffix,))
    try:
        write(path)
    except OSError as error:
        spare = _in_temporary_folder(write, path.name)
        instead = f". It is saved as {spare} instead" if spare else ""
        raise OSError(f"cannot write {path}: {error.strerror or error}{instead}") from None
    return path


def _in_temporary_folder(write: Callable[[Path], object], name: str) -> Path | None:
    with suppress(OSError):
        folder = Path(tempfile.mkdtemp(prefix="gridrl-"))
        with suppress(OSError):
            write(folder / name)
            return folder / name
        folder.rmdir()
    return None


def deliver_figure(figure: Figure, path: Path, overwrite: bool) -> Path:
    from gridrl_agents.views import save_figure

    return deliver(partial(save_figure, figure), path, overwrite)


def announce(*paths: Path) -> None:
    print("".join(f"\nWrote {path}" for path in paths))
