"""Reading a map, as people type or save one, into a grid of tile numbers."""

import numbers
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks
from gridrl_envs.models import sealed
from gridrl_envs.worlds import map_text
from gridrl_envs.worlds.files import SUFFIXES
from gridrl_envs.worlds.map_text import BLANK, PADDING, SYMBOL, WORD
from gridrl_envs.worlds.rules import is_list, position
from gridrl_envs.worlds.tiles import Tile

MAX_CELLS = 2048 * 2048
MAX_LINES = 100_000

Layout = str | Sequence[Sequence[str | float]] | np.ndarray

_LAKE = {"F": ".", "H": "C"}  # FrozenLake's letters
# What other people's symbols usually stand for. It only fills in the advice of a message.
_USUAL = dict.fromkeys("1%@TW+-|*=█■", "#") | dict.fromkeys("PA2", "S") | dict.fromkeys("EB3", "G")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?(e[-+]?\d+)?")
_STAND_IN = 0xF0000  # the first of the private characters that stand in for longer symbols


class Map(NamedTuple):
    """A map's cells, and the text that they came from."""

    cells: NDArray[np.uint8]  # (height, width), indexes into the tiles
    lines: list[str]
    rows: map_text.Rows

    def place(self, cell: int | np.integer) -> str:
        """Where cell number `y * width + x` was typed."""
        y, x = divmod(int(cell), self.cells.shape[1])
        return _place(self.lines, self.rows, x, y)


def check_size(width: int, height: int) -> None:
    """Refuse a map that is too large, before it is built."""
    if width * height > MAX_CELLS or height > MAX_LINES:
        raise ValueError(
            f"a map of {width:,} x {height:,} is too large: the limit is {MAX_CELLS:,} cells "
            f"(2,048 x 2,048) in at most {MAX_LINES:,} rows"
        )


def read_map(
    layout: object,
    tiles: Sequence[Tile],
    symbols: object = None,
    start_at: object = None,
    goal_at: object = None,
) -> Map:
    """From text with a row on each line, a list of rows or an array. The rest is as for a World."""
    number_of = {tile.symbol: number for number, tile in enumerate(tiles)}
    foreign = _foreign(symbols, list(number_of))
    spelling = _spelling(list(number_of), foreign)
    lines, as_text = _lines(layout), isinstance(layout, str)
    cells = "".join(lines) if not as_text else ""
    if cells and not cells.translate(dict.fromkeys(map(ord, number_of))) and all(lines):
        rows = map_text.Rows(0, lines)  # nothing but tiles, as in every map that a program makes
    else:
        title = map_text.title_lines(lines, spelling) if as_text else 0
        lines[:title] = [""] * title
        lines = _with_stand_ins(lines, spelling)
        _refuse_unknown(layout, lines, spelling, foreign, tiles)
        rows = map_text.split_cells(lines, spelling, as_text, title > 0)
    _check_shape(rows)
    table = {
        ord(typed): number_of[own] for typed, own in ({BLANK: "."} | spelling).items() if len(typed) == 1
    }
    codes = bytearray("".join(rows.cells).translate(table), "latin-1")
    grid = np.frombuffer(codes, np.uint8).reshape(len(rows.cells), -1)
    _mark(grid, number_of, start_at, goal_at)
    return Map(sealed(grid), lines, rows)


def write_map(cells: NDArray[np.uint8], tiles: Sequence[Tile]) -> list[str]:
    """The rows of a map as text."""
    return rows_of(np.array([tile.symbol for tile in tiles])[cells])


def rows_of(symbols: NDArray[np.str_]) -> list[str]:
    """Join each row of a (height, width) array of characters into one string."""
    return symbols.view(f"U{symbols.shape[1]}").ravel().tolist()


def _foreign(symbols: object, own: list[str]) -> dict[str, str]:
    if symbols is None:
        return {}
    if not isinstance(symbols, Mapping):
        raise TypeError(f"symbols must be a dict such as {{'0': '.', '1': '#'}}, not {symbols!r:.60}")
    foreign = {_text(typed) or BLANK: tile for typed, tile in symbols.items()}
    for typed, tile in foreign.items():
        if typed != BLANK and not WORD.fullmatch(typed):
            raise ValueError(f"{typed!r:.60} cannot be a symbol: spaces, commas and quotes part the cells")
        checks.choice(f"tile for the symbol {typed!r:.60}:", tile, own)
    return foreign


def _spelling(own: list[str], foreign: dict[str, str]) -> dict[str, str]:
    """The tile of each symbol that may be typed. Letter case matters only where it tells two apart."""
    stated = {symbol: symbol for symbol in own} | foreign
    spelling: dict[str, str] = {}
    for meanings in (_LAKE, stated):
        spelling |= {typed.swapcase(): tile for typed, tile in meanings.items()} | meanings
    return spelling


def _lines(layout: object) -> list[str]:
    if isinstance(layout, str):
        layout = layout.replace("\r\n", "\n").replace("\r", "\n").split("\n", MAX_LINES + 1)
    if not is_list(layout):
        raise TypeError(f"layout must be a list of rows such as ['S.', '.G'], or text, not {layout!r:.60}")
    if len(layout) > MAX_LINES + 1:
        raise ValueError(f"the map is too large: the limit is {MAX_LINES:,} lines")
    lines = []
    for row in layout:
        if isinstance(row, (str, bytes)):
            lines.append(_text(row).rstrip("\r\n"))
        elif is_list(row):
            check_size(len(row), len(layout))
            cells = row.tolist() if isinstance(row, np.ndarray) else row
            lines.append(",".join(_text(cell) or BLANK for cell in cells))
        else:
            raise TypeError(f"each row of layout must be text such as 'S..G', or a list, not {row!r:.60}")
    return lines


