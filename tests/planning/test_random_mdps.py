"""Every method against answers found another way: a linear program, and trying all policies in fractions."""

import dataclasses
import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from gridrl_agents.planning import METHODS, Truth, policy_value, solve
from gridrl_envs import Model, World, model_of

SPLITS = [[1.0], [1.0], [0.5, 0.5], [0.25, 0.75], [0.5, 0.25, 0.25]]
ALMOST_ONE = 1 - Fraction(1, 10**30)


@st.composite
def mdps(draw, max_states=6, max_actions=3):
    states, actions = draw(st.integers(1, max_states)), draw(st.integers(1, max_actions))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    rewards = draw(st.sampled_from([[-1, 0, 1], [-1, 0, 0], [-2, -1], [0, 0, 1], [-3, -1, 0, 0, 2]]))
    ends = draw(st.sampled_from([0.0, 0.1, 0.3]))
    splits = [SPLITS[i] for i in rng.integers(draw(st.sampled_from([2, 5])), size=states * actions)]
    outcomes = sum(map(len, splits))
    mask = rng.random((states, actions)) < 0.6
    mask[np.arange(states), rng.integers(actions, size=states)] = True
    return Model(
        n_states=states,
        n_actions=actions,
        offsets=np.cumsum([0, *map(len, splits)]).astype(np.int32),
        prob=np.concatenate(splits),
        next_state=rng.integers(states, size=outcomes).astype(np.int32),
        reward=rng.choice(rewards, outcomes).astype(float),
        terminated=rng.random(outcomes) < ends,
        start=np.eye(states)[0],
        mask=mask if draw(st.booleans()) else None,
    )


def dense(model, epsilon=0.0):
    """Transitions that go on (states, actions, states), rewards (states, actions) and the legal actions."""
    shape = model.n_states, model.n_actions
    p, r = np.zeros((*shape, model.n_states)), np.zeros(shape)
    for pair, (s, a) in enumerate(np.ndindex(shape)):
        for i in range(model.offsets[pair], model.offsets[pair + 1]):
            r[s, a] += model.prob[i] * model.reward[i]
            p[s, a, model.next_state[i]] += model.prob[i] * (not model.terminated[i])
    legal = np.ones(shape, bool) if model.mask is None else model.mask
    uniform = legal / legal.sum(axis=1, keepdims=True)
    p = (1 - epsilon) * p + epsilon * np.einsum("sa,sat->st", uniform, p)[:, None]
    return p, (1 - epsilon) * r + epsilon * (uniform * r).sum(axis=1, keepdims=True), legal


def linear_program(model, gamma, epsilon=0.0):
    """The least v with v >= r + gamma P v."""
    p, r, legal = dense(model, epsilon)
    rows = (gamma * p - np.eye(model.n_states)[:, None])[legal]
    return linprog(np.ones(model.n_states), rows, -r[legal], bounds=(None, None)).x


def in_fractions(p, r, policy):
    """The policy's values at a discount a hair below 1, by Gauss-Jordan elimination with no rounding."""
    n = len(policy)
    rows = [
        [(s == t) - ALMOST_ONE * Fraction(p[s, a, t]) for t in range(n)] + [Fraction(r[s, a])]
        for s, a in enumerate(policy)
    ]
    for k in range(n):
        rows[k] = [x / rows[k][k] for x in rows[k]]
        for i in set(range(n)) - {k}:
            rows[i] = [x - rows[i][k] * y for x, y in zip(rows[i], rows[k], strict=True)]
    v = np.array([float(row[-1]) for row in rows])
    return np.where(np.abs(v) > 1e15, np.copysign(np.inf, v), v)


def finishes(p, policy):
    return np.linalg.matrix_power(p[np.arange(len(policy)), policy], 2**20).sum(axis=1) < 1e-9


