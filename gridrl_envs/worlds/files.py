"""World files: a bare map as text, or a map with its rules as TOML."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gridrl_envs import checks
from gridrl_envs.atomic import atomic_write
from gridrl_envs.worlds import rules

VERSION = 1
MAX_BYTES = 32 * 2**20
SUFFIXES = (".toml", ".txt", ".csv", ".tsv", ".map", ".lay")
RULES = (
    *("rewards", "actions", "slip", "wind", "random_wind", "fall", "continuing", "gamma", "start"),
    *("tiles", "changes", "name", "symbols", "start_at", "goal_at"),
)


@contextmanager
def errors_naming(source: object) -> Iterator[None]:
    """Put the name of a file, or of a part of one, before the message of any error about its contents."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{source}: {error}") from None


def read(path: str | os.PathLike[str]) -> dict[str, object]:
    """The arguments of the World that a file holds."""
    path = Path(path).expanduser()
    checks.choice("kind of world file", path.suffix.lower(), SUFFIXES)
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"the file is too large: the limit is {MAX_BYTES // 2**20} MB")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"the file is not UTF-8 text (see byte {error.start}); save it as UTF-8") from None
    if "\0" in text:
        raise ValueError("the file is not UTF-8 text (it holds zero bytes, as UTF-16 does); save it as UTF-8")
    return {"name": path.stem} | (_from_toml(text) if path.suffix.lower() == ".toml" else {"layout": text})


def write(path: str | os.PathLike[str], settings: dict[str, Any]) -> None:
    """Write the arguments of a World as TOML."""
    import tomli_w

    path = Path(path)
    if path.suffix.lower() != ".toml":
        raise ValueError(f"a world is saved with its rules, so the name must end in .toml, not {path.name!r}")
    stated = {key: value for key, value in settings.items() if value not in (None, {}, [])}
    for part in (stated, *stated.get("changes", ())):
        part["layout"] = "".join(f"{row}\n" for row in part["layout"])
    with atomic_write(path) as file:
        tomli_w.dump({"version": VERSION} | stated, file, multiline_strings=True)


def _from_toml(text: str) -> dict[str, object]:
    import tomllib

    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if re.search(r"(?m)^[ \t\[]*+(?:[\w\"'-]++ *+\. *+){50}[^=\n]*[=\]]", text):  # quadratic in tomllib
        raise ValueError("a key is nested too deeply")
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise ValueError("a value is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"this is not valid TOML: {error}") from None
    version = checks.integer("version", document.pop("version", VERSION), 1)
    if version > VERSION:
        raise ValueError(
            f"the file is of version {version}, and this gridrl reads up to {VERSION}; upgrade it"
        )
    for key in document:
        if key not in ("layout", *RULES):
            line = _line_of(rf"^[ \t\[\"']*+{re.escape(key[:100])}", text)
            with errors_naming(f"line {line + 1}"):
                rules.table("the file", {key: None}, ("version", "layout", *RULES))
    if isinstance(document.get("rewards"), dict) and (strays := document["rewards"].keys() & set(RULES)):
        raise ValueError(f"{min(strays)} stands under [rewards]; move it above the first [table]")
    if "layout" not in document:
        raise ValueError('the file has no map: write layout = """ and the rows, above any [table]')
    # Blank lines before a map make its line numbers those of the file.
    above = _line_of(r"""^[ \t]*+layout[ \t]*=[ \t]*(?:\"\"\"|''')\n""", text)
    if isinstance(document["layout"], str):
        document["layout"] = "\n" * above + document["layout"]
    return document


def _line_of(pattern: str, text: str) -> int:
    """How many lines end before the first match of the pattern does, or 0."""
    found = re.search(pattern, text, re.MULTILINE)
    return text.count("\n", 0, found.end()) if found else 0
