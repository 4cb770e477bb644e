"""What users bring, at a usual size and at ten times that. These rows have no peer."""

import io
import itertools
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from race import figure
from wide import command, row, scattered, seconds, table

import gridrl_agents as rl
import gridrl_envs
from gridrl_envs import Model, make, tabulate

Job = Callable[[], Any]
FRESH = itertools.count(1)  # for seeds and names, since some results are remembered


class Queue(gym.Env):
    """Customers arrive by chance, and faster service costs more."""

    def __init__(self, room: int) -> None:
        self.observation_space, self.action_space, self.room = (
            gym.spaces.Discrete(room),
            gym.spaces.Discrete(3),
            room,
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.waiting = 0
        return 0, {}

    def step(self, action: int) -> Any:
        change = (self.np_random.random() < 0.5) - (self.np_random.random() < 0.3 * (action + 1))
        self.waiting = min(max(self.waiting + int(change), 0), self.room - 1)
        return self.waiting, -0.1 * self.waiting - action, False, False, {}


class Maze(gym.Env):
    """Its walls are a dict of cells, which each reset builds again. One step in ten goes nowhere."""

    def __init__(self, width: int) -> None:
        self.observation_space = gym.spaces.MultiDiscrete([width, width])
        self.action_space, self.width = gym.spaces.MultiDiscrete([2, 2]), width

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.is_open = {(x, y): x % 3 + y % 4 < 5 for x in range(self.width) for y in range(self.width)}
        self.cell = 0, 0
        return np.array(self.cell), {}

    def step(self, action: Any) -> Any:
        (x, y), (is_down, is_back) = self.cell, action.tolist()
        ahead = (x, y + 1 - 2 * is_back) if is_down else (x + 1 - 2 * is_back, y)
        if self.is_open.get(ahead) and self.np_random.random() < 0.9:
            self.cell = ahead
        return np.array(self.cell), -1.0, self.cell == (self.width - 1, 0), False, {}


gym.register("Queue-v0", Queue, max_episode_steps=200)


def side(cells: int) -> int:
    return round(cells**0.5)


def grid(cells: int, **rules: Any) -> gym.Env:
    return make(scattered(side(cells), side(cells)).replace(**rules))


def world_file(cells: int, **rules: Any) -> str:
    scattered(side(cells), side(cells)).replace(**rules).save(name := f"map-{next(FRESH)}.toml")
    return name


def from_a_function(states: int) -> Job:
    def outcomes(state: tuple[int, bool], order: int) -> Any:
        for demand in range(4):
            yield (
                0.25,
                (min(max(state[0] + order - demand, 0), states // 2), not state[1]),
                demand - order,
                False,
            )

    return lambda: Model.from_dynamics(outcomes, start=(0, True), actions=range(4), gamma=0.99)


def from_dense_arrays(entries: int) -> Job:
    states, rng = side(entries // 4), np.random.default_rng(0)
    arrays = rng.dirichlet(np.ones(states), (states, 4)), rng.random((states, 4))
    return lambda: rl.solve(Model.from_arrays(*arrays, start=0), gamma=0.99)


def text_map(cells: int) -> Job:
    bits = (np.random.default_rng(0).random((side(cells), side(cells))) < 0.1).astype(int)
    bits[0] = bits[:, -1] = 0
    np.savetxt("bits.txt", bits, "%d")
    ends = {"start_at": [0, 0], "goal_at": [side(cells) - 1] * 2}
    return lambda: make("bits.txt", symbols={"0": ".", "1": "#"}, **ends)


def with_coins(cells: int) -> Job:
    rows = ["S" + "." * (side(cells) - 1), *["." * side(cells)] * (side(cells) - 3), "$." * 3 + "K", "#DG"]
    rows = [each.ljust(side(cells), "#" if "G" in each else ".") for each in rows]
    tiles = {"$": {"item": True, "reward": 3}, "K": {"item": True}, "D": {"needs": "K"}}
    return lambda: rl.solve(gridrl_envs.World(rows, tiles=tiles, slip=0.1, gamma=0.99))


def levels(count: int) -> gym.Env:
    return gym.make("KeyDoor-v0", levels=count, observation="local")


class Network:
    def predict(self, views: np.ndarray, deterministic: bool = True) -> Any:
        return views.sum(axis=(-1, -2, -3)) % 4, None


def scored(agent: rl.Algorithm, env: gym.Env) -> Job:
    run = rl.train(agent, env, steps=200_000)
    return lambda: rl.score(run)


def finished_study(runs: int) -> rl.Study:
    agents = {"q": rl.QLearning(), "sarsa": rl.Sarsa()}
    return rl.study(agents, gym.make("RiverSwim-v0"), runs=runs, episodes=200)


def growing_a_folder(runs: int) -> Job:
    study = partial(rl.study, rl.QLearning(), grid(100), episodes=200, folder=f"study-{next(FRESH)}")
    study(runs=runs)
    return lambda: study(runs=runs + next(FRESH))


def submissions(count: int) -> Job:
    rule = "from gridrl_agents import QLearning\nclass Mine(QLearning):\n    pass\n"
    for number in range(count):
        Path(f"rule{number}.py").write_text(rule)
    return partial(
        command, "check", *(f"rule{number}.py" for number in range(count)), "--against", "q-learning"
    )


def trained(agent: rl.Algorithm, env: gym.Env, steps: int = 200_000) -> Job:
    return partial(rl.train, agent, env, steps=steps)


def typed(line: str) -> Job:
    return lambda: command(*line.format(next(FRESH)).split())


FOURIER = {"features": rl.Fourier(3), "alpha": 0.002}
JOBS: dict[str, tuple[int, Callable[[int], Job]]] = {
    "`tabulate`, {} states": (300, lambda n: lambda: tabulate(gym.make("Queue-v0", room=n))),
    "`tabulate`, a wrapped map of {} cells": (
        300,
        lambda n: partial(tabulate, gym.wrappers.TransformReward(grid(n), float)),
    ),
    "`tabulate`, {} cells that each reset builds": (
        300,
        lambda n: partial(tabulate, Maze(side(n))),
    ),
    "`train`, 20,000 steps with arrays as actions, {} cells": (
        300,
        lambda n: trained(rl.QLearning(), Maze(side(n)), 20_000),
    ),
    "`from_dynamics`, {} states": (3000, from_a_function),
    "`from_arrays` and `solve`, {} chances": (400_000, from_dense_arrays),
    "Load a map of {} zeros and ones": (10_000, text_map),
    "Make and solve {} cells with four items": (1000, with_coins),
    "`score` a network on {} levels": (100, lambda n: partial(rl.score, Network(), levels(n))),
    "`study`, 20 runs on {} levels": (
        100,
        lambda n: (
            lambda: str(rl.study(rl.QLearning(), gym.make("KeyDoor-v0", levels=n), runs=20, steps=20_000))
        ),
    ),
    "`train` with tiles, {} cells": (
        2500,
        lambda n: trained(rl.Sarsa(features=rl.Tiles(8, 8), alpha=0.01), grid(n)),
    ),
    "`train` with Fourier features, {} cells": (2500, lambda n: trained(rl.Sarsa(**FOURIER), grid(n))),
    "`score` with features, {} cells": (2500, lambda n: scored(rl.TD0(**FOURIER), grid(n))),
    "`score` an actor-critic, {} cells": (2500, lambda n: scored(rl.ActorCritic(), grid(n))),
    "`solve` for the average reward, {} cells": (
        2500,
        lambda n: partial(rl.solve, grid(n, continuing=True), criterion="average"),
    ),
    "`solve` in place, {} cells": (
        2500,
        lambda n: partial(rl.solve, grid(n), method="value-iteration", in_place=True),
    ),
    "`solve` and value a plan, {} cells": (
        2500,
        lambda n: lambda: rl.policy_value(env := grid(n), rl.solve(env, horizon=200).plan),
    ),
    "`train` on MountainCar, {} steps": (
        5000,
        lambda n: trained(rl.Sarsa(features=rl.Tiles(8, 8), alpha=0.05), gym.make("MountainCar-v0"), n),
    ),
    "`study` by regret, {} runs of a million steps": (
        200,
        lambda n: lambda: finished_study(n).differences("regret"),
    ),
    "`iqm` of {} runs": (200, lambda n: finished_study(n)["q"].iqm),
    "`to_latex`, {} runs": (200, lambda n: finished_study(n).to_latex),
    "`to_dataframe` by episode, {} runs": (
        200,
        lambda n: partial(finished_study(n).to_dataframe, "episodes"),
    ),
    "A chart as PDF, {} runs": (
        200,
        lambda n: partial(
            lambda study: study.plot("regret").savefig(io.BytesIO(), format="pdf"), finished_study(n)
        ),
    ),
    "Add a few runs to a folder of {}": (1000, growing_a_folder),
    "`plot_grid`, a problem of {} states": (
        100,
        lambda n: partial(
            lambda best: rl.plot_grid(best).savefig(io.BytesIO()), rl.solve(from_a_function(n)())
        ),
    ),
    "`gridrl check`, {} files": (2, submissions),
    "`gridrl train --tabulate`, {} states": (300, lambda n: typed(f"train Queue-v0 -e room={n} --tabulate")),
    "`gridrl train --features`, {} cells": (
        2500,
        lambda n: typed(f"train {world_file(n)} -a td0 --features fourier:3 --alpha 0.002 --steps 200000"),
    ),
    "`gridrl train`, actor-critic, {} cells": (
        2500,
        lambda n: typed(f"train {world_file(n)} -a actor-critic --steps 200000"),
    ),
    "`gridrl train`, {} levels": (100, lambda n: typed(f"train KeyDoor-v0 -e levels={n} --steps 200000")),
    "`gridrl solve`, {} levels": (100, lambda n: typed(f"solve KeyDoor-v0 -e levels={n}")),
    "`gridrl compare --out`, a grid, {} runs": (
        100,
        lambda n: typed(f"compare WindyGrid-v0 -a sarsa --alpha 0.1,0.5 --runs {n} --out grid-{{}}"),
    ),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        table("Time", "As stated", "10 times as many")
        for name, (size, prepare) in JOBS.items():
            row(name.format(f"{size:,}"), [figure(seconds(prepare(n)), "") for n in (size, 10 * size)])
        os.chdir(Path(__file__).parent)
