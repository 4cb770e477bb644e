"""Adapting learners and models that are not gridrl's. No other file looks at which methods they have."""

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from gridrl_agents.core.task import Task

WINNING_LEAD, MOST_VOTES = 6, 60

Asking = Callable[[Any, dict], Any]  # from an observation and its info to an action


def asking(source: Any, task: Task, *, exploring: bool) -> Asking | None:
    """How to get an action from a function, or anything with `predict` or `act`. Otherwise None."""
    if hasattr(source, "predict"):
        return lambda observation, _: plain(_first(source.predict(observation, deterministic=True)))
    if hasattr(source, "act"):
        act = given_what_it_takes(source.act)
        if is_stepwise(source) and not exploring:
            return lambda observation, info: _usual_action(act, task, observation, info)
        return lambda observation, info: plain(act(observation, info))
    return (lambda observation, _: plain(source(observation))) if callable(source) else None


def _usual_action(act: Asking, task: Task, observation: object, info: dict) -> object:
    """A learner's `act` explores, so its greedy action is taken to be the one that it gives most often."""
    votes: Counter[int] = Counter()
    for _ in range(MOST_VOTES):
        votes[task.actions.number(act(observation, info))] += 1
        (action, most), *others = votes.most_common(2)
        if most - (others[0][1] if others else 0) >= WINNING_LEAD:
            break
    return task.actions.elements(action)


def is_stepwise(learner: object) -> bool:
    return hasattr(learner, "act") and hasattr(learner, "learn")


def given_what_it_takes(method: Callable) -> Callable:
    """A learner may leave the last arguments, such as `info`, out of its methods."""
    parameters = inspect.signature(method).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return method
    # An optional argument of another name, as in `act(observation, greedy=False)`, is not ours to fill.
    ours = ("info", "next_info", "truncated", "terminated", "done")
    count = sum(
        1 for parameter in parameters if parameter.default is parameter.empty or parameter.name in ours
    )
    return lambda *arguments: method(*arguments[:count])


def _first(answer: object) -> object:
    return answer[0] if isinstance(answer, tuple) else answer


def plain(value: object) -> object:
    """A number in place of an array with no axes."""
    return value.item() if isinstance(value, np.ndarray) and not value.ndim else value
