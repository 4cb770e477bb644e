"""Models for the solver's races that are not maps."""

import dataclasses
import itertools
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


def forest(ages: int) -> Model:
    """A stand of trees is left to grow, or cut. In one year of ten, a fire takes it."""

    def outcomes(age: int, cuts: bool) -> list[tuple]:
        is_oldest = age == ages - 1
        if cuts:
            return [(1.0, 0, min(age, 1) + is_oldest, False)]
        return [(0.1, 0, 4 * is_oldest, False), (0.9, min(age + 1, ages - 1), 4 * is_oldest, False)]

    return Model.from_dynamics(outcomes, start=0, actions=[False, True])


def engine(miles: int) -> Model:
    """An engine costs more to run with every mile, until it is replaced."""

    def outcomes(worn: int, replaces: bool) -> Iterator[tuple]:
        worn, cost = (0, 10) if replaces else (worn, 0.002 * worn)
        for driven, chance in enumerate((0.35, 0.6, 0.05)):
            yield chance, min(worn + driven, miles - 1), -cost, False

    return Model.from_dynamics(outcomes, start=0, actions=[False, True])


def savings(levels: int) -> Model:
    """An economy chooses next year's capital, and consumes the rest of a harvest that varies."""
    capital, weather = np.linspace(0.01, 2, levels), [[0.8, 0.2, 0], [0.1, 0.8, 0.1], [0, 0.2, 0.8]]

    def outcomes(state: tuple[int, int], kept: int) -> Iterator[tuple]:
        held, season = capital[state[0]], state[1]
        consumed = (0.9 + 0.1 * season) * held**0.65 + 0.5 * held - capital[kept]
        for next_season in np.flatnonzero(weather[season]).tolist():
            utility = np.log(consumed) if consumed > 0 else -50.0
            yield weather[season][next_season], (kept, next_season), utility, False

    return Model.from_dynamics(outcomes, start=(0, 0), actions=list(range(levels)))


def growth(levels: int) -> Model:
    """As `savings`, but with the same harvest every year, so that nothing is left to chance."""
    capital = np.linspace(0.01, 2, levels)
    consumed = capital[:, None] ** 0.65 - capital
    utility = np.log(consumed, out=np.full_like(consumed, -50.0), where=consumed > 0)
    return Model.from_arrays(sparse.vstack([sparse.eye_array(levels)] * levels).tocsr(), utility, 0)


def two_parts(life: int) -> Model:
    """Two parts of a machine wear out. It costs less to replace them together than one at a time."""

    def outcomes(ages: tuple[int, int], replaced: tuple[bool, bool]) -> Iterator[tuple]:
        first, second = (0 if is_new else age for age, is_new in zip(ages, replaced, strict=True))
        cost = 0.02 * (first + second) + 3 * any(replaced) + 2 * sum(replaced)
        for one, other in itertools.product((0, 1), repeat=2):
            yield 0.25, (min(first + one, life - 1), min(second + other, life - 1)), -cost, False

    return Model.from_dynamics(
        outcomes, start=(0, 0), actions=list(itertools.product((False, True), repeat=2))
    )


def by_name() -> dict[str, Model]:
    return {
        "random MDP of 100,000 states": random_mdp(100_000),
        "random MDP of 30,000 states, with endings": with_endings(random_mdp(30_000), 0.001),
        "random ring of 11,000 states": random_mdp(11_000, reach=50),
        "two queues, 10,201 states": two_queues(100),
        "a shop's stock, 1,001 states": shop(1000),
        "a forest, 5,000 states": forest(5000),
        "an engine's wear, 2,000 states": engine(2000),
        "savings, 450 states and 150 actions": savings(150),
        "growth with no chance, 500 states and 500 actions": growth(500),
        "two parts' wear, 10,000 states": two_parts(100),
        "dense random MDP of 200 states": random_mdp(200, actions=10, outcomes=600),
        "the walk of 1,000 states": model_of(gym.make("ThousandWalk-v0")),
        "Racetrack": model_of(gym.make("Racetrack-v0"), masks=False),
        "the car rental": model_of(gym.make("CarRental-v0"), masks=False),
    }
