"""Textbook figures, redrawn from scratch. `FIGURES` lists them, and `make_figure` makes one.

Each is a short function on the public API, in one of the `zhao` or, for Sutton & Barto, `sb_` modules.
"""

from gridrl_agents.figures.catalogue import FIGURES, Entry, Redrawn, make_figure

__all__ = ["FIGURES", "Entry", "Redrawn", "make_figure"]
