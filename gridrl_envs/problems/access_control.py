"""The access-control queuing task: Sutton & Barto, Example 10.2."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from gridrl_envs.models import Model

SERVERS, FREEING = 10, 0.06
PRIORITIES = (1, 2, 4, 8)


class Queue(NamedTuple):
    free_servers: int
    priority: int


def access_control() -> Model:
    """The state is (free servers, the customer's priority). Accepting pays the priority and takes a server.

    Each busy server, even the one just taken, then frees with chance 0.06. It never ends, and the book judges
    a policy by its average reward.
    """
    start = {Queue(SERVERS, priority): 1 / len(PRIORITIES) for priority in PRIORITIES}
    return Model.from_dynamics(_outcomes, start, _actions)


def _actions(queue: Queue) -> list[str]:
    return ["reject", "accept"] if queue.free_servers else ["reject"]


def _outcomes(queue: Queue, action: str) -> Iterator[tuple]:
    accepted = action == "accept"
    busy = SERVERS - queue.free_servers + accepted
    for freed in range(busy + 1):
        chance = math.comb(busy, freed) * FREEING**freed * (1 - FREEING) ** (busy - freed)
        for priority in PRIORITIES:
            after = Queue(SERVERS - busy + freed, priority)
            yield chance / len(PRIORITIES), after, queue.priority if accepted else 0, False
