"""The state that a Store keeps for a class."""

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs  # noqa: F401
from gridrl_agents import ACTIONS, STATES, table
from gridrl_agents.compiler import Store


class Tables:
    n_states, n_actions, start = 3, 2, 0.0
    plain = table(STATES, ACTIONS, fill="start")
    double = table(STATES, 2, ACTIONS, fill="start")
    turned = table(4, ACTIONS, STATES, fill="start")


def test_an_array_fills_a_table_by_state_and_action():
    start = np.arange(6.0).reshape(3, 2)
    store = Store(Tables(), 2, start=start)
    assert (store["plain"] == start).all()
    assert (store["double"][:, :, 0] == start).all() and (store["double"][:, :, 1] == start).all()
    assert (store["turned"] == start.T).all()


@pytest.mark.parametrize("shape", [(2,), (2, 3), (1, 2)])
def test_a_fill_of_another_shape_is_refused(shape):
    with pytest.raises(ValueError, match=rf"start has the shape \({shape[0]},.*needs the shape \(3, 2\)"):
        Store(Tables(), 1, start=np.ones(shape))


@pytest.mark.slow
def test_a_setting_can_be_an_array(rule, tmp_path):
    text = """
    weights: np.ndarray = np.ones(4)
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, self.weights[a])
    """
    cls, env = rule(text), gym.make("CliffWalk-v0")
    assert rl.train(cls(alpha=1), env, steps=1, compiled=True).q.max() == 1
    rl.train(cls(alpha=1, weights=[5.0] * 4), env, steps=1, compiled=True).save(tmp_path / "run.npz")
    run = rl.load(tmp_path / "run.npz", agent=cls)
    assert run.q.max() == 5 and run.agent == cls(alpha=1, weights=np.full(4, 5.0))
