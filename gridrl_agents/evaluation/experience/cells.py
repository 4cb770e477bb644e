"""The columns of an experience file, and what the text of a cell means in each."""

import re

import numpy as np

from gridrl_envs.models.arrays import MAX_REWARD

COLUMNS: dict[str, type] = {
    "s": np.int64,
    "a": np.int64,
    "reward": np.float64,
    "next_s": np.int64,
    "terminated": np.bool_,
    "truncated": np.bool_,
}
MAX_ROWS = 20_000_000
MAX_NUMBER = 2**31 - 1  # of a state or an action
MOST_REMEMBERED = 1 << 20
OTHER_MARK = {".": ",", ",": "."}

TRUE = ("true", "yes", "t", "y", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar")
FALSE = ("false", "no", "f", "n", "falsch", "faux", "falso", "onwaar")
FLAGS = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)
NUMBER = re.compile(r"[+-]?(?:\d++([.,])?\d*+|([.,])\d++)(?:e[+-]?\d++)?", re.ASCII)
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([\s'.,])\d{3}(?:\1\d{3})*+(?:(?!\1)[.,]\d++)?")


class Cells(dict[str, float]):
    """Maps the text of a column's cells to their values. Few texts differ, so each is parsed only once."""

    def __init__(self, name: str, decimal: str | None) -> None:
        self.name, self.dtype, self.decimal = name, COLUMNS[name], decimal
        self.sure: set[str] = set()  # marks that were certainly decimal
        self.grouping: set[str] = set()  # marks that certainly separated thousands
        self.doubtful: dict[str, str] = {}  # by mark, a cell in which it may separate thousands

    def __missing__(self, cell: str) -> float:
        value = self._parse(cell.strip().lower().replace("\N{MINUS SIGN}", "-"))
        if len(self) < MOST_REMEMBERED:
            self[cell] = value
        return value

    def _parse(self, text: str) -> float:
        if self.dtype is np.bool_ and text in FLAGS:
            return FLAGS[text]
        value = self._number(text)
        if self.dtype is np.float64:
            right, what = abs(value) <= MAX_REWARD, f"a finite number within ±{MAX_REWARD:g}"
        elif self.dtype is np.bool_:
            right, what = value in (0, 1), "1, 0, TRUE or FALSE"
        else:
            right, what = 0 <= value <= MAX_NUMBER and value.is_integer(), "a whole number from 0"
        if not right:
            raise ValueError(f"{self.name} must be {what}, not {f'{text!r:.40}' if text else 'empty'}")
        return value

    def _number(self, text: str) -> float:
        found = NUMBER.fullmatch(text)
        if not found:
            grouped = GROUPED.fullmatch(text)  # such as 1,000.5 or 1 000
            return self._number(self._ungrouped(text, grouped[1])) if grouped else np.nan
        mark = found[1] or found[2]
        if mark and self.dtype is not np.bool_:
            may_part_thousands = MAYBE_THOUSANDS.fullmatch(text)
            if self.decimal not in (None, mark):
                return float(text.replace(mark, "")) if may_part_thousands else np.nan
            if not may_part_thousands:
                self.sure.add(mark)
            elif self.dtype is np.int64 and not text.endswith("000") and self.decimal is None:
                return float(self._ungrouped(text, mark))  # a state has no fraction
            elif self.decimal is None:
                self.doubtful.setdefault(mark, text)
        return float(text.replace(",", "."))

    def _ungrouped(self, text: str, mark: str) -> str:
        self.grouping.add(mark)
        return text.replace(mark, "")
