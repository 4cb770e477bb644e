"""The mistakes that students make in a rule of their own: each is named, or does no harm."""

import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs  # noqa: F401
from gridrl_agents.compiler.sources import Sources

LEARN = "def learn(self, s, a, reward, next_s, terminated): "
END = "def end_episode(self, last_s, terminated): "


@pytest.fixture
def env():
    return gym.make("CliffWalk-v0")


def rule(*lines):
    cell = {"rl": rl, "np": np, "__name__": "__main__"}
    exec("\n ".join(["class Rule(rl.QLearning):", *lines]), cell)
    return cell["Rule"]


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        ([LEARN + "self.update(s, a, reward + self.q[next_s])"], "one number, the target"),
        ([LEARN + "self.update(s, self.max_q(s), reward)"], "whole numbers for the state and action"),
        (["def learn(self, s, a, r, next_s): pass"], r"must define learn\(self, s, a, reward, next_s, term"),
        (["def act(self, s): self.random_action(s)"], "act must return one action"),
        (["def act(self, s): return self.q[s]"], "act must return one action"),
        (["def end_epsiode(self, s, ended): pass"], r"nothing calls Rule.end_epsiode.*end_episode\("),
        (["def choose_action(self, s): return 0"], r"Did you mean act\(self, s\)"),
        (["n = np.zeros(48)", LEARN + "self.n[s] += 1"], r"declare it with table\("),
        ([END + "self.episodes += 1"], "changes self.episodes, which the training loop counts"),
        ([LEARN + "self.visits[s, a] += 1"], "changes self.visits"),
        ([LEARN + "self.visits[s][a] = 0"], "changes self.visits"),
        (["x = rl.table(-1)"], "a size must be"),
        (["x = rl.table(3, fill=None)"], "fill must be"),
        (["beta: int = rl.Linear(1, 0, over=9)"], "beta cannot follow a schedule"),
    ],
)
def test_a_mistake_is_named(env, lines, says):
    with pytest.raises((TypeError, ValueError, IndexError), match=says):
        rl.train(rule(*lines)(), env, episodes=1, debug=True)


def test_info_in_the_place_of_truncated_is_refused(env):
    with pytest.raises(TypeError, match="must be True or False"):
        rl.QLearning().start(env).learn(36, 0, -1, 24, False, {"prob": 1.0})


def test_what_only_resembles_a_mistake_is_allowed(env):
    cls = rule(
        "def choose_action(self, s): return self.t % 4",
        "def act(self, s): return self.choose_action(s)",
        LEARN + "self.q[self.visits[s, a] % 2, a] = self.visits[s, a]",
    )
    assert rl.train(cls(), env, steps=1, debug=True).q[1, 0] == 1


def test_a_rule_that_returns_its_target_is_told_that_nothing_changed(env):
    run = rl.train(rule(LEARN + "return reward + self.max_q(next_s)")(), env, episodes=2, debug=True)
    assert "No value ever changed" in rl.diagnose(run)[0]


def test_an_index_that_numba_would_not_check_is_left_to_python(env):
    with pytest.warns(rl.NotCompiledWarning, match="flat"), pytest.raises(IndexError):
        rl.train(rule(LEARN + "self.q.flat[10**9] = 1")(), env, steps=1)


def test_a_slow_rule_is_reported_once_and_not_for_each_run(env):
    agent = rule(LEARN + "self.q.tolist()")()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for seed in range(3):
            rl.train(agent, env, steps=1, seed=seed)
    assert [warning.category for warning in caught] == [rl.NotCompiledWarning]


def test_a_rule_acts_by_the_probabilities_that_it_defines(env):
    run = rl.train(rule("def probabilities(self, s): return np.eye(4)[3]")(), env, steps=20, debug=True)
    assert run.table("visits")[:, 3].sum() == 20


def test_each_run_has_its_own_dict(env, tmp_path):
    cls = rule(
        "seen = {}", "BONUS = [1]", LEARN + "self.seen[s, a] = self.seen.get((s, a), 0) + self.BONUS[0]"
    )
    first, second = (rl.train(cls(), env, steps=10, debug=True) for _ in range(2))
    longer = first.resume(env, steps=5, debug=True)
    assert [sum(run.table("seen").values()) for run in (first, second, longer)] == [10, 10, 15]
    first.save(tmp_path / "run.npz")
    with pytest.raises(ValueError, match=r"cannot be resumed.*Rule.seen"):
        rl.load(tmp_path / "run.npz", agent=cls).resume(env, steps=1, debug=True)


def test_a_helper_added_to_a_class_later_counts_as_its_code():
    cls, digests = rule(LEARN + "self.update(s, a, self.target())"), set()
    for helper in (None, lambda self: 1.0, lambda self: 2.0):
        if helper:
            cls.target = helper
        digests.add(Sources(cls).digest)
    assert len(digests) == 3


@pytest.mark.slow
def test_a_rule_in_a_file_with_the_name_of_a_standard_module(tmp_path):
    source = f"import gridrl_agents as rl\nclass Rule(rl.Agent):\n {LEARN}self.update(s, a, 7.0)"
    (tmp_path / "trace.py").write_text(source)
    script = (
        "import gymnasium as gym, gridrl_envs, gridrl_agents as rl, trace\n"
        "assert rl.train(trace.Rule(alpha=1), gym.make('CliffWalk-v0'), steps=1, compiled=True).q.max() == 7"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_a_bad_index_in_a_study_fails_its_own_run_only(env):
    cls = rule(
        "far: int = 0",
        "def learn(self, s, a, reward, next_s, terminated):",
        " if self.steps == 0 and a == 0: self.q[self.far, a] = 1.0",
        " rl.QLearning.learn(self, s, a, reward, next_s, terminated)",
    )
    sound = [rl.train(cls(), env, steps=1, seed=seed).table("visits")[:, 0].sum() == 0 for seed in range(20)]
    expected = rl.study(rl.QLearning(), env, runs=20, episodes=3)["QLearning"].returns
    assert 0 < sum(sound) < 20
    for far in (48, -49, 2**62, -(2**62)):
        with pytest.warns(UserWarning, match="runs failed.*index outside"):
            result = rl.study(cls(far=far), env, runs=20, episodes=3)["Rule"]
        assert list(result.status) == ["ok" if is_sound else "failed" for is_sound in sound]
        np.testing.assert_array_equal(result.returns[sound], expected[sound])
