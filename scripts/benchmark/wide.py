"""Everything else that users call, on small and large inputs. These rows have no peer."""

import contextlib
import io
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from race import figure

import gridrl_agents as rl
import gridrl_envs
from gridrl_agents import cli

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("MPLBACKEND", "Agg")
PLANNERS = (rl.DynaQ, rl.DynaQPlus, rl.PrioritizedSweeping)


class Cautious(rl.Agent):
    kappa: float = 0.1

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = (1 - self.kappa) * self.q[next_s].max() + self.kappa * self.q[next_s].min()
        self.update(s, a, reward if terminated else reward + self.gamma * future)


def seconds(work: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """The median of three calls after a first, or the second call alone if they are long."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 4 and times[-1] < 0.5):
        began = time.perf_counter()
        work(*arguments, **options)
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def table(*header: str) -> None:
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")


def row(name: str, cells: Any) -> None:
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def scattered(width: int, height: int) -> gridrl_envs.World:
    return gridrl_envs.obstacles(width, height, seed=1).replace(slip=0.1, gamma=0.99)


def command(*words: Any) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            cli.main(list(map(str, words)))
        except SystemExit as stop:
            assert not stop.code


def updates_a_step(agent: rl.Agent, env: gym.Env, steps: int) -> float:
    training, counts = rl.Training(agent, env, watch=True), []
    for _ in range(500):
        training.advance(steps=steps // 500)
        counts.append(len(training.updates))
    return statistics.mean(counts)


def time_algorithms(envs: list[gym.Env], small_file: Path) -> None:
    table("M steps/s", "`train`, 48 states", "10,000", "1,000,000", "`study`, 10,000", "CLI, 48")
    named = [(cls.__name__, cls(), [name]) for name, cls in rl.ALGORITHMS.items() if not cls.average_reward]
    falling = rl.Linear(1, 0.1, over=1_000_000, unit="steps")
    named += [
        ("A user's rule", Cautious(), [f"{__file__}:Cautious"]),
        ("QLearning, epsilon by step", rl.QLearning(epsilon=falling), None),
        ("QLearning, alpha by visits", rl.QLearning(alpha=rl.Visits(power=0.8)), None),
        ("QLearning, softmax", rl.QLearning(temperature=1), None),
    ]
    for name, agent, typed in named:
        steps = 400_000 if isinstance(agent, PLANNERS) or hasattr(agent, "lam") else 4_000_000
        work = [steps * (updates_a_step(agent, env, steps) if type(agent) in PLANNERS else 1) for env in envs]
        rates = [n / seconds(rl.train, agent, env, steps=steps) for n, env in zip(work, envs, strict=True)]
        rates.append(4 * work[1] / seconds(rl.study, agent, envs[1], runs=4, steps=steps))
        if typed:
            rates.append(work[0] / seconds(command, "train", small_file, "--agent", *typed, "--steps", steps))
        cells = [f"{rate / 1e6:.3g}" for rate in rates] + [""] * (not typed)
        row(name + ", by the update" * isinstance(agent, PLANNERS), cells)


def time_the_rest(envs: list[gym.Env], folder: Path) -> None:
    agent, file = rl.QLearning(), folder / "run.npz"
    runs = {env: rl.train(agent, env, steps=1_000_000) for env in envs}
    jobs: dict[str, Callable[[Any], Any]] = {
        "Make the env": lambda env: gridrl_envs.make(env.unwrapped.world.replace(slip=0.2)),
        "`train`, a million steps": lambda env: rl.train(agent, env, steps=1_000_000),
        "The same, scored 10 times": lambda env: rl.train(agent, env, steps=1_000_000, score_every=100_000),
        "`solve`": rl.solve,
        "Ten textbook sweeps": lambda env: list(itertools.islice(rl.sweeps(env), 11)),
        "Save and load a run": lambda env: (runs[env].save(file), rl.load(file)),
        "`plot_grid` to PNG": lambda env: runs[env]._repr_png_(),
        "`record`, 20 frames": lambda env: rl.record(agent, env, folder / "run.gif", steps=10_000, frames=20),
    }
    table("Time", "48 states", "10,000", "1,000,000")
    for name, job in jobs.items():
        row(name, [figure(seconds(job, env), "") for env in envs])


def time_growth(folder: Path) -> None:
    cliff, agent, file = gym.make("CliffWalk-v0"), rl.QLearning(alpha=0.5), folder / "moves.csv"
    taxi = gym.make(next(name for name in gym.registry if name.startswith("Taxi")))

    def importing(rows: int) -> float:
        rl.collect("uniform", cliff, steps=rows).save(file)
        return seconds(rl.Experience.load, file)

    def plotting(episodes: int) -> float:
        run = rl.train(agent, cliff, episodes=episodes)
        return seconds(lambda: rl.plot_curves(run).savefig(io.BytesIO()))

    jobs: dict[str, Callable[[int], float]] = {
        "`train`, cliff, 500 episodes": lambda n: seconds(rl.train, agent, cliff, episodes=500 * n),
        "`train`, Taxi with masks, 500 episodes": lambda n: seconds(rl.train, agent, taxi, episodes=500 * n),
        "`study`, cliff, 100 runs of 500": lambda n: seconds(
            rl.study, agent, cliff, runs=100 * n, episodes=500
        ),
        "Import 10,000 rows of CSV": lambda n: importing(10_000 * n),
        "`plot_curves` to PNG, 10,000 episodes": lambda n: plotting(10_000 * n),
    }
    table("Time", "As stated", "10 times as many", "100 times")
    for name, job in jobs.items():
        row(name, [figure(job(n), "") for n in (1, 10, 100)])


def time_the_viewer() -> None:
    from gridrl_agents.viewer import OVERLAYS, Viewer

    table("Viewer: two agents on the cliff, 1,000 steps a second", "Frames a second")
    for overlay in OVERLAYS:
        agents = [rl.SarsaLambda(), rl.QLambda()]
        viewer = Viewer(agents, gym.make("CliffWalk-v0"), show=overlay, speed=1000, size=(1280, 720))
        row(overlay, [f"{60 / seconds(lambda viewer=viewer: [viewer.frame() for _ in range(60)]):.0f}"])
        viewer.close()


if __name__ == "__main__":
    worlds = [scattered(*size) for size in ((8, 6), (100, 100), (1000, 1000))]
    made = [gridrl_envs.make(world) for world in worlds]
    with tempfile.TemporaryDirectory() as scratch:
        worlds[0].save(Path(scratch, "small.toml"))
        time_algorithms(made, Path(scratch, "small.toml"))
        time_the_rest(made, Path(scratch))
        time_growth(Path(scratch))
        time_the_viewer()
