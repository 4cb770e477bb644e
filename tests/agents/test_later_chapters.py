"""Policy gradients, bandits, off-policy prediction and average reward, against exact answers."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import special

import gridrl_agents as rl
import gridrl_envs
from gridrl_envs.problems.baird import FEATURES

LATER = [
    "ucb", "gradient-bandit", "off-policy-monte-carlo-prediction", "differential-sarsa",
    "differential-q-learning", "off-policy-td", "tdc", "true-online-td", "reinforce", "actor-critic",
]  # fmt: skip


def small(**rules):
    return gym.make("GridWorld-v0", layout=["S.", ".G"], **{"gamma": 0.9, "max_episode_steps": 40} | rules)


def softmax(h):
    return np.exp(h) / np.exp(h).sum(axis=-1, keepdims=True)


def steps_of(agent, env, **budget):
    steps = []
    return rl.train(agent, env, debug=True, on_step=lambda now: steps.append(now.last_step), **budget), steps


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [*(rl.ALGORITHMS[name]() for name in LATER), rl.ActorCritic(lam=0.8)],
    ids=lambda agent: type(agent).__name__,
)
def test_both_loops_and_a_resumed_run_give_the_same_numbers(agent, tmp_path):
    env = small(slip=0.2, continuing=agent.average_reward)
    whole = rl.train(agent, env, steps=300)
    rl.train(agent, env, steps=101, compiled=False).save(tmp_path / "run.npz")
    resumed = rl.load(tmp_path / "run.npz").resume(steps=199, compiled=False)
    assert whole.compiled and rl.score(resumed) == rl.score(whole)
    for name, table in whole.estimates.tables.items():
        np.testing.assert_array_equal(resumed.estimates.tables[name], table)


@pytest.mark.parametrize("baseline", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_mean_reinforce_update_is_the_gradient_of_the_policys_value(baseline):
    env, theta = small(max_episode_steps=10_000), np.random.default_rng(0).normal(size=(4, 4)) / 2
    exact = np.zeros((4, 4))
    for entry in np.ndindex(4, 4):
        nudge = np.zeros((4, 4))
        nudge[entry] = 1e-5
        up, down = (rl.policy_value(env, softmax((theta + d).T))[0] for d in (nudge, -nudge))
        exact[entry] = (up - down) / 2e-5
    agent = rl.Reinforce(alpha=1e-10, critic_alpha=0.001, w0=theta, baseline=baseline)
    run = rl.train(agent, env, episodes=1_000_000)
    assert np.abs(exact).max() > 0.1
    np.testing.assert_allclose((run.weights - theta) / 1e-4, exact, atol=0.012)


@pytest.mark.parametrize("lam", [0, 0.6])
def test_the_actor_critic_makes_the_books_updates(lam):
    x = np.random.default_rng(1).normal(size=(4, 3))
    agent = rl.ActorCritic(alpha=0.05, critic_alpha=0.02, lam=lam, features=x)
    run, steps = steps_of(agent, small(), episodes=3)
    theta, w, z_theta, z_w, discount = np.zeros((4, 3)), np.zeros(3), 0, 0, 1
    for s, a, reward, next_s, terminated, truncated in steps:
        delta = reward + 0.9 * (not terminated) * x[next_s] @ w - x[s] @ w
        z_w = 0.9 * lam * z_w + x[s]
        z_theta = 0.9 * lam * z_theta + discount * np.outer(np.eye(4)[a] - softmax(theta @ x[s]), x[s])
        w, theta, discount = w + 0.02 * delta * z_w, theta + 0.05 * delta * z_theta, 0.9 * discount
        if terminated or truncated:
            z_theta, z_w, discount = 0, 0, 1
    np.testing.assert_allclose(run.weights, theta)
    np.testing.assert_allclose(run.table("w"), w)


def test_a_policy_gradient_finds_the_short_corridors_stochastic_optimum():
    agent = rl.Reinforce(features=rl.Aggregation(1), alpha=2**-13, w0=np.log([[0.8], [0.2]]))
    run = rl.train(agent, gridrl_envs.make("ShortCorridor-v0"), episodes=20_000)
    assert run.probabilities[0].max() == pytest.approx(0.586, abs=0.05)
    assert rl.score(run).value == pytest.approx(-11.657, abs=0.15)


def test_ucb_tries_each_arm_and_then_takes_the_highest_bound():
    run, steps = steps_of(rl.UCB(), gridrl_envs.make("Bandit-v0", arms=4), steps=60)
    sums, counts = np.zeros(4), np.zeros(4)
    for t, step in enumerate(steps, 1):
        assert (
            counts[step.a] == 0
            if t <= 4
            else step.a == (sums / counts + 2 * np.sqrt(np.log(t) / counts)).argmax()
        )
        sums[step.a] += step.reward
        counts[step.a] += 1
    np.testing.assert_allclose(run.q[0], sums / counts)


def test_the_gradient_bandits_baseline_includes_the_latest_reward():
    run, steps = steps_of(rl.GradientBandit(), gridrl_envs.make("Bandit-v0", arms=3, mean=4), steps=30)
    h = np.zeros(3)
    for t, step in enumerate(steps, 1):
        h += (
            0.1
            * (step.reward - np.mean([each.reward for each in steps[:t]]))
            * (np.eye(3)[step.a] - softmax(h))
        )
    np.testing.assert_allclose(run.probabilities[0], softmax(h))


@pytest.mark.parametrize("weighted", [True, False])
def test_importance_sampling_gives_the_books_two_averages(weighted):
    policy = np.tile([0.1, 0.4, 0.4, 0.1], (4, 1))
    agent = rl.OffPolicyMonteCarloPrediction(policy=policy, behaviour="uniform", weighted=weighted)
    run, steps = steps_of(agent, small(max_episode_steps=1000), episodes=20)
    weights, returns, W, G, discount = [], [], 1, 0, 1
    for step in steps:
        W, G, discount = W * policy[step.s, step.a] / 0.25, G + discount * step.reward, 0.9 * discount
        if step.terminated:
            weights, returns, W, G, discount = [*weights, W], [*returns, G], 1, 0, 1
    assert run.v[0] == pytest.approx(np.dot(weights, returns) / (sum(weights) if weighted else 20))
    assert rl.score(run).value == pytest.approx(rl.policy_value(small(), policy)[0])


def test_a_behaviour_must_cover_the_policy():
    with pytest.raises(ValueError, match="which the behaviour never does"):
        rl.train(rl.OffPolicyTD(behaviour=[0, 0, 0, 0]), small(), steps=1)


def test_bairds_example_diverges_under_td_and_not_under_tdc():
    env = gridrl_envs.make("Baird-v0")
    solid = env.unwrapped.model.actions.index("solid")
    behaviour = np.where(np.arange(2) == solid, 1 / 7, 6 / 7) * np.ones((7, 1))
    shared = {"features": FEATURES, "w0": [1] * 6 + [10, 1], "policy": [solid] * 7, "behaviour": behaviour}
    assert rl.train(rl.OffPolicyTD(alpha=0.01, **shared), env, steps=1000, debug=True).weights[7] > 150
    run = rl.train(rl.TDC(**shared), env, steps=1000, debug=True)
    assert run.weights[7] == pytest.approx(-2.338, abs=0.04)
    assert rl.score(run).weighted_error == pytest.approx(1.9355, abs=0.04)


@pytest.mark.parametrize(
    "rule", [rl.DifferentialQLearning, pytest.param(rl.DifferentialSarsa, marks=pytest.mark.slow)]
)
def test_a_differential_method_is_scored_by_its_reward_per_step(rule):
    env = gridrl_envs.make("AccessControl-v0")
    run = rl.train(rule(alpha=rl.Linear(0.05, 0.001, 10**6, "steps"), beta=0.0005), env, steps=3_000_000)
    scored = rl.score(run)
    assert scored.average_reward and scored.optimal_value == pytest.approx(2.74764, abs=2e-5)
    assert scored.value == pytest.approx(2.74764, abs=0.02)
    assert run.table("reward_rate") == pytest.approx(2.647 if rule.on_policy else 2.748, abs=0.1)
    with pytest.raises(ValueError, match="never ends"):
        rl.train(rule(), small(), steps=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [rl.Reinforce(), rl.ActorCritic(), rl.ActorCritic(lam=0.8)],
    ids=lambda agent: type(agent).__name__,
)
@pytest.mark.parametrize(("name", "least"), [("GridWorld-v0", -18), ("CliffWalkTextbook-v0", -20)])
def test_the_defaults_learn_whatever_the_size_of_the_returns(agent, name, least):
    values = [rl.score(rl.train(agent, gym.make(name), episodes=2000, seed=seed)).value for seed in range(5)]
    assert np.median(values) > least


@pytest.mark.parametrize(
    "n_actions", [3, pytest.param(6, marks=pytest.mark.slow), pytest.param(13, marks=pytest.mark.slow)]
)
def test_a_policy_is_the_softmax_of_its_preferences_to_within_rounding(n_actions):
    class Fixed(rl.PolicyAgent):
        h: np.ndarray = None

        def preferences(self, s):
            return self.h[s]

        def learn(self, s, a, reward, next_s, terminated):
            pass

    sizes = np.geomspace(1e-3, 1e3, 300)[:, None]
    h = np.random.default_rng(0).normal(size=(300, n_actions)) * sizes
    h[::7, 1] = -1e9
    env = gridrl_envs.make(
        gridrl_envs.Model.from_arrays(np.full((300, n_actions, 300), 1 / 300), np.zeros((300, n_actions)), 0)
    )
    compiled, plain = (
        rl.train(Fixed(h=h), env, steps=1, debug=debug).probabilities for debug in (False, True)
    )
    assert np.array_equal(compiled, plain)
    # An exponent of size x is itself known only to x times the rounding error.
    allowed = (
        4e-16 * (2 + np.minimum(h.max(axis=1, keepdims=True) - h, 800)) * special.softmax(h, axis=1) + 1e-307
    )
    assert (np.abs(compiled - special.softmax(h, axis=1)) <= allowed).all()
