import itertools
import pickle
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gridrl_agents import Truth, solve
from gridrl_envs import Model, World, make, model_of

ROBOT = {
    "high": {"search": [(0.5, "high", 2, False), (0.5, "low", 2, False)], "wait": [(1, "high", 1, False)]},
    "low": {"search": [(1, "flat", -3, True)], "recharge": [(1, "high", 0, False)]},
}


def test_a_function_and_a_table_with_names_give_one_model():
    by_table = Model.from_table(ROBOT, {"high": 0.25, "low": 0.75}, gamma=0.5)
    by_function = Model.from_dynamics(lambda s, a: ROBOT[s][a], "high", ROBOT.get, gamma=0.5)
    for model in (by_table, pickle.loads(pickle.dumps(by_function))):
        assert (model.states, model.actions) == (("high", "low", "flat"), ("search", "wait", "recharge"))
        assert model.mask[:2].tolist() == [[1, 1, 0], [1, 0, 1]]
        assert solve(model).v == pytest.approx([3.2, 1.6, 0])
        assert (model.index("low"), model.coordinates) == (1, None)
    assert by_table.start.tolist() == [0.25, 0.75, 0]
    with pytest.raises(ValueError, match=r"no state 'hihg'\. Did you mean 'high'"):
        by_table.index("hihg")


class Stock(NamedTuple):
    items: int
    open: bool


def test_labels_are_sorted_and_give_coordinates():
    def outcomes(stock, sold):
        yield 0.0, Stock(99, True), 0, False
        yield 0.5, Stock(stock.items - sold, False), 1, False
        yield 0.25, "closed", 0, True
        yield 0.25, "closed", 0, True

    model = Model.from_dynamics(outcomes, Stock(2, True), lambda stock: set(range(stock.items, 0, -1)))
    assert model.states == ((0, False), (1, False), (2, True), "closed")
    assert (model.actions, model.axes, model.index([1, 0])) == ((1, 2), ("items", "open"), 1)
    assert model.coordinates[:3].tolist() == [[0, 0], [1, 0], [2, 1]]
    assert model.P[1][0] == [(0.5, 0, 1, True), (0.5, 3, 0, True)]  # a state with no actions ends the episode
    assert model_of(make("Gambler-v0")).axes == ("capital",)


def test_a_grid_is_labelled_without_listing_its_cells():
    model = World(["S..", "..G"]).model
    assert (model.states[4], model.index((2, 0)), model.actions[1]) == ((1, 1), 2, "right")
    assert model.coordinates.tolist() == [list(cell) for cell in model.states]
    assert len(pickle.dumps(model.states)) < 300
    for label in ((3, 0), (0, -1), 4, (0.5, 0), "S"):
        with pytest.raises(ValueError, match=r"from \(0, 0\) to \(2, 1\)"):
            model.index(label)


