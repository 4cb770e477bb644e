"""Rules that a user writes: compiled as typed, never stale, and safe when they are wrong."""

import math
import os
import random
import subprocess
import sys
import textwrap
from fractions import Fraction
from functools import cached_property

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs  # noqa: F401
from gridrl_agents import ACTIONS, STATES, Agent, table, variable

WEIGHTS = np.array([0.25, 0.25, 0.25, 0.25])


@pytest.fixture
def env():
    return gym.make("CliffWalk-v0")


class Cautious(Agent):
    kappa: float = 0.1

    def learn(self, s, a, reward, next_s, terminated):
        future = (1 - self.kappa) * self.q[next_s].max() + self.kappa * self.q[next_s].min()
        target = reward if terminated else reward + self.gamma * future
        self.update(s, a, target)


def test_a_users_rule_compiles_and_saves(env, tmp_path):
    run = rl.train(Cautious(kappa=0), env, episodes=200)
    assert run.compiled
    np.testing.assert_array_equal(run.q, rl.train(rl.QLearning(), env, episodes=200).q)
    run.save(tmp_path / "run.npz")
    assert rl.load(tmp_path / "run.npz").agent == Cautious(kappa=0)
    assert not np.array_equal(rl.train(Cautious(), env, episodes=200).q, run.q)


def squash(x, scale=2.0):
    return scale * math.tanh(x / scale)


class Limits:
    FLOOR = -500.0


class Everything(rl.QLearning):
    """All that a student might type."""

    epsilon = 0.3
    mode: str = "soft"
    cap: float | None = None
    decay = 0.5

    z = table(STATES, ACTIONS)
    surprise = variable(0.0)

    @property
    def spread(self):
        return self.z.sum()

    @cached_property
    def slow(self):
        return float(Fraction(1, 8))

    @staticmethod
    def half(x):
        return x / 2

    def blend(self, s, weight=0.5):
        return weight * np.max(self.q[s]) + (1 - weight) * (self.q[s] * WEIGHTS).sum()

    def act(self, s):
        if self.random() < self.epsilon:
            return self.randint(self.n_actions)
        return np.argmax(self.q[s])

    def learn(self, s, a, reward, next_s, terminated):
        self.z *= self.decay
        self.z[s, a] += 1
        self.q[s] *= 1.0
        self.surprise += self.half(self.slow * self.spread) + self.visits[s, a]
        if self.cap is not None:
            reward = min(reward, self.cap)
        if self.mode == "soft":
            reward = squash(reward)
        self.update(
            s, a, max(Limits.FLOOR, reward) if terminated else reward + self.blend(next_s, weight=0.75)
        )
        rl.QLearning.learn(self, s, a, reward + 0 * sum([self.q[s, b] for b in range(2)]), next_s, terminated)

    def plot(self):
        return np.random.default_rng().random()  # not part of the rule


@pytest.mark.slow
def test_what_a_student_would_type_compiles(env):
    fast, slow = (rl.train(Everything(), env, steps=500, debug=debug) for debug in (False, True))
    assert (fast.compiled, slow.compiled, fast.agent.epsilon) == (True, False, 0.3)
    np.testing.assert_allclose(fast.q, slow.q)
    assert fast.table("surprise") == pytest.approx(slow.table("surprise"))


SEEN = []


class Logging(rl.QLearning):
    def learn(self, s, a, reward, next_s, terminated):
        SEEN.append(s)
        super().learn(s, a, reward, next_s, terminated)


class Exact(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, float(Fraction(reward)) + (0 if terminated else self.max_q(next_s)))


@pytest.mark.parametrize(("cls", "why"), [(Logging, "SEEN is a list"), (Exact, "Fraction")])
def test_a_rule_that_cannot_compile_still_runs(env, cls, why):
    with pytest.warns(rl.NotCompiledWarning) as caught:
        run = rl.train(cls(), env, episodes=10)
    (line,) = [str(warning.message) for warning in caught]
    assert why in line and "test_own_rules.py, line" in line
    assert not run.compiled
    np.testing.assert_array_equal(run.q, rl.train(rl.QLearning(), env, episodes=10).q)


GENERATOR = np.random.default_rng(0)


def noise():
    return np.random.normal()  # noqa: NPY002


