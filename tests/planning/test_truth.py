import math

import gymnasium as gym
import numpy as np
import pytest

from gridrl_agents.planning import Truth, policy_value
from gridrl_agents.planning import truth as truth_module
from gridrl_envs import World


def test_scores_by_hand():
    truth = Truth(World(["S.G#."]))
    right, back_and_forth = [1, 1, 0, 0, 0], [1, 3, 0, 0, 0]
    assert truth.optimal_value == -1
    assert truth.random_value == pytest.approx(-11)  # twelve steps, of which the last is free
    assert truth.start_values([right, back_and_forth]).tolist() == [-1, -math.inf]
    assert truth.loops([right, back_and_forth]).tolist() == [False, True]
    assert truth.optimal_share([right, back_and_forth]).tolist() == [1, 0.5]
    assert truth.value_error([[-1, 0, 9, 9, 9], [2, 4, 0, 0, 0]]).tolist() == [0, math.sqrt(12.5)]
    assert truth.value_error([[2, 4, 0, 0, 0]], target=[1, 3, 7, 7, 7]).tolist() == [1]


def test_policies_that_are_changed_in_place_are_scored_afresh():
    truth, policies = Truth(World(["S.G"])), np.array([[1, 1, 0]], np.int32)
    chances = np.eye(4)[policies]
    for table, entry, turned_back in ((policies, (0, 1), 3), (chances, (0, 1), np.eye(4)[3])):
        assert truth.start_values(table).tolist() == [-1] and not truth.loops(table).any()
        table[entry] = turned_back
        assert truth.start_values(table).tolist() == [-math.inf] and truth.loops(table).all()


def test_cells_that_nobody_stands_on_are_not_scored():
    assert Truth(gym.make("CliffWalkTextbook-v0")).scored_states.tolist() == list(range(37))


def test_nothing_loops_on_a_continuing_task():
    assert not Truth(World(["S.G", ".#."], continuing=True, gamma=0.9)).loops([[0] * 6])[0]


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("slip", [0, 0.3])
def test_a_batch_scores_as_its_runs_do_alone(gamma, slip, monkeypatch):
    monkeypatch.setattr(truth_module, "BATCH", 100)
    world = World(["S..G", ".#.C", "S..."], slip=slip, gamma=gamma)
    policies = np.random.default_rng(0).choice(4, (60, 12), p=[0.3, 0.5, 0.1, 0.1])
    alone = [policy_value(world, policy)[[0, 8]].mean() for policy in policies]
    np.testing.assert_allclose(Truth(world).start_values(np.asfortranarray(policies, np.int8)), alone)
    assert Truth(world).start_values(policies[:0]).shape == (0,)


@pytest.mark.parametrize("policies", [[[4] * 48], [[-1] * 48], [[0.5] * 48], [0] * 48, [[0] * 47]])
def test_bad_policies(policies):
    with pytest.raises(ValueError, match="policies"):
        Truth(gym.make("CliffWalk-v0")).start_values(policies)


def test_an_illegal_action_matters_only_if_it_is_taken():
    truth = Truth(gym.make("MaximizationBias-v0"))
    assert truth.start_values([[1, 0, 0], [0, 9, 0]]).tolist() == [0, -0.1]
    with pytest.raises(ValueError, match="illegal action in state 0"):
        truth.start_values([[5, 0, 0]])


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_probabilities_score_as_linear_algebra_says(gamma, monkeypatch):
    monkeypatch.setattr(truth_module, "BATCH", 100)
    model = World(["S..G", ".#.C", "S..."], slip=0.3, gamma=gamma).model
    policies = np.random.default_rng(0).dirichlet(np.ones(4), (30, 12))
    p, r = np.zeros((12, 4, 12)), np.zeros((12, 4))
    for s, a in np.ndindex(12, 4):
        for chance, to, reward, end in model.P[s][a]:
            p[s, a, to] += chance * (not end)
            r[s, a] += chance * reward
    moves, rewards = np.einsum("nsa,sat->nst", policies, p), (policies * r).sum(axis=2, keepdims=True)
    expected = np.linalg.solve(np.eye(12) - gamma * moves, rewards)[..., 0] @ model.start
    np.testing.assert_allclose(Truth(model).start_values(policies), expected)


def test_probabilities_by_hand():
    truth = Truth(World(["S.G"]))
    uniform, stuck = np.full((3, 4), 0.25), [[0, 1, 0, 0], [0.5, 0, 0, 0.5], [1, 0, 0, 0]]
    assert truth.loops([uniform, stuck]).tolist() == [False, True]
    assert truth.optimal_share([uniform, stuck]).tolist() == [0.25, 0.5]
    with pytest.raises(ValueError, match="state 2 has"):
        truth.start_values([uniform, [*stuck[:2], [1, 1, 0, 0]]])


