"""The short corridor with switched actions: Sutton & Barto, Example 13.1."""

from collections.abc import Iterator

from gridrl_envs.models import Model

SWITCHED, GOAL = 1, 3


def short_corridor() -> Model:
    """Three states lead to the goal, at -1 a step. In the second, left goes right and right goes left.

    The env shows its true state. The book's agent cannot tell them apart, so give all the same features.
    """
    return Model.from_dynamics(_outcomes, start=0, actions=["left", "right"], gamma=1)


def _outcomes(state: int, action: str) -> Iterator[tuple]:
    rightwards = (action == "right") != (state == SWITCHED)
    landed = state + 1 if rightwards else max(state - 1, 0)
    yield 1, landed, -1, landed == GOAL
