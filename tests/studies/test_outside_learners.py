"""Foreign envs and learners that are not ours."""

import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest

from gridrl_agents import QLearning, policy_value, study, train

Q = QLearning(alpha=0.5)


class Plain:
    """Q-learning as a student writes it, on NumPy's global generator."""

    def __init__(self, n_states, n_actions, alpha=0.5):
        self.q, self.alpha = np.zeros((n_states, n_actions)), alpha

    def act(self, s):
        if np.random.random() < 0.2:  # noqa: NPY002
            return np.random.randint(self.q.shape[1])  # noqa: NPY002
        return self.q[s].argmax()

    def learn(self, s, a, reward, next_s, terminated):
        self.q[s, a] += self.alpha * (reward + (not terminated) * self.q[next_s].max() - self.q[s, a])


class Dice:
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def act(self, observation, info):
        return int(self.generator.integers(4))

    def learn(self, *transition):
        pass


class OwnLoop:
    """Has the methods of a Stable-Baselines3 model, and overshoots its budget as PPO does."""

    def __init__(self, env, seed):
        self.env, self.inner = env, Q.start(env, seed)

    def learn(self, total_timesteps):
        observation, info = self.env.reset(seed=123)
        for _ in range(total_timesteps + 50):
            action = self.inner.act(observation, info)
            outcome = self.env.step(action)
            self.inner.learn(observation, action, outcome[1], outcome[0], *outcome[2:])
            observation, info = self.env.reset() if outcome[2] or outcome[3] else (outcome[0], outcome[4])

    def predict(self, observation, deterministic=False):
        return self.inner.q[observation].argmax(), None


def small():
    return gym.make("GridWorld-v0", layout=["...", "S#G"], slip=0.1)


def test_learners_that_wrap_ours_get_the_very_same_results():
    agents = {"ours": Q, "stepwise": lambda env, seed: Q.start(env, seed), "own loop": OwnLoop}
    result = study(agents, small(), runs=3, steps=400, checkpoints=90, metrics=["greedy_value"], workers=1)
    ours = result["ours"]
    for theirs in (result["stepwise"], result["own loop"]):
        assert np.array_equal(theirs.returns, ours.returns, equal_nan=True)
        for name in ("total_reward", "episodes", "greedy_value"):
            np.testing.assert_allclose(theirs.metric(name), ours.metric(name))
        assert theirs.measure("steps").tolist() == [400] * 3


class Rollouts:
    """Learns, as PPO does, only when a rollout is full. Its one lesson is to go right."""

    def __init__(self, env, seed):
        self.env, self.action = env, 0

    def learn(self, total_timesteps):
        self.env.reset()
        for _ in range(256):
            if any(self.env.step(0)[2:4]):
                self.env.reset()
        self.action = 1

    def predict(self, observation, deterministic=False):
        return self.action, None


def test_a_model_finishes_its_rollout_but_earns_nothing_past_the_budget():
    env = gym.make("GridWorld-v0", layout=["S.G"], max_episode_steps=30)
    results = study(Rollouts, env, runs=1, steps=100, workers=1).one()
    found = [results.measure(name)[0] for name in ("steps", "episodes", "total_reward", "optimal")]
    assert found == [100, 3, -100, True]


def test_a_plain_class_is_seeded_and_scored_by_its_greedy_policy():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    options = {"runs": 4, "episodes": 60, "workers": 1, "keep": "tables", "grid": {"alpha": [0.25]}}
    results = study(Plain, small(), **options)["Plain alpha=0.25"]
    watched = study(Plain, small(), metrics=["optimal_share"], checkpoints=20, **options).one()
    assert np.array_equal(results.returns, watched.returns)
    assert len({row.tobytes() for row in results.returns}) == 4
    assert np.array_equal(results.policy, results.q.argmax(axis=-1))
    assert np.isfinite(results.measure("greedy_value")).all()
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_copies_of_one_learner_explore_differently():
    results = study(Dice(), gym.make("CliffWalk-v0"), runs=3, episodes=10, workers=1).one()
    assert len({row.tobytes() for row in results.lengths}) == 3


def test_a_foreign_env_is_stepped_as_train_steps_it():
    results = study(Q, gym.make("Blackjack-v1"), runs=3, episodes=50, workers=1).one()
    assert np.array_equal(results.returns[2], train(Q, gym.make("Blackjack-v1"), episodes=50, seed=2).returns)
    assert "greedy_value" not in results.measures


def test_an_env_that_cannot_be_copied_must_be_made_by_a_function():
    def locked(seed):
        env = gym.wrappers.TransformReward(small(), float)
        env.lock = threading.Lock()
        return env

    with pytest.raises(TypeError, match="Pass a function"):
        study(Q, locked(0), runs=2, episodes=2, workers=1)
    assert study(Q, locked, runs=2, episodes=2, workers=1).one().ok.all()


@pytest.mark.parametrize(
    ("learner", "error", "words"),
    [
        (OwnLoop, ValueError, "steps="),
        (lambda env, seed: 3, TypeError, "needs act and learn"),
        (lambda env, seed: OwnLoop(env, seed).learn(5), TypeError, "without stepping"),
        (lambda env, seed: Plain(1, 4), RuntimeError, "(?s)every run failed.*IndexError"),
    ],
)
def test_mistakes_in_a_learner_are_named(learner, error, words):
    with pytest.raises(error, match=words):
        study({"mine": learner}, small(), runs=2, episodes=2, workers=1)


SCRIPT = """
import os, random
import gymnasium as gym, numpy as np
from gridrl_agents import Agent, study

class Mine(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, reward if terminated else reward + self.max_q(next_s))

class Wanderer:
    def act(self, observation): return random.randrange(2)
    def learn(self, *transition): pass

here, apart = (
    study([Mine(), Wanderer], gym.make("Blackjack-v1"), runs=6, episodes=40, workers=workers,
          metrics={"process": lambda run: os.getpid()})
    for workers in (1, 2)
)
for name in here:
    assert np.array_equal(here[name].returns, apart[name].returns)
    assert os.getpid() not in apart[name].measure("process")
print("equal")
"""


@pytest.mark.slow
def test_processes_work_from_a_script_with_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("equal\n", "")


def test_a_learner_that_ignores_the_masks_is_still_scored():
    env = gym.make(next(name for name in gym.registry if name.startswith("Taxi")))
    results = study(Plain, env, runs=1, episodes=3, workers=1, keep="tables").one()
    values = policy_value(env, results.policy[0], masks=False)
    assert results.measure("greedy_value")[0] == pytest.approx(env.unwrapped.initial_state_distrib @ values)
