"""Each algorithm against updates worked out by hand. The rules are interpreted, so nothing is compiled."""

import math

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl


class Spaces(gym.Env):
    def __init__(self, states, actions):
        self.observation_space, self.action_space = gym.spaces.Discrete(states), gym.spaces.Discrete(actions)


def learner(agent, states=4, actions=2, seed=0):
    return agent.start(Spaces(states, actions), seed, debug=True)


def feed(learning, *steps):
    """Steps of (s, a, reward, next_s), with "end" or "cut" after the last of an episode."""
    for s, a, reward, next_s, *how in steps:
        learning.learn(s, a, reward, next_s, "end" in how, "cut" in how)
    return learning


HALVES = {"alpha": 0.5, "gamma": 0.5, "epsilon": 0.5}


@pytest.mark.parametrize(("agent", "expected"), [(rl.QLearning, 3.5), (rl.ExpectedSarsa, 3.25)])
def test_one_step_targets(agent, expected):
    learning = learner(agent(**HALVES))
    learning.q[0, 0], learning.q[1] = 2, [4, 8]
    assert feed(learning, (0, 0, 1, 1)).q[0, 0] == expected


@pytest.mark.parametrize(
    "agent", [rl.Sarsa(**HALVES), rl.NStepSarsa(n=1, **HALVES), rl.SarsaLambda(**HALVES)]
)
def test_sarsa_takes_the_action_in_its_target(agent):
    results = set()
    for seed in range(20):
        learning = learner(agent, seed=seed)
        learning.q[0, 0], learning.q[1] = 2, [4, 8]
        results.add((feed(learning, (0, 0, 1, 1)).q[0, 0], learning.act(1)))
    assert results == {(2.5, 0), (3.5, 1)}


def test_sarsa_chooses_before_it_updates():
    learning = learner(rl.Sarsa(alpha=1, epsilon=0))
    learning.q[0] = [1, 0]
    assert feed(learning, (0, 0, -100, 0)).act(0) == 0
    assert learning.act(0) == 1


DISCOUNTING_VALUE_METHODS = [
    cls
    for cls in rl.ALGORITHMS.values()
    if not (cls.average_reward or cls is rl.UCB or issubclass(cls, rl.PolicyAgent))
]


@pytest.mark.parametrize("cls", DISCOUNTING_VALUE_METHODS)
@pytest.mark.parametrize(("how", "target"), [(["cut"], 6), (["end"], 1), (["end", "cut"], 1)])
def test_only_termination_stops_bootstrapping(cls, how, target):
    settings = {"v0" if issubclass(cls, rl.Predictor) else "q0": 10, "gamma": 0.5}
    settings |= {} if cls in (rl.OffPolicyMonteCarlo, rl.OffPolicyMonteCarloPrediction) else {"alpha": 1}
    settings |= {"planning_steps": 0} if cls is rl.DynaQPlus else {}
    learning = feed(learner(cls(**settings)), (0, 0, 1, 1, *how))
    if cls is rl.DoubleQLearning:
        assert sorted(learning.table("twins")[0, :, 0]) == [target, 10]
    else:
        assert (learning.v[0] if learning.q is None else learning.q[0, 0]) == pytest.approx(target)


def test_td0():
    learning = learner(rl.TD0(alpha=0.5, gamma=0.5, v0=2))
    assert feed(learning, (0, 0, 4, 1), (1, 0, 0, 0)).v.tolist() == [3.5, 1.875, 2, 2]


@pytest.mark.parametrize(("first_visit", "expected"), [(True, [7, 6]), (False, [5.5, 6])])
def test_monte_carlo_visits(first_visit, expected):
    steps = (0, 0, 1, 0), (0, 1, 2, 0), (0, 0, 4, 0, "end")
    assert feed(learner(rl.MonteCarlo(first_visit=first_visit, gamma=1)), *steps).q[0].tolist() == expected


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, 4), ({"first_visit": False}, 4.5), ({"alpha": 0.5}, 2.25)]
)
def test_monte_carlo_prediction(settings, expected):
    steps = (0, 0, 1, 0), (0, 1, 2, 0), (0, 0, 4, 1, "end"), (0, 0, 1, 1, "end")  # returns 7, 6, 4 and 1
    assert feed(learner(rl.MonteCarloPrediction(gamma=1, **settings)), *steps).v[0] == pytest.approx(expected)


