"""Splitting the lines of a map into cells. The hard part is to tell a blank cell from a separator."""

import re
from collections.abc import Mapping
from typing import NamedTuple

BLANK = " "
SPACES = " \u00a0\u202f\u3000\ufeff"
PADDING = SPACES + '\t,;"'
SYMBOL = f"[^{PADDING}\n]"
WORD = re.compile(f"{SYMBOL}+")

_NO_PADDING = dict.fromkeys(map(ord, PADDING))
_NO_SPACES = dict.fromkeys(map(ord, SPACES + '"'))
_PLAIN_SPACES = dict.fromkeys(map(ord, SPACES), BLANK) | {0xFEFF: None}
_BLANKS = " \t"
_SAY_WHICH = "Type . for each free cell, or pass symbols={' ': '.'} to make every blank a cell"
_UNCLEAR_SPACES = f"the spaces in this map may part its cells, or be cells. {_SAY_WHICH}"


class Rows(NamedTuple):
    """Rows with one character for each cell, and the index of the first among the lines."""

    first: int
    cells: list[str]


def symbols_of(line: str) -> str:
    """A line without its spaces, separators and quotes."""
    return line.translate(_NO_PADDING)


def title_lines(lines: list[str], spelling: Mapping[str, str]) -> int:
    """How many lines at the top belong to a title. A line that could be a mistyped row never does."""
    filled = [i for i, line in enumerate(lines) if line.strip(PADDING)]
    count = 0
    for i in filled[:-1][:10]:
        typed, last = symbols_of(lines[i]), lines[filled[-1]]
        unknown = [symbol for symbol in typed if symbol not in spelling]
        if len(set(unknown)) < 2 or 3 * len(unknown) < len(typed):
            break
        sizes = len(typed), len(lines[i].strip(PADDING))
        fits = any(abs(size - len(row)) <= 1 for size in sizes for row in (last.strip(), symbols_of(last)))
        has_word = re.search(r"[^\W\d_]{3}|[\u3040-\ud7ff]{2}", lines[i]) is not None
        set_apart = not lines[i + 1].strip(PADDING)
        words = symbols_of(lines[i].strip(PADDING).removeprefix("# "))
        tiles = [symbol for symbol in words if symbol in spelling and not symbol.islower()]
        is_prose = re.search("[a-z]{3}", lines[i]) is not None and len(set(unknown)) > 2 and not tiles
        if not ((has_word and set_apart) or is_prose or (not fits and (has_word or set_apart))):
            break
        count = i + 1
    return count


def split_cells(lines: list[str], spelling: Mapping[str, str], typed_as_text: bool, titled: bool) -> Rows:
    """The cells of these lines, whose symbols are all in `spelling`. A blank cell comes out as BLANK."""
    filled = [i for i, line in enumerate(lines) if line.strip(PADDING)]
    if not filled:
        raise ValueError("the map is empty")
    first, end = filled[0], filled[-1] + 1
    text = "".join(lines)
    dotted = any(symbol in text for symbol, tile in spelling.items() if tile == "." and symbol != BLANK)
    rows = None
    if BLANK in spelling or not dotted:
        separator = "[,;]" if "," in text or ";" in text else "\t"
        rows = _fields(lines, separator) if re.search(separator, text) else None
        if rows is None and not re.search(r"[,;]|\S *\t+ *\S", "\n".join(lines)):
            rows = _columns(lines, first, end, spelling, typed_as_text)
    if rows and typed_as_text and BLANK not in spelling:
        # Spreadsheets and editors leave such blanks behind, with no cells in mind.
        if not rows.cells[-1].strip() or not any(row[-1:].strip() for row in rows.cells):
            raise ValueError(
                f"the last row or column is all blank, and may or may not be cells. {_SAY_WHICH}"
            )
        if titled and not rows.cells[0].strip():
            raise ValueError(f"line {rows.first + 1}, below the title, may or may not be a row. {_SAY_WHICH}")
    return rows or _without_blanks(lines, first, end)


def _without_blanks(lines: list[str], first: int, end: int) -> Rows:
    """Read a map in which every cell has a symbol, so that blanks and separators are only padding."""
    rows, margin = [symbols_of(line) for line in lines[first:end]], _margin(lines[first])
    for number, (line, row) in enumerate(zip(lines[first:end], rows, strict=True), first + 1):
        if row and len(line) > len(row):
            _check_separators(line, number)
        if row and _margin(line) != margin:
            raise ValueError(
                f"line {first + 1} and line {number} begin with different numbers of empty cells; "
                "type . for a free cell"
            )
    return Rows(first, rows)


