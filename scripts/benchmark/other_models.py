"""Models for the solver's races that are not maps."""

import dataclasses
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from scipy import sparse

from gridrl_envs import Model, model_of


def random_mdp(states: int, *, reach: int = 0, actions: int = 4, outcomes: int = 5) -> Model:
    """With a `reach`, the states form a ring, and no move goes further round it than that."""
    rng, pairs = np.random.default_rng(0), states * actions
    pair = np.repeat(np.arange(pairs), outcomes)
    if reach:
        next_state = (pair // actions + rng.integers(-reach, reach + 1, size=len(pair))) % states
    else:
        next_state = rng.integers(states, size=len(pair))
    chances = rng.dirichlet(np.ones(outcomes), pairs).ravel()
    matrix = sparse.csr_array((chances, (pair, next_state)), (pairs, states))
    return Model.from_arrays(matrix, rng.random((states, actions)), 0)


def with_endings(model: Model, share: float) -> Model:
    return dataclasses.replace(model, terminated=np.random.default_rng(1).random(len(model.prob)) < share)


def two_queues(room: int) -> Model:
    """Jobs pass through one queue and then another. The action is how hard the first server works."""

    def outcomes(state: tuple[int, int], effort: int) -> Iterator[tuple]:
        (first, second), served = state, (0.25, 0.35, 0.5)[effort]
        reward = -0.01 * (first + 2 * second) - 0.3 * effort
        yield 0.2, (min(first + 1, room), second), reward, False
        yield served, (first - 1, min(second + 1, room)) if first else state, reward, False
        yield 0.25, (first, max(second - 1, 0)), reward, False
        yield 0.55 - served, state, reward, False

    return Model.from_dynamics(outcomes, start=(0, 0), actions=[0, 1, 2])


def shop(room: int) -> Model:
    """Each day the shop orders some boxes of five, and then sells up to 19 items."""

    def outcomes(stock: int, boxes: int) -> Iterator[tuple]:
        held = min(stock + 5 * boxes, room)
        cost = 0.02 * held + 8 * (boxes > 0) + 5 * boxes
        for demand in range(20):
            yield 0.05, max(held - demand, 0), 3 * min(held, demand) - cost, False

    return Model.from_dynamics(outcomes, start=0, actions=list(range(12)))


def by_name() -> dict[str, Model]:
    return {
        "random MDP of 100,000 states": random_mdp(100_000),
        "random MDP of 30,000 states, with endings": with_endings(random_mdp(30_000), 0.001),
        "random ring of 11,000 states": random_mdp(11_000, reach=50),
        "two queues, 10,201 states": two_queues(100),
        "a shop's stock, 1,001 states": shop(1000),
        "Racetrack": model_of(gym.make("Racetrack-v0"), masks=False),
        "the car rental": model_of(gym.make("CarRental-v0"), masks=False),
    }
