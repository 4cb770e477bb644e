"""Other people's envs, `evaluate`, and bad input."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import gridrl_agents as rl
import gridrl_envs  # noqa: F401
from gridrl_envs.envs.spaces import Numbering

SMALL = st.integers(1, 3)
LEAVES = st.one_of(
    st.builds(spaces.Discrete, SMALL, start=st.integers(-3, 3)),
    st.lists(SMALL, min_size=1, max_size=2).map(lambda n: spaces.MultiDiscrete(n, start=[-1] * len(n))),
    st.builds(spaces.MultiBinary, st.one_of(SMALL, st.just([2, 1]))),
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, min_size=1, max_size=2).flatmap(
        lambda parts: st.sampled_from(
            [spaces.Tuple(parts), spaces.Dict(list(zip("ba", parts, strict=False)))]
        )
    ),
    max_leaves=3,
)


@given(SPACES)
def test_numbering_is_one_to_one(space):
    numbering = Numbering(space)
    everything = np.arange(numbering.n)
    for number in everything[:: 1 + numbering.n // 8]:
        assert space.contains(numbering.elements(number))
        assert numbering.number(numbering.elements(number)) == number
    np.testing.assert_array_equal(numbering.numbers(numbering.elements(everything)), everything)
    assert Numbering.from_json(numbering.to_json(), "observation") == numbering


@given(SPACES)
def test_one_element_is_told_from_a_batch_and_may_be_changed_by_its_taker(space):
    def spoil(element):
        if isinstance(element, np.ndarray):
            element[...] = element == 0
        elif isinstance(element, dict | tuple):
            for part in element.values() if isinstance(element, dict) else element:
                spoil(part)
            if isinstance(element, dict):
                element.clear()

    numbering = Numbering(space)
    last = numbering.n - 1
    spoil(numbering.element(last))
    assert space.contains(numbering.element(last)) and numbering.numbers(numbering.element(last)) == last
    assert numbering.is_one(numbering.element(last))
    assert not numbering.is_one(numbering.elements(np.array([last])))


class Copycat(gym.Env):
    """Pays 1 for an action that repeats the observation's cue."""

    observation_space = spaces.Dict(cue=spaces.Discrete(4, start=-2), noise=spaces.MultiBinary(2))
    action_space = spaces.Discrete(4, start=-2)

    def __init__(self, reward=1.0):
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"cue": int(self.np_random.integers(-2, 2)), "noise": self.np_random.integers(2, size=2)}
        return self.seen, {}

    def step(self, action):
        return self.seen, self.reward * (action == self.seen["cue"]), True, False, {}


def test_any_finite_spaces(tmp_path):
    run = rl.train(rl.QLearning(epsilon=1), Copycat(), episodes=600)
    assert rl.evaluate(run, Copycat(), episodes=20).mean == 1
    run.save(tmp_path / "run.npz")
    loaded = rl.load(tmp_path / "run.npz")
    assert loaded.predict({"cue": -2, "noise": [0, 1]}) == (-2, None)
    assert loaded.predict({"cue": [1, -1], "noise": [[0, 1], [1, 1]]})[0].tolist() == [1, -1]
    assert loaded.resume(Copycat(), episodes=5).episodes == 605
    with pytest.raises(ValueError, match="not in the space"):
        run.predict({"cue": 2, "noise": [0, 1]})


@pytest.mark.parametrize("compiled", [None, False])
def test_resuming_on_a_foreign_env_begins_a_new_episode(compiled):
    run = rl.train(rl.QLearning(), gym.make("CliffWalking-v1"), steps=5, compiled=compiled)
    longer = run.resume(steps=5, compiled=compiled)
    assert (longer.steps, longer.lengths.tolist(), longer.cut_off.tolist()) == (10, [5], [True])


def test_envs_that_cannot_be_learned_say_why():
    with pytest.raises(TypeError, match="DiscretizeObservation"):
        rl.train(rl.QLearning(), gym.make("CartPole-v1"), episodes=1)
    with pytest.raises(ValueError, match="NaN"):
        rl.train(rl.QLearning(), Copycat(math.nan), episodes=1)
    with pytest.raises(ValueError, match="start anywhere"):
        rl.train(rl.MonteCarlo(exploring_starts=True), Copycat(), episodes=1)
    huge = Copycat()
    huge.observation_space = spaces.MultiBinary(70)
    with pytest.raises(ValueError, match="the limit is 4 GiB"):
        rl.train(rl.QLearning(), huge, episodes=1)
    lying = gym.wrappers.TransformObservation(gym.make("CliffWalk-v0"), lambda s: 99 if s < 36 else s, None)
    with pytest.raises(ValueError, match="outside its observation space"):
        rl.train(rl.QLearning(), lying, episodes=100)


def test_an_endless_episode_does_not_hang():
    env = gym.make("JumpGrid-v0", max_episode_steps=-1)
    with pytest.raises(rl.EndlessEpisodeError, match="no time limit") as caught:
        rl.train(rl.QLearning(), env, episodes=5)
    assert caught.value.run.steps == 1_000_000
    assert rl.train(rl.QLearning(), env, steps=1_500_000).episodes == 0

    result = rl.evaluate(lambda _: 3, gym.make("CliffWalking-v1"), episodes=3)
    assert result.cut_off.all() and result.returns.tolist() == [-1000] * 3


