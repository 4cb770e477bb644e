"""The state of many runs of one class, in arrays that compiled code reaches through a single address."""

import math
from collections.abc import MutableMapping, MutableSequence, MutableSet
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.core.schedules import Schedule
from gridrl_agents.rules.buffer import Buffer, Buffers, Rows
from gridrl_agents.rules.declare import ACTIONS, ROWS, STATES, Table, Variable, fields_of
from gridrl_envs import checks

MAX_BYTES = 4 << 30  # of one run's tables
COUNTS = {ACTIONS: 12, "n_ways": 12, "_n_active": 36}  # loops over counts up to these are unrolled
CACHE_LINE = 64  # bytes
CONTAINERS = (MutableMapping, MutableSequence, MutableSet)


class TableKind(NamedTuple):
    dtype: np.dtype
    sizes: tuple[int | str | None, ...]  # of each axis, where it is known early: a number, or ACTIONS
    shared: bool


@dataclass(frozen=True, eq=False)
class Layout:
    """A record holds the numbers, the address (`q@`) of each table and buffer, and the sizes (`q#0`)."""

    cls: type
    numbers: dict[str, str]  # name -> dtype
    tables: dict[str, TableKind]
    buffers: dict[str, tuple[type, ...]]  # name -> columns

    @cached_property
    def dtype(self) -> np.dtype:
        fields = list(self.numbers.items())
        for name, kind in self.tables.items():
            fields += [
                (f"{name}@", "i8"),
                *((f"{name}#{axis}", "i8") for axis in range(len(kind.sizes))),
            ]
        return np.dtype(fields + [(f"{name}@", "i8") for name in self.buffers], align=True)

    def is_writable(self, name: str) -> bool:
        """A rule may change its variables, and its float settings as a schedule does."""
        return name in members_of(self.cls).variables or self.numbers.get(name) == "f8"


class Members(NamedTuple):
    values: tuple[str, ...]  # settings, cached properties and plain class attributes
    variables: dict[str, float]
    tables: dict[str, Table]
    buffers: dict[str, Rows]
    code: tuple[str, ...]  # methods and properties


@cache
def members_of(cls: type) -> Members:
    found = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    found |= dict.fromkeys(fields_of(cls))
    found = {name: member for name, member in found.items() if not name.startswith("__")}
    variables = {name: member.initial for name, member in found.items() if isinstance(member, Variable)}
    tables = {name: member for name, member in found.items() if isinstance(member, Table)}
    buffers = {name: member for name, member in found.items() if isinstance(member, Rows)}
    code = [name for name, m in found.items() if hasattr(m, "__get__") and not isinstance(m, cached_property)]
    values = tuple(name for name in found if name not in {*variables, *tables, *buffers, *code})
    return Members(values, variables, tables, buffers, tuple(code))


@cache
def _declared_kinds(cls: type) -> dict[str, TableKind]:
    kinds = {}
    for name, table in members_of(cls).tables.items():
        sizes = tuple(size if size == ACTIONS or isinstance(size, int) else None for size in table.shape)
        if table.given or table.when:  # it may be absent, and then its first axis must say 0
            sizes = (None, *sizes[1:])
        kinds[name] = TableKind(table.dtype, sizes, table.given)
    return kinds


@cache
def _layout(
    cls: type, numbers: tuple[tuple[str, str], ...], tables: tuple[tuple[str, TableKind], ...]
) -> Layout:
    buffers = {name: rows.columns for name, rows in members_of(cls).buffers.items()}
    return Layout(cls, dict(numbers), dict(tables), buffers)


def _dtype_of(number: object) -> str:
    if isinstance(number, (float, np.floating)):
        return "f8"
    return "?" if isinstance(number, bool) else "u8" if isinstance(number, np.uint64) else "i8"


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that begin at a line of the processor's cache, so that few rows lie across two lines."""
    room = np.zeros(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % CACHE_LINE)


def _spread(fill: np.ndarray, table: Table, shape: tuple[int, ...]) -> np.ndarray:
    """Initial values by state and action, given the axes that let them fill a table of this shape."""
    if not fill.ndim:
        return fill
    axes = [table.shape.index(size) for size in (STATES, ACTIONS) if size in table.shape]
    needed = tuple(shape[axis] for axis in axes) or shape
    if axes and fill.shape == needed:
        return np.moveaxis(fill.reshape(needed + (1,) * (len(shape) - len(axes))), range(len(axes)), axes)
    if fill.shape != shape:
        raise ValueError(f"{table.fill} has the shape {fill.shape}, but this env needs the shape {needed}")
    return fill


