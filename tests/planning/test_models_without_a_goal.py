"""Queues, stocks and random models. SciPy values each policy exactly, and no action may improve on it."""

import dataclasses
import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matrices import matrices
from scipy import sparse
from scipy.sparse import linalg

from gridrl_agents.planning import policy_value, solve
from gridrl_agents.planning._numerics import fastest, mixing, orders, sweeper
from gridrl_agents.planning._numerics.chain import Chain
from gridrl_agents.planning.problem import Problem
from gridrl_envs import Model, model_of


def ring(states, reach, *, outcomes=5, stay=0.0, ends=0.0, seed=0):
    """Random moves of up to `reach` states round a ring, each with its own reward."""
    rng, pairs = np.random.default_rng(seed), states * 4
    here = np.arange(pairs)[:, None] // 4
    next_state = np.hstack([here, (here + rng.integers(-reach, reach + 1, (pairs, outcomes))) % states])
    prob = np.hstack([np.full((pairs, 1), stay), (1 - stay) * rng.dirichlet(np.ones(outcomes), pairs)])
    next_state, prob = (table[:, 0 if stay else 1 :] for table in (next_state, prob))
    return Model(
        n_states=states,
        n_actions=4,
        offsets=np.arange(0, prob.size + 1, prob.shape[1]),
        prob=prob.ravel(),
        next_state=next_state.ravel(),
        reward=rng.random(pairs).repeat(prob.shape[1]),
        terminated=rng.random(prob.size) < ends,
        start=np.eye(1, states)[0],
    )


def shop(room):
    def outcomes(stock, boxes):
        held = min(stock + 5 * boxes, room)
        for demand in range(10):
            yield 0.1, max(held - demand, 0), 3 * min(held, demand) - 0.02 * held - 6 * boxes, False

    return Model.from_dynamics(outcomes, start=0, actions=list(range(6)))


def check(model, gamma, most_sweeps=np.inf):
    best = solve(model, gamma=gamma, tol=1e-6)
    assert best.converged and best.sweeps <= most_sweeps
    (onward, reward), states, actions = matrices(model), model.n_states, model.n_actions
    taken = np.arange(states) * actions + best.policy
    exact = linalg.spsolve(sparse.eye_array(states, format="csr") - gamma * onward[taken], reward[taken])
    np.testing.assert_allclose(best.v, exact, 0, 3e-6)
    q = (reward + gamma * (onward @ exact)).reshape(states, actions)
    assert (q if model.mask is None else np.where(model.mask, q, -np.inf)).max(axis=1) == pytest.approx(
        exact, abs=3e-6
    )


@pytest.fixture
def no_exact_evaluation(monkeypatch):
    monkeypatch.setattr(fastest, "may_cost_less", lambda *_: False)
    monkeypatch.setattr(Chain, "_eliminate", lambda *_: pytest.fail("it fell back on exact factors"))


@pytest.mark.usefixtures("no_exact_evaluation")
@pytest.mark.parametrize(
    ("model", "most_sweeps"),
    [
        (lambda: ring(2000, 50), 200),
        (lambda: ring(2000, 50, ends=0.005), 200),
        (lambda: ring(2000, 1000, stay=0.9), 60),
        (lambda: ring(2000, 1000, ends=0.002), 60),
        (lambda: ring(1500, 700, outcomes=60, stay=0.999), 40),
        (lambda: shop(300), 120),
        (lambda: model_of(gym.make("Racetrack-v0")), 15),
    ],
    ids=[
        "slow to mix",
        "with endings",
        "often stays put",
        "tangled",
        "dense and stays put",
        "shop",
        "racetrack",
    ],
)
def test_sweeps_alone_solve_them(model, most_sweeps):
    check(model(), 0.99, most_sweeps)


@pytest.mark.usefixtures("no_exact_evaluation")
def test_a_tangled_model_in_which_every_step_costs_the_same():
    model = ring(2000, 1000, ends=0.002)
    check(dataclasses.replace(model, reward=-np.ones_like(model.reward)), 0.99, 120)


def test_an_action_that_was_left_out_of_the_sweeps_can_still_turn_out_best(monkeypatch):
    monkeypatch.setattr(mixing, "MARGIN", 0.0)
    check(ring(1000, 500), 0.999, 200)


@pytest.mark.parametrize("gamma", [0.8, 0.9, 0.99, 0.999])
def test_a_best_plan_that_is_a_cycle_does_not_make_the_values_swing(gamma):
    check(model_of(gym.make("JumpGrid-v0")), gamma, 100)


