"""The Sketch: the map of an env whose rules are not those of a World, so that it can only be drawn."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NoReturn

from gridrl_envs.models import Model
from gridrl_envs.worlds.layers import Layer
from gridrl_envs.worlds.world import World


class Sketch(World):
    """The map of an env whose dynamics no World has, such as a wrapped one. An unknown reward is NaN."""

    refusal = (
        "this map is only for drawing, since it cannot hold the rewards and moves of its env (a wrapper, "
        "a subclass or an edited P may change them). Use the env itself, or world_of(env.unwrapped)"
    )
    _source: tuple[World, Model | None, Mapping[str, float] | None]

    @classmethod
    def of(cls, world: World, truth: Model | None = None, paid: Mapping[str, float] | None = None) -> World:
        """The cells of `world`, with the true model if it is known and the reward `paid` for some symbols."""
        if isinstance(world, Sketch):
            world = world.original
        sketch, known = object.__new__(cls), paid or {}
        vars(sketch).update(
            vars(world),
            _source=(world, truth, paid),
            model=truth or world.model,
            rewards={"step": known.get(".", math.nan)},
            slip=0.0,
            tiles=tuple(replace(tile, reward=known.get(tile.symbol, math.nan)) for tile in world.tiles),
        )
        return sketch

    @property
    def original(self) -> World:
        """The World whose cells are drawn. Its rewards and moves need not be those of the env."""
        return self._source[0]

    def phase(self, index: int) -> World:
        return Sketch.of(self.original.phase(index)) if self.changes else super().phase(index)

    def layer(self, index: int) -> Layer:
        layer = super().layer(index)
        return layer._replace(world=Sketch.of(layer.world)) if self.levels else layer

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise ValueError(self.refusal)

    settings = replace = _refuse  # and so save and with_cell refuse too

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sketch) and self._source == other._source

    __hash__ = World.__hash__

    def __reduce__(self) -> tuple[object, ...]:
        return Sketch.of, self._source
