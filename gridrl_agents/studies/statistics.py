"""Intervals and tests. A sample is one number for each independent run, along the first axis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_envs import checks

BANDS = ("confidence", "tolerance")
ENTRIES_AT_ONCE = 1 << 18  # of a curve, so that its temporaries stay in the processor's cache
RESAMPLES, MOST_RESAMPLED = 2000, 1000  # with more runs than that, the bootstrap adds nothing to a t interval


class Interval(NamedTuple):
    """An estimate from `n` runs and its bounds. `label` says what kind of interval it is."""

    estimate: Any
    low: Any
    high: Any
    n: Any
    label: str

    def __str__(self) -> str:
        if np.ndim(self.estimate):
            return repr(self)
        return f"{self.estimate:.5g} [{self.low:.5g}, {self.high:.5g}] ({self.label}, {self.n:,} runs)"


class Difference(NamedTuple):
    """The mean of `first` less `second` over the same seeds, allowing for all the comparisons made."""

    first: str
    second: str
    estimate: float
    low: float
    high: float
    p_value: float
    n: int
    label: str
    left_out: int = 0  # seeds on which either run is in no mean

    @property
    def significant(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.low > 0 or self.high < 0

    @property
    def caveat(self) -> str:
        return f", on only {self.n:,} of {self.n + self.left_out:,} seeds" if self.left_out else ""

    def __str__(self) -> str:
        bounds = f"{self.estimate:.5g} [{self.low:.5g}, {self.high:.5g}]"
        p = "p < 1e-300" if self.p_value < 1e-300 else f"p = {self.p_value:.2g}"
        return f"{self.first} - {self.second}: {bounds}, {p} ({self.label}){self.caveat}"


@dataclass(frozen=True)
class Moments:
    """The count, mean and sum of squared deviations of samples. Two can be added without their data."""

    n: NDArray[np.float64]
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]

    @classmethod
    def of(cls, sample: ArrayLike) -> Moments:
        """The moments of each column, leaving out NaN. An infinite entry makes the mean infinite."""
        sample = np.asarray(sample, np.float64)
        known = ~np.isnan(sample)
        n = known.sum(axis=0).astype(np.float64)
        where = np.True_ if known.all() else known
        with np.errstate(invalid="ignore", over="ignore"):
            mean = sample.sum(axis=0, where=where) / np.maximum(n, 1)
            return cls(n, mean, np.square(sample - mean).sum(axis=0, where=where))

    def __add__(self, other: Moments) -> Moments:
        """Pool two samples, as Chan, Golub and LeVeque do. The shorter curve counts as having ended."""
        size = max(len(self.n), len(other.n))
        first, second = (m.packed if len(m.n) == size else m._padded(size) for m in (self, other))
        with np.errstate(invalid="ignore", over="ignore"):
            n, gap = first[0] + second[0], second[1] - first[1]
            share = second[0] / np.maximum(n, 1)
            mean = np.where(np.isfinite(gap), first[1] + gap * share, first[1] + second[1])
            return Moments(n, mean, first[2] + second[2] + gap**2 * first[0] * share)

    @property
    def packed(self) -> NDArray[np.float64]:
        return np.stack([self.n, self.mean, self.squares])

    def _padded(self, size: int) -> NDArray[np.float64]:
        return np.pad(self.packed, ((0, 0), (0, size - len(self.n))))

    @property
    def standard_error(self) -> NDArray[np.float64]:
        with np.errstate(all="ignore"):
            return np.sqrt(self.squares / (self.n - 1) / self.n)

    def interval(self, confidence: float = 0.95) -> Interval:
        """Student's t interval for the mean. It has no bounds (NaN) for fewer than two runs."""
        from scipy.special import stdtrit

        counts, places = np.unique(self.n, return_inverse=True)
        quantile = stdtrit(counts - 1, (1 + checked_share("confidence", confidence)) / 2)[places]
        half, mean = quantile * self.standard_error, np.where(self.n > 0, self.mean, np.nan)
        label = f"{percent(confidence)} confidence interval of the mean"
        return _interval(mean, mean - half, mean + half, self.n.astype(np.int64), label)


