"""Linear methods, against the tabular ones, linear algebra and the books."""

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs
from gridrl_agents.core.features import Coordinates

WITH_FEATURES = [
    rl.TD0, rl.NStepTD, rl.TDLambda, rl.MonteCarloPrediction, rl.TrueOnlineTD, rl.TDC, rl.Sarsa,
    rl.ExpectedSarsa, rl.NStepSarsa, rl.SarsaLambda, rl.QLearning, rl.QLambda, rl.MonteCarlo, rl.Reinforce,
    rl.ActorCritic,
]  # fmt: skip


def small(**rules):
    return gym.make("GridWorld-v0", layout=["S..", ".XG"], slip=0.2, max_episode_steps=30, **rules)


def zhao():
    rewards = {"forbidden": -1, "bump": -1}
    return gym.make(
        "ForbiddenGrid-v0", rewards=rewards, continuing=True, start="anywhere", max_episode_steps=500
    )


def learned(run):
    return run.estimates.preferred if run.v is None or run.q is not None else run.v


@pytest.mark.parametrize("debug", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("rule", WITH_FEATURES)
def test_one_hot_features_give_the_tabular_numbers_in_both_loops(rule, debug):
    table = rl.train(rule(alpha=0.1), small(), steps=150, debug=debug)
    for features in (np.eye(6), np.eye(6, 2 + 6), rl.Aggregation(range(6)))[: 3 if debug else 1]:
        for compiled in [None] if debug else [True, False]:
            linear = rl.train(
                rule(alpha=0.1, features=features), small(), steps=150, debug=debug, compiled=compiled
            )
            np.testing.assert_array_equal(learned(linear), learned(table))
            np.testing.assert_array_equal(linear.returns, table.returns)


def test_dense_traces_accumulate_as_the_book_writes_them():
    x, steps = np.random.default_rng(0).normal(size=(6, 5)) / 2, []
    agent = rl.TDLambda(features=x, lam=0.8, gamma=0.9, cutoff=0)
    run = rl.train(agent, small(), steps=80, debug=True, on_step=lambda now: steps.append(now.last_step))
    w, z = np.zeros(5), np.zeros(5)
    for s, _, reward, next_s, terminated, truncated in steps:
        z = 0.9 * 0.8 * z + x[s]
        w = w + 0.1 * (reward + 0.9 * (not terminated) * x[next_s] @ w - x[s] @ w) * z
        z *= not (terminated or truncated)
    np.testing.assert_allclose(run.weights, w)
    np.testing.assert_allclose(run.v[:5], x[:5] @ w)


@pytest.mark.parametrize("features", [np.random.default_rng(0).normal(size=(6, 5)) / 2, np.eye(6)])
def test_true_online_td_equals_the_online_lambda_return_algorithm(features):
    x, steps = features, []
    agent = rl.TrueOnlineTD(features=x, lam=0.7, gamma=0.9, alpha=0.3, cutoff=0, w0=0.5)
    run = rl.train(agent, small(), episodes=1, debug=True, on_step=lambda now: steps.append(now.last_step))
    finals = [np.full(x.shape[1], 0.5)]  # the weights after each horizon (section 12.4)
    for horizon in range(1, len(steps) + 1):
        targets, G = [], None
        for t in reversed(range(horizon)):
            value = 0.0 if steps[t].terminated else x[steps[t].next_s] @ finals[t]
            G = steps[t].reward + 0.9 * (value if G is None else 0.3 * value + 0.7 * G)
            targets.insert(0, G)
        w = finals[0]
        for step, target in zip(steps, targets, strict=False):
            w = w + 0.3 * (target - x[step.s] @ w) * x[step.s]
        finals.append(w)
    np.testing.assert_allclose(run.weights, finals[-1])


def test_linear_td_reaches_the_fixed_point_of_linear_algebra():
    env = zhao()
    x = np.array([[1, s % 5 / 2 - 1, s // 5 / 2 - 1] for s in range(25)])
    p, r = np.zeros((25, 25)), np.zeros(25)
    for s, row in env.unwrapped.P.items():
        for chance, next_s, reward, _ in (outcome for outcomes in row.values() for outcome in outcomes):
            p[s, next_s] += chance / 5
            r[s] += chance / 5 * reward
    fixed = np.linalg.solve(x.T @ (x - 0.9 * p @ x), x.T @ r)  # the walk spends as long in each state
    agent = rl.TD0(features=rl.Polynomial(1, centred=True), alpha=rl.Exponential(0.01, 1e-5, decay=0.998))
    run = rl.train(agent, env, episodes=6000)
    np.testing.assert_allclose(run.weights, fixed, atol=0.02)
    scored, true_v = rl.score(run), np.linalg.solve(np.eye(25) - 0.9 * p, r)
    assert scored.fixed_point_error == pytest.approx(0.2228, abs=1e-4)
    assert scored.best_error == pytest.approx(np.sqrt(np.linalg.lstsq(x, true_v)[1][0] / 25))
    assert scored.weighted_error == pytest.approx(np.sqrt(np.mean((x @ run.weights - true_v) ** 2)))


def line(n):
    return Coordinates(np.arange(n, dtype=float)[:, None], np.ones(n, bool))


def test_the_kinds_of_features_are_as_the_book_defines_them():
    x = np.linspace(0, 1, 5)[:, None]
    np.testing.assert_allclose(rl.Polynomial(2).basis(line(5)).dense(), x ** [0, 1, 2])
    np.testing.assert_allclose(rl.Fourier(2).basis(line(5)).dense(), np.cos(np.pi * x * [0, 1, 2]))
    assert rl.Aggregation(10).basis(line(1000)).indices[:, 0].tolist() == [s // 100 for s in range(1000)]
    tiles = rl.Tiles(50, 5).basis(line(1000)).dense()  # tiles of 200 states, each tiling shifted by 4
    assert tiles.shape == (1000, 300) and (tiles.sum(axis=1) == 50).all()
    assert [tiles[400] @ tiles[400 + apart] for apart in (0, 3, 4, 100, 200)] == [50, 50, 49, 25, 0]


def test_tiles_learn_the_mountain_car_which_is_then_played_saved_and_resumed(tmp_path):
    env = gym.make("MountainCar-v0", max_episode_steps=2000)
    run = rl.train(rl.Sarsa(features=rl.Tiles(8, 8), alpha=0.5 / 8, epsilon=0, gamma=1), env, episodes=60)
    assert run.lengths[-10:].mean() < 220 and run.weights.shape == (3, 8 * 81)
    run.save(tmp_path / "car.npz")
    loaded = rl.load(tmp_path / "car.npz")
    assert loaded.agent == run.agent and rl.evaluate(loaded, env, 3).lengths.min() < 400
    points = np.array([[-0.5, 0.01], [0.6, 0.07]], np.float32)
    assert loaded.predict(points)[0].tolist() == [run.predict(point)[0] for point in points]
    assert loaded.resume(episodes=1).episodes == 61


def test_a_users_rule_gets_features_through_update_and_max_q(tmp_path):
    class Mine(rl.Agent):
        def learn(self, s, a, reward, next_s, terminated):
            self.update(s, a, reward + (0.0 if terminated else self.gamma * self.max_q(next_s)))

    settings = {"features": rl.Fourier(1), "w0": 0.5}
    rl.train(Mine(**settings), small(), steps=40, debug=True).save(tmp_path / "run.npz")
    mine = rl.load(tmp_path / "run.npz", Mine).resume(steps=40, debug=True)
    assert (mine.weights == rl.train(rl.QLearning(**settings), small(), steps=80, debug=True).weights).all()


class Indexing(rl.Agent):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, self.q[next_s].max())


@pytest.mark.parametrize(
    ("agent", "env", "says"),
    [
        (Indexing(features=rl.Fourier(1)), small, r"uses self.q.*self.action_values\(s\)"),
        (rl.DynaQ(features=rl.Fourier(1)), small, "takes no features"),
        (rl.MonteCarloPrediction(features=rl.Fourier(1)), small, "give it an alpha"),
        (rl.Sarsa(features=rl.Fourier(1), q0=1), small, "w0 starts"),
        (rl.Sarsa(w0=1), small, "without features"),
        (rl.TD0(features=np.eye(5)), small, r"shape \(6, d\)"),
        (rl.TD0(features=np.eye(6), w0=[1, 2]), small, r"shape \(2,\)"),
        (rl.TD0(features=rl.Fourier(100_000)), small, "the limits are"),
        (rl.Sarsa(features=rl.Tiles()), lambda: gym.make("CartPole-v1"), "finite bounds"),
        (rl.Sarsa(features=rl.Tiles()), lambda: gym.make("Acrobot-v1"), "the limit is 5,000,000"),
    ],
)
def test_what_cannot_work_is_refused(agent, env, says):
    with pytest.raises(ValueError, match=says):
        rl.train(agent, env(), steps=1, debug=True)


@pytest.mark.parametrize("own", [np.eye(3), rl.table(3), lambda self, s: s, 7])
@pytest.mark.parametrize("name", ["features", "w0", "w", "weights"])
def test_a_users_own_use_of_a_name_wins(name, own):
    rule = type("Mine", (rl.QLearning,), {name: own})
    run = rl.train(rule(), small(), steps=20, debug=True)
    assert (run.q == rl.train(rl.QLearning(), small(), steps=20, debug=True).q).all()


def test_a_students_own_values_are_scored():
    env = gridrl_envs.make("CliffWalk-v0")
    best = rl.solve(env)
    assert rl.score(best.v + 0.5, env).value_error == pytest.approx(0.5)
    assert rl.score(best.v, env).is_optimal and rl.score(best.q, env, holds="actions").is_optimal