@pytest.mark.parametrize(
    ("outcomes", "changed", "message"),
    [
        (lambda s, a: [(1, s + 1, 0, False)], {}, "over 1,000 states; the search had come to 999"),
        (lambda s, a: ((0.5**n + 1e-99, n, 0, False) for n in itertools.count(1)), {}, "long tail"),
        (lambda s, a: [(0.5, s, 0, False)], {"start": "a"}, "state 'a', action 'go' sum to 0.5"),
        (lambda s, a: [(1.5, 0, 0, False), (-0.5, 0, 0, False)], {}, r"outcome \(-0.5"),
        (lambda s, a: [(1, [s], 0, False)], {}, "hashable next state"),
        (lambda s, a: [(1, s, 0)], {}, "Each must be"),
        (lambda s, a: [(1, s, False, -1)], {}, "Each must be"),
        (lambda s, a: [(1, s, "1", False)], {}, "Each must be"),
        (lambda s, a: [(1, s, np.nan, False)], {}, "action 'go' has reward nan"),
        (lambda s, a: (1, s, 0, False), {}, "has the outcome 1"),
        (lambda s, a: None, {}, "must yield"),
        (lambda s, a: [], {}, "sum to 0"),
        (lambda s, a: int(a), {}, "in state 0, for action 'go'"),
        (print, {"start": [0, 1]}, "start, unless it is a dict"),
        (print, {"actions": 4}, r"such as range\(4\)"),
        (print, {"actions": [1, 1]}, "distinct"),
        (print, {"actions": lambda s: []}, "no start state has an action"),
        (lambda s, a: [(1, s, 0, False)], {"start": {0: 0.5}}, "start sum to 0.5"),
    ],
)
def test_a_bad_function_is_named(outcomes, changed, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Model.from_dynamics(outcomes, **{"start": 0, "actions": ["go"], "max_states": 1000} | changed)


STAY, ADVANCE = np.eye(3), np.array([[0, 1, 0], [0, 0, 1], [0, 0, 1.0]])
PAID = np.array([[0, 0], [0, 0], [1, 1.0]])
BY_STEP = np.broadcast_to(PAID.T[:, :, None], (2, 3, 3))


@pytest.mark.parametrize("rewards", [PAID, PAID[:, 0], None])
@pytest.mark.parametrize(
    ("form", "order"),
    [
        (lambda each: [sparse.csr_matrix(matrix) for matrix in each], None),
        (lambda each: np.array([sparse.csr_matrix(matrix) for matrix in each], object), None),
        (np.array, "action-state"),
        (lambda each: sparse.coo_array(np.vstack(each)), "action-state"),
    ],
)
def test_one_matrix_for_each_action(form, order, rewards):
    rewards = form(BY_STEP) if rewards is None else rewards
    model = Model.from_arrays(form([ADVANCE, STAY]), rewards, 0, gamma=0.5, order=order)
    assert solve(model).q == pytest.approx(np.array([[0.5, 0.25], [1, 0.5], [2, 2]]))


def test_a_shape_that_fits_the_other_order_says_so():
    with pytest.raises(ValueError, match="pass order='action-state'"):
        Model.from_arrays([ADVANCE, STAY], PAID, 0)
    with pytest.raises(ValueError, match="transpose"):
        Model.from_arrays([ADVANCE, STAY], PAID.T, 0, order="action-state")


@pytest.mark.parametrize("row", [[1, 0], [0, 0], [0.3, 0.3]])
@pytest.mark.parametrize("mask", [None, [[1, 1], [1, 0]]])
def test_minus_infinity_makes_an_action_illegal(row, mask):
    transitions, rewards = [[[1, 0], [0, 1]], [[0, 1], row]], [[1, 0], [3, -np.inf]]
    model = Model.from_arrays(transitions, rewards, "a", gamma=0.5, mask=mask, states=["a", "b"])
    assert (solve(model).v.round(6).tolist(), model.mask.tolist()) == ([3, 6], [[1, 1], [1, 0]])


def test_labels_are_checked():
    model = Model.from_table(ROBOT, "high")
    for states, message in ((["a"], "3 labels"), (["a", "b", "a"], "twice"), ([[], [], []], "hashable")):
        with pytest.raises((TypeError, ValueError), match=message):
            replace(model, states=states)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(["state-action", "action-state"]), st.booleans())
def test_the_arrays_of_a_model_have_its_values(seed, order, is_sparse):
    rng = np.random.default_rng(seed)
    table = {
        s: {
            a: [(p, rng.integers(4), rng.normal(), rng.random() < 0.2) for p in rng.dirichlet([1, 1, 1])]
            for a in rng.permutation(3)[: rng.integers(1 + 2 * (s == 0), 4)]
        }
        for s in range(4)
    }
    model = Model.from_table(table, 0, gamma=0.9)
    again = Model.from_arrays(*model.to_arrays(order, sparse=is_sparse), 0, gamma=0.9, order=order)
    assert solve(again).q[:4] == pytest.approx(solve(model).q, abs=1e-6)


def test_results_and_messages_use_the_labels():
    model = Model.from_table(ROBOT, "high", gamma=0.5)
    best = solve(model)
    assert model.by_label(best.policy) == {"high": "search", "low": "recharge"}
    assert model.by_label(best.q)["low"] == pytest.approx({"search": -3, "recharge": 1.6})
    with pytest.raises(ValueError, match=r"illegal action in state 1 \(labelled 'low'\)"):
        Truth(model).start_values([[0, 1, 0]])
    env = make(model, render_mode="ansi")
    assert env.reset(options={"start": "low"})[0] == 1
    env.step(2)
    assert env.render() == "state 0 (labelled 'high'), after action recharge\n"
