import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
from gridrl_envs import World, make, model_of


class Network:
    """A random linear policy, with Stable-Baselines3's `predict`."""

    def __init__(self, env):
        self.axes, self.calls = len(env.observation_space.shape), 0
        self.weights = np.random.default_rng(0).normal(size=(*env.observation_space.shape, 4))

    def predict(self, observations, deterministic=False):
        self.calls += 1
        return np.tensordot(observations, self.weights, self.axes).argmax(axis=-1), None


def by_hand(world, policy, limit, gamma):
    """The value, the optimum and the chance of the goal, by going back from the last step."""
    P, tables = world.model.P, np.zeros((3, world.model.n_states))
    for _ in range(limit):
        value, best, solved = tables.copy()
        for s, a in enumerate(policy):
            tables[0, s] = sum(p * (r + gamma * value[t] * (not end)) for p, t, r, end in P[s][a])
            tables[1, s] = max(
                sum(p * (r + gamma * best[t] * (not end)) for p, t, r, end in P[s][b]) for b in range(4)
            )
            tables[2, s] = sum(p * (end or solved[t]) for p, t, _, end in P[s][a])
    return tables @ world.model.start


@pytest.mark.parametrize(("slip", "gamma"), [(0, 1), (0.4, 1), (0.4, 0.9)])
def test_each_level_is_scored_within_the_time_limit(slip, gamma):
    form = {
        "size": 3,
        "slip": slip,
        "gamma": gamma,
        "observation": "local",
        "view": 3,
        "max_episode_steps": 7,
    }
    env = make("KeyDoor-v0", levels=[8, 1, 5, 30], **form)
    network, expected = Network(env), {}
    for level in (8, 1, 5, 30):
        alone = make("KeyDoor-v0", seed=level, **form).unwrapped
        policy = [network.predict(alone.observer(0).one(s))[0] for s in range(18)]
        expected[level] = by_hand(alone.world, policy, 7, gamma)
    exact = rl.score(network, env)
    assert list(exact.levels) == list(expected)
    assert np.array(list(exact.levels.values())) == pytest.approx(np.array(list(expected.values())))
    assert [exact.value, exact.optimal_value, exact.solved] == pytest.approx(
        np.mean(list(expected.values()), axis=0)
    )
    assert exact.gap == exact.optimal_value - exact.value > 0


@pytest.mark.parametrize(("limit", "lost"), [(5, -5), (-1, -np.inf)])
def test_only_a_goal_solves_a_level(limit, lost):
    tiles = {"E": {"exit": True, "reward": 3}, "P": {"ends": True, "reward": -9}}
    env = make(
        [World(rows, tiles=tiles) for rows in ("S.G", "GSC", "SE", "GSP", "GS")], max_episode_steps=limit
    )
    exact = rl.score(lambda state: 1, env)
    expected = [(-1, -1, 1), (-100, 0, 0), (2, 2, 1), (-9, 0, 0), (lost, 0, 0)]
    np.testing.assert_allclose(list(exact.levels.values()), expected)
    assert exact.solved == 0.4


def test_the_optimal_policy_solves_every_level():
    env = make("RandomMaze-v0", size=6, density=0.4, levels=20)
    exact = rl.score(rl.solve(env), env)
    assert (exact.is_optimal, exact.gap, exact.solved) == (True, 0, 1)


def test_a_network_is_asked_in_batches_and_any_other_function_one_by_one():
    env = make("KeyDoor-v0", levels=40, observation="local")
    network = Network(env)
    table = rl.policy_table(network, env)
    assert network.calls < 30 and len(table) == model_of(env).n_states == 5120
    assert (
        rl.policy_table(lambda view: (view.ravel() @ network.weights.reshape(-1, 4)).argmax(), env) == table
    ).all()


def test_a_network_is_scored_through_wrappers_that_only_reshape():
    env = make("KeyDoor-v0", size=3, levels=9, slip=0.5, observation="local", max_episode_steps=20)
    flat = gym.wrappers.DtypeObservation(gym.wrappers.FlattenObservation(env), np.float32)
    network = Network(flat)
    assert rl.score(network, flat).levels == rl.score(Network(env), env).levels
    assert network.calls < 30
    with pytest.raises(ValueError, match="NormalizeObservation"):
        rl.score(network, gym.wrappers.NormalizeObservation(flat))


def test_a_function_that_only_seems_to_take_batches_is_not_believed():
    env = make(World(["S.", ".G"]), observation="onehot")
    policy = lambda seen: seen[::-1].argmax(axis=0) if seen.ndim == 1 else seen.argmax(axis=0)  # noqa: E731
    assert rl.policy_table(policy, env).tolist() == [3, 2, 1, 0]


def test_a_model_with_a_memory_is_refused():
    class Recurrent:
        def predict(self, observation, deterministic):
            return 0, (np.zeros(3), np.zeros(3))

    with pytest.raises(ValueError, match="has a memory"):
        rl.score(Recurrent(), make("KeyDoor-v0", levels=2, observation="local"))
