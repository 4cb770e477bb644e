"""Tiles: what each symbol of a map stands for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gridrl_envs import checks
from gridrl_envs.worlds import rules

MAX_CUSTOM_TILES = 240
FREE = 0  # the number of the free tile in every world

# symbol: (kind, which of the world's rewards it pays)
_LEGEND = {
    ".": ("free", "step"),
    "S": ("start", "step"),
    "G": ("goal", "goal"),
    "#": ("wall", "step"),
    "C": ("cliff", "cliff"),
    "X": ("forbidden", "forbidden"),
}


@dataclass(frozen=True)
class Tile:
    """One kind of cell, with the world's rules applied."""

    symbol: str
    kind: str  # "free", "start", "goal", "wall", "cliff", "forbidden" or "custom"
    reward: float  # for a step that ends here; on a jump or an exit, for the step that leaves
    colour: str | None = None  # "#rrggbb", or None for the palette's
    ends: bool = False
    jump: str | None = None  # the symbol of the cell that every action leads to
    slip: float | None = None  # of a move from here, in place of the world's
    item: bool = False  # entering picks it up, and leaves a free cell
    needs: str | None = None  # the symbol of an item, without which this is a wall
    exit: bool = False  # every action taken here ends the episode


def custom_tiles(given: object) -> dict[str, dict[str, object]]:
    """The checked settings of each custom symbol. The target of a jump needs none of its own."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"tiles must be a dict such as {{'T': {{'reward': 5}}}}, not {given!r:.60}")
    custom = {_symbol(symbol): _settings(f"tile {symbol!r}", settings) for symbol, settings in given.items()}
    for symbol, settings in list(custom.items()):
        if symbol in _LEGEND:
            kind, pays = _LEGEND[symbol]
            raise ValueError(
                f"{symbol!r} is built in ({kind}); give your tile another symbol, or set {pays} in rewards"
            )
        if isinstance(target := settings.get("jump"), str) and target not in _LEGEND:
            custom.setdefault(target, {})
    for symbol, settings in custom.items():
        if (needs := settings.get("needs")) and not custom.get(str(needs), {}).get("item"):
            raise ValueError(f"tile {symbol!r} needs {needs!r}, which is no item: give that tile item = true")
        if (target := custom.get(str(settings.get("jump")))) and (target.get("item") or target.get("needs")):
            raise ValueError(f"tile {symbol!r} jumps to {settings['jump']!r}, which is an item or needs one")
    if len(custom) > MAX_CUSTOM_TILES:
        raise ValueError(f"a world has at most {MAX_CUSTOM_TILES} custom tiles, not {len(custom)}")
    return custom


def legend(
    custom: Mapping[str, Mapping[str, Any]], rewards: Mapping[str, float], fall: str, continuing: bool
) -> tuple[Tile, ...]:
    """The built-in tiles, then the custom ones."""
    ends = {"goal": not continuing, "cliff": fall == "end"}
    return (
        *(Tile(s, kind, rewards[pays], ends=ends.get(kind, False)) for s, (kind, pays) in _LEGEND.items()),
        *(Tile(s, "custom", **{"reward": rewards["step"], **settings}) for s, settings in custom.items()),
    )


def _symbol(symbol: object) -> str:
    if not (isinstance(symbol, str) and len(symbol) == 1 and symbol.isprintable() and symbol not in ' ,;"'):
        raise ValueError(
            f"a tile's symbol is one character other than a space, comma, semicolon or double quote, "
            f"not {symbol!r:.60}"
        )
    return str(symbol)


def _settings(name: str, given: object) -> dict[str, object]:
    readers = {
        "reward": rules.reward,
        "colour": _colour,
        "ends": checks.flag,
        "jump": lambda _, target: _symbol(target),
        "slip": lambda label, slip: checks.number(label, slip, 0, 1),
        "item": checks.flag,
        "needs": lambda _, item: _symbol(item),
        "exit": checks.flag,
    }
    given = rules.table(name, given, readers)
    settings = {
        key: readers[key](f"{key} of {name}", value) for key, value in given.items() if value is not None
    }
    if len(clash := [key for key in ("ends", "jump", "slip", "item", "exit") if settings.get(key)]) > 1:
        raise ValueError(f"{name} cannot have both {clash[0]} and {clash[1]}")
    return settings


def _colour(name: str, given: object) -> str:
    if isinstance(given, str) and re.fullmatch("#[0-9a-fA-F]{6}", given):
        return given.lower()
    from PIL import ImageColor

    try:
        return "#{:02x}{:02x}{:02x}".format(*(min(part, 255) for part in ImageColor.getrgb(str(given))))
    except ValueError:
        raise ValueError(f"{name} must be like '#87ceeb' or 'skyblue', not {given!r:.60}") from None
