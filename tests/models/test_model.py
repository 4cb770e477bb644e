import copy
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

from gridrl_envs import (
    GridEnv,
    Model,
    ModelEnv,
    NoModelError,
    World,
    changing_wrappers,
    model_of,
    time_limit_of,
    world_of,
)

TAXI = "Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"
TABLE = {
    0: {0: [(0.5, 0, 1.0, False), (0.5, 1, 2.0, False)], 1: [(1.0, 2, 3.0, True)]},
    1: {0: [(1.0, 0, 4.0, False)], 1: [(1.0, 1, 5.0, False)]},
    2: {0: [(1.0, 2, 0.0, True)], 1: [(1.0, 2, 0.0, True)]},
}
MODEL = Model.from_table(TABLE, 0)


def test_a_table_comes_back_as_it_went_in():
    assert MODEL.P == TABLE
    assert (MODEL.n_ways, MODEL.mask, MODEL.terminal.tolist()) == (0, None, [False, False, True])
    assert MODEL.reachable.tolist() == [True, True, False]
    assert gym.make("FiniteMDP-v0", P=TABLE, start=1).reset()[0] == 1


def test_missing_actions_are_illegal_and_lead_nowhere():
    model = Model.from_table([{1: [(1, 2, 0, True), (0, 1, 0, False)]}, {0: [(1, 0, 0, False)]}, {}], 0)
    assert model.mask.tolist() == [[0, 1], [1, 0], [1, 1]]
    assert model.reachable.tolist() == [True, False, False]
    assert replace(MODEL, mask=[[0, 1], [1, 1], [0, 0]]).reachable.tolist() == [True, False, False]
    env = ModelEnv(model, render_mode="ansi")
    assert env.reset()[1]["action_mask"].dtype == np.int8
    assert (env.action_masks().tolist(), env.render()) == ([False, True], "state 0\n")


@pytest.mark.parametrize(
    "form", [lambda m: m.reshape(3, 2, 3), np.array, sparse.csr_matrix, sparse.coo_array]
)
def test_arrays_give_the_same_model(form):
    transitions = np.array([[0.5, 0.5, 0], [0, 0, 1], [1, 0, 0], [0, 1, 0], [0, 0, 0], [1, 0, 0]])
    rewards = np.array([[1, 2, 0], [0, 0, 3], [4, 0, 0], [0, 5, 0], [0, 0, 0], [9, 9, 9]])
    assert Model.from_arrays(form(transitions), form(rewards), 0, terminal=[2]).P == TABLE
    by_pair = Model.from_arrays(form(transitions), [[1, 3], [4, 5], [0, 0]], 0, terminal=[False, False, True])
    assert by_pair.reward.tolist() == [1, 1, 3, 4, 5, 0, 0]


def test_rounded_probabilities_are_made_to_sum_to_one():
    model = Model.from_arrays(np.full((3, 1, 3), 1 / 3, np.float32), np.zeros((3, 1)), 0)
    assert model.prob == pytest.approx(1 / 3, abs=1e-15)


