"""The list of figures, and making and saving one. The heavy libraries load only when a figure is made."""

from __future__ import annotations

import csv
import math
import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gridrl_envs import checks, sampling
from gridrl_envs.atomic import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gridrl_agents.figures.numbers import Numbers

BOOKS = {"sb": "Sutton & Barto", "zhao": "Zhao"}


class Entry(NamedTuple):
    """One figure of a book."""

    reference: str
    title: str
    runs: int | None  # the book's number, or ours where it gives none; None for an exact solution
    code: str  # "module:function"


def _entry(name: str, module: str, title: str, runs: int | None = None) -> tuple[str, Entry]:
    book, *example, number = name.split("-")
    kind = "example" if example else "figure"
    code = f"gridrl_agents.figures.{module}:{kind}_{number.replace('.', '_')}"
    return name, Entry(f"{BOOKS[book]}, {kind.title()} {number}", title, runs, code)


FIGURES = dict(
    [
        _entry("sb-2.2", "sb_bandits", "Epsilon-greedy methods on the 10-armed testbed", 2000),
        _entry("sb-2.3", "sb_bandits", "Optimistic initial values", 2000),
        _entry("sb-2.4", "sb_bandits", "Upper-confidence-bound action selection", 2000),
        _entry("sb-2.5", "sb_bandits", "The gradient bandit, with and without a baseline", 2000),
        _entry("sb-3.2", "sb_exact", "Values of the random policy on the grid with jumps"),
        _entry("sb-3.5", "sb_exact", "Optimal values and actions on the grid with jumps"),
        _entry("sb-4.1", "sb_exact", "Policy evaluation, sweep by sweep"),
        _entry("sb-4.2", "sb_exact", "Policy iteration on Jack's car rental"),
        _entry("sb-4.3", "sb_exact", "Value iteration on the gambler's problem"),
        _entry("sb-5.1", "sb_monte_carlo", "Monte Carlo values of a blackjack policy", 1),
        _entry("sb-5.2", "sb_monte_carlo", "Monte Carlo with exploring starts on blackjack", 1),
        _entry("sb-5.3", "sb_monte_carlo", "Ordinary and weighted importance sampling on blackjack", 100),
        _entry("sb-example-6.2", "sb_prediction", "TD(0) and Monte Carlo on a random walk", 100),
        _entry("sb-6.2", "sb_prediction", "Batch TD(0) and batch Monte Carlo on a random walk", 100),
        _entry("sb-example-6.5", "sb_control", "Sarsa on the windy grid", 1),
        _entry("sb-example-6.6", "sb_control", "Sarsa and Q-learning on the cliff", 500),
        _entry("sb-6.3", "sb_control", "Three TD methods on the cliff, by step size", 50_000),
        _entry("sb-6.5", "sb_control", "Maximization bias and Double Q-learning", 10_000),
        _entry("sb-7.2", "sb_prediction", "n-step TD on a random walk of 19 states", 100),
        _entry("sb-8.2", "sb_dyna", "Dyna-Q in a maze, with more and less planning", 30),
        _entry("sb-8.4", "sb_dyna", "Dyna-Q and Dyna-Q+ when the way is blocked", 100),
        _entry("sb-8.5", "sb_dyna", "Dyna-Q and Dyna-Q+ when a shortcut opens", 100),
        _entry("sb-9.1", "sb_features", "Gradient Monte Carlo with state aggregation", 1),
        _entry("sb-9.2", "sb_features", "Bootstrapping with state aggregation", 100),
        _entry("sb-9.5", "sb_features", "Fourier and polynomial features on the 1,000-state walk", 30),
        _entry("sb-9.10", "sb_features", "One tiling and many on the 1,000-state walk", 30),
        _entry("sb-10.2", "sb_features", "Sarsa with tile coding on the mountain car", 100),
        _entry("sb-11.2", "sb_off_policy", "Divergence on Baird's counterexample", 1),
        _entry("sb-11.5", "sb_off_policy", "TDC on Baird's counterexample", 1),
        _entry("sb-12.6", "sb_traces", "TD(lambda) on a random walk of 19 states", 100),
        _entry("sb-12.8", "sb_traces", "True online TD(lambda) on a random walk of 19 states", 100),
        _entry("sb-13.1", "sb_policy_gradient", "REINFORCE in the short corridor", 100),
        _entry("sb-13.2", "sb_policy_gradient", "REINFORCE with and without a baseline", 100),
        _entry("zhao-3.4", "zhao", "How the discount and the rewards change the optimal policy"),
        _entry("zhao-5.3", "zhao", "MC Basic on a 3x3 grid"),
        _entry("zhao-5.7", "zhao", "The best epsilon-greedy policies"),
        _entry("zhao-7.2", "zhao", "Sarsa finds a path to the target", 1),
        _entry("zhao-7.3", "zhao", "Q-learning finds a path to the target", 1),
        _entry("zhao-7.4", "zhao", "Off-policy Q-learning from a random walk", 1),
        _entry("zhao-8.7", "zhao_features", "Linear TD(0) with polynomial features", 10),
        _entry("zhao-8.8", "zhao_features", "Linear TD(0) with Fourier features", 10),
    ]
)


@dataclass(frozen=True, eq=False, repr=False)
class Redrawn:
    """A figure and what it shows. `numbers` holds equally long columns, as `pandas.DataFrame` takes them."""

    name: str
    figure: Figure
    numbers: Numbers

    def save(self, path: str | os.PathLike[str], *, dpi: float = 200) -> tuple[Path, Path]:
        """Write a .png, .svg or .pdf file, and the numbers beside it as .csv. Returns both paths."""
        from gridrl_agents.views import save_figure

        picture = save_figure(self.figure, path, dpi=dpi)
        table = picture.with_suffix(".csv")
        with atomic_write(table, encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(self.numbers)
            for row in zip(*(column.tolist() for column in self.numbers.values()), strict=True):
                writer.writerow(map(_as_text, row))
        return picture, table

    def __repr__(self) -> str:
        return f"<{FIGURES[self.name].reference}: .figure, and .numbers with {', '.join(self.numbers)}>"

    def _repr_png_(self) -> bytes:
        from gridrl_agents.views import figure_png

        return figure_png(self.figure)


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else f"{cell:.12g}"
    return str(cell)


def make_figure(
    name: str,
    runs: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Redrawn:
    """Work out one of `FIGURES` and draw it.

    runs: how many to average; by default the book's number. An exact figure comes out the same for any.
    workers: as for `study`. The numbers do not depend on it.
    progress: called now and then with the share of the work that is done.
    """
    entry = FIGURES[checks.choice("figure", name, FIGURES)]
    options = {
        "runs": entry.runs if runs is None else checks.integer("runs", runs, 1),
        "seed": checks.integer("seed", seed, 0, sampling.MAX_SEED),
        "workers": None if workers is None else checks.integer("workers", workers, 1),
        "progress": progress,
    }
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function, not {progress!r:.60}")
    draw = pkgutil.resolve_name(entry.code)
    figure, numbers = draw(**options) if entry.runs else draw()
    figure.suptitle(f"{entry.title}\n(after {entry.reference})")
    if progress:
        progress(1.0)
    return Redrawn(name, figure, numbers)
