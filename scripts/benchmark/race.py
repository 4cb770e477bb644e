"""Runs gridrl and a peer by turns, checks their answers, and prints one row of the table."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

ROUNDS = 7
LONG_ENOUGH = 10  # seconds, after which three rounds will do


@dataclass(frozen=True)
class Side:
    """`run` is timed. `read` is not: it turns what `run` gave into (units of work done, the answer)."""

    name: str
    run: Callable[..., Any]
    read: Callable[[Any], tuple[float, Any]]
    prepare: Callable[[], Any] | None = None  # makes an argument for `run`, and is not timed either

    def measure(self) -> tuple[float, Any]:
        """Seconds for one unit of work, and the answer."""
        arguments = [self.prepare()] if self.prepare else []
        began = time.perf_counter()
        result = self.run(*arguments)
        seconds = time.perf_counter() - began
        units, answer = self.read(result)
        return seconds / units, answer


def race(
    work: str,
    ours: Side,
    peers: list[Side],
    target: float,
    *,
    unit: str = "",
    truth: Any = None,
    rtol: float = 0,
    atol: float = 0,
    at_most: bool = False,
) -> None:
    """Set gridrl against the fastest of `peers`. Every answer must match `truth`, or else gridrl's own.

    The ratio is gridrl's speed over the peer's or, with `at_most`, its time over the peer's.
    """
    first = ours.measure()[1]  # each side's first call compiles, and does not count
    trials = [peer.measure()[0] for peer in peers]
    if len(peers) > 1:
        trials = [peer.measure()[0] for peer in peers]
    sides = [ours, *(peer for peer, took in zip(peers, trials, strict=True) if took < 1.3 * min(trials))]
    times: dict[str, list[float]] = {side.name: [] for side in sides}
    began = time.perf_counter()
    for done in range(ROUNDS):
        if done >= 3 and time.perf_counter() - began > LONG_ENOUGH:
            break
        for side in sides:
            seconds, answer = side.measure()
            expected = first if truth is None else truth
            np.testing.assert_allclose(answer, expected, rtol, atol, err_msg=f"{work}: {side.name} is wrong")
            times[side.name].append(seconds)
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    mine = medians.pop(ours.name)
    best = min(medians, key=lambda name: medians[name])
    ratio = mine / medians[best] if at_most else medians[best] / mine
    met = ratio <= target if at_most else ratio >= target
    goal = f"{'at most ' * at_most}{target:g}x{'' if met else ' **missed**'}"
    cells = (
        work,
        figure(mine, unit),
        best,
        figure(medians[best], unit),
        f"{ratio:,.{0 if ratio > 100 else 1 if ratio > 10 else 2}f}x",
        goal,
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def against_the_clock(work: str, seconds: list[float], most: float) -> None:
    """A row with no peer, whose target is a time."""
    took = statistics.median(seconds)
    print(f"| {work} | {figure(took, '')} | | | | {most:g} s{' **missed**' * (took > most)} |", flush=True)


def figure(seconds: float, unit: str) -> str:
    if not unit:
        return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
    return f"{1e-6 / seconds:.3g} M {unit}/s" if seconds < 1e-5 else f"{1 / seconds:,.0f} {unit}/s"
