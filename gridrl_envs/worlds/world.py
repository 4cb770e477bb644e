"""The World: a map and its rules."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks
from gridrl_envs.models import MAX_STEP, Model, check_outcome_count
from gridrl_envs.worlds import dynamics, files, rules
from gridrl_envs.worlds.goals import check_goals
from gridrl_envs.worlds.layers import Layer, Stack, stack_of
from gridrl_envs.worlds.maps import MAX_CELLS, Layout, Map, read_map, write_map
from gridrl_envs.worlds.tiles import Tile, custom_tiles, legend

MAX_CHANGES = 1000


@dataclass(frozen=True, init=False, eq=False, repr=False)
class World:
    """A map and its rules, checked and unchangeable. Cell (x, y) is state `y * width + x`.

    With items there are more layers of states after those, one for each set of items that may be held.

    layout: the rows, of `S` start, `G` goal, `.` free, `#` wall, `C` cliff and `X` forbidden.
    rewards: any of step (-1), goal (0), forbidden (-10), cliff (-100) and bump (as step).
    actions: 4, 5 (with stay), 8 (with diagonals), 9, or a list of names from `MOVES`.
    slip: the chance that a move goes to one side or the other.
    wind: how many cells each column pushes up. With `random_wind`, also one more or one fewer.
    fall: the cliff either "end"s the episode or "restart"s it from the start.
    continuing: the goal ends nothing, and none is needed.
    start: on a cell "marked" `S`, or "anywhere".
    tiles: for each custom symbol, any of reward, colour, ends, jump, slip, item, needs and exit.
    changes: maps that take over, each as {"step": n, "layout": rows}.
    symbols: the tile that each symbol of a foreign map stands for, such as {"0": ".", "1": "#"}.
    start_at, goal_at: the [x, y] of the start and of the goal, in the place of any on the map.
    """

    cells: NDArray[np.uint8]  # (height, width), indexes into tiles
    tiles: tuple[Tile, ...]
    rewards: Mapping[str, float]
    actions: tuple[str, ...]
    slip: float
    wind: tuple[int, ...]
    random_wind: bool
    fall: str
    continuing: bool
    gamma: float
    start: str
    name: str
    changes: tuple[tuple[int, World], ...]  # (n, world): in force once n steps have been taken
    model: Model
    stack: Stack
    levels: tuple[int, ...]  # the number of each level; empty unless this is a set of Levels
    first_layers: NDArray[np.int64]  # of each of `maps`, and then the number of layers
    _maps: tuple[World, ...]
    _custom: dict[str, dict[str, object]]
    _first: World | None  # the first phase of a world that changes

    def __init__(
        self,
        layout: Layout,
        *,
        rewards: Mapping[str, float] | None = None,
        actions: int | Sequence[str] = 4,
        slip: float = 0.0,
        wind: Sequence[int] | None = None,
        random_wind: bool = False,
        fall: str = "end",
        continuing: bool = False,
        gamma: float = 1.0,
        start: str = "marked",
        tiles: Mapping[str, Mapping[str, object]] | None = None,
        changes: Sequence[Mapping[str, object]] = (),
        name: str = "GridWorld",
        symbols: Mapping[str, str] | Mapping[int, str] | None = None,
        start_at: Sequence[int] | None = None,
        goal_at: Sequence[int] | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise TypeError(f"name must be text, not {name!r:.60}")
        keep = vars(self).update
        keep(
            rewards=MappingProxyType(rules.rewards(rewards)),
            actions=rules.actions(actions),
            slip=checks.number("slip", slip, 0, 1),
            random_wind=checks.flag("random_wind", random_wind),
            fall=checks.choice("fall", fall, ("end", "restart")),
            continuing=checks.flag("continuing", continuing),
            gamma=checks.number("gamma", gamma, 0, 1),
            start=checks.choice("start", start, ("marked", "anywhere")),
            name=name,
            changes=(),
            levels=(),
            _maps=(),
            _custom=custom_tiles(tiles),
            _first=None,
        )
        keep(tiles=legend(self._custom, self.rewards, self.fall, self.continuing))
        read = partial(read_map, tiles=self.tiles, symbols=symbols, start_at=start_at, goal_at=goal_at)
        typed = read(layout)
        keep(cells=typed.cells, wind=rules.wind(wind, typed.cells.shape[1]))
        keep(stack=stack_of(self.cells, self.tiles))
        keep(first_layers=np.array([0, len(self.stack.cells)]))
        if self.random_wind and not any(self.wind):
            raise ValueError("random_wind varies the wind, but there is none: give wind=[...] as well")
        if not dynamics.start_cells(self).any():
            raise ValueError(
                "the map has no start: mark a cell S, give start_at=[x, y], or set start='anywhere'"
            )
        keep(model=dynamics.build_model(self))
        check_goals(self, typed)
        if later := self._later_phases(changes, read):
            first = object.__new__(World)
            vars(first).update(vars(self))
            keep(model=dynamics.changing_model(first.model, later), changes=later, _first=first)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **changed: object) -> World:
        """From a bare map (.txt, .csv, .tsv) or a .toml file. Keywords take the place of its rules."""
        checks.keywords("World.load", changed, ("layout", *files.RULES))
        with files.errors_naming(path):
            return cls(**merged(files.read(path), changed))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the map and the rules as a .toml file."""
        files.write(path, self.settings())

    def settings(self) -> dict[str, Any]:
        """The arguments that make this world, in types that JSON can hold."""
        return {
            "name": self.name,
            "layout": self.layout,
            "actions": list(self.actions),
            "slip": self.slip,
            "wind": list(self.wind) if any(self.wind) else None,
            "random_wind": self.random_wind,
            "fall": self.fall,
            "continuing": self.continuing,
            "gamma": self.gamma,
            "start": self.start,
            "rewards": dict(self.rewards),
            "tiles": {symbol: dict(settings) for symbol, settings in self._custom.items()},
            "changes": [{"step": at, "layout": world.layout} for at, world in self.changes],
        }

    def replace(self, **changed: object) -> World:
        """This world with other arguments. `rewards` and `tiles` are added to its own."""
        checks.keywords("World.replace", changed, ("layout", *files.RULES))
        return World(**merged(self.settings(), changed)) if changed else self

    def with_cell(self, x: int, y: int, symbol: str) -> World:
        """This world with another tile at (x, y), in every phase."""
        x, y = rules.position("the cell", (x, y), self.width, self.height)
        checks.choice("symbol", symbol, (tile.symbol for tile in self.tiles))
        settings = self.settings()
        for rows in (settings["layout"], *(change["layout"] for change in settings["changes"])):
            rows[y] = rows[y][:x] + symbol + rows[y][x + 1 :]
        return World(**settings)

    def phase(self, index: int) -> World:
        """The map in force in one of the model's phases, as a world that never changes."""
        index = checks.integer("phase", index, 0, len(self.changes))
        return self.changes[index - 1][1] if index else self._first or self

    def layer(self, index: int) -> Layer:
        """One of the `n_layers` layers of states: a level, and the items that are held in it."""
        index = checks.integer("layer", index, 0, self.n_layers - 1)
        which = int(np.searchsorted(self.first_layers, index, side="right")) - 1
        own, inner, size = self.maps[which], index - self.first_layers[which], self.cells.size
        return Layer(
            world=own,
            level=self.levels[which] if self.levels else None,
            states=slice(index * size, (index + 1) * size),
            cells=own.stack.cells[inner],
            held=tuple(own.tiles[i].symbol for i in np.repeat(range(len(own.tiles)), own.stack.held[inner])),
            locked=own.stack.locked[inner],
        )

    def layer_of(self, state: int) -> int:
        """The index of the layer that a state lies in."""
        return int(state) // self.cells.size

    def states_of(self, level: object) -> slice:
        """The states of one of the `levels`."""
        if not self.levels:
            raise ValueError(f"{self.name} has no levels to choose from: make it with levels=")
        if (number := checks.integer("level", level)) not in self.levels:
            known = f"{len(self.levels):,} levels, from {min(self.levels)} to {max(self.levels)}"
            raise ValueError(f"level {number} is not among the {known}")
        first, end = self.first_layers[self.levels.index(number) :][:2] * self.cells.size
        return slice(int(first), int(end))

    @property
    def maps(self) -> tuple[World, ...]:
        """The world of each level, or just this one."""
        return self._maps or (self,)

    @property
    def n_layers(self) -> int:
        """How many states there are for each cell."""
        return int(self.first_layers[-1])

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.cells.shape[1]

    @property
    def height(self) -> int:
        """The number of rows."""
        return self.cells.shape[0]

    @property
    def layout(self) -> list[str]:
        """The rows of the map, from the top."""
        return write_map(self.cells, self.tiles)

    @property
    def goals(self) -> NDArray[np.bool_]:
        """(cells,): True for a goal, or a custom tile that ends the episode and pays more than a step."""

        def is_goal(tile: Tile) -> bool:
            is_ending = tile.kind == "custom" and (tile.ends or tile.exit)
            return tile.kind == "goal" or (is_ending and tile.reward > self.rewards["step"])

        return dynamics.each_cell(self, is_goal)

    @property
    def moves(self) -> tuple[tuple[int, int], ...]:
        """The (dx, dy) of each action."""
        return tuple(rules.MOVES[action] for action in self.actions)

    def _later_phases(self, changes: object, read: Callable[[object], Map]) -> tuple[tuple[int, World], ...]:
        if not rules.is_list(changes):
            raise TypeError(f"changes must be a list of {{'step': n, 'layout': rows}}, not {changes!r:.60}")
        if len(changes) > MAX_CHANGES or len(changes) * self.model.n_states > MAX_CELLS:
            raise ValueError(f"a world has at most {MAX_CHANGES:,} changes, of {MAX_CELLS:,} states in all")
        later: list[tuple[int, World]] = []
        outcomes = len(self.model.prob)
        for change in (rules.table("a change", given, ("step", "layout")) for given in changes):
            if len(change) < 2:
                raise ValueError("a change needs both a step and a layout")
            earliest = later[-1][0] + 1 if later else 1
            at = checks.integer("the step of a change", change["step"], earliest, MAX_STEP)
            with files.errors_naming(f"the map at step {at}"):
                cells = read(change["layout"]).cells
                height, width = cells.shape
                if (width, height) != (self.width, self.height):
                    raise ValueError(
                        f"it is {width} x {height}, but the first is {self.width} x {self.height}"
                    )
                later.append((at, self.replace(layout=write_map(cells, self.tiles))))
                items, first = later[-1][1].stack.items, self.stack.items
                if not np.array_equal(items, first) or (cells.flat[items] != self.cells.flat[items]).any():
                    raise ValueError("its items differ from the first map's, and must be the same in each")
            outcomes += len(later[-1][1].model.prob)
            check_outcome_count(outcomes, " for all its maps together")
        return tuple(later)

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is World and self.settings() == other.settings())

    def __hash__(self) -> int:
        return hash((self.name, self.cells.shape, self.actions, self.levels))

    def __repr__(self) -> str:
        return f"<World {self.name!r}, {self.width} x {self.height}, {len(self.actions)} actions>"

    def __str__(self) -> str:
        return "\n".join(self.layout)

    def __reduce__(self) -> tuple[object, ...]:
        return partial(type(self), **self.settings()), ()

    def __deepcopy__(self, memo: object) -> World:
        return self

    def _repr_png_(self) -> bytes:
        from gridrl_envs import render

        return render.world_png(self)


def merged(settings: Mapping[str, object], changed: Mapping[str, object]) -> dict[str, Any]:
    """A world's arguments with some changed. The dicts among them are merged, at any depth."""
    result: dict[str, Any] = dict(settings)
    for key, value in changed.items():
        own = result.get(key)
        result[key] = merged(own, value) if isinstance(own, Mapping) and isinstance(value, Mapping) else value
    return result
