"""A study for other tools: tidy tables, with an observation to a row, and LaTeX."""

import csv
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridrl_agents.studies.batch import BY_EPISODE, Columns
from gridrl_agents.studies.report import identity_of
from gridrl_agents.studies.results import Results
from gridrl_envs import checks
from gridrl_envs.atomic import atomic_write

if TYPE_CHECKING:
    from pandas import DataFrame

    from gridrl_agents.studies.comparison import Study

ROWS_AT_ONCE = 50_000
Block = dict[str, Any]  # some rows, as an array or one value for each column
_LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"}
# At the start of a row, LaTeX would read these three as part of the `\\` that ends the row before.
_LATEX |= {letter: f"{{{letter}}}" for letter in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


def _blocks(study: Study, rows: str) -> tuple[list[str], Iterator[Block]]:
    """The names of the columns, and the rows."""
    checks.choice("kind of rows", rows, [*_BLOCKS, "summary"])
    if rows == "summary":
        sources = [iter([row]) for row in study.summary()]
    else:
        sources = [map(identity_of(each).__or__, _BLOCKS[rows](each)) for each in study.values() if each.runs]
    firsts = [list(itertools.islice(source, 1)) for source in sources]
    named = [*map(identity_of, study.values()), *itertools.chain(*firsts)]
    columns = list(dict.fromkeys(name for block in named for name in block))
    return columns, itertools.chain(*map(itertools.chain, firsts, sources, strict=True))


def as_dataframe(study: Study, rows: str) -> DataFrame:
    try:
        import pandas as pd
    except ImportError:
        raise ImportError("to_dataframe needs pandas: pip install pandas. to_csv does not") from None
    columns, blocks = _blocks(study, rows)
    frames = [pd.DataFrame([block] if rows == "summary" else block) for block in blocks]
    return (pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()).reindex(columns=columns)


def as_latex(table: list[list[str]]) -> str:
    headings, *rows = table
    lines = [
        list(map(_latex_text, headings)),
        *([_latex_text(name), *map(_latex_number, cells)] for name, *cells in rows),
    ]
    head, *body = (" & ".join(line) + r" \\" for line in lines)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(headings) - 1)}}}"
    return "\n".join([begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def _latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))
    return re.sub(r"([-'!?])(?=[-'`])", r"\1{}", escaped)  # two hyphens would be joined into a dash


def _latex_number(cell: str) -> str:
    if cell == "-":
        return "--"
    formula = cell.replace("±", r"\pm").replace(",", "{,}").replace(" [", r"\ [").replace("inf", r"\infty")
    return "$" + re.sub(r"e([+-]\d+)", lambda power: rf" \times 10^{{{int(power[1])}}}", formula) + "$"


def write_csv(study: Study, path: str | os.PathLike[str], rows: str) -> Path:
    columns, blocks = _blocks(study, rows)
    with atomic_write(path, "utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_cell, columns))
        for block in blocks:
            writer.writerows(_rows(block, columns))
    return Path(path)


def _rows(block: Block, columns: list[str]) -> Iterator[tuple]:
    count = next((len(values) for values in block.values() if isinstance(values, np.ndarray)), 1)
    for first in range(0, count, ROWS_AT_ONCE):
        some = slice(first, min(first + ROWS_AT_ONCE, count))
        yield from zip(*(_cells(block.get(name), some) for name in columns), strict=True)


def _cells(values: object, some: slice) -> list:
    if not isinstance(values, np.ndarray):
        return [_cell(values)] * (some.stop - some.start)
    values = values[some]
    if values.dtype.kind == "f" and np.isnan(values).any():
        return [None if value != value else value for value in values.tolist()]
    return (values.astype(np.int8) if values.dtype.kind == "b" else values).tolist()


def _cell(value: object) -> object:
    """Empty for NaN. An apostrophe keeps a spreadsheet from taking a name for a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return None if value != value else value


def _runs(results: Results) -> Iterator[Block]:
    ok, measures = results.ok, {name: results.measure(name) for name in results.measures}
    if not ok.all():  # a flag of a run that failed is unknown, not false
        measures |= {name: np.where(ok, v, np.nan) for name, v in measures.items() if v.dtype.kind == "b"}
    yield {"seed": results.seeds, "status": results.status} | measures


def _long(
    results: Results, unit: str, x: np.ndarray, tables: Columns, present: np.ndarray | None = None
) -> Iterator[Block]:
    """Tables of (runs, points), with a row for each entry that is present."""
    seeds, size = results.seeds, max(1, ROWS_AT_ONCE // max(len(x), 1))
    for first in range(0, results.runs, size):
        some = slice(first, first + size)
        run, point = np.nonzero(
            results.ok[some, None] & (np.ones(len(x), bool) if present is None else present[some] > 0)
        )
        yield {"seed": seeds[some][run], unit: x[point]} | {
            name: t[some][run, point] for name, t in tables.items()
        }


def _episodes(results: Results) -> Iterator[Block]:
    tables = {"return": results.returns, "length": results.lengths}
    if results.plan.unit == "episodes" and "regret" not in results.plan.metrics and results.optimum:
        tables["regret"] = results.metric("regret")
    return _long(results, "episode", np.arange(1, results.lengths.shape[1] + 1), tables, results.lengths)


def _checkpoints(results: Results) -> Iterator[Block]:
    if not results.plan.checkpoints:
        raise ValueError('this study has no checkpoints; give it metrics=..., or write rows="episodes"')
    names = dict.fromkeys(["total_reward", *(name for name in results.curves if name not in BY_EPISODE)])
    if results.plan.unit == "episodes" and "regret" not in results.plan.metrics:
        names.pop("regret", None)  # it goes by episode
    tables = {name: results.metric(name) for name in names}
    return _long(results, results.plan.unit.removesuffix("s"), results.checkpoints, tables)


def _curves(results: Results) -> Iterator[Block]:
    for name in results.curves or ["returns"]:
        curve = results.curve(name)
        numbers = {"at": curve.x, "mean": curve.mean, "low": curve.low, "high": curve.high, "runs": curve.n}
        yield {"curve": name, "unit": curve.unit} | numbers


_BLOCKS = {"runs": _runs, "episodes": _episodes, "checkpoints": _checkpoints, "curves": _curves}