def test_off_policy_monte_carlo_weights_and_stops():
    learning = learner(rl.OffPolicyMonteCarlo(gamma=1, behaviour=np.tile([0.25, 0.75], (4, 1))))
    feed(learning, (0, 0, 0, 1), (1, 0, 8, 2, "end"))  # greedy at state 1, so W = 1 / 0.25
    assert learning.table("C")[:2, 0].tolist() == [4, 1]
    feed(learning, (0, 0, 0, 1), (1, 1, 2, 2, "end"))  # not greedy, so state 0 learns nothing
    assert learning.q[:2].tolist() == [[8, 0], [8, 2]]
    feed(learning, (0, 0, 3, 2, "end"))
    assert learning.q[0, 0] == pytest.approx((4 * 8 + 3) / 5)


@pytest.mark.parametrize("agent", [rl.NStepTD(v0=8), rl.NStepSarsa(q0=8), rl.TreeBackup(q0=8)])
def test_n_step_updates_as_it_goes(agent):
    learning = learner(agent.replace(n=2, alpha=1, gamma=0.5), actions=1)
    assert feed(learning, (0, 0, 1, 1)).v[0] == 8
    assert feed(learning, (1, 0, 2, 2)).v.tolist() == [1 + 0.5 * 2 + 0.25 * 8, 8, 8, 8]
    assert feed(learning, (2, 0, 6, 3, "end")).v.tolist() == [4, 2 + 0.5 * 6, 6, 8]


@pytest.mark.parametrize(
    ("taken", "target_epsilon", "expected"), [(1, 0, 1 + 10), (0, 0, 1 + 8), (0, 0.5, 1 + 8.5)]
)
def test_tree_backup_follows_only_the_target_policy(taken, target_epsilon, expected):
    learning = learner(rl.TreeBackup(n=2, alpha=1, gamma=1, target_epsilon=target_epsilon))
    learning.q[1] = [4, 8]
    assert feed(learning, (0, 0, 1, 1), (1, taken, 10, 2, "end")).q[0, 0] == expected


def test_double_q_values_one_tables_choice_by_the_other():
    results = set()
    for seed in range(10):
        learning = learner(rl.DoubleQLearning(alpha=1, gamma=1), seed=seed)
        learning.table("twins")[1] = [[4, 8], [6, 2]]
        results.add((*feed(learning, (0, 0, 1, 1)).table("twins")[0, :, 0], learning.q[0, 0]))
    assert results == {(1 + 2, 0, 1.5), (0, 1 + 4, 2.5)}


@pytest.mark.parametrize("cls", [rl.SarsaLambda, rl.QLambda])
@pytest.mark.parametrize(("trace", "expected"), [("accumulating", [0.75, 1]), ("replacing", [0.5, 1])])
def test_traces(cls, trace, expected):
    learning = learner(cls(trace=trace, lam=0.5, gamma=1, alpha=0.5))
    assert feed(learning, (0, 0, 0, 0), (0, 0, 0, 0), (0, 1, 4, 1)).traces[0].tolist() == expected
    assert learning.q[0].tolist() == [2 * z for z in expected]
    assert not feed(learning, (1, 0, 0, 2, "cut")).traces.any()


def test_td_lambda():
    learning = feed(
        learner(rl.TDLambda(lam=0.5, gamma=0.5, alpha=0.5)), (0, 0, 0, 1), (1, 0, 0, 2), (2, 0, 8, 3, "end")
    )
    assert learning.v.tolist() == [0.25, 1, 4, 0]


def test_watkins_cuts_traces_after_exploring():
    learning = learner(rl.QLambda(lam=1, gamma=1, alpha=1))
    learning.q[1] = [0, -1]
    assert feed(learning, (0, 0, 0, 1), (1, 1, 5, 2, "end")).q[:2].tolist() == [[0, 0], [0, 5]]