def test_mixing_finds_the_limit_of_a_few_geometric_series():
    limit, parts = np.arange(9.0), np.random.default_rng(0).normal(size=(3, 9))
    recent = limit + np.array([0.9, -0.5, 0.7]) ** np.arange(sweeper.CYCLE + 1)[:, None] @ parts
    np.testing.assert_allclose(recent[-1] + sweeper._remaining(recent, 1.0), limit, atol=1e-6)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from([1, 2, 9, 200]),
    st.sampled_from([1, 4, 100]),
    st.integers(1, 4),
    st.sampled_from([0, 0.5, 0.99]),
    st.sampled_from([0, 0.5, 0.9, 0.999]),
    st.integers(0, 99),
)
def test_any_ring_is_solved_exactly(states, reach, outcomes, stay, gamma, seed):
    check(ring(states, reach, outcomes=outcomes, stay=stay, seed=seed), gamma)


@pytest.mark.parametrize(("slip", "most_sweeps"), [(0, 10), (0.01, 250)])
def test_a_long_cycle_is_soon_left_to_exact_evaluation(slip, most_sweeps):
    onward = (1 - slip) * np.roll(np.eye(200), 1, axis=1) + slip * np.eye(200)
    rewards = np.random.default_rng(0).random((200, 3))
    check(Model.from_arrays(np.repeat(onward[:, None], 3, axis=1), rewards, 0), 0.99, most_sweeps)


@pytest.mark.parametrize(("states", "reach", "reward"), [(50, 25, 1.0), (200, 100, -0.3), (1000, 3, 7.0)])
def test_policies_that_all_earn_the_same_do_not_take_turns(states, reach, reward):
    model = ring(states, reach)
    best = solve(dataclasses.replace(model, reward=np.full_like(model.reward, reward)), criterion="average")
    assert best.converged and best.sweeps < 50
    assert best.gain == pytest.approx(reward) and not best.v.any()


@pytest.mark.parametrize("outcomes", [16, 17, 18, 61])
@pytest.mark.parametrize("ends", [0, 0.01])
def test_actions_with_many_outcomes(outcomes, ends):
    check(ring(300, 100, outcomes=outcomes, ends=ends), 0.99)


def forest():
    def outcomes(age, cuts):
        if cuts:
            return [(1.0, 0, min(age, 1), False)]
        return [(0.1, 0, 4 * (age == 2999), False), (0.9, min(age + 1, 2999), 4 * (age == 2999), False)]

    return Model.from_dynamics(outcomes, start=0, actions=[False, True])


@pytest.mark.usefixtures("no_exact_evaluation")
def test_a_policy_that_changes_in_one_state_at_a_time_is_swept_only_roughly():
    check(forest(), 0.96, 120)


@pytest.mark.parametrize("direction", [1, -1])
def test_such_a_change_is_carried_along_between_exact_evaluations(direction):
    (onward, reward), states = matrices(forest()), np.arange(3000)[::direction]
    pairs = (2 * states[:, None] + [0, 1]).ravel()
    check(Model.from_arrays(onward[pairs][:, states], reward[pairs].reshape(-1, 2), 0), 0.99, 6)


@pytest.mark.parametrize(("gamma", "most_sweeps"), [(0.99, 20), (0.99999, 100)])
def test_a_prize_at_the_end_of_a_line_is_soon_found_however_the_states_are_numbered(gamma, most_sweeps):
    number = np.random.default_rng(0).permutation(3000)
    onward = np.minimum(np.arange(3000)[:, None] + [0, 1], 2999)
    next_state = number[np.hstack([np.zeros_like(onward), onward])].ravel()  # start again, or go on
    pairs = (2 * number[:, None] + [0, 0, 1, 1]).ravel()
    reward = np.tile([0.001, 0], (3000, 1)) + 10 * (np.arange(3000) == number[-1])[:, None]
    chances = sparse.csr_array((np.full(12_000, 0.5), (pairs, next_state)))
    check(Model.from_arrays(chances, reward, 0), gamma, most_sweeps)


def test_sweeps_take_over_when_a_better_policy_is_slow_to_evaluate():
    onward, reward = matrices(ring(3000, 1500))
    restart = sparse.csr_array((np.ones(12_000), (np.arange(12_000), np.zeros(12_000, int))), onward.shape)
    restarts = np.arange(12_000) % 4 == 0  # this pays the most at once, and leads to a state that costs
    onward = sparse.diags_array(1.0 * restarts) @ restart + sparse.diags_array(1.0 * ~restarts) @ onward
    reward = np.where(restarts, 1.5, reward).reshape(-1, 4)
    reward[0] = -5
    check(Model.from_arrays(onward.tocsr(), reward, 0), 0.99, 80)


def test_a_model_that_mixes_slowly_in_a_narrow_band_is_left_to_policy_iteration():
    states = np.arange(400)
    centres = states[:, None, None] + np.array([-2, 0, 2])[:, None]
    chances = np.exp(-(((states - centres) / 8) ** 2)) * (abs(states - centres) < 25)
    rewards = np.sin(states / 30)[:, None] - np.array([0.02, 0, 0.02])
    check(Model.from_arrays(chances / chances.sum(axis=2, keepdims=True), rewards, 0), 0.99, 80)


