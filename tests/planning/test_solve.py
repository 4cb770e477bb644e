"""The faults that solvers are known for, and bad input."""

import math
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from gridrl_agents.planning import METHODS, Truth, policy_value, solve, sweeps
from gridrl_envs import Model, NoModelError, World

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))
each_method = pytest.mark.parametrize("method", METHODS)


def moves(*states, **options):
    """A model without chance. Each state lists (next state, reward); None for a next state ends it."""
    table = [[[(1.0, to or 0, reward, to is None)] for to, reward in actions] for actions in states]
    return Model.from_table(table, 0, **{"gamma": 1} | options)


@each_method
def test_methods_agree_within_tol(method):
    model = moves([(0, 1), (1, 0)], [(1, 2), (0, 0)], gamma=0.99)
    for tol in (1.0, 1e-8):
        np.testing.assert_allclose(solve(model, method=method, tol=tol).v, [198, 200], rtol=0, atol=tol)
    for gamma in (0, 0.99, 1):
        assert not solve(moves([(0, 0), (1, 0)], [(1, 0), (0, 0)]), method=method, gamma=gamma).v.any()


@each_method
def test_frozen_lake(method):
    lake = gym.make("FrozenLake-v1")
    assert solve(lake, method=method).start_value == pytest.approx(0.542026, abs=1e-6)
    best = solve(lake, gamma=1, method=method)
    assert best.start_value == pytest.approx(14 / 17, abs=1e-12)
    assert policy_value(lake, best.policy, gamma=1)[0] == pytest.approx(14 / 17, abs=1e-12)


def test_a_horizon_gives_a_plan_that_earns_its_value():
    lake = gym.make("FrozenLake-v1")
    best = solve(lake, gamma=1, horizon=100)
    assert best.start_value == pytest.approx(0.744190, abs=1e-6)
    v = np.zeros(16)
    for actions in best.plan[::-1]:
        outcomes = [lake.unwrapped.P[s][a] for s, a in enumerate(actions)]
        v = [sum(p * (r + v[to] * (not end)) for p, to, r, end in each) for each in outcomes]
    np.testing.assert_allclose(v, best.v)
    np.testing.assert_allclose(policy_value(lake, best.plan, gamma=1), v)
    with pytest.raises(ValueError, match="100 steps"):
        policy_value(lake, best.plan, horizon=5)
    assert policy_value(gym.make("CliffWalk-v0"), [3] * 48, horizon=7)[36] == -7


def test_a_plan_is_told_from_probabilities_of_its_shape():
    model = moves([(1, 0), (None, 1)], [(None, 5), (None, 0)])
    plan = solve(model, horizon=2).plan
    assert plan.tolist() == [[0, 0], [1, 0]] and policy_value(model, plan).tolist() == [5, 5]
    assert policy_value(model, [[0, 1], [0, 1]]).tolist() == [1, 0]


def test_a_sweep_in_place_uses_each_new_value_at_once():
    _, first = sweeps(gym.make("CornerGrid-v0"), policy="uniform", in_place=True, max_sweeps=1)
    assert first.v[:6].tolist() == [0, -1, -1.25, -1.3125, -1, -1.5]
    stopped = solve(
        moves([(None, 1)], [(0, 1)], [(1, 1)]), method="value-iteration", in_place=True, max_sweeps=1
    )
    assert stopped.v.tolist() == [1, 2, 3]


def test_the_average_reward_of_a_periodic_model():
    best = solve(moves([(0, 1), (1, 0)], [(0, 4), (1, 0)]), criterion="average")
    assert (best.gain, best.v.tolist(), best.policy.tolist()) == (2, [-1, 1], [1, 0])
    assert best.q.tolist() == [[-2, -1], [1, -1]]


def test_walls_and_sealed_rooms_do_not_stop_the_average_reward():
    world = World(["S.G#."], continuing=True, rewards={"step": 0, "bump": 0, "goal": 3})
    best = solve(world, criterion="average")
    assert best.gain > 0 and best.v[3:].tolist() == [0, -math.inf]
    with pytest.raises(ValueError, match="continuing=True"):
        Truth(World(["S.G"])).gains([[1, 1, 1]])


