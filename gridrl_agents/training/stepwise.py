"""Asking an outside learner that has `act` and `learn` for an action."""

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any

from gridrl_agents.core.spaces import Numbering

WINNING_LEAD, MOST_VOTES = 6, 60


class UsualAction:
    """`act` explores, so the greedy action is taken to be the one that it gives most often."""

    def __init__(self, learner: Any, actions: Numbering) -> None:
        self._ask, self._actions = given_what_it_takes(learner.act), actions

    def act(self, observation: Any, info: dict[str, Any]) -> Any:
        votes: Counter[int] = Counter()
        for _ in range(MOST_VOTES):
            votes[self._actions.number(self._ask(observation, info))] += 1
            (action, most), *others = votes.most_common(2)
            if most - (others[0][1] if others else 0) >= WINNING_LEAD:
                break
        return self._actions.elements(action)


def is_stepwise(learner: Any) -> bool:
    return hasattr(learner, "act") and hasattr(learner, "learn")


def given_what_it_takes(method: Callable[..., Any]) -> Callable[..., Any]:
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
