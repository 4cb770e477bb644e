"""The work around training: playing a policy, `predict`, a loop by hand, callbacks and large envs."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from race import Side, race

import gridrl_agents as rl
from gridrl_envs import Model, make, maze

CLIFF = "CliffWalkTextbook-v0"
STEPS = 30_000  # for whatever Python does at each step


def ratio_to(truth: float, side: Side) -> Side:
    """The same side, answering with its figure over the true one. Then sides that do other work can race."""

    def read(result: Any) -> tuple[float, float]:
        units, answer = side.read(result)
        return units, answer / truth

    return Side(side.name, side.run, read)


def race_playing() -> None:
    env, steps = gym.make(CLIFF, slip=0.1), 2_000_000
    best = rl.solve(env)
    optimum = float(best.v @ env.unwrapped.model.start)
    training = Side(
        "`train`",
        lambda: rl.train(rl.QLearning(alpha=0.05), env, steps=steps),
        lambda run: (run.steps, run.v @ env.unwrapped.model.start),
    )
    evaluating = Side("gridrl", lambda: rl.evaluate(best, env, 100_000), lambda e: (e.lengths.sum(), e.mean))
    collecting = Side(
        "gridrl", lambda: rl.collect("uniform", env, steps=steps), lambda e: (len(e), e.a.mean())
    )
    peers, options = [ratio_to(optimum, training)], {"unit": "steps", "truth": 1, "rtol": 0.15}
    race("`evaluate`, slippery cliff", ratio_to(optimum, evaluating), peers, 0.25, **options)
    race('`collect("uniform")`, slippery cliff', ratio_to(1.5, collecting), peers, 0.25, **options)


def race_predict() -> None:
    run = rl.train(rl.QLearning(), gym.make(CLIFF), episodes=500)
    q, states = run.q, np.random.default_rng(0).integers(48, size=STEPS).tolist()
    ours = Side("gridrl", lambda: [run.predict(s)[0] for s in states], lambda actions: (STEPS, actions))
    peer = Side("`np.argmax(q[s])`", lambda: [np.argmax(q[s]) for s in states], ours.read)
    race("`run.predict`", ours, [peer], 0.5, unit="calls")


def learn_by_hand(env: gym.Env) -> np.ndarray:
    learner, (s, info) = rl.QLearning(alpha=0.5).start(env, seed=0), env.reset(seed=0)
    for _ in range(STEPS):
        a = learner.act(s, info)
        next_s, reward, terminated, truncated, info = env.step(a)
        learner.learn(s, a, reward, next_s, terminated, truncated, info)
        s, info = env.reset() if terminated or truncated else (next_s, info)
    return learner.q


def learn_with_numpy(env: gym.Env) -> np.ndarray:
    rng, q, (s, _) = np.random.default_rng(0), np.zeros((48, 4)), env.reset(seed=0)
    for _ in range(STEPS):
        a = int(rng.integers(4)) if rng.random() < 0.1 else int(np.argmax(q[s]))
        next_s, reward, terminated, truncated, _ = env.step(a)
        q[s, a] += 0.5 * (reward + (not terminated) * np.max(q[next_s]) - q[s, a])
        s = env.reset()[0] if terminated or truncated else next_s
    return q


def race_loops() -> None:
    """Each side must learn that the start is worth -13."""
    env, agent = gym.make(CLIFF), rl.QLearning(alpha=0.5)
    start, options = env.reset()[0], {"unit": "steps", "truth": -13, "atol": 1e-3}

    def side(name: str, learn: Callable[[], np.ndarray]) -> Side:
        return Side(name, learn, lambda q: (STEPS, q[start].max()))

    peers = [side("NumPy loop on the same env", lambda: learn_with_numpy(env))]
    race("`start`, `act` and `learn`, cliff", side("gridrl", lambda: learn_by_hand(env)), peers, 2, **options)
    watched = side("gridrl", lambda: rl.train(agent, env, steps=STEPS, on_step=lambda _: None).q)
    race("`train` with an `on_step` that does nothing", watched, peers, 1.2, **options)


def walker(name: str, env: gym.Env) -> Side:
    """Random steps, with a reset after each hundred. Its answer is the mean reward over the expected."""
    model = env.unwrapped.model
    actions = np.random.default_rng(0).integers(model.n_actions, size=(STEPS // 100, 100)).tolist()
    expected = rl.collect(
        "uniform", gym.make("FiniteMDP-v0", model=model, max_episode_steps=100), steps=10**6
    )
    env.reset(seed=0)

    def run() -> float:
        total, step = 0.0, env.step
        for hundred in actions:
            env.reset()
            for action in hundred:
                _, reward, terminated, _, _ = step(action)
                total += reward
                if terminated:
                    env.reset()
        return total / STEPS

    return ratio_to(expected.reward.mean(), Side(name, run, lambda mean: (STEPS, mean)))


def race_stepping() -> None:
    options = {"unit": "steps", "truth": 1, "rtol": 0.1, "at_most": True}
    small = [walker('the cliff, by "index"', gym.make(CLIFF))]
    for form in ("xy", "onehot"):
        race(f'`step`, "{form}"', walker("gridrl", gym.make(CLIFF, observation=form)), small, 2, **options)

    slippery = [walker("the slippery cliff", gym.make(CLIFF, slip=0.2))]
    for work, slip, peers in (("500x500", 0, small), ("slippery 500x500", 0.2, slippery)):
        layout = ["S" * 500] * 499 + ["S" * 499 + "G"]
        large = gym.make("GridWorld-v0", layout=layout, slip=slip, rewards={"step": -1})
        race(f"`step`, {work}, starting anywhere", walker("gridrl", large), peers, 3, **options)
    rng = np.random.default_rng(0)
    model = Model.from_arrays(rng.dirichlet(np.ones(441), (441, 11)), rng.random((441, 11)), start=0)
    dense = walker("gridrl", gym.make("FiniteMDP-v0", model=model))
    race("`step`, dense model of 441 states and 11 actions", dense, slippery, 3, **options)


def race_new_env_for_each_run(runs: int = 200) -> None:
    agent = rl.QLearning()

    def one_by_one() -> list[float]:
        return [
            rl.train(agent, make(maze(7, seed=i)), episodes=100, seed=i).returns.mean() for i in range(runs)
        ]

    def as_study(score: bool) -> Side:
        options = {"runs": runs, "episodes": 100, "workers": 1, "score": score}
        return Side(
            "gridrl",
            lambda: rl.study({"q": agent}, lambda seed: maze(7, seed=seed), **options),
            lambda study: (1, study["q"].returns.mean(axis=1)),
        )

    peer = Side("making the envs and training", one_by_one, lambda means: (1, means))
    for work, score in (("scored exactly", True), ("`score=False`", False)):
        race(
            f"`study`, a new maze for each run, {work}", as_study(score), [peer], 1.5, rtol=1e-9, at_most=True
        )


def race_testbed(runs: int = 2000, pulls: int = 1000) -> None:
    """All runs face the same ten arms. Each side answers with its mean reward in the second half."""
    env, agent = gym.make("Bandit-v0"), rl.QLearning(alpha=rl.Visits())

    def with_numpy() -> np.ndarray:
        rng, values, rows = np.random.default_rng(0), env.unwrapped.model.reward, np.arange(runs)
        q, counts, curve = np.zeros((runs, 10)), np.zeros((runs, 10)), np.zeros(pulls)
        for t in range(pulls):
            arm = np.where(rng.random(runs) < 0.1, rng.integers(10, size=runs), q.argmax(axis=1))
            reward = values[arm] + rng.standard_normal(runs)
            counts[rows, arm] += 1
            q[rows, arm] += (reward - q[rows, arm]) / counts[rows, arm]
            curve[t] = reward.mean()
        return curve

    ours = Side(
        "gridrl",
        lambda: rl.study({"q": agent}, env, runs=runs, episodes=pulls)["q"].returns.mean(axis=0),
        lambda curve: (1, curve[pulls // 2 :].mean()),
    )
    peer = Side("NumPy over all runs at once", with_numpy, ours.read)
    race("`study`, one 10-armed bandit, 2,000 runs of 1,000 pulls", ours, [peer], 1, atol=0.03)


if __name__ == "__main__":
    race_playing()
    race_predict()
    race_loops()
    race_stepping()
    race_new_env_for_each_run()
    race_testbed()