class Curve(NamedTuple):
    """A measure over time. `x` counts `unit`; `n` is the number of runs behind each point."""

    x: NDArray[np.int64]
    mean: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    n: NDArray[np.int64]
    unit: str
    label: str  # of the band from `low` to `high`

    @classmethod
    def of_runs(
        cls,
        values: np.ndarray,
        x: np.ndarray,
        unit: str,
        band: str,
        confidence: float,
        smooth: int = 1,
        coverage: float = 0.9,
    ) -> Curve:
        """From (runs, points). Each run is smoothed first, so that the band is that of the smoothed mean."""
        size = max(1, ENTRIES_AT_ONCE // max(values.shape[1], 1))
        slices = np.split(values, range(size, len(values), size))
        first, *rest = (Moments.of(moving_average(with_nan(some), smooth)) for some in slices)
        mean, low, high, n, label = sum(rest, first).interval(confidence)
        if checks.choice("band", band, BANDS) == "tolerance":
            whole = n == len(values)
            smoothed = np.nan_to_num(moving_average(values, smooth), posinf=np.inf, neginf=-np.inf)
            _, low, high, _, label = tolerance_interval(smoothed, coverage, confidence)
            low, high = np.where(whole, low, np.nan), np.where(whole, high, np.nan)
        return cls(x, mean, low, high, n, unit, label)


def with_nan(curves: np.ndarray) -> np.ndarray:
    """Lengths, the only curves of integers, have 0 where a run had no such episode. This puts NaN there."""
    return curves if curves.dtype.kind == "f" else np.where(curves > 0, curves, np.nan)


def mean_interval(sample: ArrayLike, confidence: float = 0.95) -> Interval:
    """The mean and Student's t interval for it: where the mean of infinitely many runs would lie."""
    return Moments.of(_checked(sample)).interval(confidence)


def median_interval(sample: ArrayLike, confidence: float = 0.95) -> Interval:
    """The median, between order statistics that hold for any distribution. At 95% the bounds need 6 runs."""
    from scipy.stats import binom

    ordered = np.sort(_checked(sample), axis=0)
    n, confidence = len(ordered), checked_share("confidence", confidence)
    label = f"{percent(confidence)} confidence interval of the median"
    k, unknown = int(binom.ppf((1 - confidence) / 2, n, 0.5)), np.full(ordered.shape[1:], np.nan)
    low, high = (ordered[k - 1], ordered[-k]) if k else (unknown, unknown)
    return _interval(_middle(ordered) if n else unknown, low, high, n, label)


def iqm_interval(sample: ArrayLike, confidence: float = 0.95) -> Interval:
    """The mean of the middle half of the runs, with an interval that spans Yuen's t and the bootstrap's.

    With few runs, the first alone is too short for skewed samples, and the second for symmetric ones.
    """
    from scipy.sparse import csr_array
    from scipy.stats import t, trim_mean

    ordered, tail = np.sort(_checked(sample), axis=0), (1 - checked_share("confidence", confidence)) / 2
    n, label = len(ordered), f"{percent(confidence)} confidence interval of the interquartile mean"
    if not n:
        return _interval(np.nan, np.nan, np.nan, 0, label)
    cut, kept = n // 4, n - 2 * (n // 4)
    squares = Moments.of(ordered.clip(ordered[cut], ordered[-1 - cut])).squares
    with np.errstate(all="ignore"):
        middle = trim_mean(ordered, 0.25)
        half = t.isf(tail, kept - 1) * np.sqrt(squares / (kept * (kept - 1)))
        low, high = middle - half, middle + half
    if n <= MOST_RESAMPLED:
        drawn = np.sort(np.random.default_rng(0).integers(n, size=(RESAMPLES, n)))[:, cut : n - cut]
        weights = csr_array(
            (np.full(drawn.size, 1 / kept), drawn.ravel(), np.arange(RESAMPLES + 1) * kept), (RESAMPLES, n)
        )
        least, most = np.quantile(weights @ ordered, [tail, 1 - tail], axis=0, method="nearest")
        low, high = np.minimum(low, least), np.maximum(high, most)
    return _interval(middle, low, high, n, label)


def moving_average(values: ArrayLike, window: int) -> NDArray[np.float64]:
    """Along the last axis, the mean of each entry and those just before it. NaN entries are passed over."""

    def sums(terms: np.ndarray) -> np.ndarray:
        running = terms.cumsum(axis=-1)
        running[..., window:] -= running[..., :-window].copy()
        return running

    values = np.asarray(values, np.float64)
    if window == 1:
        return values
    with np.errstate(invalid="ignore"):
        means = sums(np.where(np.isfinite(values), values, 0)) / sums(~np.isnan(values))
        for infinity in (np.inf, -np.inf) if np.isinf(values).any() else ():
            means[sums(values == infinity) > 0] += infinity
    return means


def share_interval(successes: int, n: int, confidence: float = 0.95) -> Interval:
    """The share of runs in which something happened, with the exact interval of Clopper and Pearson."""
    from scipy.stats import binomtest

    n = checks.integer("n", n, 1)
    test = binomtest(checks.integer("successes", successes, 0, n), n)
    low, high = test.proportion_ci(checked_share("confidence", confidence))
    return _interval(successes / n, low, high, n, f"{percent(confidence)} confidence interval of the share")


def tolerance_interval(sample: ArrayLike, coverage: float = 0.9, confidence: float = 0.95) -> Interval:
    """The median, and bounds that hold at least `coverage` of single runs, with this confidence.

    The bounds are order statistics (Wilks, 1941), so they assume nothing about the distribution.
    """
    from scipy.stats import binom

    sample = _checked(sample)
    n, coverage = len(sample), checked_share("coverage", coverage)
    # Between the k-th least and the k-th greatest lie n - 2k + 1 of the n + 1 gaps.
    k = (n - int(binom.ppf(checked_share("confidence", confidence), n, coverage))) // 2 if n else 0
    label = f"{percent(coverage)} of single runs, with {percent(confidence)} confidence"
    if k < 1:
        raise ValueError(f"bounds on {label}, need {_runs_needed(coverage, confidence):,} runs, not {n:,}")
    ordered = np.sort(sample, axis=0)
    return _interval(_middle(ordered), ordered[k - 1], ordered[-k], n, label)


def paired_differences(
    pairs: Mapping[tuple[str, str], tuple[ArrayLike, ArrayLike]], confidence: float = 0.95
) -> list[Difference]:
    """Paired t tests of several pairs of samples, corrected by Bonferroni's rule.

    With this confidence all the intervals hold at once, and the p-values are adjusted to match.
    """
    from scipy.special import stdtr

    if not isinstance(pairs, Mapping):
        raise TypeError(f'pairs must be like {{("a", "b"): (sample_a, sample_b)}}, not {pairs!r:.60}')
    confidence, count = checked_share("confidence", confidence), len(pairs)
    label = f"{percent(confidence)} paired interval"
    label += f", corrected for {count:,} comparisons" if count > 1 else ""
    differences = []
    for names, (first, second) in pairs.items():
        if np.shape(first) != np.shape(second) or np.ndim(first) != 1:
            raise ValueError(f"{names[0]} and {names[1]} must each have one number for every seed")
        first, second = _checked(first), _checked(second)
        # Equal values that were rounded differently would make a tiny but certain difference.
        differ = ~np.isclose(first, second, rtol=1e-12, atol=0)
        moments = Moments.of(np.subtract(first, second, out=np.zeros(len(first)), where=differ))
        mean, low, high, n, _ = moments.interval(1 - (1 - confidence) / count)
        with np.errstate(all="ignore"):
            t = abs(mean) / moments.standard_error if mean else 0.0
        p_value = float(np.minimum(2 * stdtr(n - 1, -t) * count, 1))
        differences.append(Difference(*names, mean, low, high, p_value, n, label))
    return differences


def checked_share(name: str, value: float) -> float:
    if not 0 < checks.number(name, value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, as in 0.95, not {value}")
    return float(value)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def _runs_needed(coverage: float, confidence: float) -> int:
    """The fewest runs for which the least and the greatest value make a tolerance interval."""
    from scipy.optimize import brentq

    def missed(n: float) -> float:
        return float(n * coverage ** (n - 1) - (n - 1) * coverage**n - (1 - confidence))

    return math.ceil(brentq(missed, 1, 1e18, maxiter=500))


def _middle(ordered: np.ndarray) -> np.ndarray:
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _checked(sample: ArrayLike) -> NDArray[np.float64]:
    sample = np.asarray(sample, np.float64)
    if not sample.ndim or np.isnan(sample).any():
        raise ValueError("a sample must hold a number for each run, and no NaN")
    return sample


def _interval(estimate: ArrayLike, low: ArrayLike, high: ArrayLike, n: ArrayLike, label: str) -> Interval:
    parts = (part if np.ndim(part) else np.asarray(part).item() for part in (estimate, low, high, n))
    return Interval._make([*parts, label])
