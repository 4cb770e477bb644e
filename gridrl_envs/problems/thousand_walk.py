"""The 1,000-state random walk: Sutton & Barto, Example 9.1."""

from collections.abc import Iterator
from functools import cache

from gridrl_envs.models import Model

LAST, REACH = 1000, 100


@cache
def thousand_walk() -> Model:
    """From state 500, the one action jumps up to 100 states either way. State 0 pays -1 and 1001 pays 1."""
    return Model.from_dynamics(_outcomes, start=500, actions=["jump"], gamma=1)


def _outcomes(state: int, action: str) -> Iterator[tuple]:
    for jump in (*range(-REACH, 0), *range(1, REACH + 1)):
        landed = min(max(state + jump, 0), LAST + 1)
        reward = (landed > LAST) - (landed < 1)
        yield 0.5 / REACH, landed, reward, reward != 0
