"""Getting figures out: users' text kept literal, and files written whole."""

from __future__ import annotations

import io
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from gridrl_envs import checks
from gridrl_envs.atomic import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")


def in_notebook() -> bool:
    """Whether this is a Jupyter kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) is not None


def literal(text: object) -> str:
    """Text that matplotlib shows as typed: `$` starts no formula, and a leading `_` hides no legend entry."""
    shown = re.sub(r"[\x00-\x09\x0b-\x1f]", " ", str(text)).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + shown if shown.startswith("_") else shown


def with_fonts(figure: Figure) -> Figure:
    """Let the figure's Chinese, Japanese and Korean text fall back on whichever such font is installed."""
    from matplotlib.text import Text

    from gridrl_envs.render.paint_matplotlib import add_east_asian_fonts

    for text in figure.findobj(Text):
        add_east_asian_fonts(text)
    return figure


def save_figure(figure: Figure, path: str | os.PathLike[str], *, dpi: float = 200) -> Path:
    """Write a .png, .svg or .pdf file. A failure leaves any earlier file whole."""
    from matplotlib.figure import Figure

    if not isinstance(figure, Figure):
        raise TypeError(f"figure must be a matplotlib figure, such as plot_grid gives, not {figure!r:.60}")
    kind = checks.choice("picture format", Path(path).suffix[1:].lower(), FORMATS)
    dpi = checks.number("dpi", dpi, 10, 1200)
    with atomic_write(path) as file:
        _write(figure, file, kind, dpi)
    return Path(path).expanduser()


def figure_png(figure: Figure) -> bytes:
    """The figure as a PNG for a notebook. pyplot lets go of it, so it shows only once."""
    file = io.BytesIO()
    _write(figure, file, "png", 100)
    if figure.canvas.manager:
        from matplotlib import pyplot

        pyplot.close(figure)
    return file.getvalue()


def _write(figure: Figure, file: IO[bytes], kind: str, dpi: float) -> None:
    """`savefig`, which would draw a figure twice to lay it out. For a PNG, laying it out first is enough."""
    from matplotlib import rc_context

    engine, own_dpi = with_fonts(figure).get_layout_engine(), figure.dpi
    if engine is None or kind != "png" or not figure.axes or figure.canvas.manager:  # a window keeps its size
        figure.savefig(file, format=kind, dpi=dpi)
        return
    try:
        figure.set_dpi(dpi)
        with suppress(ValueError):  # as in matplotlib, a layout that cannot be done is left undone
            engine.execute(figure)
        with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
        figure.savefig(file, format=kind, dpi=dpi)
    finally:
        figure.set_dpi(own_dpi)
        figure.set_layout_engine(engine)