def test_small_traces_are_dropped():
    learning = learner(rl.TDLambda(lam=0.5, gamma=1, cutoff=0.1), states=100)
    assert np.count_nonzero(feed(learning, *((s, 0, 0, s + 1) for s in range(50))).traces) == 4


@pytest.mark.parametrize("agent", [rl.DynaQ(planning_steps=50), rl.PrioritizedSweeping(planning_steps=3)])
def test_planning_carries_a_reward_back(agent):
    learning = feed(
        learner(agent.replace(alpha=1, gamma=0.5)), (0, 0, 0, 1), (1, 1, 0, 2), (2, 0, 8, 3, "end")
    )
    assert learning.q[:3].tolist() == [[2, 0], [0, 4], [8, 0]]


def test_prioritized_sweeping_takes_the_most_urgent_first():
    learning = learner(rl.PrioritizedSweeping(planning_steps=2, alpha=1, gamma=1), states=6)
    feed(learning, *((s, 0, 0, 3, "cut") for s in range(3)))
    learning.q[:3, 0] = [5, 1, 7]
    assert feed(learning, (3, 0, 8, 4, "end")).q[:4, 0].tolist() == [5, 8, 7, 8]


@pytest.mark.parametrize(("model", "expected"), [("counts", 3), ("last", 0)])
def test_the_model_counts_outcomes(model, expected):
    learning = learner(rl.DynaQ(planning_steps=1, alpha=1, model=model))
    assert feed(learning, *[(0, 0, 6, 1, "end"), (0, 0, 0, 2, "end")] * 2).q[0, 0] == expected


def test_the_model_forgets_a_world_that_has_changed():
    learning = feed(learner(rl.DynaQ(planning_steps=1, alpha=1)), *[(0, 0, 6, 1, "end")] * 50)
    assert feed(learning, *[(0, 0, 0, 2, "end")] * 2).q[0, 0] == pytest.approx(6 * 50 / 52)
    assert feed(learning, (0, 0, 0, 2, "end")).q[0, 0] == 0


def test_dyna_q_plus_adds_its_bonus_in_planning_only():
    learning = learner(rl.DynaQPlus(planning_steps=100, alpha=1, gamma=0, kappa=0.5))
    feed(learning, (0, 0, 1, 1), *[(1, 0, 0, 1)] * 9)
    assert learning.q[:2].tolist() == [[1 + 0.5 * 3, 0.5 * 3], [0, 0.5 * 3]]


def frequencies(learning, info=None, draws=4000):
    return np.bincount([learning.act(0, info) for _ in range(draws)], minlength=learning.q.shape[1]) / draws


def test_ties_share_the_greedy_probability():
    learning = learner(rl.ExpectedSarsa(epsilon=0.2), actions=4)
    learning.q[0] = [1, 1, 0, 0]
    assert learning.probabilities[0] == pytest.approx([0.45, 0.45, 0.05, 0.05])
    assert frequencies(learning) == pytest.approx([0.45, 0.45, 0.05, 0.05], abs=0.025)
    assert learning.policy[0] == 0


@pytest.mark.parametrize(
    "cls", [rl.QLearning, rl.Sarsa, rl.ExpectedSarsa, rl.TreeBackup, rl.QLambda, rl.DynaQ]
)
def test_masks_bind_the_choice_and_the_target(cls):
    learning, info = (
        learner(cls(alpha=1, gamma=1, epsilon=0.5), actions=3),
        {"action_mask": np.array([0, 1, 1])},
    )
    learning.q[0] = [3, 1, 1]
    assert frequencies(learning, info, 600) == pytest.approx([0, 0.5, 0.5], abs=0.07)
    learning.learn(1, 0, 0, 0, False, True, info)
    assert (learning.q[1, 0], learning.v[0], learning.policy[0]) == (1, 1, 1)
    learning.learn(1, 0, 0, 2, True, False, {"action_mask": np.zeros(3)})
    with pytest.raises(ValueError, match="mask is empty in state 2"):
        learning.learn(1, 0, 0, 2, False, False, {"action_mask": np.zeros(3)})


