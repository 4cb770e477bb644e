"""Writing a file so that a crash or a full disk leaves the earlier one whole."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_writable(folder: str | os.PathLike[str]) -> None:
    """Raise OSError unless files can be written in the folder or, if it is yet to be made, above it."""
    folder = Path(folder).expanduser().absolute()
    try:
        nearest = next((place for place in (folder, *folder.parents) if os.path.lexists(place)), folder)
        # Not `tempfile`: on Windows it takes a refusal for a name that is in use, and tries for ever.
        trial = nearest / f".{uuid.uuid4().hex}.part"
        try:
            trial.write_bytes(b"room?")
        finally:
            with suppress(OSError):
                trial.unlink()
    except OSError as error:
        raise OSError(f"cannot write in {folder}: {error.strerror}") from None


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], encoding: str | None = None, *, sync: bool = True
) -> Iterator[IO]:
    """A file that takes the place of `path` once complete. It takes bytes, or text if given an encoding.

    `sync` waits for the disk, which a file with its own checksum can do without.
    """
    target = Path(path).expanduser().resolve()
    if target.is_dir():  # now, and not after the work of writing
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("x", encoding=encoding, newline="") if encoding else draft.open("xb") as file:
            with suppress(OSError):  # a private file stays private, if there is one and the disk has modes
                shutil.copymode(target, draft)
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft) or error.errno in _NO_ROOM:  # name the file that the user asked for
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        if draft.exists():
            draft.unlink()
