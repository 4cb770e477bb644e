"""A user's rule, env and learner may use what is new in Python, whose bytecode differs by version."""

import builtins
import inspect
import itertools
import sys
import types
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs

if TYPE_CHECKING:
    from gymnasium import Env as OnlyForTypes

type Rate = float
type Maybe[T] = T | None
type Unreachable = float | OnlyForTypes

FROZEN = [types.MappingProxyType, *filter(None, [getattr(builtins, "frozendict", None)])]


def cliff():
    return gym.make("CliffWalk-v0")


class Comprehensive(rl.QLearning):
    def learn(self, s, a, reward, next_s, terminated):
        row, n = self.q[next_s], self.n_actions
        pairs = sum(row[i] * j for i in range(n) for j in range(i) if j != 1)
        low, high = (row[i] for i in range(2))
        flags = any(x > -1 for x in row) + 2.0 * all(x < 0 for x in row)
        listed = list(x + reward for x in row)  # noqa: C400
        extra = pairs + low - high + flags + listed[1] + sorted(-x for x in row)[0] + max(x for x in row)
        super().learn(s, a, reward + extra / 100, next_s, terminated)


class OnlySuper(rl.QLearning):
    def learn(self, s, a, reward, next_s, terminated):
        super().learn(s, a, reward + sum(x for x in [1, 2, 3]), next_s, terminated)


@pytest.mark.parametrize("rule", [Comprehensive, OnlySuper])
def test_generators_and_super_compile_to_what_python_gives(rule):
    fast = rl.train(rule(), cliff(), steps=300, seed=1, compiled=True)
    plain = rl.train(rule(), cliff(), steps=300, seed=1, debug=True)
    np.testing.assert_allclose(fast.q, plain.q, rtol=1e-12)
    assert not np.allclose(fast.q, rl.train(rl.QLearning(), cliff(), steps=300, seed=1).q)


def test_a_setting_is_checked_through_a_type_alias():
    class Mine(rl.QLearning):
        kappa: Rate = 0.5
        cap: Maybe[Rate] = None
        other: Unreachable = 0.5

    assert type(Mine(kappa=1).kappa) is float
    assert type(Mine(cap=2).cap) is float
    with pytest.raises(TypeError, match="kappa"):
        Mine(kappa="high")


def test_annotations_may_name_what_is_imported_only_for_type_checking():
    class Mine(rl.QLearning):
        note: OnlyForTypes | None = None

        def learn(self, s: OnlyForTypes, a, reward, next_s, terminated):
            self.update(s, a, reward + (0.0 if terminated else self.gamma * self.max_q(next_s)))

    class Upwards:
        def __init__(self, env: OnlyForTypes): ...
        def learn(self, observation: OnlyForTypes, *rest): ...
        def act(self, observation: OnlyForTypes):
            return 0

    def make(seed: int) -> OnlyForTypes:
        return cliff()

    def outcomes(state: OnlyForTypes, action):
        yield 1.0, 0, 3.0, True

    ours = rl.train(rl.QLearning(), cliff(), steps=50, seed=0, debug=True)
    np.testing.assert_array_equal(rl.train(Mine(), cliff(), steps=50, seed=0, debug=True).q, ours.q)
    assert rl.study({"up": Upwards}, make, runs=2, steps=5, workers=1)["up"].mean("total_reward")[0] == -5
    assert rl.solve(gridrl_envs.Model.from_dynamics(outcomes, start=0, actions=[0], gamma=1)).start_value == 3


@pytest.mark.parametrize(
    "name",
    ["gridrl_envs", "gridrl_agents", "gridrl_agents.views", "gridrl_agents.studies", "gridrl_agents.figures"],
)
def test_tools_can_read_every_public_signature(name):
    package = __import__(name, fromlist=["__all__"])
    things = [getattr(package, each) for each in package.__all__]
    classes = [thing for thing in things if inspect.isclass(thing)]
    methods = [
        m for cls in classes for key, m in inspect.getmembers(cls) if key[0] != "_" or key == "__init__"
    ]
    unreadable = []
    for function in filter(inspect.isfunction, things + methods):
        try:
            inspect.signature(function)
        except NameError:
            unreadable.append(f"{function.__module__}.{function.__qualname__}")
    assert things
    assert not unreadable, "their files need `from __future__ import annotations`"


LAZY = """
import gymnasium as gym
import gridrl_agents as rl
lazy import numpy as np
lazy from {helpers} import doubled, memory

class Rule(rl.QLearning):
    def learn(self, s, a, reward, next_s, terminated):
        super().learn(s, a, doubled(np.sign(reward)), next_s, terminated)

class Doubling(gym.RewardWrapper):
    def reward(self, reward):
        return doubled(reward)

class Remembering(gym.RewardWrapper):
    def reward(self, reward):
        memory.append(reward)
        return reward - (len(memory) > 3)
"""


@pytest.fixture
def lazily(tmp_path, monkeypatch):
    """A script whose imports have not yet been carried out."""
    if sys.version_info < (3, 15):
        pytest.skip("lazy imports are new in Python 3.15")
    helpers = f"helpers_of_{tmp_path.name}"
    (tmp_path / f"{helpers}.py").write_text("memory = []\ndef doubled(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    exec(LAZY.format(helpers=helpers), script := {"__name__": "__main__"})
    assert helpers not in sys.modules
    return script


def test_a_rule_with_lazy_imports_compiles(lazily):
    run = rl.train(lazily["Rule"](alpha=0.5), cliff(), steps=1, seed=0, compiled=True)
    assert run.q.sum() == -1


def test_an_env_with_lazy_imports_is_copied_for_a_study(lazily):
    double = eval("lambda reward: doubled(reward)", lazily)
    env = gym.wrappers.TransformReward(gym.make("RandomWalk-v0"), double)
    returns = [
        rl.study(rl.TD0(), each, runs=2, episodes=20, workers=1)["TD0"].measure("mean_return")
        for each in (env, gym.wrappers.TransformReward(gym.make("RandomWalk-v0"), float))
    ]
    assert returns[1].all() and np.array_equal(returns[0], 2 * returns[1])


def test_hidden_state_behind_a_lazy_import_is_found(lazily):
    with pytest.raises(gridrl_envs.NoModelError, match="hidden state"):
        gridrl_envs.tabulate(lazily["Remembering"](gym.make("RandomWalk-v0")))
    assert eval("memory", lazily) == []


class Logging(gym.RewardWrapper):
    def __init__(self, kept):
        super().__init__(gym.make("RandomWalk-v0"))
        self.kept = kept

    def reward(self, reward):
        self.kept["rewards"].append(reward)
        return reward


@pytest.mark.parametrize("frozen", FROZEN)
def test_tabulating_puts_back_what_a_frozen_mapping_holds(frozen):
    env = Logging(frozen({"rewards": [7]}))
    gridrl_envs.tabulate(env)
    assert env.kept["rewards"] == [7]


def test_an_iterator_that_cannot_be_copied_is_named():
    with pytest.raises(gridrl_envs.NoModelError, match=r"kept is an iterator \(cycle\).*a list and an index"):
        gridrl_envs.tabulate(Logging(itertools.cycle([1, 2])))