def test_the_gain_of_a_policy_that_all_but_never_changes_sides():
    model = moves([(0, 1), (1, 0)], [(1, 5), (0, 0)])
    assert Truth(model).gains([[[1, 3e-300], [1, 1e-300]]]) == pytest.approx(4)


def test_gymnasium_envs():
    assert solve(gym.make(TAXI), gamma=1).start_value == pytest.approx(7.93, abs=0.005)
    for env in (gym.make("CliffWalkingSlippery-v1"), gym.make("CliffWalkTextbook-v0", slip=2 / 3)):
        assert solve(env, gamma=1).start_value == pytest.approx(-64.7092, abs=1e-4)


def test_a_table_that_is_not_the_truth_is_refused():
    with pytest.raises(NoModelError, match="fickle"):
        solve(gym.make(TAXI, fickle_passenger=True))
    with pytest.raises(NoModelError, match="TransformReward"):
        policy_value(gym.wrappers.TransformReward(gym.make("CliffWalk-v0"), abs), "uniform")


@each_method
def test_masks(method):
    model = moves([(None, 3), (None, 1), (None, 1)], mask=[[False, True, True]])
    best = solve(model, method=method)
    assert (best.v[0], best.policy[0], best.q[0, 0]) == (1, 1, -math.inf)
    assert best.optimal.tolist() == [[False, True, True]]
    assert solve(model, method=method, masks=False).v[0] == 3


@pytest.mark.parametrize("direct", [False, True])
def test_policy_iteration_from_a_policy_that_never_finishes(direct):
    env, up = gym.make("CornerGrid-v0"), np.zeros(16, int)
    assert policy_value(env, up)[[1, 4]].tolist() == [-math.inf, -1]
    assert solve(env, method="policy-iteration", policy=up).v[:4].tolist() == [0, -1, -2, -3]
    followed = list(sweeps(env, "policy-iteration", up, direct=direct))
    assert {sweep.stage for sweep in followed} == {"start", "evaluation", "improvement"}
    assert followed[-1].v[:4].tolist() == [0, -1, -2, -3]


@each_method
def test_loops_at_gamma_1(method):
    def solved(*states):
        best = solve(moves(*states), method=method)
        assert best.converged
        return best.v.tolist(), best.policy.tolist()

    assert solved([(0, 1), (None, 5)]) == ([math.inf], [0])
    assert solved([(0, -1), (0, -2)]) == ([-math.inf], [0])
    assert solved([(None, -1), (0, 0)]) == ([0], [1])  # idling beats a costly exit
    assert solved([(0, 0), (None, 0)]) == ([0], [1])  # but of equals, the one that finishes
    assert solved([(0, 0), (None, 1)]) == ([1], [1])
    assert solved([(0, 0), (1, 5)], [(None, -4), (None, -4)])[0] == [1, -4]  # sweeps alone would say 5
    assert solved([(1, 2), (None, 0)], [(0, -3), (None, 0)]) == ([2, 0], [0, 1])
    assert solved([(1, 3), (None, 0)], [(0, -2), (None, 0)])[0] == [math.inf] * 2
    assert solved([(1, 1)], [(0, -1)])[0] == [0.5, -0.5]  # the mean of 1, 0, 1, 0, ...


@each_method
def test_a_loop_that_pays_is_reported(method):
    best = solve(World(["S..G"], rewards={"step": 1}), method=method)
    assert best.unbounded and "unbounded" in repr(best)


@each_method
def test_a_rare_ending_is_not_taken_for_none(method):
    table = [[[(1 - 1e-12, 1, 0, False), (1e-12, 0, 1, True)]], [[(1.0, 0, 0, False)]]]
    assert solve(Model.from_table(table, 0), gamma=1, method=method).start_value == pytest.approx(1)


@each_method
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_every_optimal_action_is_listed(method, gamma):
    best = solve(World(["S...", "....", "....", "...G"]), gamma=gamma, method=method)
    optimal = best.optimal.reshape(4, 4, 4)
    assert (optimal[:3, :3] == [False, True, True, False]).all()
    assert (optimal[3, :3] == [False, True, False, False]).all()


@each_method
def test_the_policy_finishes_even_where_values_are_too_close_to_tell(method):
    corridor = World(["S" + "." * 100 + "G"], gamma=0.5)
    assert not Truth(corridor).loops(solve(corridor, method=method).policy[None])[0]


