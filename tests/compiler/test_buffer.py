"""`buffer` against a deque, in Python and compiled, and through a file."""

import random
from collections import deque

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs  # noqa: F401
from gridrl_agents.compiler import Store, compiled, interpreted

OPERATIONS = """
size: int = 100
rows = rl.buffer(int, float, bool, size="size")
plain = rl.buffer(float)
seen = rl.variable(0.0)
def learn(self, operation, n):
    if operation < 5:
        self.rows.append((n, n / 2, n % 3 == 0))
        self.plain.append(n)
    elif operation == 5 and self.rows:
        self.seen += self.rows.popleft()[1] + self.rows[-1][0] if len(self.rows) > 1 else self.rows.pop()[2]
    elif operation == 6 and len(self.rows):
        self.rows[n % len(self.rows)] = (-n, 1, True)
    elif operation == 7:
        for k, (whole, real, flag) in enumerate(reversed(self.rows)):
            self.seen += k * whole + real * flag
        self.seen += sum(self.plain) + sum(row[0] for row in self.rows)
        if self.rows:
            wholes, reals, _ = zip(*self.rows)
            self.seen += max(wholes) + np.mean(reals) + np.array(self.rows)[:, 2].sum()
    elif operation == 8:
        self.rows.clear()
    elif operation == 9:
        self.rows.append((n / 2, 0, 0))
    elif operation == 10:
        self.seen = self.rows[n][0]
"""


def operate(agent, operation: int, n: int):
    agent.learn(operation, n)


@pytest.mark.parametrize("way", [pytest.param(compiled, marks=pytest.mark.slow), interpreted])
def test_a_buffer_behaves_as_a_deque(rule, way):
    cls, draw = rule(OPERATIONS), random.Random(0)
    for size in (1, 100, 10**9):
        store = Store(cls(size=size), 1, n_states=1, n_actions=1, gamma=1.0)
        program, truth = way(operate, store), type("Truth", (), {"learn": cls.learn, "seen": 0.0})()
        truth.rows, truth.plain = deque(maxlen=size), []
        for n in range(700):
            operation = 8 if n == 400 else draw.randrange(8)
            program(operation, n)
            truth.learn(operation, n)
        assert store.dump(0)["rows"].tolist() == [list(row) for row in truth.rows]
        assert store["seen"].item() == truth.seen
    with pytest.raises(TypeError, match="does not fit its column"):
        program(9, 1)
    with pytest.raises(IndexError):
        program(10, len(truth.rows))


class Replay(rl.QLearning):
    size: int = 50
    memory = rl.buffer(int, int, float, int, bool, size="size")

    def learn(self, s, a, reward, next_s, terminated):
        self.memory.append((s, a, reward, next_s, terminated))
        s, a, reward, next_s, terminated = self.memory[self.rng.integers(len(self.memory))]
        super().learn(s, a, reward, next_s, terminated)


def test_a_buffer_is_saved_and_resumed_exactly(tmp_path):
    env = gym.make("CliffWalk-v0", slip=0.1)
    whole = rl.train(Replay(), env, steps=200, compiled=True)
    rl.train(Replay(), env, steps=77).save(tmp_path / "run.npz")
    resumed = rl.load(tmp_path / "run.npz").resume(steps=123)
    assert whole.table("memory").shape == (50, 5)
    np.testing.assert_array_equal(resumed.table("memory"), whole.table("memory"))
    np.testing.assert_array_equal(resumed.q, whole.q)
    shorter = rl.train(Replay(size=10), env, steps=1, resume=whole)
    np.testing.assert_array_equal(shorter.table("memory")[:-1], whole.table("memory")[-9:])


@pytest.mark.slow
def test_each_run_of_a_study_has_its_own_buffer():
    env = gym.make("CliffWalk-v0")
    results = rl.study(Replay(), env, runs=3, episodes=20)["Replay"]
    for run, seed in enumerate(results.seeds):
        np.testing.assert_array_equal(
            results.returns[run], rl.train(Replay(), env, episodes=20, seed=int(seed)).returns
        )


@pytest.mark.parametrize("columns", [(), (str,), (100,), (int, "x")])
def test_a_bad_declaration_is_refused(columns):
    with pytest.raises(TypeError, match="int, float or bool"):
        rl.buffer(*columns)