def _check_separators(line: str, number: int) -> None:
    """A row has no separators, or one between every two cells. Anything else may have lost a cell."""
    inner = line.strip(PADDING)
    if not re.search(f"[{PADDING}]", inner):
        return
    advice = "In a map with . for free cells, a blank is none unless you pass symbols={' ': '.'}"
    if re.search("[,;][\t]*[,;]|\t\t", inner.translate(_NO_SPACES)):
        raise ValueError(f"line {number} has an empty cell. {advice}")
    if joined := re.search(f"{SYMBOL}{{2,20}}", line):
        raise ValueError(
            f"line {number}, column {joined.start() + 1}: {joined.group()!r} is not one symbol. Part all the "
            f"cells of a row or none. {advice}"
        )


def _margin(line: str) -> int:
    """How many empty cells of a spreadsheet come before the row."""
    margin = line[: len(line) - len(line.lstrip(PADDING))]
    tabs = margin.count("\t") if "\t" in line.strip(PADDING) else 0  # otherwise they only indent
    return margin.count(",") + margin.count(";") + tabs


def _fields(lines: list[str], separator: str) -> Rows | None:
    """A spreadsheet, in which an empty field is a cell too. None if some field is more than a cell."""
    used = [i for i, line in enumerate(lines) if line.strip(SPACES)]
    rows = []
    for line in lines[used[0] : used[-1] + 1]:
        fields = [field.strip(PADDING) or BLANK for field in re.split(separator, line)]
        rows.append("".join(fields) if line.strip(SPACES) else "")
        if len(rows[-1]) > len(fields):
            return None
    return Rows(used[0], rows)


def _columns(
    lines: list[str], first: int, end: int, spelling: Mapping[str, str], typed_as_text: bool
) -> Rows | None:
    """Plain text, in which a space is a cell. None if its spaces only indent or separate."""
    lines = [re.sub('^"(.*)"$', r"\1", line.translate(_PLAIN_SPACES).rstrip("\t")) for line in lines]
    drawn = [line for line in lines[first:end] if line.strip(_BLANKS)]
    left = min(len(line) - len(line.lstrip(_BLANKS)) for line in drawn)
    right = max(len(line.rstrip(_BLANKS)) for line in drawn)
    # A line of spaces above or below is a row if it is as long as the others.
    while first and len(lines[first - 1]) == len(lines[first]):
        first -= 1
    while end < len(lines) and len(lines[end]) == len(lines[end - 1]):
        end += 1
    lines = lines[first:end]
    rows = [line[left:right] for line in lines]
    if re.search('[\t"]', "".join(rows)):
        return None

    def is_wall(edge: str) -> bool:
        return 2 * sum(spelling.get(symbol) == "#" for symbol in edge) > len(edge)

    if BLANK not in spelling:
        has_own_tiles = any(spelling.get(symbol, "#") not in "SG#CX" for symbol in set("".join(rows)))
        solid = all(len(row) == right - left and BLANK not in row for row in rows)
        if solid and (has_own_tiles or len(rows) == 1):
            return None
        if not any(row[1::2].strip() for row in rows) and any(re.search(r"\S \S", row) for row in rows):
            rows = [row[::2] for row in rows]
            if BLANK in "".join(rows) and not (is_wall(rows[0]) and is_wall(rows[-1])):
                raise ValueError(_UNCLEAR_SPACES)
            return Rows(first, rows)
        for gap in (2, 3, 4):
            if all(re.fullmatch(rf"\S( {{{gap}}}\S){{2,}}", row) for row in rows):
                raise ValueError(_UNCLEAR_SPACES)

    # Spaces on the far side of a wall are no cells. Elsewhere they may be.
    indented = left > 0 and "\t" not in "".join(lines) and not is_wall("".join(row[:1] for row in rows))
    trailing = min(map(len, lines)) > right and not is_wall("".join(row[-1:] for row in rows))
    if indented and typed_as_text and BLANK not in spelling:
        raise ValueError(f"every row begins with spaces, which may or may not be cells. {_SAY_WHICH}")
    kept = slice(0 if indented else left, None if trailing else right)
    return Rows(first, [line[kept].expandtabs(1) for line in lines])