@each_method
@pytest.mark.parametrize("gamma", [0.99, 1])
def test_too_few_sweeps_are_reported(method, gamma):
    best = solve(gym.make("FrozenLake8x8-v1"), method=method, gamma=gamma, max_sweeps=3)
    assert (best.sweeps, best.converged) == (3, False)
    assert best.residual > 1e-6


@each_method
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_a_stopped_solve_gives_the_textbooks_sweep(method, gamma):
    env = gym.make("CliffWalkTextbook-v0", slip=0.2, gamma=gamma)
    followed = list(sweeps(env, None if method == "auto" else method, max_sweeps=3))
    for k in (1, 2, 3):
        stopped = solve(env, method=method, max_sweeps=k)
        assert np.array_equal(stopped.v, followed[k].v) and (stopped.sweeps, stopped.converged) == (k, False)
        assert np.abs(stopped.v - solve(env).v).max() <= stopped.error_bound


def test_values_that_head_for_infinity_have_their_first_sweeps_too():
    model = moves([(0, 1), (None, 5)])
    assert [sweep.v[0] for sweep in sweeps(model, max_sweeps=3)] == [0, 5, 6, 7]
    assert solve(model, method="value-iteration", max_sweeps=2).v[0] == 6
    assert list(sweeps(model))[-1].v[0] == list(sweeps(model, policy=[0]))[-1].v[0] == math.inf


def test_a_policy_that_takes_ages_gets_its_true_value():
    """One step in ten goes forwards, so crossing takes about 9 ** 40 steps."""
    table = [[[(0.1, (s + 1) % 40, -1, s == 39), (0.9, max(s - 1, 0), -1, False)]] for s in range(40)]
    crossing = sum(10 * (9 ** (s + 1) - 1) // 8 for s in range(40))
    assert policy_value(Model.from_table(table, 0), [0] * 40, gamma=1)[0] == pytest.approx(
        -crossing, rel=1e-12
    )


def test_a_risk_too_small_for_a_float_still_counts():
    table = [[[(1e-9, s + 1, 0, False), (1 - 1e-9, s, 0, True)]] for s in range(50)] + [
        [[(1.0, 50, -1, False)]]
    ]
    assert policy_value(Model.from_table(table, 0), "uniform", gamma=1)[0] == -math.inf


def test_a_solution_pickles():
    best = solve(gym.make("CliffWalk-v0"))
    copy = pickle.loads(pickle.dumps(best))
    assert (copy.start_value, copy.world.layout) == (-12, best.world.layout)


def test_a_small_world_needs_no_compiler():
    code = """
import sys, gymnasium as gym
from gridrl_agents.planning import Truth
truth = Truth(gym.make("CliffWalk-v0"))
policies = [[0] * 48, truth.solution.policy]
print(truth.optimal_value, truth.random_value < -99, truth.start_values(policies), truth.loops(policies))
print(truth.optimal_share(policies)[1], "numba" in sys.modules or "scipy.sparse" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output == "-12.0 True [-inf -12.] [ True False]\n1.0 False\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"gamma": 1.1}, "gamma"),
        ({"gamma": math.nan}, "gamma"),
        ({"gamma": "0.9"}, "gamma"),
        ({"tol": -1}, "tol"),
        ({"method": "value_iteration"}, "Did you mean 'value-iteration'"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**12}, "horizon"),
        ({"horizon": 5, "method": "policy-iteration"}, "backward induction"),
        ({"epsilon": 2}, "epsilon"),
        ({"phase": 1}, "phase"),
        ({"masks": "no"}, "masks"),
        ({"max_sweeps": 0}, "max_sweeps"),
        ({"policy": "uniform"}, "policy-iteration"),
        ({"in_place": True}, "value-iteration"),
        ({"criterion": "mean"}, "average"),
        ({"criterion": "average"}, "never ends"),
        ({"criterion": "average", "gamma": 0.9}, "leave out gamma"),
        ({"evaluation_sweeps": 3}, "truncated"),
        ({"method": "policy-iteration", "policy": [4] * 48}, "from 0 to 3"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        solve(gym.make("CliffWalk-v0"), **options)


def test_sweeps_checks_its_arguments_before_the_first_is_asked_for():
    with pytest.raises(ValueError, match="shape"):
        sweeps(gym.make("CliffWalk-v0"), policy=[0, 1])
