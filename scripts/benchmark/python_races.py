"""`train` against bettermdptools, and against the NumPy loop that tutorials teach."""

import os
from collections import defaultdict
from typing import Any

import gymnasium as gym
import numpy as np
from race import Side, race

import gridrl_agents as rl
import gridrl_envs  # noqa: F401

os.environ["TQDM_DISABLE"] = "1"
from bettermdptools.algorithms.rl import RL

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))


def tutorial_loop(env: Any, episodes: int, alpha: float, gamma: float, epsilon: float = 0.1) -> Any:
    """Q-learning. Gives the steps taken and the return of each episode."""
    rng, actions = np.random.default_rng(0), int(env.action_space.n)
    q = defaultdict(lambda: np.zeros(actions))  # as quick as rows of one array, and takes Blackjack's tuples
    steps, returns = 0, []
    for episode in range(episodes):
        (s, _), over, total = env.reset(seed=None if episode else 0), False, 0.0
        while not over:
            a = int(rng.integers(actions)) if rng.random() < epsilon else int(np.argmax(q[s]))
            next_s, reward, terminated, truncated, _ = env.step(a)
            q[s][a] += alpha * (reward + gamma * (not terminated) * np.max(q[next_s]) - q[s][a])
            s, over, total, steps = next_s, terminated or truncated, total + reward, steps + 1
        returns.append(total)
    return steps, np.array(returns)


def late_mean(returns: Any) -> float:
    return float(np.mean(returns[len(returns) // 2 :]))


def ours(agent: rl.Agent, env: gym.Env, **options: Any) -> Side:
    return Side(
        "gridrl", lambda: rl.train(agent, env, **options), lambda run: (run.steps, late_mean(run.returns))
    )


def tutorial(name: str, *arguments: Any) -> Side:
    return Side(name, lambda: tutorial_loop(*arguments), lambda out: (out[0], late_mean(out[1])))


def race_cliff() -> None:
    agent, cliff = rl.QLearning(alpha=0.5), gym.make("CliffWalkTextbook-v0")
    peer = tutorial("NumPy loop on CliffWalking-v1", gym.make("CliffWalking-v1"), 10_000, 0.5, 1.0)
    for work, compiled, target in (("`train`", None, 300), ("`train(compiled=False)`", False, 4)):
        side = ours(agent, cliff, episodes=10_000, compiled=compiled)
        # The exact return is -50.8 with random ties, and -45.8 with the first of them.
        race(f"{work}, cliff, 10,000 episodes", side, [peer], target, unit="steps", truth=-48.3, atol=5)


class StepCounter:
    """bettermdptools's callbacks."""

    steps = 0

    def on_env_step(self, _: Any) -> None:
        self.steps += 1

    def on_episode(self, *_: Any, **__: Any) -> None: ...

    on_episode_begin = on_episode_end = on_episode


def race_bettermdptools(name: str, episodes: int, atol: float) -> None:
    env = gym.make(name)

    def theirs() -> Any:
        np.random.seed(0)  # noqa: NPY002 - it explores by the global generator, which `seed` leaves alone
        learner = RL(env)
        learner.callbacks = StepCounter()
        constant = {"init_alpha": 0.1, "min_alpha": 0.1, "init_epsilon": 0.1, "min_epsilon": 0.1}
        returns = learner.q_learning(**constant, n_episodes=episodes, seed=0)[-1]
        return learner.callbacks.steps, late_mean(returns)

    side = ours(rl.QLearning(), env, episodes=episodes, masks=False)
    peer = Side("bettermdptools", theirs, lambda out: out)
    race(f"`train`, {name}, {episodes:,} episodes", side, [peer], 300, unit="steps", atol=atol)


class Tape(gym.Wrapper):
    """Records what an env gives, and once rewound gives it again at next to no cost."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.tape: list[Any] = []

    def step(self, action: Any) -> Any:
        self.tape.append(self.env.step(action))
        return self.tape[-1]

    def reset(self, **options: Any) -> Any:
        self.tape.append(self.env.reset(**options))
        return self.tape[-1]

    def rewind(self) -> None:
        following = iter(self.tape).__next__
        self.step = lambda action: following()
        self.reset = lambda seed=None, options=None: following()


def race_blackjack(episodes: int = 50_000) -> None:
    """Each side is seeded, so it does the same on the tape of its own first run, with the env's time gone."""

    def on_tape(side: Side, tape: Tape) -> Side:
        side.run()
        return Side(side.name, lambda _: side.run(), side.read, tape.rewind)

    mine, theirs = Tape(gym.make("Blackjack-v1")), Tape(gym.make("Blackjack-v1"))
    side = on_tape(ours(rl.QLearning(gamma=1), mine, episodes=episodes), mine)
    peer = on_tape(tutorial("NumPy loop", theirs, episodes, 0.1, 1.0), theirs)
    race("`train`, Blackjack-v1, time outside the env", side, [peer], 2, unit="steps", atol=0.03)


if __name__ == "__main__":
    race_cliff()
    race_bettermdptools("FrozenLake-v1", 2000, atol=0.15)
    race_bettermdptools(TAXI, 500, atol=15)
    race_blackjack()
