"""RiverSwim: Strehl & Littman, 2008."""

from collections.abc import Iterator

from gridrl_envs.models import Model

SOURCE = 5


def river_swim() -> Model:
    """Left always works, and pays 5 in state 0. Right often fails, and pays 10,000 for staying in state 5."""
    return Model.from_dynamics(_outcomes, start={1: 0.5, 2: 0.5}, actions=["left", "right"], gamma=0.95)


def _outcomes(state: int, action: str) -> Iterator[tuple]:
    if action == "left":
        yield 1, max(state - 1, 0), 5 if state == 0 else 0, False
    elif state == SOURCE:
        yield 0.7, state - 1, 0, False
        yield 0.3, state, 10_000, False
    else:
        yield 0.1, max(state - 1, 0), 0, False
        yield 0.6, state, 0, False
        yield 0.3, state + 1, 0, False
