"""A rule that does not compile is told every reason at once, by line, and still runs."""

import re

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs  # noqa: F401

TEXT = """
seen = {}
steps_taken = []
def helper(self, s):
    return np.tile(self.q[s], 2)
def learn(self, s, a, reward, next_s, terminated):
    self.seen[s] = self.helper(s)
    self.steps_taken.append(s)
    LOG.append(s)
    label = "end" if terminated else 0
    bool(label)
    if self.temperature is not None:
        np.tile("never compiled")
    super().learn(s, a, reward, next_s, terminated)
def end_episode(self, last_s, terminated):
    self.q[last_s / 1]
    self.q[last_s].tolist()
"""
EXPECTED = {
    "np.tile(": "np.tile runs only in Python; use broadcasting",
    "self.seen[s]": "self.seen is a dict; declare it as a table",
    "self.steps_taken.": "self.steps_taken is a list; declare it as a buffer",
    "LOG.append": "LOG is a list",
    "self.q[last_s / 1]": "cannot be indexed by a float",
    "label =": "can be an int or text",
    "tolist": "a 1-D array of floats has no .tolist",
}


def test_every_obstacle_is_named_by_its_line(rule):
    env = gym.make("CliffWalk-v0")
    with pytest.warns(rl.NotCompiledWarning) as caught:
        run = rl.train(rule(TEXT, LOG=[])(), env, steps=5)
    said = dict(re.findall(r"line (\d+): (.*)", str(caught[0].message)))
    for code, reason in EXPECTED.items():
        number = next(i for i, line in enumerate(TEXT.split("\n"), 1) if code in line)
        assert reason in said.pop(str(number))
    assert not said
    np.testing.assert_array_equal(run.q, rl.train(rl.QLearning(), env, steps=5, debug=True).q)
