"""The racetrack: Sutton & Barto, Exercise 5.12 and Example 8.6."""

import os
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from gridrl_envs import checks
from gridrl_envs.models import Model
from gridrl_envs.worlds import World

TRACKS = ("small", "left", "right")
CHANGES = list(product((-1, 0, 1), repeat=2))


class Car(NamedTuple):
    x: int
    y: int  # from the bottom
    vx: int
    vy: int


def racetrack(track: str | os.PathLike[str] | Sequence[str] = "small", limited: bool | None = None) -> Model:
    """`track` is "small" (Example 8.6), "left" or "right" (Figure 5.5), or a map of `S`, `G`, `#` and `.`.

    The state is (x, y, vx, vy), with y upwards. An action adds -1, 0 or 1 to each speed, and fails one time
    in ten. A crash restarts the car. If `limited`, as on Figure 5.5's tracks, speeds run from 0 to 4.
    """
    limited = track in ("left", "right") if limited is None else checks.flag("limited", limited)
    if isinstance(track, str) and track.isalpha() and not track.isupper():
        track = Path(__file__).parent / "tracks" / f"{checks.choice('track', track, TRACKS)}.txt"
    is_file = isinstance(track, os.PathLike) or (
        isinstance(track, str) and track[-4:].lower() in (".txt", ".csv", ".tsv")
    )
    rows = (World.load(track, actions=8) if is_file else World(track, actions=8)).layout  # type: ignore[arg-type]
    if strays := set("".join(rows)) - set("SG#."):
        raise ValueError(f"a track has only S, G, # and ., not {min(strays)!r}")
    return _model(tuple(rows), limited)


@lru_cache(maxsize=4)
def _model(rows: tuple[str, ...], limited: bool) -> Model:
    cells = {(x, y): cell for y, row in enumerate(reversed(rows)) for x, cell in enumerate(row)}
    starts = [Car(x, y, 0, 0) for (x, y), cell in cells.items() if cell == "S"]

    @cache
    def drive(x: int, y: int, vx: int, vy: int) -> Sequence[Car | None]:
        """Where the car is next, all equally likely. None is the finish."""
        n = max(abs(vx), abs(vy))
        for k in range(1, n + 1):  # the nearest cells on the way; a tie goes to the right and down
            cell = cells.get((x + (2 * vx * k + n) // (2 * n), y - (n - 2 * vy * k) // (2 * n)), "#")
            if cell in "G#":
                return [None] if cell == "G" else starts
        return [Car(x + vx, y + vy, vx, vy)]

    def outcomes(car: Car, change: tuple[int, int]) -> Iterator[tuple]:
        for chance, (ax, ay) in ((0.9, change), (0.1, (0, 0))):
            places = drive(car.x, car.y, car.vx + ax, car.vy + ay)
            yield from ((chance / len(places), place or car, -1, not place) for place in places)

    def within_limits(car: Car) -> list[tuple[int, int]]:
        speeds = {(ax, ay): (car.vx + ax, car.vy + ay) for ax, ay in CHANGES}
        return [change for change, speed in speeds.items() if min(speed) >= 0 and 0 < max(speed) <= 4]

    start = dict.fromkeys(starts, 1 / len(starts))
    return Model.from_dynamics(outcomes, start, within_limits if limited else CHANGES, gamma=1)
