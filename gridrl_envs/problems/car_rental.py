"""Jack's car rental: Sutton & Barto, Example 4.2."""

import math
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.models import Lattice, Model

MOST_CARS, MOVE_COST, RENT = 20, 2, 10
MOVES = range(-5, 6)
COUNTS = np.arange(60)  # of requests or returns; the chance of more is below 1e-46


@cache
def car_rental() -> Model:
    """The state is the cars at two sites, 10 each at first. An action moves cars to the second site.

    A step pays the rent that is expected given where it ends, so values are exact but rewards vary less.
    """
    sites = Lattice((MOST_CARS + 1,) * 2, axes=("cars at the first site", "cars at the second site"))
    first, first_rent = _day(requests=3, returns=3)
    second, second_rent = _day(requests=4, returns=2)
    transitions, rewards = np.zeros((2, len(sites), len(MOVES), len(sites)))
    legal = np.zeros((len(sites), len(MOVES)), np.bool_)
    for (s, (here, there)), (a, move) in product(enumerate(sites), enumerate(MOVES)):
        if -there <= move <= here:
            one, other = min(here - move, MOST_CARS), min(there + move, MOST_CARS)
            legal[s, a] = True
            transitions[s, a] = np.outer(first[one], second[other]).ravel()
            rewards[s, a] = np.add.outer(first_rent[one], second_rent[other]).ravel() - MOVE_COST * abs(move)
    return Model.from_arrays(
        transitions, rewards, (10, 10), gamma=0.9, mask=legal, states=sites, actions=MOVES
    )


def _day(requests: int, returns: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each [cars in the morning, cars at night] of one site: the chance, and the mean rent earned."""
    joint = np.outer(_poisson(requests), _poisson(returns))
    chance, rent = np.zeros((2, MOST_CARS + 1, MOST_CARS + 1))
    for cars in range(MOST_CARS + 1):
        rented = np.minimum(COUNTS, cars)[:, None]
        at_night = np.minimum(cars - rented + COUNTS, MOST_CARS)
        np.add.at(chance[cars], at_night, joint)
        np.add.at(rent[cars], at_night, joint * RENT * rented)
    return chance, rent / chance


def _poisson(mean: int) -> list[float]:
    return [mean**n / math.factorial(n) * math.exp(-mean) for n in COUNTS.tolist()]
