"""`train`: one run from start to finish, with callbacks, scoring curves and Ctrl-C."""

import dataclasses
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gridrl_agents.algorithms import Algorithm
from gridrl_agents.training.run import Run
from gridrl_agents.training.session import EndlessEpisodeError, Training, checked_budget
from gridrl_envs import checks

Callback = Callable[[Training], Any]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the training. `run` holds the work so far, and can be saved or resumed."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"stopped after {run.steps:,} steps; this exception's .run holds them")
        self.run = run


def train(
    agent: Algorithm,
    env: Any,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = 0,
    compiled: bool | None = None,
    debug: bool = False,
    masks: bool = True,
    score_every: int | None = None,
    on_step: Callback | None = None,
    on_episode: Callback | None = None,
    progress: Callable[[float], Any] | None = None,
    resume: Run | None = None,
) -> Run:
    """Train `agent` on a Gymnasium env for `episodes` or `steps`; given both, until the first is reached.

    compiled: None takes the compiled loop where the env's table is the whole truth, False always goes
        through `reset` and `step`, and True insists on the compiled loop.
    debug: interpret the rule, so that breakpoints and tracebacks work.
    masks: honour `info["action_mask"]`.
    score_every: fill `run.scores` with exact scores, every so many episodes (steps, on a step budget).
    on_step, on_episode: called with the `Training` after each. Returning True ends the run.
    progress: called now and then with the share of the budget that is done.
    resume: go on from this run of the same algorithm, with its seed and the settings of `agent`.
    """
    episodes, steps = checked_budget(episodes, steps)
    for name, callback in (("on_step", on_step), ("on_episode", on_episode), ("progress", progress)):
        if callback is not None and not callable(callback):
            raise TypeError(f"{name} must be a function, not {callback!r:.60}")
    watch = on_step is not None
    training = Training(
        agent, env, seed, compiled=compiled, debug=debug, masks=masks, watch=watch, resume=resume
    )
    budget = _Budget(training, episodes, steps)
    curves = None
    if score_every is not None:
        from gridrl_agents.training.scoring import ScoreCurves

        curves = ScoreCurves(training, checks.integer("score_every", score_every, 1), budget.unit, resume)

    def result() -> Run:
        run = training.snapshot(copy=False)
        scores = curves.finish() if curves else resume.scores if resume else None
        return dataclasses.replace(run, scores=scores) if scores else run

    with deferred_interrupt(enabled=not debug) as interrupts:
        while budget.done < 1:
            ended, leg = training.episodes, budget.left()
            for unit, most in (
                ("steps", on_step and 1),
                ("episodes", on_episode and 1),
                (budget.unit, curves and curves.due_in()),
            ):
                if most:
                    leg[unit] = min(leg.get(unit, most), most)
            try:
                for _ in training.chunks(**leg, patient=steps is not None):
                    if progress:
                        progress(budget.done)
                    if interrupts:
                        raise Interrupted(result())
            except EndlessEpisodeError as error:
                error.run = result()
                raise
            if curves:
                curves.score_if_due()
            answers = (
                on_step and on_step(training),
                on_episode and training.episodes > ended and on_episode(training),
            )
            if any(answer is True or answer is np.True_ for answer in answers):
                break
    if interrupts:  # it came during the last callback
        raise Interrupted(result())
    return result()


class _Budget:
    def __init__(self, training: Training, episodes: int | None, steps: int | None) -> None:
        self.training = training
        sizes = {"episodes": episodes, "steps": steps}
        self.sizes = {unit: size for unit, size in sizes.items() if size is not None}
        self.ends = {unit: getattr(training, unit) + size for unit, size in self.sizes.items()}
        self.unit = next(iter(self.sizes))

    def left(self) -> dict[str, Any]:
        return {unit: end - getattr(self.training, unit) for unit, end in self.ends.items()}

    @property
    def done(self) -> float:
        return max(1 - left / self.sizes[unit] if left else 1.0 for unit, left in self.left().items())


@contextmanager
def deferred_interrupt(*, enabled: bool = True) -> Iterator[list[int]]:
    """Notes a first Ctrl-C in the list, so that work can stop in good order. A second one raises at once."""
    noted: list[int] = []
    in_charge = threading.current_thread() is threading.main_thread()
    if not (enabled and in_charge and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield noted
        return

    def note(number: int, _: Any) -> None:
        if noted:
            raise KeyboardInterrupt
        noted.append(number)

    signal.signal(signal.SIGINT, note)
    try:
        yield noted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
