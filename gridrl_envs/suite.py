"""The registered worlds. Each function takes an id's own arguments and gives its World or Model."""

import inspect
import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridrl_envs import checks
from gridrl_envs.envs.specs import plain
from gridrl_envs.models import Model
from gridrl_envs.worlds import MAX_CELLS, World, files, generators, maps
from gridrl_envs.worlds.levels import Levels, check_states, from_settings, level_numbers, own_levels
from gridrl_envs.worlds.rules import actions as action_names
from gridrl_envs.worlds.rules import is_list, position, reward
from gridrl_envs.worlds.world import merged

_FOLDER = Path(__file__).parent / "worlds" / "builtin"


@cache
def _parameters(build: Callable[..., World | Model]) -> tuple[str, ...]:
    return tuple(inspect.signature(build).parameters)


class Entry(NamedTuple):
    """One id of the suite."""

    build: Callable[..., World | Model]
    time_limit: int
    description: str

    @property
    def is_grid(self) -> bool:
        """Whether it builds a World, and so takes every rule as an argument."""
        return "rules" in _parameters(self.build)

    @property
    def arguments(self) -> list[str]:
        """The names that `build` takes."""
        own = [name for name in _parameters(self.build) if name != "rules"]
        return [*own, *files.RULES] if self.is_grid else own


def _builtin(name: str, rules: dict[str, object], **own: object) -> World:
    return World(**merged(merged(files.read(_FOLDER / f"{name}.toml"), own), rules))


def _file(name: str) -> Callable[..., World]:
    return lambda **rules: _builtin(name, rules)


def grid_world(
    layout: object = None,
    file: str | os.PathLike[str] | None = None,
    world: World | Mapping[str, object] | None = None,
    levels: Sequence[World | str | os.PathLike[str]] | None = None,
    **rules: object,
) -> World:
    """It takes one of `layout`, `file`, `world` and `levels` (a list of worlds), or gives an example."""
    if sum(source is not None for source in (layout, file, world, levels)) > 1:
        raise ValueError("give only one of layout, file, world and levels")
    if file is not None:
        return World.load(file, **rules)
    if levels is not None:
        return own_levels(levels, rules)
    if world is None:
        return _builtin("GridWorld", rules) if layout is None else World(**merged({"layout": layout}, rules))
    if isinstance(world, Mapping):  # as an EnvSpec keeps it
        world = _cached(from_settings, json.dumps({"settings": plain(world)}))
    if not isinstance(world, World):
        raise TypeError(f"world must be a World, not {world!r:.60}; rows go in layout, and a path in file")
    return world.replace(**rules)


def forbidden_grid(
    size: int | Sequence[int] = 5,
    target: Sequence[int] = (2, 3),
    forbidden: Sequence[Sequence[int]] = ((2, 2), (2, 1), (1, 1), (3, 3), (1, 3), (1, 4)),
    **rules: object,
) -> World:
    """The start is at the top left. `size` is a side, or [width, height]."""
    width, height = _sides(size)
    if not is_list(forbidden):
        raise TypeError(f"forbidden must be a list of [x, y], not {forbidden!r:.60}")
    symbols = np.full((height, width), ".")
    if rules.get("start") != "anywhere":
        symbols[0, 0] = "S"
    for name, symbol, cell in (("target", "G", target), *(("forbidden", "X", cell) for cell in forbidden)):
        x, y = position(name, cell, width, height)
        if symbols[y, x] in ("S", "G"):
            raise ValueError(f"{name} [{x}, {y}] is also the {'start' if symbols[y, x] == 'S' else 'target'}")
        symbols[y, x] = symbol
    return _builtin("ForbiddenGrid", rules, layout=maps.rows_of(symbols))