def check_discounted(model, gamma, epsilon):
    truth = linear_program(model, gamma, epsilon)
    for method in METHODS:
        best = solve(model, gamma=gamma, epsilon=epsilon, method=method, tol=1e-7)
        assert best.converged and best.error_bound <= 1e-7
        np.testing.assert_allclose(best.v, truth, rtol=0, atol=best.error_bound + 1e-9)
        np.testing.assert_allclose(policy_value(model, best.probabilities, gamma=gamma), truth, atol=1e-5)


def check_undiscounted(model, epsilon=0.0):
    p, r, legal = dense(model, epsilon)
    policies = np.array(list(itertools.product(*map(np.flatnonzero, legal))))
    values = np.array([in_fractions(p, r, policy) for policy in policies])
    ends = np.array([finishes(p, policy) for policy in policies])
    truth = values.max(axis=0)
    can_finish = (ends & np.isclose(values, truth, rtol=0, atol=1e-9)).any(axis=0)
    for method in METHODS:
        best = solve(model, gamma=1, method=method, epsilon=epsilon)
        assert best.converged
        np.testing.assert_allclose(best.v, truth, atol=1e-9)
        np.testing.assert_allclose(in_fractions(p, r, best.policy), truth, atol=1e-9)
        assert finishes(p, best.policy)[can_finish].all()
    if not epsilon:
        scorer = Truth(model, gamma=1)
        np.testing.assert_allclose(scorer.start_values(policies), values[:, 0], atol=1e-9)
        assert np.allclose(values[scorer.optimal_share(policies) == 1, 0], truth[0], atol=1e-9)
        assert scorer.optimal_share(best.policy[None])[0] == 1
        assert (scorer.loops(policies) == (~ends[:, 0] & scorer.episodic)).all()
        np.testing.assert_allclose(policy_value(model, policies[0], gamma=1), values[0], atol=1e-9)


@settings(max_examples=50)
@given(mdps(), st.sampled_from([0.0, 0.5, 0.9]), st.sampled_from([0.0, 0.0, 0.3]))
def test_all_methods_agree_with_a_linear_program(model, gamma, epsilon):
    check_discounted(model, gamma, epsilon)


@settings(max_examples=60)
@given(mdps(max_states=4, max_actions=2))
def test_gamma_1_is_the_limit_of_discounting(model):
    check_undiscounted(model)


@pytest.mark.slow
@settings(max_examples=150)
@given(mdps(max_states=30), st.sampled_from([0.5, 0.9, 0.99]), st.sampled_from([0.0, 0.0, 0.3, 1.0]))
def test_many_more_linear_programs(model, gamma, epsilon):
    check_discounted(model, gamma, epsilon)


@pytest.mark.slow
@settings(max_examples=500)
@given(mdps(max_states=5), st.sampled_from([0.0, 0.0, 0.0, 0.75]))
def test_many_more_limits(model, epsilon):
    check_undiscounted(model, epsilon if model.mask is None else 0.0)


def best_gains(model):
    """The least g with g >= P g and g + h >= r + P h (Puterman, section 9.3)."""
    p, r, legal = dense(model)
    own = np.broadcast_to(np.eye(model.n_states)[:, None], p.shape)[legal]
    rows = np.block([[p[legal] - own, 0 * own], [-own, p[legal] - own]])
    cost = np.repeat([1.0, 0.0], model.n_states)
    return linprog(cost, rows, np.r_[0 * r[legal], -r[legal]], bounds=(None, None)).x[: model.n_states]


