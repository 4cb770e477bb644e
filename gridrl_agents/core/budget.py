"""How much work to do, and doing it with progress reports and an orderly stop on Ctrl-C."""

import secrets
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gridrl_envs import checks, sampling

MOST_STEPS = 10**15
MOST_EPISODES = 200_000_000  # each keeps its return and length
NEVER = 2**62  # a count of steps or episodes that no run reaches

Progress = Callable[[float], object]  # is told the share of the work that is done


class Budget(NamedTuple):
    """A number of episodes and of steps. The work ends at whichever is reached first; None is no limit."""

    episodes: int | None = None
    steps: int | None = None

    @classmethod
    def checked(cls, episodes: object, steps: object) -> Budget:
        if episodes is None and steps is None:
            raise ValueError("give a budget: episodes=... or steps=...")
        return cls(
            None if episodes is None else checks.integer("episodes", episodes, 0, MOST_EPISODES),
            None if steps is None else checks.integer("steps", steps, 0, MOST_STEPS),
        )

    @property
    def unit(self) -> str:
        """What checkpoints and curves count."""
        return "steps" if self.episodes is None else "episodes"

    def plus(self, episodes: int, steps: int) -> Budget:
        """The totals at which the budget ends, for a run that has already done this much."""
        return Budget(
            None if self.episodes is None else self.episodes + episodes,
            None if self.steps is None else self.steps + steps,
        )

    def within(self, other: Budget) -> Budget:
        """The tighter of two budgets."""
        return Budget(
            *(a if b is None else b if a is None else min(a, b) for a, b in zip(self, other, strict=True))
        )

    def share(self, episodes: int, steps: int) -> float:
        """How much of the budget these use up, from 0 to 1."""
        share = 0.0
        if self.episodes is not None:
            share = 1.0 if episodes >= self.episodes else episodes / self.episodes
        if self.steps is not None:
            share = 1.0 if steps >= self.steps else max(share, steps / self.steps)
        return share


def checked_seed(seed: object) -> int:
    """The seed, or a fresh one for None."""
    return secrets.randbits(63) if seed is None else checks.integer("seed", seed, 0, sampling.MAX_SEED)


def check_callback(name: str, callback: object) -> None:
    if callback is not None and not callable(callback):
        raise TypeError(f"{name} must be a function, not {callback!r:.60}")


def supervise(work: Iterable[float], progress: Progress | None = None, *, debug: bool = False) -> bool:
    """Carry out work that yields its finished share now and then. Returns False if Ctrl-C stopped it.

    The first Ctrl-C stops the work where it next yields, so that what is done can be kept. A second one
    raises at once, and so does the first under `debug`.
    """
    check_callback("progress", progress)
    with _noting_interrupts(enabled=not debug) as interrupts:
        for share in work:
            if progress:
                progress(share)
            if interrupts:
                break
    return not interrupts


@contextmanager
def _noting_interrupts(*, enabled: bool) -> Iterator[list[int]]:
    noted: list[int] = []
    in_charge = threading.current_thread() is threading.main_thread()
    if not (enabled and in_charge and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield noted
        return

    def note(number: int, _: object) -> None:
        if noted:
            raise KeyboardInterrupt
        noted.append(number)

    signal.signal(signal.SIGINT, note)
    try:
        yield noted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