def test_evaluate_takes_every_form_of_policy():
    env = gym.make("CliffWalk-v0")
    run = rl.train(rl.QLearning(alpha=0.5), env, episodes=500)

    class Model:
        def predict(self, observation, deterministic=False):
            return np.asarray(run.policy[observation]), None

    class Outsider:
        def act(self, observation, info):
            return run.policy[observation]

    forms = run, run.policy, np.eye(4)[run.policy], run.policy.__getitem__, Model(), Outsider(), rl.solve(env)
    for policy in forms:
        result = rl.evaluate(policy, env, episodes=2)
        assert (result.returns.tolist(), result.lengths.tolist()) == ([-12, -12], [13, 13])
        assert rl.score(policy, env).value == -12
    with pytest.raises(ValueError, match="probabilities"):
        rl.evaluate(run.q, env)
    with pytest.raises(ValueError, match="spaces differ"):
        rl.evaluate(run, gym.make("ForbiddenGrid-v0"))


def test_sampled_returns_agree_with_exact_values():
    env = gym.make("CornerGrid-v0")
    exact = rl.policy_value(env, "uniform") @ env.unwrapped.initial_state_distrib
    assert rl.evaluate("uniform", env, episodes=2000).mean == pytest.approx(exact, abs=1.5)


def test_predict_can_sample():
    run = rl.train(rl.QLearning(epsilon=0.4), gym.make("CliffWalk-v0"), episodes=2000)
    actions, _ = run.predict(np.full(4000, 36), deterministic=False)
    assert np.bincount(actions) / 4000 == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.03)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: rl.Sarsa(alfa=0.5), "Did you mean 'alpha'"),
        (lambda: rl.Sarsa(alpha=1.5), "alpha must be.*from 0 to 1"),
        (lambda: rl.Sarsa(alpha=None), "alpha must be a number"),
        (lambda: rl.Sarsa(gamma=math.nan), "gamma"),
        (lambda: rl.Sarsa(epsilon="0.1"), "epsilon must be a number"),
        (lambda: rl.Sarsa(epsilon=rl.Linear(2, 0, over=5)), "each value of epsilon"),
        (lambda: rl.Sarsa(gamma=rl.Visits()), "gamma cannot follow a schedule"),
        (lambda: rl.Sarsa(epsilon=0.3, temperature=1), "not both"),
        (lambda: rl.NStepSarsa(n=0), "n must be"),
        (lambda: rl.NStepSarsa(n=2.5), "whole number"),
        (lambda: rl.SarsaLambda(trace="replace"), "Did you mean 'replacing'"),
        (lambda: rl.MonteCarlo(first_visit="no"), "True or False"),
        (lambda: rl.OffPolicyMonteCarlo(alpha=0.1), "takes no alpha"),
        (lambda: rl.QLearning(behaviour="random"), "uniform"),
        (lambda: rl.Linear(1, 0, over=0), "over"),
        (lambda: rl.Exponential(0.1, 0.5), "cannot exceed"),
    ],
)
def test_bad_settings(make, says):
    with pytest.raises((TypeError, ValueError), match=says):
        make()


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"episodes": None}, "give a budget"),
        ({"episodes": -1}, "episodes"),
        ({"episodes": 10**12}, "episodes"),
        ({"seed": -1}, "seed"),
        ({"seed": 0.5}, "seed"),
        ({"on_step": 3}, "on_step must be a function"),
        ({"agent": rl.Sarsa}, r"Sarsa\(\)"),
        ({"env": "CliffWalk-v0"}, "gym.make"),
        ({"agent": rl.QLearning(behaviour=np.full(48, 4))}, "behaviour has 4"),
        ({"agent": rl.TD0(policy=np.ones((48, 4)))}, "sum to 1"),
        ({"agent": rl.TD0(policy=[0, 1])}, "shape"),
        ({"score_every": 0}, "score_every"),
    ],
)
def test_bad_arguments(changes, says):
    with pytest.raises((TypeError, ValueError), match=says):
        rl.train(**{"agent": rl.QLearning(), "env": gym.make("CliffWalk-v0"), "episodes": 1} | changes)


@pytest.mark.parametrize(
    "step", [(48, 0, 0, 0), (-1, 0, 0, 0), (0, 4, 0, 0), (0, 0, math.inf, 0), (0, 0.5, 0, 0)]
)
def test_a_loop_by_hand_checks_what_it_is_given(step):
    learner = rl.QLearning().start(gym.make("CliffWalk-v0"))
    with pytest.raises(ValueError, match=r"not in the space|finite"):
        learner.learn(*step, False)


def test_settings_are_immutable():
    table = np.zeros(48, int)
    agent = rl.QLearning(behaviour=table)
    table[0] = 1
    assert agent.behaviour[0] == 0
    with pytest.raises(AttributeError):
        agent.alpha = 0.5
