"""Matplotlib pictures of worlds, runs and solutions. matplotlib is loaded at the first picture."""

from gridrl_agents.views.output import figure_png, literal, save_figure, with_fonts

__all__ = ["figure_png", "literal", "save_figure", "with_fonts"]
