"""Experience as CSV, as we write it and as spreadsheets give it back."""

import csv
import os
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from gridrl_agents.evaluation.experience.cells import COLUMNS, MAX_ROWS, OTHER_MARK, Cells
from gridrl_envs.atomic import atomic_write

MAX_BYTES = 1 << 30
MAX_LINE = 10_000  # characters
HEADER_WITHIN = 100  # lines
BLOCK = 500  # rows at a time: few enough to stay in the processor's cache
SEPARATORS = ",;\t|"
REQUIRED = ("s", "a", "reward", "next_s", "terminated")
OTHER_NAMES = {
    "s": ("state", "observation", "obs"),
    "a": ("action",),
    "reward": ("r",),
    "next_s": ("nextstate", "nextobservation", "nextobs"),
    "terminated": ("terminal", "termination"),
    "truncated": ("truncation", "timeout"),
}
UNKNOWN_MARK = 'say which mark is the decimal one: decimal="." or ","'
MIXED_MARKS = "the other numbers use the marks in both ways, so write them all in one"
BY_HEADING = {word: name for name, words in OTHER_NAMES.items() for word in (name.replace("_", ""), *words)}


def write(path: str | os.PathLike[str], columns: dict[str, np.ndarray]) -> None:
    with atomic_write(path, "utf-8") as file:
        file.write(",".join(columns) + "\n")
        for first in range(0, len(columns["s"]), BLOCK):
            block = (column[first : first + BLOCK].tolist() for column in columns.values())
            file.write("".join(map("%d,%d,%r,%d,%d,%d\n".__mod__, zip(*block, strict=True))))


def read(path: str | os.PathLike[str], decimal: str | None) -> dict[str, np.ndarray]:
    """The columns that the file holds."""
    if decimal not in (None, *OTHER_MARK):
        raise ValueError(f'the decimal mark must be "." or ",", not {decimal!r:.40}')
    with Path(path).expanduser().open(encoding="utf-8-sig", newline="") as file:
        try:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise ValueError(f"the file is too large: the limit is {MAX_BYTES >> 30} GiB")
            return _columns(file, decimal)
        except UnicodeDecodeError:
            raise ValueError(f"{path}: the file is not UTF-8 text; save it as CSV UTF-8") from None
        except csv.Error as error:
            raise ValueError(f"{path}: a quotation mark is out of place or never closed ({error})") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None


def _lines(file: IO[str]) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise ValueError(f"a line is longer than the limit of {MAX_LINE:,} characters")
        yield line


def _columns(file: IO[str], decimal: str | None) -> dict[str, np.ndarray]:
    lines = _lines(file)
    top = list(islice(lines, HEADER_WITHIN))
    row_number, separator, headings = _header(top)
    table = _Table(headings, decimal)
    reader = csv.reader(
        chain(top[row_number:], lines), delimiter=separator, skipinitialspace=True, strict=True
    )
    parts = [table.parse([])]
    while block := list(islice(reader, BLOCK)):
        try:
            parts.append(table.parse(block))
        except ValueError:
            table.raise_for_wrong_row(block, row_number + 1)
            raise
        row_number += len(block)
        if row_number > MAX_ROWS + HEADER_WITHIN:
            raise ValueError(f"the file has more rows than the limit of {MAX_ROWS:,}")
    if mark := table.misread_mark(separator):
        file.seek(0)
        return _columns(file, OTHER_MARK[mark])
    return dict(zip(table.places, map(np.concatenate, zip(*parts, strict=True)), strict=True))


def _header(top: list[str]) -> tuple[int, str, list[str]]:
    """The header's row number, the separator, and the headings in our own words."""
    if any("\0" in line for line in top):
        raise ValueError("the file is not UTF-8 text (it holds zero bytes); save it as CSV UTF-8")
    candidates = [
        (number, separator, [_heading(cell) for cell in next(csv.reader([line], delimiter=separator), [])])
        for number, line in enumerate(top, 1)
        for separator in SEPARATORS
    ]
    best = max(candidates, key=lambda found: len(COLUMNS.keys() & found[2]), default=(0, "", []))
    number, _, headings = best
    missing = [name for name in REQUIRED if name not in headings]
    if len(missing) > 3:
        raise ValueError(f"there is no header; the columns must be named {', '.join(COLUMNS)}")
    if missing == ["terminated"] and "done" in headings:
        raise ValueError(
            "a column named done does not tell a true ending from a time limit; "
            "name it terminated if no time limit ended an episode"
        )
    if missing:
        raise ValueError(f"the header in row {number} has no column named {' or '.join(missing)}")
    for name in COLUMNS:
        if headings.count(name) > 1:
            raise ValueError(f"the header in row {number} has {headings.count(name)} columns for {name}")
    return best


def _heading(cell: str) -> str:
    word = re.sub(r'[\s_".-]', "", cell.lower())
    return BY_HEADING.get(word, word)


class _Table:
    """Turns rows of cells into columns."""

    def __init__(self, headings: list[str], decimal: str | None) -> None:
        self.width = len(headings)
        self.named = max(place for place, heading in enumerate(headings) if heading) + 1
        self.places = {name: headings.index(name) for name in COLUMNS if name in headings}
        self.cells = {name: Cells(name, decimal) for name in self.places}

    def parse(self, rows: list[list[str]]) -> list[np.ndarray]:
        rows = list(filter(any, rows))
        if set(map(len, rows)) != {self.width}:
            rows = [self._fitted(row) for row in rows if "".join(row).strip()]
        texts = list(zip(*rows, strict=True)) or [()] * self.width
        return [
            np.fromiter(map(self.cells[name].__getitem__, texts[place]), COLUMNS[name], len(rows))
            for name, place in self.places.items()
        ]

    def _fitted(self, row: list[str]) -> list[str]:
        if len(row) <= max(self.places.values()) or "".join(row[self.named :]).strip():
            hint = "; a number with a decimal comma needs quotes" if len(row) > self.named else ""
            raise ValueError(f"the header has {self.named} cells, but this row has {len(row)}{hint}")
        return (row + [""] * self.width)[: self.width]

    def raise_for_wrong_row(self, rows: list[list[str]], first_number: int) -> None:
        """Raise for the first of these rows that is wrong."""
        for number, row in enumerate(rows, first_number):
            try:
                self.parse([row])
            except ValueError as error:
                raise ValueError(f"row {number:,}: {error}") from None

    def misread_mark(self, separator: str) -> str | None:
        """A number such as 1,250 is first read as 1.25. Returns its mark if the others show that it is 1250.

        Raises if they leave it open, or contradict one another.
        """
        sure = {mark for cells in self.cells.values() for mark in cells.sure}
        grouping = {mark for cells in self.cells.values() for mark in cells.grouping}
        shown = sure | {OTHER_MARK[mark] for mark in grouping if mark in OTHER_MARK}
        decimal = shown or ({"."} if separator == "," else set())
        for name, cells in self.cells.items():
            for mark, text in cells.doubtful.items():
                if shown == {OTHER_MARK[mark]}:
                    return mark
                if decimal != {mark}:
                    doubt = f"{float(text.replace(',', '.')):g} or {text.replace(mark, '')}"
                    advice = MIXED_MARKS if shown else UNKNOWN_MARK
                    raise ValueError(f"{name} holds {text}, which may be {doubt}; {advice}")
        return None