@settings(max_examples=80)
@given(mdps())
def test_the_gain_agrees_with_a_linear_program(model):
    model = dataclasses.replace(model, terminated=np.zeros_like(model.terminated))
    gains, truth, seen = best_gains(model), Truth(model), model.reachable
    assert truth.optimal_gain == pytest.approx(gains[0], abs=1e-8)
    if np.ptp(gains[seen]) > 1e-8:
        with pytest.raises(ValueError, match="depends on the start"):
            solve(model, criterion="average")
        return
    best = solve(model, criterion="average")
    assert [best.gain, *truth.gains([best.policy])] == pytest.approx([gains[0]] * 2, abs=1e-8)
    assert truth.optimal_share([best.probabilities], "average") == 1
    np.testing.assert_allclose(best.q.max(axis=1)[seen], best.v[seen], atol=1e-9)
    patient = solve(model, gamma=1 - 1e-6, method="policy-iteration")  # v tends to gain / (1 - gamma) + bias
    np.testing.assert_allclose(best.v[seen], patient.v[seen] - best.gain / (1 - patient.gamma), atol=2e-3)


@settings(max_examples=60)
@given(mdps(), st.integers(0, 99))
def test_time_shares_and_gains_agree_with_powers_of_the_matrix(model, seed):
    p, r, legal = dense(model)
    policy = np.random.default_rng(seed).random(legal.shape) ** 2 * legal
    policy *= policy > 0.3 * policy.max(axis=1, keepdims=True)
    policy /= policy.sum(axis=1, keepdims=True)
    moves, truth = np.einsum("sa,sat->st", policy, p), Truth(model)
    total, power = np.eye(model.n_states), moves
    for doublings in range(1, 31):
        total, power = total + power @ total, power @ power
        if doublings == 3:
            np.testing.assert_allclose(truth.time_shares(policy, 8), total[0] / total[0].sum(), atol=1e-12)
    shares = total[0] / total[0].sum()
    np.testing.assert_allclose(truth.time_shares(policy), shares, atol=1e-5)
    if not truth.episodic:
        assert truth.gains([policy])[0] == pytest.approx(shares @ (policy * r).sum(axis=1), abs=1e-5)


@settings(max_examples=25)
@given(mdps(), st.sampled_from([0.9, 1.0]), st.sampled_from([0.0, 0.3]))
def test_sweeps_in_place_come_to_the_same_answer(model, gamma, epsilon):
    best = solve(model, gamma=gamma, epsilon=epsilon)
    for method in METHODS[1:]:
        in_place = solve(model, gamma=gamma, epsilon=epsilon, method=method, in_place=True)
        np.testing.assert_allclose(in_place.v, best.v, atol=1e-7)


@st.composite
def layouts(draw):
    """A map whose top row and left column are free, with the start and a goal at their ends."""
    height, width = draw(st.integers(2, 6)), draw(st.integers(2, 6))
    cells = np.random.default_rng(draw(st.integers(0, 10**6))).choice(list(".....#CX"), (height, width))
    cells[0], cells[:, 0] = ".", "."
    cells[0, -1], cells[-1, 0] = "G", "S"
    return cells


RULES = st.fixed_dictionaries(
    {
        "slip": st.sampled_from([0.0, 0.2, 2 / 3]),
        "fall": st.sampled_from(["end", "restart"]),
        "continuing": st.booleans(),
    }
)


def world(cells, rules):
    return World(layout=["".join(row) for row in cells], **rules)


@settings(max_examples=15)
@given(layouts(), RULES)
def test_random_worlds_agree_with_a_linear_program(cells, rules):
    check_discounted(model_of(world(cells, rules)), 0.9, 0.0)


@settings(max_examples=30)
@given(layouts(), RULES, st.sampled_from([0.9, 0.999, 1.0]))
def test_rotating_a_map_rotates_its_values(cells, rules, gamma):
    upright, turned = (solve(world(each, rules), gamma=gamma) for each in (cells, np.rot90(cells)))
    np.testing.assert_allclose(np.rot90(upright.v.reshape(cells.shape)).ravel(), turned.v, atol=2e-8)
    # A quarter turn anticlockwise makes each action the one before it.
    actions = np.roll(np.rot90(upright.q.reshape(*cells.shape, 4)), -1, axis=2)
    np.testing.assert_allclose(actions.reshape(-1, 4), turned.q, atol=2e-8)
