"""Tables of text, for the terminal and for `print`. Nothing in them is read as markup."""

import io
from collections.abc import Iterable, Sequence

from rich.box import Box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def table_of(headings: Sequence[str], rows: Iterable[Sequence[str]], box: Box | None, numbers: bool) -> Table:
    """With `numbers`, all columns but the first are set to the right."""
    table = Table(box=box, show_edge=False, pad_edge=False)
    for place, title in enumerate(headings):
        table.add_column(Text(title), justify="right" if numbers and place else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def as_text(headings: Sequence[str], rows: Iterable[Sequence[str]], *, numbers: bool = True) -> str:
    console = Console(file=(file := io.StringIO()), width=100_000, color_system=None, force_jupyter=False)
    console.print(table_of(headings, rows, None, numbers))
    return file.getvalue()