def test_softmax():
    learning = learner(rl.ExpectedSarsa(temperature=2, alpha=1, gamma=1))
    learning.q[0] = [1000, 1000 + 2 * math.log(3)]
    assert frequencies(learning) == pytest.approx([0.25, 0.75], abs=0.025)
    assert feed(learning, (1, 0, 0, 0)).q[1, 0] == pytest.approx(1000 + 1.5 * math.log(3))


def test_the_bonus_prefers_what_is_rarely_tried():
    learning = feed(learner(rl.QLearning(bonus=1, epsilon=0, alpha=1)), *[(0, 0, 0.5, 1, "end")] * 3)
    assert learning.act(0) == 1  # sqrt(ln 4) = 1.18 beats 0.5 + sqrt(ln 4 / 4) = 1.09
    assert feed(learning, (0, 1, 0, 1, "end")).act(0) == 0


def test_schedules():
    assert [rl.Linear(1, 0.1, over=90)(n) for n in (0, 45, 90, 1000)] == pytest.approx([1, 0.55, 0.1, 0.1])
    assert [rl.Exponential(1, 0.2, decay=0.5)(n) for n in range(4)] == [1, 0.5, 0.25, 0.2]
    assert [rl.Visits(power=0.5)(n) for n in (0, 3)] == [1, 0.5]


@pytest.mark.parametrize(
    ("alpha", "expected"),
    [(rl.Visits(), 4), (rl.Linear(1, 0, over=2), 4.5), (rl.Linear(1, 0, over=2, unit="steps"), 2)],
)
def test_a_schedule_counts_what_it_says(alpha, expected):
    steps = (0, 0, 1, 0), (0, 0, 3, 1, "end"), (0, 0, 6 if alpha.unit == "episodes" else 8, 1, "end")
    assert feed(learner(rl.QLearning(alpha=alpha, gamma=0)), *steps).q[0, 0] == pytest.approx(expected)


def test_epsilon_by_visits_counts_the_state():
    learning = feed(
        learner(rl.QLearning(epsilon=rl.Visits())), (0, 0, 1, 1, "end"), *[(0, 1, 0, 1, "end")] * 2
    )
    assert learning.probabilities[0].tolist() == [0.875, 0.125]


@pytest.mark.parametrize(
    ("general", "special"),
    [
        (rl.NStepTD(n=1), rl.TD0()),
        (rl.TDLambda(lam=0), rl.TD0()),
        (rl.NStepSarsa(n=1), rl.Sarsa()),
        (rl.SarsaLambda(lam=0), rl.Sarsa()),
        (rl.QLambda(lam=0), rl.QLearning()),
        (rl.TreeBackup(n=1), rl.QLearning()),
        (rl.TreeBackup(n=1, target_epsilon=0.1), rl.ExpectedSarsa()),
        (rl.DynaQ(planning_steps=0), rl.QLearning()),
        (rl.ExpectedSarsa(epsilon=0), rl.QLearning()),
        (rl.NStepTD(n=1000), rl.MonteCarloPrediction(alpha=0.1, first_visit=False)),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_identities_on_the_same_transitions(general, special):
    generator, steps, s = np.random.default_rng(0), [], 0
    repeats = not isinstance(special, rl.MonteCarloPrediction)  # the two update in opposite orders
    for _ in range(300):
        next_s = int(generator.integers(4)) if repeats else s + 1
        how = generator.choice(["", "", "", "end", "cut"]) if repeats else "end" * (next_s == 3)
        steps.append((s, generator.integers(2), generator.normal(), next_s, how))
        s = 0 if how else next_s
    first, second = (feed(learner(agent), *steps) for agent in (general, special))
    assert np.abs(first.v).max() > 0.05
    np.testing.assert_array_equal(first.v, second.v)
    np.testing.assert_array_equal(first.q, second.q)
