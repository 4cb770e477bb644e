"""What can be drawn over a map, and the colour scale that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks
from gridrl_envs.render import palette
from gridrl_envs.render.lettering import decimals_for, short

if TYPE_CHECKING:
    from gridrl_envs.worlds import World


@dataclass(frozen=True, eq=False, kw_only=True)
class Overlay:
    """Numbers to draw over a map. Cells that cannot be occupied show none of them."""

    values: NDArray[Any] | None = None  # (states,): a colour and a number in each cell
    action_values: NDArray[Any] | None = None  # (states, actions): a wedge each; NaN for an illegal action
    policy: NDArray[Any] | None = None  # (states, actions): arrows as long as these probabilities
    path: Sequence[int] = ()  # states, joined by a line
    marks: Sequence[int] = ()  # states to outline
    label: str = "value"  # of the colour bar
    ramp: str = "value"  # "amount" starts at 0; "error" has 0 in the middle
    numbers: bool = True  # False leaves the values to colour alone

    def check(self, world: World) -> None:
        """Refuse tables and states that are not of this world."""
        states, actions = world.width * world.height, len(world.moves)
        checks.choice("ramp", self.ramp, palette.RAMPS)
        shapes = {"values": (states,), "action_values": (states, actions), "policy": (states, actions)}
        for name, shape in shapes.items():
            table = getattr(self, name)
            if table is not None and np.shape(table) != shape:
                raise ValueError(f"{name} must have shape {shape} in this world, not {np.shape(table)}")
        for name, listed in (("path", self.path), ("marks", self.marks)):
            if len(listed) and not 0 <= np.min(listed) <= np.max(listed) < states:
                raise ValueError(f"{name} must hold states from 0 to {states - 1}")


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

    def colours(self, values: NDArray[Any]) -> NDArray[np.uint8]:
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
        # One ruinous action, such as a step off the cliff, must not wash out all the other differences.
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
    decimals = (
        0
        if np.array_equal(shown, np.round(shown), equal_nan=True)
        else decimals_for(max(abs(low), abs(high)))
    )
    return Scale(low, high, overlay.ramp, decimals, clipped=least < low or bool(np.isneginf(shown).any()))


def _span(values: NDArray[Any]) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
