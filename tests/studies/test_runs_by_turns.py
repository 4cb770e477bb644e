"""Runs that take turns pick their actions in another way, which must give what each run gives alone."""

import math

import gymnasium as gym
import numpy as np
import pytest

from gridrl_agents import Linear, QLearning, Sarsa, study, train
from gridrl_agents.rules import action_sets
from gridrl_agents.training.engine.compiled_loop import simulators
from gridrl_envs import Model, World, make


def ring(actions, states=action_sets.FEWEST_STATES):
    """Whole rewards and a step size of 1 keep many values tied."""

    def outcomes(s, a):
        yield 0.5, (s + a + 1) % states, float((s + a) % 3 == 0), s % 17 == 16
        yield 0.5, (s + 2) % states, 0.0, False

    return make(Model.from_dynamics(outcomes, start=0, actions=list(range(actions)), gamma=1))


def assert_as_alone(agent, env):
    together = study({"it": agent}, env, runs=32, steps=3000, keep="tables", score=False)["it"]
    for seed in (0, 1, 2, 31):
        assert np.array_equal(together.q[seed], train(agent, env, steps=3000, seed=seed).q)


def test_each_member_of_a_set_gets_its_even_share_of_the_tiebreaks():
    for actions in range(1, 2**action_sets.MOST_ACTIONS):
        members = [a for a in range(action_sets.MOST_ACTIONS) if actions & 2**a]
        for place, member in enumerate(members):
            first, end = (-(-k * 2**32 // len(members)) for k in (place, place + 1))
            for tiebreak in (first, end - 1):
                assert action_sets.MEMBERS[tiebreak * action_sets.PARTS >> 32, actions] == member


@pytest.mark.slow
@pytest.mark.parametrize("actions", [1, 2, 4, 5, 6, 7])
def test_any_number_of_actions(actions):
    assert_as_alone(Sarsa(alpha=1, epsilon=Linear(1, 0, over=2000, unit="steps")), ring(actions))


@pytest.mark.slow
@pytest.mark.parametrize("actions", [1, 2, 3, 4, 7])
def test_a_single_run_that_guesses_its_best_actions_chooses_as_a_study_does(actions):
    assert_as_alone(Sarsa(alpha=1), ring(actions, 20))


@pytest.mark.slow
def test_guessing_keeps_to_the_legal_actions():
    assert_as_alone(QLearning(alpha=1), gym.make("Taxi-v4"))


class Bonus(QLearning):
    def learn(self, s, a, reward, next_s, terminated):
        self.epsilon = (0.2, math.inf, math.nan, -1.0)[self.steps % 4]
        super().learn(s, a, reward - self.visits[s, a] % 2, next_s, terminated)


class Tilted(QLearning):
    def action_values(self, s):
        return self.q[s] + np.arange(self.n_actions) % 2


class Picky(QLearning):
    def allowed(self, s, a):
        return a != 1


@pytest.mark.slow
@pytest.mark.parametrize("rule", [Bonus, Tilted, Picky])
def test_a_rule_of_your_own(rule):
    assert_as_alone(rule(alpha=1, epsilon=0), ring(3))


@pytest.mark.slow
@pytest.mark.parametrize("rule", [Sarsa, Tilted])
def test_fetching_outcomes_early_changes_nothing(rule):
    world = World(["S" + "." * 49, *["." * 50] * 48, "." * 49 + "G"], slip=0.2)
    assert simulators(world.model, np.zeros(1, np.uint64)).constants["is_large"]
    env = make(world)
    compiled, stepped = (train(rule(alpha=1), env, steps=3000, compiled=flag) for flag in (True, False))
    assert np.array_equal(compiled.q, stepped.q)


@pytest.mark.parametrize("debug", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_exploring_keeps_to_what_a_rule_allows(debug):
    run = train(Picky(alpha=1, epsilon=1, q0=0.5), ring(3, 20), steps=500, debug=debug)
    assert (run.q != 0.5).any(axis=0).tolist() == [True, False, True]


class Broken(QLearning):
    def action_values(self, s):
        row = self.q[s].copy()
        if 450 < self.steps < 600:
            row[0] = math.nan
        return row

    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, reward + (0.0 if terminated else self.gamma * self.q[next_s].max()))


def test_guesses_are_not_saved_and_so_must_not_matter_even_beside_a_nan():
    agent, env = Broken(), gym.make("CliffWalk-v0")
    resumed = train(agent, env, steps=550, debug=True, resume=train(agent, env, steps=450, debug=True))
    assert np.array_equal(resumed.q, train(agent, env, steps=1000, debug=True).q)
