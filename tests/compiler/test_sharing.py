"""Rules share compiled parts only where those parts are the same."""

import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from numba.core.event import install_recorder

from gridrl_agents import ACTIONS, ALGORITHMS, Agent, Linear, QLearning, Sarsa, table, train
from gridrl_agents.compiler.sources import Sources


def rule(bonus):
    class Mine(QLearning):
        def learn(self, s, a, reward, next_s, terminated):
            self.update(s, a, reward + bonus + self.max_q(next_s))

    return Mine


def assert_as_in_python(agent, env):
    compiled, plain = (train(agent, env, steps=300, debug=debug) for debug in (False, True))
    assert compiled.compiled and np.array_equal(compiled.q, plain.q)


@pytest.mark.slow
def test_an_edit_to_learn_compiles_only_what_calls_it():
    env, bonuses = gym.make("CliffWalk-v0"), np.random.default_rng().random(2).tolist()  # not yet on disk
    assert_as_in_python(rule(bonuses[0])(), env)
    with install_recorder("numba:compile") as recorder:
        assert_as_in_python(rule(bonuses[1])(), env)
    names = {event.data["dispatcher"].py_func.__name__ for _, event in recorder.buffer}
    assert "learn" in names and not names & {"act", "best_action", "update", "max_q", "step"}


@pytest.mark.slow
def test_rules_with_the_same_fields_keep_their_own_hooks_and_schedules():
    Plain, falling = rule(np.random.default_rng().random()), Linear(0.9, 0.1, over=100, unit="steps")

    class Steps(Plain):
        def step_size(self, s, a):
            return 0.5 / (1 + a)

    class Values(Plain):
        def action_values(self, s):
            return self.q[s] + np.arange(self.n_actions)

    scheduled = Plain(alpha=falling), Plain(epsilon=falling), Plain(epsilon=falling, alpha=falling)
    for agent in (Plain(), Steps(), Values(), *scheduled, Plain(temperature=1.0)):
        assert_as_in_python(agent, gym.make("CliffWalk-v0"))
    for actions in (["up", "right", "down"], ["up", "right", "down", "left", "stay"]):
        assert_as_in_python(Plain(), gym.make("CliffWalk-v0", actions=actions))


@pytest.mark.slow
def test_a_rule_that_borrows_another_of_our_methods_is_compiled_again():
    def borrowing(method):
        class Mine(Agent):
            future = method

            def learn(self, s, a, reward, next_s, terminated):
                self.update(s, a, reward + self.future(next_s))

        return Mine()

    def learning_as(method):
        return type("Mine", (Agent,), {"learn": method})()

    agents = (
        *map(borrowing, (Agent.max_q, Agent.expected_q)),
        *map(learning_as, (QLearning.learn, Sarsa.learn)),
    )
    for agent in agents:
        assert_as_in_python(agent, gym.make("CliffWalk-v0"))


def test_no_built_in_algorithm_is_taken_for_a_users_rule():
    assert [name for name, cls in ALGORITHMS.items() if Sources(cls).digest] == []


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, ACTIONS])
def test_a_table_that_a_setting_leaves_out_cannot_be_indexed(size):
    class Mine(QLearning):
        track: bool = False
        totals = table(size, when="track")

        def learn(self, s, a, reward, next_s, terminated):
            self.totals[0] += reward

    env = gym.make("CliffWalk-v0")
    assert train(Mine(track=True), env, steps=1).table("totals")[0] < 0
    with pytest.raises(IndexError):
        train(Mine(), env, steps=1)


IN_A_NEW_PROCESS = """
import sys, gymnasium as gym, numpy as np, gridrl_envs, gridrl_agents as rl
from numba.core.event import install_recorder

class Mine(rl.QLearning):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, reward + BONUS + self.max_q(next_s))

class Reducing(rl.Agent):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, reward + BONUS + 0.1 * REDUCE(self.q[next_s]))

exec(sys.argv[1])
with install_recorder("numba:compile") as recorder:
    run = rl.train(agent, env, steps=300, compiled=True)
assert (run.q == rl.train(agent, env, steps=300, debug=True).q).all()
print(*{event.data["dispatcher"].py_func.__name__ for _, event in recorder.buffer})
"""


@pytest.mark.slow
def test_a_new_process_links_the_parts_on_disk_that_are_the_same(tmp_path):
    def compiled_for(bonus, agent="Mine()", env="slip=0"):
        given = f"BONUS, agent, env = {bonus}, {agent}, gym.make('CliffWalk-v0', {env})"
        command, variables = (
            [sys.executable, "-c", IN_A_NEW_PROCESS, given],
            {"NUMBA_CACHE_DIR": str(tmp_path)},
        )
        return set(subprocess.check_output(command, env=os.environ | variables, text=True).split())

    shared = {"act", "update", "max_q", "step"}
    assert compiled_for(1.0) >= {"learn", *shared}
    assert compiled_for(2.0) & {"learn", *shared} == {"learn"}
    assert compiled_for(2.0, env="slip=0.1") & shared == {"step"}
    assert "act" in compiled_for(2.0, "Mine(temperature=1.0)")
    assert "act" in compiled_for(2.0, env="actions=['up', 'right', 'down']")
    assert "update" in compiled_for(2.0, "rl.Sarsa()")  # with no bounds checks
    for entry in tmp_path.rglob("*.nbc"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert compiled_for(3.0) >= shared


@pytest.mark.slow
def test_numpys_functions_are_kept_on_disk_and_not_taken_for_one_another(tmp_path):
    def compiled_for(bonus, reduce):
        given = f"BONUS, REDUCE, agent, env = {bonus}, np.{reduce}, Reducing(), gym.make('CliffWalk-v0')"
        command = [sys.executable, "-c", IN_A_NEW_PROCESS, given]
        printed = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
        return set(printed.decode().split())

    for reduce in ("max", "min", "sum", "mean"):
        assert "<lambda>" in compiled_for(1.0, reduce)
    for reduce in ("min", "mean"):
        assert "<lambda>" not in compiled_for(2.0, reduce)
