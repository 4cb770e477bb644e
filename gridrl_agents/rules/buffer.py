"""`buffer`: rows that a run remembers, such as the episode so far or a replay memory.

The rows are a ring of floats in memory that compiled code can enlarge in mid-step. The methods are plain
Python that is also compiled.
"""

import ctypes
import math
import operator
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridrl_envs import checks

N_COUNTS = 5
ADDRESS, CAPACITY, FIRST, LENGTH, SIZE = range(N_COUNTS)
UNLIMITED = 2**62
MAX_BYTES = 4 << 30  # of one run's buffer
LIMITS = {int: (1 - 2.0**53, 2.0**53 - 1), bool: (0.0, 1.0), float: (-math.inf, math.inf)}
NUMPY_COLUMNS = {np.int64: int, np.float64: float, np.bool_: bool}

_realloc = ctypes.PYFUNCTYPE(*[ctypes.c_ssize_t] * 3)(("PyMem_RawRealloc", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, ctypes.c_ssize_t)(("PyMem_RawFree", ctypes.pythonapi))


@dataclass(frozen=True)
class Rows:
    """What `buffer` declares."""

    columns: tuple[type, ...]
    size: int | str


def buffer(*columns: type, size: int | str | None = None) -> Buffer:
    """Rows of these types that each run has for itself, such as `buffer(int, int, float, size=1000)`.

    It works like a `deque`: once it holds `size` rows (a number, or a setting's name), the oldest goes. With
    no size it grows. A buffer of one type holds plain numbers, and any other holds tuples.
    """
    kinds = tuple(NUMPY_COLUMNS.get(column, column) for column in columns if isinstance(column, type))
    if not kinds or len(kinds) < len(columns) or not set(kinds) <= set(LIMITS):
        raise TypeError(
            "a buffer takes int, float or bool for each column, as in buffer(int, float, size=100)"
        )
    if not isinstance(size, str):
        size = UNLIMITED if size is None else checks.integer("the size of a buffer", size, 1, UNLIMITED)
    return Rows(kinds, size)  # type: ignore[return-value]


class Buffers:
    """One buffer for each run. It owns their memory."""

    def __init__(self, columns: tuple[type, ...], size: int, runs: int) -> None:
        self.columns, self.counts = columns, np.zeros((runs, N_COUNTS), np.int64)
        self.counts[:, SIZE] = size
        weakref.finalize(self, _release, self.counts).atexit = False

    def dump(self, run: int) -> np.ndarray:
        """(rows, columns): a run's rows as floats, the oldest first."""
        _, _, first, length, _ = self.counts[run]
        ring = np.asarray(Buffer(self, run)._cells()).reshape(-1, len(self.columns))
        return ring.take(range(first, first + length), axis=0, mode="wrap")

    def restore(self, rows: np.ndarray) -> None:
        """Give every run these rows, or as many of the latest as it may hold."""
        for run, counts in enumerate(self.counts):
            kept, ring = rows[-counts[SIZE] :], Buffer(self, run)
            ring.clear()
            while counts[CAPACITY] < len(kept):
                ring._grow()
            np.asarray(ring._cells())[: kept.size], counts[LENGTH] = kept.ravel(), len(kept)


def _release(counts: np.ndarray) -> None:
    for address in counts[:, ADDRESS].tolist():
        _free(address)


def reallocate(address: int, size: int) -> int:
    return _realloc(address, size)


def as_cell(number: float, limits: tuple[float, float]) -> float:
    low, high = limits
    if high < math.inf and not (low <= number <= high and number == math.floor(number)):
        raise TypeError("a value does not fit its column of the buffer, which holds ints or bools")
    return number


class Buffer:
    """One run's rows, the oldest first."""

    def __init__(self, owner: Buffers, run: int) -> None:
        self._owner, self._columns, self._width = owner, owner.columns, len(owner.columns)
        self._limits = [LIMITS[column] for column in owner.columns]
        self._counts = owner.counts[run].data
        self._mapped, self._memory = (0, 0), np.zeros(0).data

    def append(self, row: tuple[float, ...] | float) -> None:
        numbers, counts = self._numbers(row), self._counts
        if counts[LENGTH] == counts[SIZE]:
            counts[FIRST] = counts[FIRST] + 1 if counts[FIRST] + 1 < counts[CAPACITY] else 0
        else:
            if counts[LENGTH] == counts[CAPACITY]:
                self._grow()
            counts[LENGTH] += 1
        self._write(self._start(-1), numbers)

    def pop(self) -> Any:
        """Remove the latest row, and return it."""
        row = self._read(self._start(-1))
        self._counts[LENGTH] -= 1
        return row

    def popleft(self) -> Any:
        """Remove the oldest row, and return it."""
        row, counts = self._read(self._start(0)), self._counts
        counts[FIRST], counts[LENGTH] = (counts[FIRST] + 1) % counts[CAPACITY], counts[LENGTH] - 1
        return row

    def clear(self) -> None:
        self._counts[FIRST] = self._counts[LENGTH] = 0

    def _start(self, i: int) -> int:
        """The cell at which a row starts."""
        counts = self._counts
        if not -counts[LENGTH] <= i < counts[LENGTH]:
            raise IndexError("buffer index out of range")
        place = counts[FIRST] + (i + counts[LENGTH] if i < 0 else i)
        return (place if place < counts[CAPACITY] else place - counts[CAPACITY]) * self._width

    def _write(self, start: int, numbers: tuple[float, ...]) -> None:
        cells = self._cells()
        for i in range(len(numbers)):
            cells[start + i] = numbers[i]

    def _grow(self) -> None:
        counts, width = self._counts, self._width
        old = counts[CAPACITY]
        new = min(max(2 * old, 64), counts[SIZE], MAX_BYTES // (8 * width))
        address = reallocate(counts[ADDRESS], 8 * new * width) if new > old else 0
        if not address:
            raise MemoryError(
                "a buffer has filled the memory, or its limit of 4 GiB; clear it or give it a size"
            )
        counts[ADDRESS], counts[CAPACITY] = address, new
        if counts[FIRST]:  # the ring wraps around, so its older part moves to the new end
            cells = self._cells()
            for i in range(old * width - 1, counts[FIRST] * width - 1, -1):
                cells[i + (new - old) * width] = cells[i]
            counts[FIRST] += new - old

    # ---- The compiler has its own versions of the rest ----

    def __len__(self) -> int:
        return self._counts[LENGTH]

    def __getitem__(self, i: int | slice) -> Any:
        if isinstance(i, slice):
            return [self[k] for k in range(*i.indices(len(self)))]
        return self._read(self._start(operator.index(i)))

    def __setitem__(self, i: int, row: tuple[float, ...] | float) -> None:
        self._write(self._start(operator.index(i)), self._numbers(row))

    def __repr__(self) -> str:
        return f"buffer({self[:]})"

    def _cells(self) -> Any:
        if self._mapped != (now := (self._counts[ADDRESS], self._counts[CAPACITY])):
            cells = (ctypes.c_double * (now[1] * self._width)).from_address(now[0])
            self._mapped, self._memory = now, np.frombuffer(cells).data
        return self._memory

    def _read(self, start: int) -> object:
        row = tuple(
            map(operator.call, self._columns, self._cells()[start : start + self._width], strict=True)
        )
        return row if self._width > 1 else row[0]

    def _numbers(self, row: Any) -> tuple[float, ...]:
        values = row if self._width > 1 else (row,)
        if np.isscalar(values) or len(values) != self._width or isinstance(values[0], tuple):
            shape = f"tuples of {self._width} numbers" if self._width > 1 else "plain numbers"
            raise TypeError(f"this buffer holds {shape}, not {row!r:.60}")
        return tuple(map(as_cell, map(float, values), self._limits, strict=True))
