"""Models beyond classroom size. Answers are checked with scipy's own product; work is counted in sweeps."""

import pickle
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from matrices import matrices
from scipy import sparse
from scipy.sparse import csgraph, linalg

from gridrl_agents.planning import Truth, policy_value, solve
from gridrl_agents.planning._numerics import chain_kernels, drift, passes
from gridrl_agents.planning.problem import Problem
from gridrl_envs import Model, World, maze, model_of, obstacles

FREE_STEPS = {"step": 0, "bump": -1, "forbidden": -1, "goal": 1}


def open_grid(side, **rules):
    return World(["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"], **rules)


def scattered(side, letter, share, **rules):
    cells = np.where(np.random.default_rng(0).random((side, side)) < share, letter, ".")
    cells[:2, :2] = cells[-2:, -2:] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    return World(list(map("".join, cells)), **rules)


def random_mdp(states, successors, ends=0.0):
    rng, outcomes = np.random.default_rng(0), states * 4 * successors
    return Model(
        n_states=states,
        n_actions=4,
        offsets=np.arange(0, outcomes + 1, successors),
        prob=rng.dirichlet(np.ones(successors), states * 4).ravel(),
        next_state=rng.integers(states, size=outcomes),
        reward=rng.random(outcomes) - 1,
        terminated=rng.random(outcomes) < ends,
        start=np.eye(1, states)[0],
    )


def action_values(model, v, gamma):
    onward, reward = matrices(model)
    return (reward + gamma * (onward @ v)).reshape(model.n_states, -1)


def check(env, gamma, most_sweeps):
    best = solve(env, gamma=gamma, tol=1e-6)
    assert best.converged and best.sweeps <= most_sweeps
    residual = 1e-6 * (1 - gamma) if gamma < 1 else 1e-9
    np.testing.assert_allclose(action_values(best.model, best.v, gamma).max(axis=1), best.v, 0, residual)
    return best


@pytest.mark.parametrize("gamma", [0.999, 1])
def test_a_map_without_chance_takes_few_sweeps(gamma):
    for world in (open_grid(100), maze(101, 101, seed=0)):
        check(world, gamma, 3)