def random_walk(length: int = 5, left_reward: float = 0.0, **rules: object) -> World:
    """The goal is on the right. Example 7.1 is `length=19, left_reward=-1`."""
    length = checks.integer("length", length, 1, MAX_CELLS - 2)
    row = "L" + "." * (length // 2) + "S" + "." * ((length - 1) // 2) + "G"
    left_exit = {"reward": reward("left_reward", left_reward), "ends": True}
    return _builtin("RandomWalk", rules, layout=[row], tiles={"L": left_exit})


def windy_grid(king_moves: bool = False, **rules: object) -> World:
    """`king_moves=True` is `actions=8`; `actions=9` adds staying, and `random_wind=True` gusts."""
    if checks.flag("king_moves", king_moves) and len(action_names(rules.setdefault("actions", 8))) < 8:
        raise ValueError("king_moves needs the diagonals: leave actions out, or give 8 or 9")
    return _builtin("WindyGrid", rules)


def random_maze(
    size: int | Sequence[int] = 11,
    seed: int | None = None,
    density: float | None = None,
    levels: int | Sequence[int] | None = None,
    **rules: object,
) -> World:
    """With a `density`, that share of the cells are walls. `seed` picks one map, and `levels` many."""
    rules = {"name": "RandomMaze"} | rules
    if density is None:
        return _generated("maze", size, seed, levels, rules)
    return _generated("obstacles", size, seed, levels, rules | {"density": density})


def key_door(
    size: int | Sequence[int] = 8,
    seed: int | None = None,
    levels: int | Sequence[int] | None = None,
    **rules: object,
) -> World:
    """`seed` picks one map, and `levels` many."""
    return _generated("key_door", size, seed, levels, rules)


def _generated(generator: str, size: object, seed: object, levels: object, rules: dict[str, object]) -> World:
    arguments = rules | dict(zip(("width", "height"), _sides(size), strict=True))
    if levels is None:
        return getattr(generators, generator)(seed=0 if seed is None else seed, **arguments)
    if seed is not None:
        raise ValueError("give seed for one map or levels for many, not both: each level is a seed")
    seeds = level_numbers(levels)
    first = getattr(generators, generator)(seed=seeds[0], **arguments)  # which checks the arguments
    check_states(len(seeds) * first.model.n_states, len(seeds))
    return _cached(_levels, json.dumps(plain({"generator": generator, "seeds": seeds} | arguments)))


def _levels(generator: str, seeds: list[int], **arguments: object) -> World:
    worlds = []
    for seed in seeds:
        with files.errors_naming(f"level {seed}"):
            worlds.append(getattr(generators, generator)(seed=seed, **arguments))
    return Levels(worlds, seeds)


@lru_cache(maxsize=2)
def _cached(build: Callable[..., World], arguments: str) -> World:
    """Build a world once, so that the copies of an env and the runs of a study share it."""
    return build(**json.loads(arguments))


def maximization_bias(actions: int = 10, mean: float = -0.1, noise: float = 1.0, gamma: float = 1.0) -> Model:
    """The states are A (0), B (1) and the end (2). In A, left (0) leads to B and right (1) ends with nothing.

    Each of the `actions` in B ends with a reward drawn from a normal distribution.
    """
    actions = checks.integer("actions", actions, 1, 100_000)
    each = range(max(actions, 2))
    table = [
        [[(1.0, 2, 0.0, True) if action else (1.0, 1, 0.0, False)] for action in each],
        [[(1.0, 2, reward("mean", mean), True)]] * len(each),
        [],
    ]
    mask = np.array(each) < [[2], [actions], [len(each)]]
    spread = np.outer([0, checks.number("noise", noise, 0), 0], np.ones(len(each)))
    return Model.from_table(table, 0, gamma=gamma, mask=mask, noise=spread)


def finite_mdp(
    model: Model | None = None,
    P: Mapping | Sequence | None = None,
    start: ArrayLike | None = None,
    gamma: float | None = None,
    mask: ArrayLike | None = None,
    noise: ArrayLike | None = None,
) -> Model:
    """It takes a Model, or the arguments of `Model.from_table`. With neither, it is a small example."""
    if model is not None:
        if any(other is not None for other in (P, start, gamma, mask, noise)):
            raise ValueError("a model has its own P, start, gamma, mask and noise, so give it alone")
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model, not {model!r:.60}; a table goes in P")
        return model
    if P is None:  # action 0 stays, for 1 in the first state and 2 in the second; action 1 switches
        P = [[[(1.0, s, s + 1.0, False)], [(1.0, 1 - s, 0.0, False)]] for s in (0, 1)]
    start, gamma = 0 if start is None else start, 0.99 if gamma is None else gamma
    return Model.from_table(P, start, gamma=gamma, mask=mask, noise=noise)


def _sides(size: object) -> tuple[int, int]:
    sides = size if is_list(size) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"size must be a whole number or [width, height], not {size!r:.60}")
    width, height = (checks.integer("size", side, 1) for side in sides)
    maps.check_size(width, height)
    return width, height


# The limits of 10,000 steps and more leave room for the long first episodes of the book's experiments.
ENTRIES = {
    "CliffWalk": Entry(_file("CliffWalk"), 1000, "A cliff that ends the episode, between start and goal"),
    "CliffWalkTextbook": Entry(
        _file("CliffWalkTextbook"),
        1000,
        "A cliff that sends you back to the start (Sutton & Barto, Example 6.6)",
    ),
    "ForbiddenGrid": Entry(forbidden_grid, 1000, "A target among forbidden cells (Zhao)"),
    "GridWorld": Entry(grid_world, 1000, "A map of your own, from layout= or file="),
    "JumpGrid": Entry(_file("JumpGrid"), 1000, "A 5x5 grid with two jumps (Sutton & Barto, Example 3.5)"),
    "CornerGrid": Entry(_file("CornerGrid"), 1000, "A 4x4 grid with two exits (Sutton & Barto, Example 4.1)"),
    "RandomWalk": Entry(
        random_walk, 100_000, "A row of states with an exit at each end (Sutton & Barto, Example 6.2)"
    ),
    "WindyGrid": Entry(windy_grid, 10_000, "A crosswind that pushes you up (Sutton & Barto, Example 6.5)"),
    "DynaMaze": Entry(_file("DynaMaze"), 10_000, "A small maze for planning (Sutton & Barto, Example 8.1)"),
    "BlockingMaze": Entry(
        _file("BlockingMaze"), 10_000, "The short way closes after 1,000 steps (Sutton & Barto, Example 8.2)"
    ),
    "ShortcutMaze": Entry(
        _file("ShortcutMaze"), 10_000, "A shortcut opens after 3,000 steps (Sutton & Barto, Example 8.3)"
    ),
    "MaximizationBias": Entry(
        maximization_bias, 1000, "Noisy rewards that fool Q-learning (Sutton & Barto, Example 6.7)"
    ),
    "FourByThree": Entry(
        _file("FourByThree"), 1000, "A slippery 4x3 world with two exits (Russell & Norvig)"
    ),
    "FourRooms": Entry(
        _file("FourRooms"), 10_000, "Four rooms joined by doorways (after Sutton, Precup & Singh)"
    ),
    "RandomMaze": Entry(
        random_maze, 10_000, "A maze or scattered obstacles, from size= and seed= or levels="
    ),
    "KeyDoor": Entry(key_door, 1000, "Fetch the key to open the door, from size= and seed= or levels="),
    "FiniteMDP": Entry(finite_mdp, 1000, "Any finite MDP, from model= or P="),
}
