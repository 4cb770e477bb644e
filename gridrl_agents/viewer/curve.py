"""The live learning curve."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.viewer.widgets import Area
from gridrl_envs.render import palette
from gridrl_envs.render.lettering import MINUS, shortened, width_of
from gridrl_envs.render.shapes import Box, Label, Line, Shape, Stamps, disc

MOST_POINTS = 56


class BlockMeans:
    """Means over blocks of a growing series. Blocks double as it grows, so each number is read once."""

    def __init__(self) -> None:
        self.block = 1
        self.means: NDArray[np.float64] = np.empty(0)

    def follow(self, series: NDArray[np.float64] | list[float]) -> None:
        while len(series) // self.block > MOST_POINTS:
            self.block *= 2
            self.means = self.means[: len(self.means) // 2 * 2].reshape(-1, 2).mean(axis=1)
        fresh = np.asarray(series[len(self.means) * self.block : len(series) // self.block * self.block])
        self.means = np.concatenate([self.means, fresh.reshape(-1, self.block).mean(axis=1)])

    @property
    def xs(self) -> np.ndarray:
        """The middle of each block, counting from 1."""
        return np.arange(len(self.means)) * self.block + (self.block + 1) / 2


def chart(
    curves: Sequence[tuple[BlockMeans, str]], title: str, unit: str, area: Area, em: int
) -> list[Shape]:
    """Axes with a line for each (curve, colour)."""
    small = round(0.85 * em)
    heading = shortened(title, em, area.width, bold=True)
    shapes: list[Shape] = [Label(area.x, area.y + 0.7 * em, heading, em, palette.INK, "left", bold=True)]
    plot = Area(area.x + 3.4 * small, area.y + 2.2 * em, area.width - 4.8 * small, area.height - 5 * em)
    ticks = max(2, min(5, plot.height / em / 3))
    low, high, step = _limits([curve.means for curve, _ in curves], ticks)
    last = max(10, *(len(curve.means) * curve.block for curve, _ in curves))

    def height_of(values: np.ndarray | float) -> np.ndarray:
        return plot.bottom - (np.clip(values, low, high) - low) / (high - low) * plot.height

    for tick in range(round(low / step), round(high / step) + 1):
        y = float(height_of(tick * step))
        shapes.append(Box(plot.x, y, plot.width, 1, palette.RULE))
        shapes.append(Label(plot.x - 0.4 * small, y, _tick(tick * step), small, palette.MUTED, "right"))
    stride = _round_up(last / max(1, min(4, plot.width / width_of("00000000", small))))
    for tick in range(int(last / stride) + 1):
        x = plot.x + tick * stride / last * plot.width
        shapes.append(Label(x, plot.bottom + 1.1 * small, _tick(tick * stride), small, palette.MUTED))
    shapes.append(Label(plot.x + plot.width / 2, plot.bottom + 2.4 * small, unit, small, palette.MUTED))
    for curve, colour in curves:
        known = ~np.isnan(curve.means)
        xs, ys = plot.x + curve.xs[known] / last * plot.width, height_of(curve.means[known])
        points = list(zip(xs.tolist(), ys.tolist(), strict=True))
        shapes.append(Line(points, 2.5, colour) if len(points) > 1 else Stamps(disc(3), points, colour))
    return shapes


def _limits(series: list[NDArray[np.float64]], ticks: float) -> tuple[float, float, float]:
    """Round ends for the axis, and the step between ticks. The worst twelfth may lie below it."""
    finite = [values[np.abs(values) < 1e300] for values in series]
    ranked = [np.sort(values) for values in finite if len(values)] or [np.zeros(1)]
    low, high = min(values[len(values) // 12] for values in ranked), max(values[-1] for values in ranked)
    if high - low <= 1e-4 * abs(high):
        low, high = low - max(1, abs(low) / 10), high + max(1, abs(high) / 10)
    step = _round_up((high - low) / ticks)
    return math.floor(low / step) * step, math.ceil(high / step) * step, step


def _round_up(step: float) -> float:
    power = 10.0 ** math.floor(math.log10(step))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= step)


def _tick(value: float) -> str:
    divisor, suffix = (1e6, "M") if abs(value) >= 1e6 else (1e3, "k") if abs(value) >= 1e3 else (1, "")
    return f"{value / divisor:z.5g}{suffix}".replace("-", MINUS)
