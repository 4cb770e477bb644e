"""Choosing epsilon-greedily from a set of actions, which is a whole number with a bit for each action.

The choice is the one that choosing.py makes. It takes longer, but has no branch to be mispredicted.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.rules.choosing import Row, best_value

if TYPE_CHECKING:
    from gridrl_agents.rules.base import Algorithm

MOST_ACTIONS = 6
FEWEST_STATES = 256  # in a smaller world, the processor learns which way most branches go
PARTS = 60  # any number of actions up to MOST_ACTIONS can share this many parts evenly


def _members() -> NDArray[np.uint8]:
    """For each set of actions, the member that each part falls to."""
    table = np.zeros((PARTS, 2**MOST_ACTIONS), np.uint8)
    for actions in range(1, 2**MOST_ACTIONS):
        members = np.array([a for a in range(MOST_ACTIONS) if actions >> a & 1])
        table[:, actions] = members[np.arange(PARTS) * len(members) // PARTS]
    return table


MEMBERS = _members()


def pay(runs: int, n_states: int, n_actions: int) -> bool:
    """Whether this is the quicker way. It needs a second run, whose steps fill the wait for the choice."""
    return runs > 1 and n_states >= FEWEST_STATES and n_actions <= MOST_ACTIONS


def valued_at(agent: Algorithm, values: Row, value: float) -> int:
    """The set of the actions that have this value. The compiler has an instruction for it."""
    return sum(1 << a for a in range(agent.n_actions) if values[a] == value)


def choose(agent: Algorithm, values: Row, s: int, explores: bool, tiebreak: int) -> int:
    """What `any_action` gives if the agent explores, and otherwise what `best_action` gives."""
    every = 2**agent.n_actions - 1
    choices = valued_at(agent, values, best_value(agent, values, s)) | every * explores
    return int(MEMBERS[(tiebreak * PARTS) >> 32, choices])
