"""Reading a map, as people type or save one, into a grid of tile numbers."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.models import sealed
from gridrl_envs.worlds.files import SUFFIXES
from gridrl_envs.worlds.rules import is_list
from gridrl_envs.worlds.tiles import Tile

MAX_CELLS = 2048 * 2048
MAX_LINES = 100_000

_UNKNOWN = 255
_SPACES = " \u00a0\u202f\u3000\ufeff"
_PADDING = _SPACES + '\t,;"'
_NO_PADDING = dict.fromkeys(map(ord, _PADDING))
_NO_SPACES = dict.fromkeys(map(ord, _SPACES + '"'))
_SYMBOL = f"[^{_PADDING}]"


class Map(NamedTuple):
    """A map's cells, and the text that they came from."""

    cells: NDArray[np.uint8]  # (height, width), indexes into the tiles
    lines: list[str]
    first_line: int

    def place(self, cell: int | np.integer) -> str:
        """Where cell number `y * width + x` was typed."""
        y, x = divmod(int(cell), self.cells.shape[1])
        return _place(self.lines, self.first_line, x, y)


def check_size(width: int, height: int) -> None:
    """Refuse a map that is too large, before it is built."""
    if width * height > MAX_CELLS or height > MAX_LINES:
        raise ValueError(
            f"a map of {width:,} x {height:,} is too large: the limit is {MAX_CELLS:,} cells "
            f"(2,048 x 2,048) in at most {MAX_LINES:,} rows"
        )


def read_map(layout: object, tiles: Sequence[Tile]) -> Map:
    """From text with a row on each line, or a list of rows."""
    lines = _lines(layout)
    filled = [i for i, line in enumerate(lines) if line.strip(_PADDING)]
    if not filled:
        raise ValueError("the map is empty")
    lines, first_line = lines[filled[0] : filled[-1] + 1], filled[0] + 1
    rows = [line.translate(_NO_PADDING) for line in lines]
    if sum(map(len, rows)) > MAX_CELLS:
        check_size(max(map(len, rows)), len(rows))
    margin = _margin(lines[0])
    for number, (line, row) in enumerate(zip(lines, rows, strict=True), first_line):
        if not row:
            raise ValueError(f"line {number} is blank, in the middle of the map; delete it or fill it with .")
        if len(line) > len(row):
            _check_separators(line, number)
        if _margin(line) != margin:
            raise ValueError(
                f"line {first_line} and line {number} begin with different numbers of empty cells; "
                "type . for a free cell"
            )

    codes = _codes("".join(rows))
    numbers = _tile_numbers(tiles, int(codes.max()))[codes]
    if numbers.max() == _UNKNOWN:
        if isinstance(layout, str) and layout.endswith(SUFFIXES):
            raise ValueError(f"layout takes rows, and {layout!r:.60} names a file: use file= or World.load")
        symbol = chr(codes[numbers.argmax()])
        y = next(y for y, row in enumerate(rows) if symbol in row)
        place = _place(lines, first_line, rows[y].index(symbol), y)
        known = ", ".join(f"{tile.symbol} {tile.kind}" for tile in tiles)
        raise ValueError(f"unknown symbol {symbol!r} at {place}. The tiles are: {known}")
    for number, row in enumerate(rows, first_line):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"the rows are ragged: line {number} has {len(row)} cells but line {first_line} has "
                f"{len(rows[0])}, so they part at column {min(len(row), len(rows[0])) + 1}"
            )
    return Map(sealed(numbers).reshape(len(rows), -1), lines, first_line)


def write_map(cells: NDArray[np.uint8], tiles: Sequence[Tile]) -> list[str]:
    """The rows of a map as text."""
    symbols = np.array([tile.symbol for tile in tiles])
    return symbols[cells].view(f"U{cells.shape[1]}").ravel().tolist()


def _place(lines: list[str], first_line: int, x: int, y: int) -> str:
    column = np.flatnonzero(~np.isin(_codes(lines[y]), list(_NO_PADDING)))[x] + 1
    return f"line {first_line + y}, column {column} (x={x}, y={y})"


def _lines(layout: object) -> list[str]:
    if isinstance(layout, str):
        layout = layout.replace("\r\n", "\n").replace("\r", "\n").split("\n", MAX_LINES + 1)
    if not is_list(layout):
        raise TypeError(f"layout must be a list of rows such as ['S.', '.G'], or text, not {layout!r:.60}")
    if len(layout) > MAX_LINES + 1:
        raise ValueError(f"the map is too large: the limit is {MAX_LINES:,} lines")
    try:
        rows: Any = layout
        return [row.rstrip("\r\n") if isinstance(row, str) else ",".join(row) for row in rows]
    except TypeError:
        raise TypeError(f"each row of layout must be text such as 'S..G', not {layout!r:.60}") from None


def _check_separators(line: str, number: int) -> None:
    """A row has no separators, or one between every two cells. Anything else may have lost a cell."""
    inner = line.strip(_PADDING)
    if not re.search(f"[{_PADDING}]", inner):
        return
    if re.search("[,;][\t]*[,;]|\t\t", inner.translate(_NO_SPACES)):
        raise ValueError(f"line {number} has an empty cell; type . for a free cell")
    if joined := re.search(f"{_SYMBOL}{{2,20}}", line):
        raise ValueError(
            f"line {number}, column {joined.start() + 1}: {joined.group()!r} is not one symbol. Part all the "
            "cells of a row or none. A map has no title or header, and a free cell is . and not a space"
        )


def _margin(line: str) -> int:
    """How many empty cells of a spreadsheet come before the row."""
    margin = line[: len(line) - len(line.lstrip(_PADDING))]
    tabs = margin.count("\t") if "\t" in line.strip(_PADDING) else 0  # otherwise they only indent
    return margin.count(",") + margin.count(";") + tabs


def _codes(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _tile_numbers(tiles: Sequence[Tile], highest: int) -> NDArray[np.uint8]:
    """The tile of each character code. Letter case matters only where it tells two tiles apart."""
    numbers = np.full(highest + 1, _UNKNOWN, np.uint8)
    spellings = {tile.symbol.swapcase(): i for i, tile in enumerate(tiles)}
    for symbol, number in (spellings | {tile.symbol: i for i, tile in enumerate(tiles)}).items():
        if len(symbol) == 1 and ord(symbol) <= highest:
            numbers[ord(symbol)] = number
    return numbers
