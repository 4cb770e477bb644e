"""The results of one batch of runs, as they are sent between processes and saved."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.studies.statistics import Moments

STATUSES = ("ok", "diverged", "endless", "failed")
OK, DIVERGED, ENDLESS, FAILED = range(len(STATUSES))
Columns = dict[str, NDArray[Any]]


@dataclass
class Part:
    """Each column has a row for every run. Those named `curve.NAME` have a value at every checkpoint."""

    columns: Columns
    curves: dict[str, Moments] = field(default_factory=dict)  # in place of columns that are not kept
    errors: dict[int, str] = field(default_factory=dict)  # tracebacks, by seed

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        if len(parts) == 1:
            return parts[0]
        names = dict.fromkeys(name for part in parts for name in part.columns)
        columns = {name: stacked([part.columns for part in parts], name) for name in names}
        return cls(columns, errors={seed: text for part in parts for seed, text in part.errors.items()})


def blank_for(dtype: np.dtype[Any]) -> float:
    return np.nan if dtype.kind == "f" else 0


def stacked(batches: Sequence[Columns], name: str) -> NDArray[Any]:
    """One column of many batches. What a batch lacks, rows or their ends, is NaN or 0."""
    arrays = [batch[name] for batch in batches if name in batch]
    if len(arrays) == len(batches) and len({array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    shape, dtype = np.max([array.shape for array in arrays], axis=0)[1:], arrays[0].dtype
    ends = np.cumsum([len(batch["status"]) for batch in batches])
    column = np.full((ends[-1], *shape), blank_for(dtype), dtype)
    for batch, end in zip(batches, ends, strict=True):
        if name in batch:
            column[(slice(end - len(batch[name]), end), *map(slice, batch[name].shape[1:]))] = batch[name]
    return column


def lengths_or_nan(lengths: NDArray[Any]) -> NDArray[Any]:
    """With NaN where a run had no such episode."""
    return np.where(lengths > 0, lengths, np.nan)
