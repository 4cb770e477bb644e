"""Results do not depend on where runs take place, and a study leaves the user's code alone."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from gridrl_agents import NotCompiledWarning, QLearning, study
from gridrl_agents.studies import api


def test_a_study_leaves_the_users_classes_alone():
    prize = 1.0

    class Bandit(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, prize, True, False, {}

    step = Bandit.step
    with ThreadPoolExecutor(1) as threads:
        for executor in (None, None, threads, threads):
            prize += 4
            results = study(QLearning(), Bandit(), runs=2, episodes=2, workers=1, executor=executor).one()
            assert results.mean().estimate == prize and Bandit.step is step


def test_an_env_that_draws_from_numpys_global_generator_is_reproducible():
    env = gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda _: np.random.randn())  # noqa: NPY002
    first, second = (study(QLearning(), env, runs=2, episodes=2, workers=1).one().returns for _ in range(2))
    assert np.array_equal(first, second)


def test_a_function_that_draws_a_new_env_each_time_gives_each_run_its_own():
    def lake():
        return gym.make("FrozenLake-v1", desc=generate_random_map(5, seed=np.random.randint(10**6)))  # noqa: NPY002

    results = study(
        QLearning(), lake, runs=4, episodes=1, metrics={"best": lambda run: run.truth.optimal_value}
    )
    assert len(set(results.one().measure("best"))) > 1


def test_a_long_study_without_a_model_points_to_tabulate(monkeypatch):
    monkeypatch.setattr(api, "LONG_STEPS", 100)
    with pytest.warns(NotCompiledWarning, match="tabulate"):
        study(QLearning(), gym.make("Blackjack-v1"), runs=2, steps=50, workers=1)


SCRIPT = """
import gymnasium as gym, loky
import config
from gridrl_agents import Agent, study

class Mine(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, BONUS)

gym.register("Mine-v0", "config:Bandit")
with loky.ProcessPoolExecutor(1) as pool:
    for BONUS, config.PRIZE, executor in ((1, 2, pool), (3, 4, pool), (1, 2, pool), (3, 6, None)):
        results = study(Mine(alpha=1), lambda seed: gym.make("Mine-v0"), runs=2, episodes=2, keep="tables",
                        workers=2, executor=executor).one()
        print(results.q.max(), results.returns.mean())
"""
CONFIG = """
import gymnasium as gym
PRIZE = 0

class Bandit(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}
    def step(self, action): return 0, PRIZE, True, False, {}
"""


@pytest.mark.slow
def test_workers_get_the_users_ids_and_code_as_they_now_stand(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "config.py").write_text(CONFIG)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1.0 2.0\n3.0 4.0\n1.0 2.0\n3.0 6.0\n", "")


BUSY_MACHINE = """
import importlib, threading, time
import gymnasium as gym
from gridrl_agents import QLearning, study

semaphores = importlib.import_module("loky.backend.synchronize")

def unlink_slowly(name, unlink=semaphores.sem_unlink):
    unlink(name)
    time.sleep(0.1 * threading.current_thread().daemon)

def end_late(thread, run=threading.Thread.run):
    held = dict(vars(thread))
    run(thread)
    time.sleep(0.05 * thread.daemon)

semaphores.sem_unlink, threading.Thread.run = unlink_slowly, end_late
study(QLearning(), gym.make("Blackjack-v1"), runs=2, episodes=2, workers=2)
time.sleep(0.1)
"""


@pytest.mark.slow
def test_a_script_that_ends_with_a_study_exits_quietly_even_if_background_threads_lag():
    done = subprocess.run([sys.executable, "-c", BUSY_MACHINE], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


EARLY_CTRL_C = """
import os, signal, time
import gymnasium as gym, loky
from gridrl_agents import QLearning, study

def submit_and_interrupt(pool, *task, submit=loky.ProcessPoolExecutor.submit):
    future = submit(pool, *task)
    if len(task) > 1 and not sent:
        sent.append(signal.signal(signal.SIGINT, signal.SIG_IGN))
        for _ in range(30):  # all through the workers' start
            os.killpg(0, signal.SIGINT)
            time.sleep(0.01)
    return future

sent, loky.ProcessPoolExecutor.submit = [], submit_and_interrupt
print(study(QLearning(), gym.make("Blackjack-v1"), runs=2, episodes=2, workers=2).one().runs, len(sent))
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_workers_that_are_still_starting_leave_ctrl_c_to_the_study():
    command = [sys.executable, "-c", EARLY_CTRL_C]
    done = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
    assert (done.stdout, done.stderr) == ("2 1\n", "")
