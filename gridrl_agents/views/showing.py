"""Figures that show themselves: once in a notebook, and after `plt.show()` in a script."""

import threading
from collections import deque
from contextlib import suppress
from typing import Any

from matplotlib import pyplot
from matplotlib.figure import Figure

from gridrl_agents.views.output import figure_png, in_notebook

MOST_KEPT = 16  # by pyplot in a script, so that a loop of pictures does not fill the memory
_kept: deque[Figure] = deque()


class ShownFigure(Figure):
    def _ipython_display_(self) -> None:
        """Making the PNG takes the figure from pyplot, which would show it again at the end of the cell."""
        from IPython.display import Image, display

        display(Image(figure_png(self)))


def new_figure(size: tuple[float, float], **options: Any) -> Figure:
    """A figure of this size in inches, which pyplot knows of wherever it can."""
    if threading.current_thread() is threading.main_thread():
        with suppress(ImportError):  # matplotlib is set to a back end that cannot run here
            figure = pyplot.figure(figsize=size, FigureClass=ShownFigure, **options)
            if not in_notebook():  # which closes them all after each cell
                _kept.append(figure)
            if len(_kept) > MOST_KEPT:
                pyplot.close(_kept.popleft())
            return figure
    return ShownFigure(size, **options)
