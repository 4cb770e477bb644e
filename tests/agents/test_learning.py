"""Learners reach the exact answers and the published results."""

import gymnasium as gym
import numpy as np
import pytest
from published import PUBLISHED

import gridrl_agents as rl
import gridrl_envs


@pytest.mark.parametrize("name", ["CliffWalk-v0", "CliffWalkTextbook-v0", "ForbiddenGrid-v0"])
def test_default_q_learning_finds_the_optimum(name):
    env = gym.make(name)
    truth = rl.Truth(env)
    policies = [rl.train(rl.QLearning(), env, episodes=5000, seed=seed).policy for seed in range(100)]
    assert np.isclose(truth.start_values(policies), truth.optimal_value).sum() >= 95


@pytest.mark.parametrize(("name", "cls"), [("sarsa", rl.Sarsa), ("q_learning", rl.QLearning)])
def test_the_cliff_plateaus(name, cls):
    entry, env = PUBLISHED["sb_ex6.6_plateau"], gym.make("CliffWalkTextbook-v0")
    returns = [rl.train(cls(alpha=0.5), env, episodes=500, seed=seed).returns[100:] for seed in range(200)]
    assert np.mean(returns) == pytest.approx(entry["table"][name], abs=entry["tolerance"])


@pytest.mark.slow
def test_off_policy_q_learning_on_a_continuing_task():
    entry = PUBLISHED["zhao_fig3.4a"]
    env = gym.make("ForbiddenGrid-v0", continuing=True, rewards={"forbidden": -1, "bump": -1})
    run = rl.train(rl.QLearning(behaviour="uniform"), env, steps=200_000)
    np.testing.assert_allclose(run.v.reshape(5, 5), entry["table"], atol=entry["tolerance"])
    assert run.total_reward < 0
    assert rl.score(run).is_optimal
    assert rl.diagnose(run, rl.score(run)) == []


def random_mdp(seed, states=5, actions=4):
    generator = np.random.default_rng(seed)

    def outcomes():
        chances, ends = generator.dirichlet([3, 3, 3]), [False, False, True]
        return list(
            zip(chances, generator.integers(states, size=3), generator.normal(size=3), ends, strict=True)
        )

    P = [[outcomes() for _ in range(actions)] for _ in range(states)]
    return gridrl_envs.make(gridrl_envs.Model.from_table(P, np.full(states, 1 / states), gamma=0.9))