def test_a_walk_with_long_steps_and_no_choice_is_evaluated_at_once():
    check(model_of(gym.make("ThousandWalk-v0")), 0.99, 1)


@pytest.mark.usefixtures("no_exact_evaluation")
def test_a_model_with_one_action_is_swept_in_strands_like_any_other():
    rng = np.random.default_rng(0)
    chances = sparse.random_array((1001, 1001), density=0.01, rng=rng) + sparse.eye_array(1001) / 10
    chances = sparse.diags_array(1 / chances.sum(axis=1)) @ chances
    check(Model.from_arrays(chances.tocsr(), rng.random((1001, 1)), 0), 0.99, 30)


def test_a_model_with_few_states_on_cycles_is_soon_evaluated_exactly():
    def outcomes(worn, replaces):
        worn, cost = (0, 10) if replaces else (worn, 0.002 * worn)
        for driven, chance in enumerate((0.35, 0.6, 0.05)):
            yield chance, min(worn + driven, 1999), -cost, False

    check(Model.from_dynamics(outcomes, start=0, actions=[False, True]), 0.99, 8)


def test_a_long_line_that_returns_to_its_start_needs_no_sparse_solver(monkeypatch):
    monkeypatch.setattr(Chain, "_solve_large", lambda *_: pytest.fail("it took the line for a wide band"))
    states = np.arange(20_000)
    onward = sparse.csr_array((np.ones(20_000), (states, np.roll(states, -1))))
    v = policy_value(Model.from_arrays(onward, 1.0 * (states == 19_999)[:, None], 0), "uniform", gamma=0.9999)
    np.testing.assert_allclose(v, 0.9999 ** (19_999 - states) / (1 - 0.9999**20_000), 1e-10)


def test_exact_evaluation_is_tried_again_once_sweeps_have_found_a_policy_with_few_cycles():
    def outcomes(ages, replaced):
        ages = [0 if is_new else age for age, is_new in zip(ages, replaced, strict=True)]
        reward = -0.02 * sum(ages) - 3 * any(replaced) - 2 * sum(replaced)
        for wear in itertools.product((0, 1), repeat=2):
            yield 0.25, (min(ages[0] + wear[0], 69), min(ages[1] + wear[1], 69)), reward, False

    model = Model.from_dynamics(outcomes, start=(0, 0), actions=list(itertools.product((0, 1), repeat=2)))
    check(model, 0.99, 100)


def test_growth_with_no_chance_and_many_actions_follows_the_known_solution():
    capital, share, gamma = np.linspace(0.01, 2, 300), 0.65, 0.95
    consumed = capital[:, None] ** share - capital
    reward = np.log(consumed, out=np.full_like(consumed, -np.inf), where=consumed > 0)
    model = Model.from_arrays(sparse.vstack([sparse.eye_array(300)] * 300).tocsr(), reward, 0)
    check(model, gamma, 12)
    kept = capital[solve(model, gamma=gamma).policy]
    np.testing.assert_allclose(kept, share * gamma * capital**share, 0, 2 * (capital[1] - capital[0]))


def test_a_model_with_time_in_its_state_is_not_searched_for_a_loop(monkeypatch):
    def outcomes(state, price):
        (day, seats), sells = state, 0.5 * np.exp(-3 * price) * (state[1] > 0)
        yield sells, (min(day + 1, 99), max(seats - 1, 0)), price, day == 99
        yield 1 - sells, (min(day + 1, 99), seats), 0, day == 99

    monkeypatch.setattr(orders, "_solve_apart", lambda *_: pytest.fail("it looked for a loop"))
    check(Model.from_dynamics(outcomes, start=(0, 30), actions=[0.2, 0.4, 0.6]), 0.999, 5)


def test_the_sample_of_moves_takes_every_action_whatever_the_number_of_states():
    model = Model.from_dynamics(lambda s, a: [(1.0, (s + a) % 2000, 0, False)], start=0, actions=[1, 2, 3, 4])
    jumps = Problem(model).dynamics.sample(2000)[1]
    assert all(40 <= np.count_nonzero(jumps == step) <= 60 for step in (1, 2, 3, 4))


def test_values_that_miss_only_by_rounding_are_finished_by_plain_backups(monkeypatch):
    model = ring(300, 100)
    exact = solve(model, gamma=0.999, tol=0).v
    rounded = exact * (1 + 3e-15 * np.random.default_rng(0).choice([-1, 1], 300))
    monkeypatch.setattr(fastest, "_without_a_goal", lambda problem, *_: [(rounded, problem.back_up(rounded))])
    best = solve(model, gamma=0.999, tol=0)
    assert best.converged and 0 < best.sweeps <= fastest.LAST_BACKUPS