@pytest.mark.parametrize("gamma", [0.999, 1])
@pytest.mark.parametrize("rewards", [{}, FREE_STEPS])
def test_steps_that_differ_in_cost_take_no_more_sweeps(gamma, rewards):
    cells = np.where(np.random.default_rng(0).random((70, 70)) < 0.3, "X", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    rows = list(map("".join, cells))
    check(World(rows, rewards=rewards), gamma, 8)
    check(World(rows, rewards=rewards, continuing=True), 0.999, 40)


@pytest.mark.parametrize("costs", [1, 2, 5, 1000])
def test_the_values_of_a_large_model_without_chance_are_its_shortest_paths(costs):
    rng, states = np.random.default_rng(costs), 3000
    next_state = (np.arange(states)[:, None] + [1, -1, 50, -50]).ravel() % states
    cost = 1.0 + rng.integers(costs, size=4 * states)
    ones = np.ones(4 * states)
    model = Model(
        n_states=states,
        n_actions=4,
        offsets=np.arange(4 * states + 1),
        prob=ones,
        next_state=next_state,
        reward=-cost,
        terminated=next_state == 0,
        start=np.eye(1, states, 1)[0],
    )
    backwards = sparse.csr_array((cost, (next_state, np.arange(states).repeat(4))))
    np.testing.assert_array_equal(check(model, 1, 2).v[1:], -csgraph.dijkstra(backwards, indices=0)[1:])


@pytest.mark.slow
@pytest.mark.parametrize("slip", [0.1, 0.3])
def test_rounding_does_not_keep_the_solver_evaluating_one_policy(slip, monkeypatch):
    cells = np.where(np.random.default_rng(3).random((170, 170)) < 0.2, "X", ".")
    cells[:4, :4] = cells[54:59, 125:130] = "."
    cells[0, 0], cells[56, 127] = "S", "G"
    rewards, seen, evaluate = FREE_STEPS, set(), Problem.evaluate

    def evaluate_once(problem, policy, guess):
        key = problem.gamma, policy.tobytes()
        assert key not in seen
        seen.add(key)
        return evaluate(problem, policy, guess)

    monkeypatch.setattr(Problem, "evaluate", evaluate_once)
    check(World(list(map("".join, cells)), rewards=rewards, slip=slip), 1, 1500)


def test_the_sweeps_of_a_slippery_map_do_not_grow_with_it():
    for side in (60, 200):
        check(open_grid(side, slip=0.2), 0.999, 40)


@pytest.mark.parametrize(("letter", "most_sweeps"), [("X", 120), ("#", 120), ("C", 300)])
def test_a_slippery_map_whose_goal_pays_for_ever_takes_few_sweeps(letter, most_sweeps):
    cells = np.where(np.random.default_rng(0).random((60, 60)) < 0.05, letter, ".")
    cells[-9:, -9:] = "."  # with a cliff beside the goal, staying there would not pay
    cells[0, 0], cells[-1, -1] = "S", "G"
    rewards = FREE_STEPS
    world = World(list(map("".join, cells)), rewards=rewards, continuing=True, slip=0.2)
    check(world, 0.999, most_sweeps)


def test_the_average_reward_of_a_slippery_map_with_walls_takes_few_evaluations(monkeypatch):
    policies, evaluate = [], Problem.evaluate
    monkeypatch.setattr(Problem, "evaluate", lambda *given: policies.append(given) or evaluate(*given))
    world = obstacles(60, 60, seed=1).replace(slip=0.1, continuing=True)
    best, nearly = solve(world, criterion="average"), solve(world, gamma=1 - 1e-6)
    assert best.gain == pytest.approx(1e-6 * nearly.start_value, abs=1e-3) and len(policies) < 10


def slippery(next_state, reward, slip, **rest):
    """Each action goes to its own next state, or slips to that of the action before or after it."""
    states = len(next_state)
    targets = np.stack([np.roll(next_state, shift, axis=1) for shift in (0, 1, -1)], axis=-1).ravel()
    entries = np.tile([1 - slip, slip / 2, slip / 2], 4 * states), (np.arange(4 * states).repeat(3), targets)
    return Model.from_arrays(sparse.csr_array(entries, (4 * states, states)), reward, 0, **rest)


def moves_on_a_grid(side):
    y, x = np.divmod(np.arange(side * side)[:, None], side)
    return (y + np.array([-1, 0, 1, 0])).clip(0, side - 1) * side + (x + np.array([0, 1, 0, -1])).clip(
        0, side - 1
    )


@pytest.mark.parametrize(("side", "tangled"), [(20, False), (60, False), (68, True)])
@pytest.mark.parametrize("seed", range(2))
def test_the_average_reward_is_right_where_some_states_are_hardly_ever_visited(side, tangled, seed):
    rng, states = np.random.default_rng(seed), side * side
    next_state = rng.integers(states, size=(states, 4)) if tangled else moves_on_a_grid(side)
    model = slippery(next_state, rng.random((states, 4)), 0.5)
    best = solve(model, criterion="average")
    # Any gain and bias that satisfy the optimality equation prove that gain to be the best.
    np.testing.assert_allclose(action_values(model, best.v, 1).max(axis=1), best.v + best.gain, 0, 1e-8)
    assert best.converged


def test_rounding_does_not_rank_policies_that_all_lose_as_much():
    next_state = np.random.default_rng(0).integers(2000, size=(2000, 4))
    best = solve(slippery(next_state, -np.ones((2000, 4)), 0.5), gamma=1)
    assert best.converged and best.sweeps < 10 and np.isneginf(best.v).all()


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_a_tangled_model_with_large_values_meets_the_default_tolerance(epsilon):
    rng = np.random.default_rng(0)
    next_state, reward = rng.integers(2000, size=(2000, 4)), np.where(rng.random((2000, 4)) < 0.002, 50, -1.0)
    best = solve(slippery(next_state, reward, 0.1, terminal=[1999]), gamma=0.999, epsilon=epsilon)
    assert best.converged and best.error_bound <= 1e-8


def test_a_few_states_that_are_left_unsettled_need_no_second_pass(monkeypatch):
    cells = np.where(np.random.default_rng(0).random((260, 260)) < 0.1, "C", ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    world, sweep, made = World(list(map("".join, cells)), slip=0.2), passes.sweep_outwards, []
    monkeypatch.setattr(passes, "sweep_outwards", lambda *given: made.append(1) or sweep(*given))
    sweeps = check(world, 0.999, 30).sweeps
    assert len(made) == 1
    assert not solve(world, gamma=0.999, tol=1e-6, max_sweeps=sweeps - 1).converged


def test_the_window_goes_back_for_states_that_only_seemed_settled():
    check(scattered(170, "X", 0.2, slip=0.2, rewards=FREE_STEPS, continuing=True), 0.999, 35)


@pytest.mark.parametrize("seed", range(6))
def test_rough_factors_give_the_exact_value_of_a_policy(seed):
    rng = np.random.default_rng(seed)
    world = scattered(50, "X#"[seed % 2], 0.15, slip=rng.uniform(0.05, 0.5), continuing=seed > 3)
    problem = Problem(world, rng.choice([0.9, 0.999]))
    model, states = problem.model, problem.n_states
    policy = rng.integers(4, size=states) if seed % 3 else solve(world, gamma=0.9).policy
    pairs = 4 * np.arange(states) + policy
    moves, reward = (table[pairs] for table in matrices(model))
    exact = linalg.spsolve((sparse.eye_array(states) - problem.gamma * moves).tocsc(), reward)
    found = drift.drifting_value(problem, policy, np.zeros(states))
    np.testing.assert_allclose(found, exact, 0, 1e-11 * np.abs(exact).max())


def test_rough_factors_are_given_up_where_moves_lead_anywhere():
    problem = Problem(random_mdp(3000, 5, ends=0.01), 0.999)
    assert drift.drifting_value(problem, np.zeros(3000, int), np.zeros(3000)) is None


@pytest.mark.parametrize("gamma", [0.9, 0.95])
def test_a_strong_discount_spares_a_wide_band_its_slow_factors(gamma, monkeypatch):
    rng, states = np.random.default_rng(1), 11_000
    near = np.arange(states).repeat(12) + rng.integers(-400, 401, 12 * states)
    entries = np.arange(4 * states).repeat(3), np.clip(near, 0, states - 1)
    moves = sparse.csr_array((rng.dirichlet(np.ones(3), 4 * states).ravel(), entries), (4 * states, states))
    monkeypatch.delattr(Problem, "evaluate")
    check(Model.from_arrays(moves, rng.normal(size=(states, 4)), 0), gamma, 500)


def test_waiting_in_safe_corners_needs_no_exact_factors(monkeypatch):
    monkeypatch.delattr(Problem, "evaluate")
    check(scattered(120, "X", 0.2, slip=0.2, rewards=FREE_STEPS), 0.999, 200)


@pytest.mark.parametrize("fault", [lambda v: None, lambda v: v - 1e-4], ids=["refused", "short"])
def test_exact_factors_take_over_if_rough_ones_fail(fault, monkeypatch):
    monkeypatch.setattr(passes, "drifting_value", lambda *given: fault(drift.drifting_value(*given)))
    monkeypatch.setattr(passes, "repaired", lambda problem, v, *_: (v, problem.back_up(v)))
    check(scattered(120, "X", 0.2, slip=0.2, rewards=FREE_STEPS), 0.999, 1000)


@pytest.mark.parametrize(("length", "converged"), [(8, True), (30, False)])
def test_values_that_dwarf_every_reward_are_not_called_exact(length, converged):
    # Each step pays 1, so the best plan is to push against the wall until slips lead out at the far end.
    next_state = np.clip(np.arange(length)[:, None] + [-1, -1, 1, 1], 0, length - 1)
    best = solve(slippery(next_state, np.ones((length, 4)), 0.2, terminal=[length - 1]), gamma=1)
    assert best.converged == converged and (best.start_value > 1e12) != converged
    assert solve(best.model, gamma=1, max_sweeps=1000).start_value == best.start_value


def test_a_truth_that_has_scored_a_large_map_can_be_sent_to_another_process():
    truth = Truth(open_grid(140), gamma=0.99)
    value = truth.random_value
    assert pickle.loads(pickle.dumps(truth)).start_values(np.full((1, 140**2, 4), 0.25)) == [value]


def test_a_map_takes_few_sweeps_however_its_states_are_numbered():
    world = scattered(200, "X", 0.2, slip=0.2)
    transitions, rewards = world.model.to_arrays(sparse=True)
    old = np.random.default_rng(0).permutation(len(rewards))  # each state's number on the map
    rows = (4 * old[:, None] + np.arange(4)).ravel()
    shuffled = Model.from_arrays(
        transitions[rows][:, old], rewards[old], 0, terminal=world.model.terminal[old]
    )
    np.testing.assert_allclose(check(shuffled, 0.999, 50).v, solve(world, gamma=0.999).v[old], 0, 2e-6)


def test_a_cost_of_nothing_gives_no_minus_zero():
    steps = {0: {0: [(1.0, 1, -1.0, False)]}, 1: {0: [(1.0, 0, -0.0, True)]}}
    assert str(solve(Model.from_table(steps, 0)).v.tolist()) == "[-1.0, 0.0]"


def test_a_random_mdp_is_extrapolated():
    check(random_mdp(5000, 5), 0.999, 70)


@pytest.mark.parametrize("gamma", [0.99, 1])
def test_large_components_get_the_values_that_small_ones_do(gamma, monkeypatch):
    models = [open_grid(12, slip=0.2), random_mdp(600, 5, ends=0.01), gym.make("JumpGrid-v0")]
    banded = [policy_value(model, "uniform", gamma=gamma) for model in models]
    monkeypatch.setattr(chain_kernels, "MAX_BAND", 10)
    for model, expected in zip(models, banded, strict=True):
        np.testing.assert_allclose(policy_value(model, "uniform", gamma=gamma), expected, 1e-9, 1e-9)


def test_a_long_random_walk():
    v = policy_value(gym.make("RandomWalk-v0", length=9999), "uniform")
    np.testing.assert_allclose(v[1:-1], np.arange(1, 10_000) / 10_000, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [0.9, 0.999, 1])
@pytest.mark.parametrize("slip", [0, 0.2, 2 / 3])
def test_maps_of_many_kinds(gamma, slip):
    check(maze(101, 101, seed=1, slip=slip), gamma, 1000)
    check(open_grid(100, slip=slip, rewards={"step": 0, "goal": 1}), gamma, 1000)
    check(obstacles(100, 100, density=0.25, seed=1, slip=slip), gamma, 1000)
    check(World(["." * 100] * 30 + ["S" + "C" * 98 + "G"], slip=slip, fall="restart"), gamma, 1000)


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [0.999, 1])
def test_a_random_mdp_that_seldom_ends(gamma):
    check(random_mdp(30_000, 3, ends=0.001), gamma, 200)


@pytest.mark.slow
def test_a_far_off_loop_that_pays_is_found_in_few_sweeps():
    best = solve(maze(201, 201, seed=0, continuing=True, rewards={"goal": 5}), gamma=1)
    assert best.start_value == np.inf and best.converged and best.sweeps < 1000


@pytest.mark.slow
def test_a_slippery_map_fits_in_500_mb():
    tracemalloc.start()
    try:
        solve(open_grid(300, slip=0.2), gamma=0.999)
        assert tracemalloc.get_traced_memory()[1] < 300e6  # leaving room for Python and its libraries
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_million_states():
    truth = Truth(open_grid(1000))
    assert truth.optimal_value == truth.start_values(truth.solution.policy[None])[0] == -1997
    check(model_of(open_grid(1000, slip=0.2)), 0.999, 40)