@pytest.mark.parametrize(
    "draw",
    [lambda: np.random.rand(), lambda: random.random(), lambda: GENERATOR.random(), lambda: noise()],  # noqa: NPY002
)
@pytest.mark.parametrize("debug", [False, True])
def test_random_numbers_that_escape_the_seed_are_refused(env, draw, debug):
    class Noisy(Agent):
        def learn(self, s, a, reward, next_s, terminated):
            self.update(s, a, draw())

    with pytest.raises(ValueError, match=r"seed does not control.*self.random\(\)"):
        rl.train(Noisy(), env, episodes=1, debug=debug)


class Faulty(Agent):
    fault: int = 0

    def act(self, s):
        return {1: 4, 2: -1}[self.fault] if self.fault in (1, 2) else 0

    def learn(self, s, a, reward, next_s, terminated):
        if self.fault == 3:
            self.q[s + 48, a] = 1
        if self.fault == 4:
            self.update(s, 4, 0.0)
        if self.fault == 5:
            self.update(s, a, 1 + 20 * self.q[s, a])
        if self.fault == 6:
            self.update(s, a, math.nan)


@pytest.mark.parametrize(
    ("fault", "error", "says"),
    [
        (1, ValueError, "act returned"),
        (2, ValueError, "act returned"),
        (3, IndexError, "Faulty used an index outside"),
        (4, IndexError, "outside"),
        (5, rl.DivergenceError, "Faulty diverged.*state 0"),
        (6, rl.DivergenceError, "nan"),
    ],
)
def test_a_faulty_rule_gets_an_error(env, fault, error, says):
    with pytest.raises(error, match=says):
        rl.train(Faulty(fault=fault), env, steps=10**12, compiled=True)


def test_a_mistake_is_shown_at_its_own_line(env):
    class Typo(Agent):
        def learn(self, s, a, reward, next_s, terminated):
            self.update(s, a, reward + self.gama * self.max_q(next_s))

    with pytest.warns(rl.NotCompiledWarning, match="self.gama"), pytest.raises(AttributeError) as caught:
        rl.train(Typo(), env, episodes=1)
    assert "self.gama" in str(caught.traceback[-1].statement)


def test_what_a_run_remembers_must_be_declared(env):
    class Forgetful(Agent):
        def learn(self, s, a, reward, next_s, terminated):
            self.last = s

    with pytest.raises(AttributeError, match=r"last = variable"):
        rl.train(Forgetful(), env, episodes=1, debug=True)
    with pytest.raises(TypeError, match="must not define __init__"):
        type("Stateful", (Agent,), {"__init__": lambda self: None})
    with pytest.raises(TypeError, match="must define learn"):
        rl.train(type("Empty", (Agent,), {})(), env, episodes=1)
    with pytest.raises(TypeError, match=r"steps.*another name"):
        type("Clash", (Agent,), {"steps": 3, "__annotations__": {"steps": int}})


def test_an_edit_in_a_notebook_takes_effect(env):
    cell = {"Agent": Agent, "__name__": "__main__", "BONUS": 1.0}
    exec("class Rule(Agent):\n def learn(self, s, a, r, n, t): self.update(s, a, BONUS)", cell)
    for cell["BONUS"] in (1.0, 2.0):
        run = rl.train(cell["Rule"](alpha=1), env, steps=1)
        assert run.compiled and run.q.max() == cell["BONUS"]


RULE = """
import gymnasium as gym, gridrl_envs, gridrl_agents as rl
import helpers, numba

class Rule(rl.Agent):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, helpers.target() + {own})

with numba.core.event.install_recorder("numba:compile") as compilations:
    run = rl.train(Rule(alpha=1), gym.make("CliffWalk-v0"), steps=1, compiled=True)
print(len(compilations.buffer), run.q.max())
"""


@pytest.mark.slow
def test_edits_take_effect_across_processes_and_the_cache_is_used(tmp_path):
    def start(own=1, factor=1, constant=100):
        (tmp_path / "rule.py").write_text(textwrap.dedent(RULE).format(own=own))
        (tmp_path / "helpers.py").write_text(f"from constants import C\ndef target(): return {factor} * C\n")
        (tmp_path / "constants.py").write_text(f"C = {constant}\n")
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "rule.py"]
        return subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True)

    def result(process):
        output = process.communicate()[0]
        return float(output.split()[-1]), output.split()[-2] == "0"

    first = start()
    second = subprocess.Popen(first.args, cwd=tmp_path, stdout=subprocess.PIPE, text=True,
                              env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")})  # fmt: skip
    assert (result(first)[0], result(second)[0]) == (101, 101)  # two processes share the cold cache
    assert result(start()) == (101, True)
    assert result(start(own=2)) == (102, False)
    assert result(start(factor=2)) == (201, False)
    assert result(start(constant=500)) == (501, False)
