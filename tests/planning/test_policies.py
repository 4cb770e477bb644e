import math

import numpy as np
import pytest

from gridrl_agents.core.policies import as_probabilities, epsilon_greedy, greedy_actions

MASK = np.array([[False, True, True], [True, True, True]])


def test_ties_share_the_greedy_probability():
    np.testing.assert_allclose(epsilon_greedy([1, 1, 0, 0], 0.2), [0.45, 0.45, 0.05, 0.05])
    assert epsilon_greedy([3, 1, 1], 0, mask=[0, 1, 1]).tolist() == [0, 0.5, 0.5]


def test_greedy_actions_are_the_first_best_legal_ones():
    q = np.array([[[3, 1, 1], [0, 2, 2]], [[-math.inf] * 3, [5, 0, 5]]])
    assert greedy_actions(q).tolist() == [[0, 1], [0, 0]]
    assert greedy_actions(q, MASK).tolist() == [[1, 1], [1, 0]]


def test_the_three_forms_of_a_policy():
    assert as_probabilities("uniform", 2, 3, MASK).tolist() == [[0, 0.5, 0.5], [1 / 3] * 3]
    assert as_probabilities([2, 0.0], 2, 3).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert as_probabilities(np.full((2, 3), 1 / 3, np.float32), 2, 3).tolist() == [[1 / 3] * 3] * 2


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("unifrom", "Did you mean 'uniform'"),
        ([1, 3], "3 in state 1"),
        ([1, -1], "from 0 to 2"),
        ([1, math.nan], "nan in state 1"),
        ([0, 0], r"action 0 in state 0, where only \[1, 2\]"),
        ([[0, 2, 1], [0, 0, 1]], "action values"),
        ([[0, 1.5, -0.5], [0, 0, 1]], "probabilities"),
        ([[0, 1, math.nan], [0, 0, 1]], "probabilities"),
        ([[0, 1], [0, 0, 1]], "differ in length"),
        ([1, 1, 1], "shape"),
        ([True, True], "True and False"),
        (None, "table of numbers"),
    ],
)
def test_anything_else_is_refused(policy, words):
    with pytest.raises((TypeError, ValueError), match=words):
        as_probabilities(policy, 2, 3, MASK)
