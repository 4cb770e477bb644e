"""One rule plays a trial, and another is led through the very same steps.

The rule that is checked chooses the actions, so it is free to use its random numbers in its own way.
"""

import copy
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.evaluation.checking.trials import STEPS, Trial
from gridrl_agents.evaluation.rollout import rollout
from gridrl_agents.rules import Algorithm
from gridrl_agents.training import Learner, Step

Values = NDArray[np.float64]
ROUNDING = 1e-6  # generous enough for a table of float32


class Move(NamedTuple):
    """A step of the rule that is checked."""

    step: Step
    next_a: int | None  # the action really taken next, unless the episode ended
    stream: int  # the state of its generator when it came to learn
    before: Values
    after: Values


class Mismatch(NamedTuple):
    number: int  # of the move, from 0
    expected: Values


def values_of(learner: Learner) -> Values:
    """A copy of Q, or of V for prediction."""
    estimates = learner.estimates
    return np.array(estimates.state_values if estimates.predicts else estimates.q)


def play(rule: Algorithm, trial: Trial) -> list[Move]:
    env = trial.env()
    learner = Learner(rule, env, debug=True)
    steps, moves = rollout(learner.act, env, 0), []
    step = Step(*next(steps)[:-1])
    for _ in range(STEPS):
        stream, before = learner.engine.agents["_stream"].item(0), values_of(learner)
        learner.learn(*step)
        after, following = values_of(learner), Step(*next(steps)[:-1])
        moves.append(
            Move(step, None if step.terminated or step.truncated else following.a, stream, before, after)
        )
        step = following
    return moves


def follow(reference: Algorithm, trial: Trial, moves: Sequence[Move]) -> Mismatch | None:
    """The first move after which the reference's values are not the rule's, if there is one.

    Where no next action was taken, a reference that needs one may use any.
    """
    start = "q0" if moves[0].before.ndim == 2 else "v0"
    led = _led(type(reference))(**reference.settings | {start: moves[0].before})  # type: ignore[arg-type]
    learner = Learner(led, trial.env(), debug=True)
    engine = learner.engine
    for number, move in enumerate(moves):
        is_free = move.next_a is None and not move.step.terminated
        actions = range(trial.model.n_actions) if is_free else [move.next_a or 0]
        saved = copy.deepcopy(engine.dump()) if is_free else None
        results: list[Values] = []
        for next_a in actions:
            if results and saved:
                engine.restore(copy.deepcopy(saved))
            engine.agents["_stream"], engine.agents["_chosen_action"] = move.stream, next_a
            learner.learn(*move.step)
            results.append(values_of(learner))
            if not differing(trial, results[-1], move.after).any():
                break
        else:
            return Mismatch(number, min(results, key=lambda values: np.abs(values - move.after).sum()))
    return None


def differing(trial: Trial, first: Values, second: Values) -> NDArray[np.bool_]:
    """Where two tables differ by more than rounding. Terminal states and illegal actions do not count."""
    wrong = ~(np.abs(first - second) <= ROUNDING * (1 + np.abs(first)))
    wrong[trial.model.terminal] = False
    return wrong if wrong.ndim == 1 or trial.model.mask is None else wrong & trial.model.mask


@cache
def _led(cls: type[Algorithm]) -> type[Algorithm]:
    """The same rule, except that it takes the action that it is handed."""

    def act(self: Algorithm, s: int) -> int:
        return self._chosen_action

    return type(f"Led{cls.__name__}", (cls,), {"act": act, "__module__": cls.__module__})
