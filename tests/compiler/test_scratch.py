"""Small arrays lie in slots that are used again, which must never show."""

import gc

import gymnasium as gym
import numpy as np
import pytest

import gridrl_envs  # noqa: F401
from gridrl_agents import Agent, study, train


class Hoarder(Agent):
    def scaled(self, s, factor):
        return self.q[s] * factor + 1

    def learn(self, s, a, reward, next_s, terminated):
        kept = [self.scaled(s, k) for k in range(3)]  # all from one place, and all alive
        previous = self.scaled(next_s, 0.5)
        for _ in range(2):
            current = previous[::-1] + kept[1]
            previous = current - previous
        long = np.arange(60 + self.t % 10) * 0.5  # sometimes too long for a slot
        self.update(s, a, reward + 0.01 * (previous[a] + kept[0][a] - kept[2][a] + long[-1] + long[0]))


def test_arrays_that_are_alive_together_keep_their_own_values():
    env = gym.make("CliffWalk-v0")
    compiled, plain = (train(Hoarder(), env, steps=500, debug=debug) for debug in (False, True))
    assert compiled.compiled and np.array_equal(compiled.q, plain.q)


@pytest.mark.slow
def test_runs_that_take_turns_and_threads_keep_theirs():
    env = gym.make("CliffWalk-v0")
    many = study(Hoarder(), env, runs=40, steps=500, keep="tables", workers=2).one()
    assert np.array_equal(many.q[31], train(Hoarder(), env, steps=500, seed=31, debug=True).q)


@pytest.mark.slow
def test_an_array_in_an_error_outlives_its_run():
    class Complains(Agent):
        def learn(self, s, a, reward, next_s, terminated):
            raise KeyError(self.q[s] + 7)

    with pytest.raises(KeyError) as caught:
        train(Complains(), gym.make("CliffWalk-v0"), steps=1)
    (array,) = caught.value.args
    del caught
    gc.collect()
    filler = [np.ones(2312) for _ in range(50)]  # these would take the place of slots that were freed
    assert array.tolist() == [7, 7, 7, 7] and all(each.all() for each in filler)
