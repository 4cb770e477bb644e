"""What can be drawn over a map, and the colour scale that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_envs import checks
from gridrl_envs.render import palette
from gridrl_envs.render.lettering import decimals_for, short
from gridrl_envs.worlds import World


@dataclass(frozen=True, eq=False, kw_only=True)
class Overlay:
    """Numbers to draw over a map. Cells that cannot be occupied show none of them."""

    values: ArrayLike | None = None  # (states,): a colour and a number in each cell
    action_values: ArrayLike | None = None  # (states, actions): a wedge each; NaN for an illegal action
    policy: ArrayLike | None = None  # (states, actions): arrows as long as these probabilities
    path: Sequence[int] = ()  # states, joined by a line
    marks: Sequence[int] = ()  # states to outline
    label: str = "value"  # of the colour bar
    ramp: str = "value"  # "amount" starts at 0; "error" has 0 in the middle
    numbers: bool = True  # False leaves the values to colour alone

    def check(self, world: World) -> None:
        """Refuse tables and states that are not of this world."""
        states, actions = world.n_layers * world.cells.size, len(world.moves)
        checks.choice("ramp", self.ramp, palette.RAMPS)
        shapes = {"values": (states,), "action_values": (states, actions), "policy": (states, actions)}
        for name, shape in shapes.items():
            table = getattr(self, name)
            if table is not None and np.shape(table) != shape:
                raise ValueError(f"{name} must have shape {shape} in this world, not {np.shape(table)}")
            if table is not None and np.asarray(table).dtype.kind not in "biuf":
                raise TypeError(f"{name} must hold real numbers, not {table!r:.60}")
        for name in ("path", "marks"):
            listed = np.asarray(getattr(self, name))
            whole = listed.ndim == 1 and listed.dtype.kind in "iu"
            if listed.size and not (whole and 0 <= listed.min() <= listed.max() < states):
                raise ValueError(f"{name} must list states from 0 to {states - 1}")
        if not isinstance(self.label, str):
            raise TypeError(f"label must be text, not {self.label!r:.60}")

    def within(self, states: slice) -> Overlay:
        """The part that lies in one layer, with states counted from its first."""
        tables = {name: getattr(self, name) for name in ("values", "action_values", "policy")}
        own: dict[str, Any] = {
            name: np.asarray(table)[states] for name, table in tables.items() if table is not None
        }
        path, marks = np.asarray(self.path, np.int64), np.asarray(self.marks, np.int64)
        on_path, marked = ((states.start <= listed) & (listed < states.stop) for listed in (path, marks))
        on_path[1:] |= on_path[:-1].copy()  # the step that picks up an item leads into another layer
        size = states.stop - states.start
        return replace(
            self, path=(path[on_path] % size).tolist(), marks=(marks[marked] % size).tolist(), **own
        )


def checked_overlay(overlay: object, world: World) -> Overlay:
    """An overlay that fits the world; an empty one for None."""
    if overlay is None:
        return Overlay()
    if not isinstance(overlay, Overlay):
        raise TypeError(f"overlay must be an Overlay, such as Overlay(values=v), not {overlay!r:.60}")
    overlay.check(world)
    return overlay


def checked_pose(world: World, state: object, action: object) -> tuple[int | None, tuple[int, int] | None]:
    """Where the agent is drawn, and the move that it points along. Either may be None."""
    if state is not None:
        state = checks.integer("state", state, 0, world.n_layers * world.cells.size - 1)
    if action is None:
        return state, None
    return state, world.moves[checks.integer("action", action, 0, len(world.actions) - 1)]


def occupied(world: World) -> NDArray[np.bool_]:
    """For each state, whether an agent can ever have to choose an action there."""
    return world.model.reachable


class Scale(NamedTuple):
    """How values become colours and text."""

    low: float
    high: float
    ramp: str
    decimals: int
    clipped: bool  # some values lie below `low`

    def colours(self, values: NDArray[np.float64]) -> NDArray[np.uint8]:
        share = (np.clip(values, self.low, self.high) - self.low) / (self.high - self.low)
        colours = palette.ramp(self.ramp).take((np.nan_to_num(share) * 255).astype(np.uint8), axis=0)
        colours[np.isnan(values)] = palette.rgb(palette.UNREACHED)
        return colours

    @property
    def ends(self) -> tuple[str, str]:
        """The labels of the colour bar."""
        return "≤ " * self.clipped + short(self.low, self.decimals), short(self.high, self.decimals)


def scale_of(overlay: Overlay, live: NDArray[np.bool_]) -> Scale | None:
    """The scale that spans the finite values of the live states, if the overlay has values."""
    table = overlay.values if overlay.action_values is None else overlay.action_values
    if table is None:
        return None
    shown = np.asarray(table)[live]
    least, high = _span(shown)
    low = least
    if shown.ndim == 2:
        # One very bad action, such as a step off the cliff, must not make all other colours look alike.
        worst_state, _ = _span(np.fmax.reduce(shown, axis=1))
        if worst_state < high:
            low = max(least, worst_state - (high - worst_state) / 4)
    if overlay.ramp == "error":
        high = max(-low, high) or 1.0
        low = -high
    elif overlay.ramp == "amount":
        low, high = 0.0, high if high > 0 else 1.0
    elif high - low <= 1e-9 * abs(high):  # all alike, as before learning: pale
        high = low + max(1.0, abs(low))
    whole = np.array_equal(shown, np.round(shown), equal_nan=True)
    decimals = 0 if whole else decimals_for(max(abs(low), abs(high)))
    return Scale(low, high, overlay.ramp, decimals, clipped=least < low or bool(np.isneginf(shown).any()))


def _span(values: NDArray[np.float64]) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