def reluctant(chances):
    """Go right with these chances, and otherwise left."""
    return [[[0, chance, 0, 1 - chance] for chance in [*chances, 1]]]


@pytest.mark.parametrize(
    ("chances", "value"),
    [([1e-300, 1, 1], -1e300), ([1e-100] * 3, -1e300), ([1e-30] * 3, -1e90), ([1e-300] * 3, -math.inf)],
)
def test_tiny_chances_give_the_value_or_minus_infinity(chances, value):
    costly, free = World(["S..G"]), World(["S..G"], rewards={"step": 0, "bump": 0, "goal": 1})
    assert Truth(costly).start_values(reluctant(chances))[0] == pytest.approx(value)
    assert policy_value(costly, reluctant(chances)[0])[0] == pytest.approx(value)
    assert Truth(free, gamma=1).start_values(reluctant(chances))[0] == pytest.approx(1)
    assert not Truth(costly).loops(reluctant(chances))[0]


def test_a_tiny_chance_of_a_huge_loss_is_weighed_rightly():
    left, right = [0, 0, 0, 1], [0, 1, 0, 0]
    policy = [[0, 1e-200, 0, 1], [0, 1e-200, 0, 1], [0, 1, 0, 1e-300], right]
    scores = Truth(World(["..SG"])).start_values([[left, left, right, right], policy])
    assert scores.tolist() == pytest.approx([0, -1e100])


@pytest.mark.parametrize("slip", [0, 0.1])
def test_softmax_policies_of_any_sharpness_are_never_worth_more_than_the_optimum(slip):
    preferences = np.random.default_rng(0).normal(size=(60, 48, 4)) * 300
    policies = np.exp(preferences - preferences.max(axis=2, keepdims=True))
    truth = Truth(gym.make("CliffWalkTextbook-v0", slip=slip))
    assert (truth.start_values(policies / policies.sum(axis=2, keepdims=True)) < truth.optimal_value).all()


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
@pytest.mark.parametrize("rules", [{}, {"slip": 0.3}, {"slip": 0.1, "continuing": True}])
def test_returns_within_a_limit_are_those_of_backward_induction(gamma, rules, monkeypatch):
    monkeypatch.setattr(truth_module, "BATCH", 100)
    world, rng = World(["S..G", ".#.C", "S..."], gamma=gamma, **rules), np.random.default_rng(0)
    for policies in (rng.integers(4, size=(12, 12)), rng.dirichlet(np.ones(4) / 5, (3, 12))):
        for limit in (1, 9, 301):
            expected = [policy_value(world, each, horizon=limit)[[0, 8]].mean() for each in policies]
            np.testing.assert_allclose(Truth(world).returns_within(policies, limit), expected, rtol=1e-11)


def test_a_loop_is_not_walked_round_for_a_long_limit():
    truth = Truth(World(["S..G"]))
    assert truth.returns_within([[1, 1, 3, 0], [1, 1, 1, 0]], 10**12).tolist() == [-(10**12), -2]


def test_the_baselines_within_a_limit():
    truth = Truth(gym.make("FrozenLake-v1"), gamma=1)
    assert truth.best_within(100) == pytest.approx(0.744190, abs=1e-6)
    assert 0.72 < truth.optimal_within(100) < truth.best_within(100) < truth.optimal_value


def test_the_error_can_count_only_visited_states():
    truth = Truth(World([".S.G"]))
    visited = truth.visited([1, 1, 1, 0])
    assert visited.tolist() == [False, True, True, False]
    assert truth.visited("uniform").tolist() == [True, True, True, False]
    assert truth.value_error([[9, -1, 0, 9]], weights=visited).tolist() == [0]
    assert truth.value_error([[0, 0, 0, 0]], weights=[1, 3, 0, 0]) == pytest.approx(math.sqrt(7 / 4))


def test_actions_that_look_optimal_but_loop_count_as_wrong():
    truth = Truth(World(["S...G"], rewards={"step": 0, "bump": 0, "goal": 1}, gamma=1))
    assert truth.solution.optimal[:4].all()
    assert truth.optimal_share([[1, 1, 1, 1, 0], [1, 1, 3, 1, 0], [0] * 5]).tolist() == [1, 0.5, 0]


def test_a_tiny_chance_of_a_wrong_action_keeps_the_share_below_1():
    assert 0.999 < Truth(World(["SG"])).optimal_share([[[1e-300, 1, 0, 0]] * 2])[0] < 1
