"""Printing. Nothing is read as markup, so users' text stays as they typed it."""

import math
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.text import Text

from gridrl_agents.core.printing import table_of

QUIET_SECONDS = 0.5  # shorter work gets no progress bar
WIDEST_PROSE = 100


def _console() -> Console:
    width = None if sys.stdout.isatty() else 10_000  # a file gets whole lines
    return Console(markup=False, highlight=False, emoji=False, width=width)


def heading(text: str) -> None:
    _console().print(Text(text, "bold"), soft_wrap=True)


def explain(*texts: str) -> None:
    """A paragraph, in which each text starts a line."""
    width = min(shutil.get_terminal_size((WIDEST_PROSE, 0)).columns, WIDEST_PROSE)
    wrapper = textwrap.TextWrapper(width, break_on_hyphens=False, break_long_words=False)
    print("", *map(wrapper.fill, texts), sep="\n")


def block(title: str, text: str) -> None:
    print(f"\n{title}\n{textwrap.indent(text.rstrip(), '  ')}")


def facts(rows: dict[str, str]) -> None:
    """Labels and their values."""
    room = max(map(len, rows), default=0)
    print("".join(f"\n{label:{room}}  {value}" for label, value in rows.items()))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, numbers: bool = True) -> None:
    """With `numbers`, all columns but the first are set to the right."""
    print()
    _console().print(table_of(headings, rows, SIMPLE_HEAD, numbers))


def number(value: float) -> str:
    """Four significant digits, and no exponent for a large number."""
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """A function that takes the share of the work that is done. The bar appears once the work proves long."""
    began = time.monotonic()
    bar = None

    def show(share: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - began > QUIET_SECONDS and share < 1 and sys.stderr.isatty():
            from rich import progress

            columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
            bar = progress.Progress(
                *columns,
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            bar.add_task(label, total=1)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=share)

    try:
        yield show
    finally:
        if bar is not None:
            bar.stop()