SETTLING = rl.Visits(power=0.8)
OFF_POLICY = [rl.QLearning, rl.DoubleQLearning, rl.TreeBackup, rl.QLambda, rl.DynaQ, rl.PrioritizedSweeping]
ON_POLICY = [rl.Sarsa, rl.ExpectedSarsa, rl.NStepSarsa, rl.SarsaLambda, rl.MonteCarlo]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "epsilon"),
    [
        *((cls(alpha=SETTLING, epsilon=0.5), 0) for cls in OFF_POLICY),
        # At epsilon 0.5 the weights have infinite variance here, as in Sutton & Barto's example 5.5.
        (rl.OffPolicyMonteCarlo(epsilon=0.2), 0),
        (rl.DynaQPlus(alpha=SETTLING, kappa=1e-4, epsilon=0.5), 0),
        (rl.MonteCarlo(exploring_starts=True), 0),
        *((cls(alpha=SETTLING, epsilon=0.5), 0.5) for cls in ON_POLICY),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, rl.Agent) else value,
)
def test_control_converges_on_random_mdps(agent, epsilon):
    for seed in range(3):
        env = random_mdp(seed)
        expected, other = (rl.solve(env, epsilon=e).q for e in (epsilon, 0.5 - epsilon))
        assert np.abs(expected - other).max() > 0.2  # so the two limits can be told apart
        np.testing.assert_allclose(rl.train(agent, env, steps=4_000_000, seed=seed).q, expected, atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("cls", [rl.TD0, rl.NStepTD, rl.TDLambda, rl.MonteCarloPrediction])
def test_prediction_converges_on_random_mdps(cls):
    for seed in range(3):
        env, policy = random_mdp(seed), np.random.default_rng(seed).dirichlet(np.ones(4), size=5)
        run = rl.train(cls(policy=policy, alpha=SETTLING), env, steps=2_000_000, seed=seed)
        assert run.q is None
        np.testing.assert_allclose(run.v, rl.policy_value(env, policy), atol=0.03)
        assert rl.score(run).value_error < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("cls", [rl.DynaQ, rl.PrioritizedSweeping])
def test_planning_is_right_on_a_slippery_world(cls):
    env = gym.make("FourByThree-v0")
    errors = {
        model: rl.score(rl.train(cls(model=model, alpha=0.5, epsilon=1), env, steps=300_000)).value_error
        for model in ("counts", "last")
    }
    assert errors["last"] > 2 * errors["counts"]
    assert errors["counts"] < 0.02


@pytest.mark.slow
def test_the_changing_mazes_behave_as_in_the_book():
    def reward_rate(cls, name, after, steps):
        agent, env, rates = cls(alpha=1, planning_steps=50), gym.make(name), []
        for seed in range(30):
            run = rl.train(agent, env, steps=after, seed=seed)
            rates.append((run.resume(env, steps=steps).total_reward - run.total_reward) / steps)
        return np.mean(rates)

    # The long way takes 16 steps, and the short way 10.
    assert 1 / 20 < reward_rate(rl.DynaQ, "ShortcutMaze-v0", 5000, 1000) < 1 / 16
    assert reward_rate(rl.DynaQPlus, "ShortcutMaze-v0", 5000, 1000) > 1 / 14
    plain, plus = (reward_rate(cls, "BlockingMaze-v0", 2000, 1000) for cls in (rl.DynaQ, rl.DynaQPlus))
    assert plus > 1 / 22 and plus > plain > 0


TAXI = next(name for name in gym.registry if name.startswith("Taxi"))


def test_frozen_lake():
    env = gym.make("FrozenLake-v1")
    run = rl.train(rl.QLearning(alpha=rl.Exponential(0.5, 0.01, 0.9997), epsilon=0.3), env, episodes=30_000)
    assert run.compiled and run.gamma == 0.99
    assert rl.score(run).value > 0.97 * 0.542026


@pytest.mark.slow
@pytest.mark.parametrize("masks", [True, False])
def test_taxi(masks):
    env = gym.make(TAXI)
    run = rl.train(rl.QLearning(alpha=0.5), env, episodes=50_000, masks=masks)
    assert run.compiled and (run.mask is not None) == masks
    assert (
        rl.policy_value(env, run.policy, gamma=1, masks=masks, horizon=200)
        @ env.unwrapped.initial_state_distrib
        > 7.9
    )
    assert not run.q[~gridrl_envs.model_of(env).mask].any() if masks else run.q.min() < -5


@pytest.mark.slow
def test_a_fickle_taxi_goes_through_step_and_keeps_to_its_masks():
    env = gym.make(TAXI, fickle_passenger=True)
    run = rl.train(rl.QLearning(alpha=0.5), env, episodes=300)
    assert not run.compiled
    assert not run.q[~gridrl_envs.model_of(gym.make(TAXI)).mask].any()


@pytest.mark.slow
def test_blackjack():
    env = gym.make("Blackjack-v1")
    run = rl.train(rl.MonteCarlo(epsilon=0.3, gamma=1), env, episodes=300_000)
    assert [run.predict(hand)[0] for hand in [(20, 10, 0), (11, 5, 0), (15, 8, 0), (15, 5, 0)]] == [
        0,
        1,
        1,
        0,
    ]
    assert rl.evaluate(run, env, episodes=100_000).mean > -0.06  # the best possible is about -0.043


def test_scoring_curves_end_at_the_final_score():
    env = gym.make("CliffWalk-v0")
    run = rl.train(rl.QLearning(alpha=0.5), env, episodes=450, score_every=100)
    exact = rl.score(run)
    assert run.scores["episodes"].tolist() == [100, 200, 300, 400, 450]
    assert (exact.value, exact.optimal_value, exact.loops, exact.is_optimal) == (-12, -12, False, True)
    assert [run.scores[name][-1] for name in ("value", "value_error")] == [-12, exact.value_error]
    assert run.scores["value_error"][0] > exact.value_error
    np.testing.assert_array_equal(run.q, rl.train(rl.QLearning(alpha=0.5), env, episodes=450).q)
    assert run.resume(episodes=50, score_every=100).scores["episodes"][-2:].tolist() == [450, 500]


def test_a_changing_map_is_scored_as_it_stands():
    run = rl.train(rl.QLearning(), gym.make("BlockingMaze-v0"), steps=1500, score_every=500)
    assert run.scores["steps"].tolist() == [500, 1000, 1500]
    assert rl.score(run).optimal_value == pytest.approx(0.95**15)
    assert run.world.layout[3] == ".########"


def test_what_went_wrong_is_said():
    run = rl.train(rl.QLearning(), gym.make("DynaMaze-v0", max_episode_steps=5), episodes=10)
    notes = " ".join(rl.diagnose(run, rl.score(run)))
    assert "No reward was ever seen" in notes and "hit the time limit" in notes and "loops" in notes