def _text(cell: object) -> str:
    if isinstance(cell, (str, bytes)):
        return cell.decode("latin-1") if isinstance(cell, bytes) else cell
    if isinstance(cell, (numbers.Integral, np.bool_)):
        return str(int(cell))
    if isinstance(cell, numbers.Real):
        return f"{float(cell):g}"
    raise TypeError(f"a cell of a map must be a symbol or a number, not {cell!r:.60}")


def _with_stand_ins(lines: list[str], spelling: dict[str, str]) -> list[str]:
    """Put one character in the place of each longer symbol, such as -1, and add it to `spelling`."""
    long = {typed: chr(_STAND_IN + i) for i, typed in enumerate(spelling) if len(typed) > 1}
    spelling |= {stand_in: spelling[typed] for typed, stand_in in long.items()}
    if not long and not re.search(r"\d\.\d", "".join(lines)):
        return lines

    def shortened(match: re.Match[str]) -> str:
        word = match.group()
        if word not in long and "." in word and re.fullmatch(r"[-+]?\d\.\d+(e[-+]?\d+)?", word):
            number = _text(float(word))  # as NumPy and spreadsheets write whole numbers
            word = number if parted else word
        return long.get(word, word)

    parted = all(len(WORD.findall(line)) != 1 for line in lines)
    return [WORD.sub(shortened, line) for line in lines]


def _refuse_unknown(
    layout: object, lines: list[str], spelling: dict[str, str], foreign: dict[str, str], tiles: Sequence[Tile]
) -> None:
    text = "\n".join(lines)
    unknown = sorted(set(text) - spelling.keys() - set(PADDING + "\n"), key=text.index)
    if not unknown:
        return
    if isinstance(layout, str) and layout.endswith(SUFFIXES):
        raise ValueError(f"layout takes rows, and {layout!r:.60} names a file: use file= or World.load")
    at = text.index(unknown[0])
    line, column = text.count("\n", 0, at), at - text.rfind("\n", 0, at)
    words = dict.fromkeys(WORD.findall(text[:100_000]))
    if len(WORD.findall(lines[line])) > 1 and all(map(_NUMBER.fullmatch, words.keys() - spelling.keys())):
        unknown = [word for word in words if word not in spelling] or unknown
    guess = foreign | {symbol: _USUAL.get(symbol, ".") for symbol in unknown[:12]}
    if "." in text and re.search(f"{SYMBOL}{{2}} +{SYMBOL}", text):
        guess.setdefault(BLANK, ".")
    above, before = lines[:line], map_text.symbols_of(lines[line][: column - 1])
    y = sum(bool(row.strip(PADDING)) for row in above)
    where = f" (x={len(before)}, y={y})" if "." in text and BLANK not in guess else ""
    at_top = y == 0 and re.search("[A-Za-z]{3}", lines[line])
    raise ValueError(
        f"unknown symbol {unknown[0]!r:.20} at line {line + 1}, column {column}{where}. Say which tile each "
        f"symbol stands for, for example with symbols={guess}. "
        f"The tiles are: {', '.join(f'{tile.symbol} {tile.kind}' for tile in tiles)}"
        + (". If that line is a title, leave a blank line below it, or delete it" if at_top else "")
    )


def _check_shape(rows: map_text.Rows) -> None:
    first, cells = rows
    if sum(map(len, cells)) > MAX_CELLS:
        check_size(max(map(len, cells)), len(cells))
    for number, row in enumerate(cells, first + 1):
        if not row:
            raise ValueError(f"line {number} is blank, in the middle of the map; delete it or fill it with .")
        if len(row) != len(cells[0]):
            advice = (
                ". Free cells at the end of a row need their spaces too" if BLANK in "".join(cells) else ""
            )
            raise ValueError(
                f"the rows are ragged: line {number} has {len(row)} cells but line {first + 1} has "
                f"{len(cells[0])}, so they part at column {min(len(row), len(cells[0])) + 1}{advice}"
            )


def _mark(grid: NDArray[np.uint8], number_of: dict[str, int], start_at: object, goal_at: object) -> None:
    """Put the start and the goal where they are asked for, in the place of any that the map has."""
    asked = {"S": ("start_at", start_at), "G": ("goal_at", goal_at)}
    asked = {symbol: (name, at) for symbol, (name, at) in asked.items() if at is not None}
    for symbol in asked:
        grid[grid == number_of[symbol]] = number_of["."]
    for symbol, (name, at) in asked.items():
        x, y = position(name, at, grid.shape[1], grid.shape[0])
        if (there := list(number_of)[grid[y, x]]) in "#SG":
            raise ValueError(f"{name} [{x}, {y}] is on {there}: x is the column and y the row, from 0")
        grid[y, x] = number_of[symbol]


def _place(lines: list[str], rows: map_text.Rows, x: int, y: int) -> str:
    row, line = rows.cells[y], rows.first + y
    columns = [match.end() for match in re.finditer(SYMBOL, lines[line])]
    column = "" if row[x] == BLANK else f", column {columns[x - row.count(BLANK, 0, x)]}"
    return f"line {line + 1}{column} (x={x}, y={y})"
