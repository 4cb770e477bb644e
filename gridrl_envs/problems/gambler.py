"""The gambler's problem: Sutton & Barto, Example 4.3."""

from collections.abc import Iterator

from gridrl_envs import checks
from gridrl_envs.models import Model

GOAL = 100


def gambler(p: float = 0.4) -> Model:
    """The state is the capital, 50 at first. The action is a stake, which is won with chance `p`.

    Reaching 100 pays 1. The book also allows a stake of 0, which never ends the game. It is left out.
    """
    p = checks.number("p", p, 0, 1)

    def outcomes(capital: int, stake: int) -> Iterator[tuple]:
        yield p, capital + stake, float(capital + stake == GOAL), capital + stake == GOAL
        yield 1 - p, capital - stake, 0.0, capital == stake

    def stakes(capital: int) -> range:
        return range(1, min(capital, GOAL - capital) + 1)

    return Model.from_dynamics(outcomes, start=GOAL // 2, actions=stakes, gamma=1)