class Store:
    """`runs` copies of the variables and tables that the class of `source` declares.

    `facts` override the attributes of `source`. Flags, text, None and small `COUNTS` are `constants`,
    for which code is compiled afresh; numbers are not. `store[name]` has the runs along its first axis.
    A list, dict or set in the class body is copied into `containers`, so that no run sees another's.
    """

    def __init__(self, source: object, runs: int, **facts: object) -> None:
        self.source, self.runs = source, runs
        cls: type = type(source)
        self.members = members_of(cls)
        self.constants: dict[str, Any] = {}
        self.tables: dict[str, np.ndarray] = {}
        self.containers: dict[str, object] = {}
        self.buffers: dict[str, Buffers] = {}
        self._attributes: dict[int, dict[str, object]] = {}
        numbers: dict[str, float | np.number] = dict(self.members.variables)
        arrays = {}
        for name in self.members.values:
            value: Any = facts[name] if name in facts else getattr(source, name)
            if value is None or isinstance(value, (bool, str)) or (name in COUNTS and value <= COUNTS[name]):
                self.constants[name] = value
            elif isinstance(value, (float, int, np.floating, np.integer)):
                numbers[name] = value
            elif isinstance(value, Schedule):
                numbers[name] = value(0)
            elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim:
                arrays[name] = np.ascontiguousarray(value).view()
                arrays[name].flags.writeable = False  # every run shares it
            elif isinstance(value, CONTAINERS):
                self.containers[name] = deepcopy(value)
            elif isinstance(value, tuple) and all(isinstance(item, (int, float, str)) for item in value):
                self.constants[name] = value
        kinds = {name: TableKind(array.dtype, (None,) * array.ndim, True) for name, array in arrays.items()}
        kinds |= _declared_kinds(cls)
        dtypes = tuple((name, _dtype_of(value)) for name, value in numbers.items())
        self.layout = _layout(cls, dtypes, tuple(kinds.items()))

        shapes, self.fills = self._plan_tables(numbers | arrays | self.constants)
        self._check_size(shapes)
        blanks = (0,) * (len(self.layout.dtype.names or ()) - len(numbers))
        self.records = np.array([(*numbers.values(), *blanks)], self.layout.dtype).repeat(runs)
        self.address = self.records.ctypes.data
        for name, array in arrays.items():
            self.attach(name, array)
        for name, shape in shapes.items():
            self.attach(name, self._blank(name, shape))
        for name, rows in self.members.buffers.items():
            size = (
                (numbers | self.constants).get(rows.size, rows.size)
                if isinstance(rows.size, str)
                else rows.size
            )
            size = checks.integer(f"the size of the buffer {name!r}", size, 1, 2**62)
            kept = self.buffers[name] = Buffers(rows.columns, size, runs)
            self.records[f"{name}@"] = kept.counts.ctypes.data + np.arange(runs) * kept.counts.strides[0]

    def _plan_tables(self, known: dict[str, Any]) -> tuple[dict[str, tuple[int, ...]], dict[str, np.ndarray]]:
        """The shapes and initial values of the tables that each run has for itself."""

        def look_up(size: float | str) -> Any:
            if isinstance(size, str) and size not in known:
                raise ValueError(
                    f"a table of {type(self.source).__name__} refers to {size!r}: no such setting"
                )
            return known[size] if isinstance(size, str) else size

        shapes = {
            name: tuple(look_up(size) for size in table.shape)
            for name, table in self.members.tables.items()
            if not table.given and (table.when is None or look_up(table.when))
        }
        fills = {name: np.asarray(look_up(self.members.tables[name].fill)) for name in shapes}
        return shapes, {name: _spread(fills[name], self.members.tables[name], shapes[name]) for name in fills}

    def _blank(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        array = aligned_zeros((self.runs, *shape), self.members.tables[name].dtype)
        if np.count_nonzero(self.fills[name]):
            array[...] = self.fills[name]
        return array

    def _check_size(self, shapes: dict[str, tuple[int, ...]]) -> None:
        sizes = {
            name: math.prod(shape) * self.members.tables[name].dtype.itemsize
            for name, shape in shapes.items()
        }
        if sum(sizes.values()) > MAX_BYTES:
            name = max(sizes, key=lambda name: sizes[name])
            raise ValueError(
                f"the table {name!r} would be {' x '.join(f'{size:,}' for size in shapes[name])}, and the "
                f"run would need {sum(sizes.values()) >> 30:,} GiB of memory or more; "
                f"the limit is {MAX_BYTES >> 30} GiB"
            )

    def attach(self, name: str, array: np.ndarray) -> None:
        """Use `array` as the table `name`. Unless the table is shared, its first axis is the runs."""
        kind = self.layout.tables[name]
        shape = array.shape if kind.shared else array.shape[1:]
        assert array.flags.c_contiguous and array.dtype == kind.dtype and len(shape) == len(kind.sizes)
        self.tables[name] = array
        apart = 0 if kind.shared or self.runs == 1 else np.arange(self.runs) * array.strides[0]
        self.records[f"{name}@"] = array.ctypes.data + apart
        for axis, size in enumerate(shape):
            self.records[f"{name}#{axis}"] = size
        for run, attributes in self._attributes.items():
            attributes[name] = array if kind.shared else array[run]

    def attributes(self, run: int) -> dict[str, object]:
        """All that a run has but its numbers, by name. The dict follows the tables when they are replaced."""
        if run not in self._attributes:
            shared = {name for name, kind in self.layout.tables.items() if kind.shared}
            tables = {name: array if name in shared else array[run] for name, array in self.tables.items()}
            buffers = {name: Buffer(kept, run) for name, kept in self.buffers.items()}
            self._attributes[run] = vars(self.source) | tables | buffers
        self._attributes[run] |= self.constants | self.containers
        return self._attributes[run]

    @cached_property
    def growing(self) -> list[str]:
        """The tables sized by ROWS."""
        return [name for name in self.fills if ROWS in self.members.tables[name].shape]

    def grow(self, rows: int) -> None:
        """Give the tables sized by ROWS this many rows."""
        shapes = {name: self.tables[name].shape[1:] for name in self.fills}
        for name in self.growing:
            declared = self.members.tables[name].shape
            shapes[name] = tuple(
                rows if d == ROWS else n for d, n in zip(declared, shapes[name], strict=True)
            )
        self._check_size(shapes)
        for name in self.growing:
            old, new = self.tables[name], self._blank(name, shapes[name])
            new[tuple(slice(size) for size in old.shape)] = old
            self.attach(name, new)
        self.records[ROWS] = rows

    def __getitem__(self, name: str) -> np.ndarray:
        return self.tables[name] if name in self.layout.tables else self.records[name]

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        self[name][...] = value

    def __reduce__(self) -> NoReturn:
        raise TypeError("a run in progress cannot be copied or pickled; take its snapshot() instead")

    def dump(self, run: int) -> dict[str, Any]:
        """What one run has changed, by name. The tables are not copied."""
        record = dict(zip(self.layout.numbers, self.records[run].item(), strict=False))
        numbers = {name: value for name, value in record.items() if self.layout.is_writable(name)}
        buffers = {name: kept.dump(run) for name, kept in self.buffers.items()}
        return numbers | self.containers | buffers | {name: self.tables[name][run] for name in self.fills}

    def restore(self, state: dict[str, Any]) -> None:
        """Set every run to what `dump` gave. Anything that `state` lacks keeps its initial value."""
        for name in set(self.growing) & set(state):
            if np.ndim(state[name]) != len(self.members.tables[name].shape):
                raise ValueError(f"the run's table {name!r} has the wrong number of axes")
            rows = np.shape(state[name])[self.members.tables[name].shape.index(ROWS)]
            if rows > self[ROWS][0]:
                self.grow(rows)
        for name, value in state.items():
            if name in self.growing:
                self.tables[name][(slice(None), *map(slice, np.shape(value)))] = value
            elif name in self.buffers:
                if np.shape(value)[1:] != (len(self.buffers[name].columns),):
                    raise ValueError(f"the run's buffer {name!r} does not have the columns that are declared")
                self.buffers[name].restore(value)
            elif name in self.containers and isinstance(value, CONTAINERS):
                self.containers[name] = deepcopy(value)
                for run in self._attributes:
                    self.attributes(run)
            elif name in self.fills and np.shape(value) != self.tables[name].shape[1:]:
                raise ValueError(f"the run's table {name!r} does not have the shape that these settings need")
            elif name in self.fills or (name in self.layout.numbers and self.layout.is_writable(name)):
                self[name] = value
