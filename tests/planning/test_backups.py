"""The short cuts that a backup takes on large models must give what SciPy's plain product does."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matrices import matrices

from gridrl_agents.planning import solve
from gridrl_agents.planning.problem import Problem
from gridrl_envs import Model, model_of

STATES, ACTIONS = 400, 10
PAIRS = STATES * ACTIONS


def from_rows(next_state, prob, terminated=False, **more):
    """A model with the same number of outcomes to each pair, and random rewards."""
    return Model(
        n_states=STATES,
        n_actions=ACTIONS,
        offsets=np.arange(0, prob.size + 1, prob.shape[1]),
        prob=prob.ravel(),
        next_state=next_state.ravel(),
        reward=np.random.default_rng(0).normal(size=prob.size),
        terminated=np.broadcast_to(terminated, prob.shape).ravel(),
        start=np.eye(1, STATES)[0],
        **more,
    )


def shared_rows(rng, count, outcomes):
    """Each pair's next states and chances, which are one of only `count` rows."""
    which = rng.integers(count, size=PAIRS)
    return rng.integers(STATES, size=(count, outcomes))[which], rng.dirichlet([1] * outcomes, count)[which]


def check(model):
    problem, v = Problem(model, 0.9), np.random.default_rng(1).normal(size=model.n_states)
    (onward, reward), (q, best, action) = matrices(model), problem.back_up(v)
    expected = np.where(problem.legal, (reward + 0.9 * (onward @ v)).reshape(q.shape), -np.inf)
    np.testing.assert_allclose(q, expected, 0, 1e-12)
    assert (best == q.max(axis=1)).all() and (action == q.argmax(axis=1)).all()
    return problem


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from([1, 7, 100]), st.sampled_from([8, 9, 40]), st.booleans(), st.integers(0, 99))
def test_pairs_with_the_same_moves_share_an_afterstate(count, outcomes, is_masked, seed):
    rng = np.random.default_rng(seed)
    mask = (rng.random((STATES, ACTIONS)) < 0.7) | np.eye(1, ACTIONS, dtype=bool) if is_masked else None
    assert check(from_rows(*shared_rows(rng, count, outcomes), mask=mask)).has_afterstates


@pytest.mark.parametrize("place", range(9))
@pytest.mark.parametrize("what", ["next state", "chance", "ending"])
def test_rows_that_differ_in_one_place_are_kept_apart(what, place):
    next_state, prob = shared_rows(np.random.default_rng(0), 3, 9)
    terminated, odd = np.zeros(prob.shape, bool), slice(5, None, 97)
    if what == "next state":
        next_state[odd, place] = (next_state[odd, place] + 1) % STATES
    elif what == "chance":
        prob[odd, [place, place - 1]] = prob[odd, [place - 1, place]]
    else:
        terminated[odd, place] = True
    assert check(from_rows(next_state, prob, terminated)).has_afterstates


def test_a_random_model_has_no_afterstates():
    assert not check(from_rows(*shared_rows(np.random.default_rng(0), 10 * PAIRS, 9))).has_afterstates


@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_afterstates_treat_infinite_values_as_a_plain_backup_does(infinity):
    rng = np.random.default_rng(0)
    mask = np.broadcast_to(np.arange(ACTIONS) > 1, (STATES, ACTIONS))
    problem = Problem(from_rows(*shared_rows(rng, 50, 9), mask=mask), 1.0)
    v = np.where(rng.random(STATES) < 0.05, infinity, 1.0)
    assert problem.has_afterstates and (problem.back_up(v)[0][:, :2] == -np.inf).all()
    np.testing.assert_array_equal(problem.back_up(v)[0], problem.dynamics.back_up(v, 1.0)[0])


def consecutive_rows(outcomes):
    rng = np.random.default_rng(0)
    lowest = rng.integers(STATES - outcomes + 1, size=(PAIRS, 1))
    return lowest + np.arange(outcomes), rng.dirichlet([1] * outcomes, PAIRS)


@pytest.mark.parametrize("outcomes", [33, 64, 67, STATES])
def test_rows_that_lead_to_consecutive_states(outcomes):
    assert check(from_rows(*consecutive_rows(outcomes))).lookahead.is_gapless


@pytest.mark.parametrize("pair", [0, 1234, -1])
@pytest.mark.parametrize("place", [1, 20, 39])
def test_one_outcome_out_of_line_is_noticed(pair, place):
    next_state, prob = consecutive_rows(40)
    next_state[pair, place] = next_state[pair, 0]
    assert not check(from_rows(next_state, prob)).lookahead.is_gapless


def test_a_fair_bet_with_many_outcomes_is_worth_exactly_nothing():
    next_state, prob = consecutive_rows(40)
    stakes = np.random.default_rng(2).random((PAIRS, 20))
    model = from_rows(next_state, np.hstack([prob[:, :20], prob[:, :20]]) / prob[:, :20].sum(1)[:, None] / 2)
    model = dataclasses.replace(model, reward=np.hstack([stakes, -stakes]).ravel())
    assert not Problem(model, 1.0).reward.any()


@pytest.mark.parametrize("method", ["auto", "value-iteration", "policy-iteration"])
def test_the_car_rental_has_both_short_cuts_and_every_method_agrees_with_scipy(method):
    model = model_of(gym.make("CarRental-v0"))
    assert check(model).lookahead.moves.is_gapless
    best, (onward, reward) = solve(model, method=method), matrices(model)
    q = np.where(model.mask, (reward + best.gamma * (onward @ best.v)).reshape(best.q.shape), -np.inf)
    np.testing.assert_allclose(best.v, q.max(axis=1), 0, 1e-8)