@pytest.mark.parametrize(
    "clone", [lambda m: m, copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_no_caller_can_write_to_a_model(clone):
    mine = MODEL.next_state.copy()
    view = mine.view()
    view.flags.writeable = False
    model = clone(replace(MODEL, next_state=view, reward=np.arange(14)[::2]))
    mine[:] = 99
    assert model.next_state.max() == 2
    for array in (model.next_state, model.reward, model.start_states, model.terminal, model.reachable):
        assert array.flags.c_contiguous
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"prob": [0.5, 0.4, 1, 1, 1, 1, 1]}, "state 0, action 0 sum to 0.9"),
        ({"prob": [1.5, -0.5, 1, 1, 1, 1, 1]}, "probability 1.5"),
        ({"next_state": [0, 1, 3, 0, 1, 2, 2]}, "state 0, action 1 has next state 3"),
        ({"next_state": [0, 1, -1, 0, 1, 2, 2]}, "next state -1"),
        ({"next_state": [0, 1, 2**32, 0, 1, 2, 2]}, "next_state cannot hold"),
        ({"next_state": [0, 1, 0.5, 0, 1, 2, 2]}, "next_state cannot hold"),
        ({"reward": [0, 0, 0, np.nan, 0, 0, 0]}, "state 1, action 0 has reward nan"),
        ({"reward": [1e13] * 7}, "reward"),
        ({"reward": [0]}, "shape"),
        ({"reward": None}, "reward"),
        ({"terminated": ["False"] * 7}, "terminated"),
        ({"offsets": [0, 2, 2, 4, 5, 6, 7]}, "needs an outcome"),
        ({"offsets": [0, 2, 3, 4, 5, 6, 2**31 - 1]}, "limit"),
        ({"start": [0, 0, 0]}, "start sum to 0"),
        ({"start": [-0.5, 1, 0.5]}, "start"),
        ({"noise": [-1] * 7}, "noise"),
        ({"gamma": 1.1}, "gamma"),
        ({"n_states": 10**15}, "n_states"),
        ({"mask": [[1, 1], [0, 0], [1, 1]]}, "no legal action in state 1"),
        ({"changes": ((5, MODEL), (5, MODEL))}, "step of a change"),
        ({"changes": ((5, World("SG").model),)}, "but the first is"),
        ({"changes": (MODEL,)}, "pairs"),
    ],
)
def test_a_bad_edit_is_named(edit, message):
    with pytest.raises((ValueError, TypeError), match=message):
        replace(MODEL, **edit)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "no outcomes"),
        ({1: TABLE[0]}, "no row in P for 0"),
        ("P", "dict or a list"),
        ([[(1, 0, 0, False)]], r"P\[0\]\[0\] must be a list of"),
        ([{"up": [(0.5, 0, 0, False)]}], "state 0, action 'up' sum to 0.5"),
        ([{10**12: [(1, 0, 0, False)]}], "limit"),
        ([[[(0, 0, 0, False)]]], "sum to 0"),
        ([[[(0.5, 0, 0, True)]]], "sum to 0.5"),
    ],
)
def test_a_bad_table_is_named(table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Model.from_table(table, 0)


def test_phases():
    model = replace(MODEL, gamma=0.5, changes=((5, replace(MODEL, reward=MODEL.reward * 2)),))
    assert [model.phase_at(steps) for steps in (0, 4, 5, 6)] == [0, 0, 1, 1]
    assert [(model.phase(i).reward[0], model.phase(i).gamma, model.phase(i).changes) for i in (0, 1)] == [
        (1, 0.5, ()),
        (2, 0.5, ()),
    ]
    with pytest.raises(ValueError, match="phase"):
        model.phase(2)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", TAXI])
def test_toy_text_models_hold_what_their_envs_do(name):
    env = gym.make(name)
    model = model_of(env)
    state, info = env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(500):
        assert model.reachable[state]
        assert model.mask is None or (model.mask[state] == info["action_mask"]).all()
        action = env.action_space.sample()
        next_state, reward, terminated, truncated, info = env.step(action)
        assert (next_state, reward, terminated) in [outcome[1:] for outcome in model.P[state][action]]
        state, info = env.reset() if terminated or truncated else (next_state, info)
    assert model_of(env) is model
    assert (model.mask is not None, model_of(env, masks=False).mask) == (name == TAXI, None)


def test_an_edited_table_is_never_served_stale():
    env = gym.make("FrozenLake-v1")
    table = env.unwrapped.P
    model_of(env)
    table[0][0][0] = [1 / 3, 0, 7.0, False]
    assert model_of(env).reward[0] == 7
    table[0][0][0][2] = 8.0
    assert model_of(env).reward[0] == 8
    env.unwrapped.initial_state_distrib[:2] = 0, 1
    assert model_of(env).start_states.tolist() == [1]
    table[0][0] = []
    with pytest.raises(NoModelError, match="not a valid table"):
        model_of(env)


class Named(GridEnv):
    def __init__(self):
        super().__init__(World("S.G"))

    def greet(self):
        return "hello"


class Rewritten(Named):
    def reset(self, **kwargs):
        return super().reset(options={"start": 1})


def patched(layer):
    env = gym.make("CliffWalk-v0")
    layer(env).step = lambda action: None
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.wrappers.ClipReward(gym.make("CliffWalk-v0"), 0, 1), "wrapper ClipReward"),
        (lambda: gym.make(TAXI, fickle_passenger=True), "fickle_passenger"),
        (lambda: gym.make("Blackjack-v1"), "BlackjackEnv"),
        (Rewritten, "Rewritten overrides reset"),
        (lambda: patched(lambda env: env), "step of this TimeLimit has been replaced"),
        (lambda: patched(lambda env: env.unwrapped), "step of this GridEnv has been replaced"),
    ],
)
def test_refuses_when_the_table_is_not_the_whole_truth(make, message):
    with pytest.raises(NoModelError, match=message):
        model_of(make())


def test_a_subclass_that_changes_nothing_keeps_its_model():
    env = Named()
    assert model_of(env) is model_of(env.world) is model_of(env.model)
    assert model_of(gym.make("MaximizationBias-v0"), masks=False).mask is None


def test_time_limit_and_world():
    env = gym.wrappers.TimeLimit(
        gym.wrappers.ClipReward(gym.make("CliffWalk-v0", max_episode_steps=7), 0, 1), 9
    )
    assert (time_limit_of(env), time_limit_of(gym.make("CliffWalking-v1"))) == (7, None)
    assert world_of(env).name == "CliffWalk"
    assert world_of(gym.wrappers.FlattenObservation(env)) is world_of(gym.make(TAXI)) is None


def test_wrappers_are_judged_by_type_and_not_by_name():
    class TimeLimit(gym.Wrapper):
        pass

    inner = TimeLimit(gym.make("CliffWalk-v0"))
    outer = gym.wrappers.ClipReward(gym.wrappers.TimeLimit(inner, 5), 0, 1)
    assert (changing_wrappers(outer), changing_wrappers(inner.env)) == ([outer, inner], [])


def test_the_digests_tell_dynamics_and_masks_apart():
    masked = replace(MODEL, gamma=0.5, mask=[[0, 1], [1, 1], [1, 1]])
    assert masked.digest == MODEL.digest != replace(MODEL, start=[0, 1, 0]).digest
    assert masked.mask_digest != MODEL.mask_digest == replace(MODEL, mask=np.ones((3, 2))).mask_digest
    # Saved runs hold digests, so these must never change.
    assert model_of(gym.make("BlockingMaze-v0")).digest[:16] == "3e74f3961ce83ccf"
    assert model_of(gym.make("MaximizationBias-v0")).digest[:16] == "f8e76afbd1ab1932"
