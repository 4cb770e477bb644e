"""Sets of levels: several maps as one World, of which each episode draws one."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gridrl_envs import checks
from gridrl_envs.models import HandedOver, Model, check_outcome_count
from gridrl_envs.worlds import files, rules
from gridrl_envs.worlds.dynamics import state_labels
from gridrl_envs.worlds.layers import MAX_STATES
from gridrl_envs.worlds.world import World, merged

MAX_LEVELS = 100_000


class Levels(World):
    """Worlds of which each episode draws one. One Model holds the states of them all, level by level.

    `levels` numbers them, by default from 0. A smaller map is filled up with walls, at the right and below.
    The map and the rules that a World has as attributes are those of the first level.
    """

    def __init__(self, worlds: Sequence[World], levels: Sequence[int] | None = None) -> None:
        numbers = level_numbers(len(worlds) if levels is None else levels)
        if len(numbers) != len(worlds):
            raise ValueError(f"there are {len(worlds):,} worlds, but {len(numbers):,} numbers for them")
        for number, world in zip(numbers, worlds, strict=True):
            if type(world) is not World or world.changes:
                raise ValueError(
                    f"level {number} must be one World whose map never changes, not {world!r:.60}"
                )
            for rule in ("actions", "gamma"):
                if (own := getattr(world, rule)) != (usual := getattr(worlds[0], rule)):
                    raise ValueError(
                        f"level {number} has {rule} {own}, but the first has {usual}: give {rule}= for all"
                    )
        width, height = max(world.width for world in worlds), max(world.height for world in worlds)
        first_layers = np.cumsum([0, *(world.n_layers for world in worlds)])
        check_states(int(first_layers[-1]) * width * height, len(worlds))
        worlds = tuple(_padded(world, width, height) for world in worlds)
        vars(self).update(
            vars(worlds[0]), levels=numbers, _maps=worlds, first_layers=first_layers, model=_joined(worlds)
        )

    def settings(self) -> dict[str, Any]:
        """What `from_settings` needs to make these levels, in types that JSON can hold."""
        return {"levels": list(self.levels), "worlds": [world.settings() for world in self.maps]}

    def replace(self, **changed: object) -> World:
        """These levels, each with other arguments."""
        return Levels([world.replace(**changed) for world in self.maps], self.levels) if changed else self

    def with_cell(self, x: int, y: int, symbol: str) -> World:
        raise ValueError("each level has its own map: edit one of world.maps, and make the levels anew")

    def save(self, path: str | os.PathLike[str]) -> None:
        raise ValueError("a world file holds one level: save each of world.maps")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Levels) and (self.levels, self.maps) == (other.levels, other.maps)

    __hash__ = World.__hash__

    def __repr__(self) -> str:
        return f"<{len(self.levels):,} levels of {super().__repr__()[1:]}"

    def __reduce__(self) -> tuple[object, ...]:
        return Levels, (self.maps, self.levels)


def from_settings(settings: Mapping[str, Any]) -> World:
    """The world, or the set of levels, whose `settings()` these are."""
    if "worlds" not in settings:
        return World(**settings)
    return Levels([World(**own) for own in settings["worlds"]], settings["levels"])


def own_levels(sources: object, changed: Mapping[str, object]) -> Levels:
    """Levels from a list of Worlds, paths of world files or settings, each with some rules changed."""
    if not rules.is_list(sources):
        raise TypeError(f"levels must be a list of Worlds or of world files, not {sources!r:.60}")
    worlds, states = [], 0
    for number, source in zip(level_numbers(len(sources)), sources, strict=True):
        with files.errors_naming(f"level {number}"):
            if isinstance(source, str | os.PathLike):
                worlds.append(World.load(source, **changed))
            elif isinstance(source, Mapping):
                worlds.append(World(**merged(source, changed)))
            elif isinstance(source, World):
                worlds.append(source.replace(**changed))
            else:
                raise TypeError(
                    f"it must be a World or a world file, not {source!r:.60}; rows go in World(rows)"
                )
        states += worlds[-1].model.n_states
        check_states(states, number + 1)
    return Levels(worlds)


def level_numbers(levels: object) -> tuple[int, ...]:
    """The numbers of the levels, from a list or a range of them, or from how many there are."""
    if not rules.is_list(levels):
        return tuple(range(checks.integer("the number of levels", levels, 1, MAX_LEVELS)))
    numbers = tuple(checks.integer("a level", level, 0, 2**63 - 1) for level in levels[: MAX_LEVELS + 1])
    if not 0 < len(numbers) <= MAX_LEVELS or len(set(numbers)) < len(numbers):
        raise ValueError(f"levels must list 1 to {MAX_LEVELS:,} levels, and none twice, not {levels!r:.60}")
    return numbers


def check_states(states: int, levels: int) -> None:
    """Refuse levels that are too many, before they are built."""
    if states > MAX_STATES:
        raise ValueError(
            f"{levels:,} such levels have {states:,} states, and the limit is {MAX_STATES:,}: "
            "use fewer levels, smaller maps or fewer items"
        )


def _padded(world: World, width: int, height: int) -> World:
    if (world.width, world.height) == (width, height):
        return world
    rows = [row.ljust(width, "#") for row in world.layout] + ["#" * width] * (height - world.height)
    return world.replace(layout=rows, wind=[*world.wind, *[0] * (width - world.width)])


def _joined(worlds: Sequence[World]) -> Model:
    models = [world.model for world in worlds]
    states, outcomes = np.cumsum([(0, 0), *((model.n_states, len(model.prob)) for model in models)], axis=0).T
    check_outcome_count(int(outcomes[-1]), " for all levels together")
    arrays = {
        name: np.concatenate([getattr(model, name) for model in models])
        for name in ("prob", "next_state", "reward", "terminated", "start", "off_limits")
    }
    arrays["start"] /= len(models)
    arrays["next_state"] += np.repeat(states[:-1].astype(np.int32), np.diff(outcomes))
    offsets = [model.offsets[1:] + before for model, before in zip(models, outcomes.tolist(), strict=False)]
    arrays["offsets"] = np.concatenate([[0], *offsets])
    own: dict[str, Any] = {name: array.view(HandedOver) for name, array in arrays.items()}
    first = worlds[0]
    own |= {"states": state_labels(first, int(states[-1]) // first.cells.size), "actions": first.actions}
    return Model(n_states=int(states[-1]), n_actions=len(first.actions), gamma=first.gamma, **own)
