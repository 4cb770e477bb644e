"""A table of numbers from a .npy or a .csv file."""

import csv
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

MAX_BYTES = 1 << 30
NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.I)
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
ROW_NUMBERS = ("s", "state", "index")  # headings of a column that only numbers the rows


def read_table(path: Path) -> NDArray[np.float64]:
    """A CSV file has a row for each state. A title, a header and a column of state numbers are skipped."""
    path, suffix = path.expanduser(), path.suffix.lower()
    if suffix not in (".npy", ".csv"):
        raise ValueError(f"{path} must be a saved run (.npz), a NumPy array (.npy) or a .csv file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB")
    try:
        if suffix == ".npy":
            return np.array(np.lib.format.open_memmap(path, "r"), np.float64)
        return _numbers(path.read_text(encoding="utf-8-sig").replace("\N{MINUS SIGN}", "-").splitlines())
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (ValueError, TypeError, csv.Error) as error:
        raise ValueError(f"{path} is not a table of numbers: {error}") from None


def _numbers(lines: list[str]) -> NDArray[np.float64]:
    sample = "".join(
        [line.strip() for line in lines if re.match(r'[\s"+.,-]*\d[^a-df-z]*$', line, re.I)][-20:]
    )
    separator = next((mark for mark in ";\t|," if mark in sample), " ")
    cells = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = {n: [cell.strip() for cell in row] for n, row in enumerate(cells, 1) if "".join(row).strip()}
    for row in rows.values():
        while not row[-1]:
            row.pop()
    first = next((n for n, row in rows.items() if all(map(NUMBER.fullmatch, row))), None)
    if first is None:
        raise ValueError("no row holds only numbers")
    width = len(rows[first])
    alike = {n: row for n, row in rows.items() if n < first and len(row) == width}
    headers = [row for row in alike.values() if _is_header(row)]
    body = {n: row for n, row in rows.items() if n >= first or (n in alike and row not in headers)}
    for n, row in body.items():
        if wrong := [cell for cell in row if not NUMBER.fullmatch(cell)]:
            raise ValueError(f"line {n:,} holds {wrong[0]!r:.40}")
        if len(row) != width:
            raise ValueError(f"line {n:,} has {len(row)} cells, and line {first:,} has {width}")
    with_commas = [cell for row in body.values() for cell in row if "," in cell]
    if with_commas and all(map(MAYBE_THOUSANDS.fullmatch, with_commas)):
        raise ValueError(
            f"{with_commas[0]} may have a decimal comma or a thousands separator; write it without"
        )
    table = np.array([[float(cell.replace(",", ".")) for cell in row] for row in body.values()])
    numbered = [i for row in headers for i, cell in enumerate(row) if cell.lower() in ROW_NUMBERS]
    numbered += [0] if headers and not headers[0][0] else []  # as pandas writes it
    if numbered and width > 1:
        states = table[:, numbered[0]]
        if sorted(states) != list(range(len(table))):
            raise ValueError(
                f"column {numbered[0] + 1} must hold each of the states 0 to {len(table) - 1} once"
            )
        table = np.delete(table, numbered[0], axis=1)[np.argsort(states)]
    return table


def _is_header(row: list[str]) -> bool:
    """A header has no numbers, unless they count its columns. Any other row is data, even if faulty."""
    numbers = [cell for cell in row if NUMBER.fullmatch(cell)]
    counts = ([str(i) for i in range(first, first + len(row) - 1)] for first in (0, 1))
    return not numbers or (numbers == row[1:] and numbers in counts)
