"""Matplotlib pictures of worlds, runs and solutions. matplotlib is loaded at the first picture."""

from gridrl_agents.views.grids import plot_grid, run_png, solution_png
from gridrl_agents.views.output import figure_png, literal, save_figure, with_fonts
from gridrl_agents.views.paths import greedy_path

__all__ = [
    "figure_png",
    "greedy_path",
    "literal",
    "plot_grid",
    "run_png",
    "save_figure",
    "solution_png",
    "with_fonts",
]
