import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

from gridrl_envs import SUITE, Model
from gridrl_envs.envs.vector import ModelVectorEnv

MODES = ["NextStep", "SameStep", "Disabled"]
CHANGING = {"layout": ["S.S", "C.G"], "changes": [{"step": 9, "layout": [".#S", "S.G"]}], "fall": "restart"}


def masked_phases():
    first = Model.from_arrays(np.full((2, 2, 2), 0.5), np.eye(2), [0.3, 0.7], mask=np.eye(2), noise=0.5)
    return replace(first, changes=((7, replace(first, mask=1 - np.eye(2), noise=None)),))


CASES = [(name, {}) for name in SUITE] + [
    ("CliffWalkTextbook-v0", {"slip": 2 / 3, "observation": "xy"}),
    ("WindyGrid-v0", {"random_wind": True, "actions": 9, "slip": 0.1}),
    ("CornerGrid-v0", {"observation": "onehot"}),
    ("GridWorld-v0", CHANGING | {"slip": 0.3, "observation": "image"}),
    ("GridWorld-v0", CHANGING | {"observation": "local", "view": 3}),
    ("KeyDoor-v0", {"size": 3, "levels": [7, 2, 90], "observation": "local"}),
    ("KeyDoor-v0", {"size": 3, "levels": 5, "observation": "image", "start": "anywhere"}),
    ("KeyDoor-v0", {"size": 3, "observation": "xy", "slip": 0.2}),
    ("RandomMaze-v0", {"size": 3, "levels": 9, "observation": "planes"}),
    ("RandomMaze-v0", {"size": 3, "levels": 9}),
    ("FiniteMDP-v0", {"model": masked_phases()}),
]


def pair(name, mode, n=3, **kwargs):
    ours = gym.make_vec(name, n, autoreset_mode=mode, **kwargs)
    sync = gym.make_vec(name, n, "sync", vector_kwargs={"autoreset_mode": AutoresetMode(mode)}, **kwargs)
    assert type(ours) is ModelVectorEnv
    return ours, sync


def assert_same(ours, theirs):
    assert data_equivalence(ours, theirs, exact=True), (ours, theirs)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "kwargs"), CASES)
def test_equals_sync_vector_env(name, kwargs, mode):
    ours, sync = pair(name, mode, max_episode_steps=6, **kwargs)
    assert (ours.observation_space, ours.action_space) == (sync.observation_space, sync.action_space)
    assert_same(ours.reset(seed=5), sync.reset(seed=5))
    ours.action_space.seed(0)
    for step in range(50):
        actions = ours.action_space.sample()
        result = ours.step(actions)
        assert_same(result, sync.step(actions))
        mask = (result[2] | result[3]) & (mode == "Disabled")
        mask[step % 3] |= step % 11 == 0
        if mask.any():
            seed = [step, None, 2**64 + step] if step % 4 == 0 else None
            assert_same(*(env.reset(seed=seed, options={"reset_mask": mask}) for env in (ours, sync)))


@pytest.mark.parametrize("mode", MODES)
def test_autoreset_never_joins_episodes(mode):
    envs = gym.make_vec("GridWorld-v0", 1, layout=["S.G"], autoreset_mode=AutoresetMode(mode))
    assert envs.metadata["autoreset_mode"] is envs.autoreset_mode is AutoresetMode(mode)
    envs.reset(seed=0)
    assert envs.step([1])[0] == [1]
    observation, _, terminated, _, info = envs.step([1])
    assert terminated
    if mode == "SameStep":
        assert (observation, info["final_obs"][0], envs.step([1])[0]) == (0, 2, 1)
    elif mode == "NextStep":
        assert (observation, *envs.step([1])[:4]) == (2, 0, 0, False, False)
    else:
        with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
            envs.step([1])


def test_start_option_and_rendering_equal_sync():
    for render_mode in ("ansi", "rgb_array"):
        ours, sync = pair("GridWorld-v0", "NextStep", render_mode=render_mode, **CHANGING)
        assert_same(*(env.reset(seed=1, options={"start": [1, 0]}) for env in (ours, sync)))
        for step in range(12):
            assert_same(ours.render(), sync.render())
            assert_same(*(env.step(np.array([step % 4, 0, 3])) for env in (ours, sync)))
        with pytest.raises(ValueError, match="wall"):
            ours.reset(options={"start": [1, 0]})


@pytest.mark.parametrize("mode", MODES[:2])
def test_seeded_resets_of_a_changing_map_equal_sync(mode):
    ours, sync = pair("GridWorld-v0", mode, slip=0.3, observation="image", **CHANGING)
    generator = np.random.default_rng(0)
    for _ in range(60):
        seed = [0, 1, 2, 3, 4, None][generator.integers(6)] if _ else 0
        assert_same(ours.reset(seed=seed), sync.reset(seed=seed))
        for actions in generator.integers(4, size=(generator.integers(5), 3)):
            assert_same(ours.step(actions), sync.step(actions))


def test_an_assigned_generator_decides_what_happens():
    envs = gym.make_vec("CornerGrid-v0", 30)

    def starts(seed):
        envs.reset(seed=0)
        envs.np_random = np.random.default_rng(seed)
        return envs.reset()[0].tolist()

    assert starts(1) == starts(1) != starts(2)


@pytest.mark.parametrize("render_mode", ["ansi", "rgb_array"])
def test_chosen_levels_and_their_pictures_equal_sync(render_mode):
    ours, sync = pair(
        "KeyDoor-v0", "SameStep", size=3, levels=[5, 8], start="anywhere", render_mode=render_mode
    )
    ours.action_space.seed(0)
    mask = np.array([True, False, True])
    for seed, options in ((1, {"level": 8}), (None, {"level": 5, "reset_mask": mask}), (None, {"level": 5})):
        assert_same(*(env.reset(seed=seed, options=dict(options)) for env in (ours, sync)))
        for _ in range(8):
            actions = ours.action_space.sample()
            assert_same(ours.step(actions), sync.step(actions))
        assert_same(ours.render(), sync.render())


@pytest.mark.parametrize(
    "actions", [[0, 4], [-1, 0], [0], [[0, 0]], [0.5, 1], None, np.array([0, 2**63], "u8")]
)
def test_a_bad_action_moves_no_env(actions):
    envs = gym.make_vec("CliffWalk-v0", 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        envs.step(actions)
    assert envs.step([3, 3])[0].tolist() == [36, 36]


def test_actions_of_any_integer_layout():
    envs = gym.make_vec("CliffWalk-v0", 2)
    for actions in (np.array([0, 1, 3, 1])[::2], np.array([0, 3], np.uint8), np.array([0, 3], ">i8"), (0, 3)):
        envs.reset()
        assert envs.step(actions)[0].tolist() == [24, 36]
    envs.reset()
    assert envs.step(np.broadcast_to(0, 2))[0].tolist() == [24, 24]


@pytest.mark.parametrize(
    "kwargs",
    [{"num_envs": 0}, {"num_envs": 10**12}, {"autoreset_mode": "next_step"}, {"max_episode_steps": 0}],
)
def test_bad_arguments_are_named(kwargs):
    with pytest.raises(ValueError, match=next(iter(kwargs))):
        gym.make_vec("CliffWalk-v0", **kwargs)


def test_time_limit_comes_from_the_id_and_can_be_lifted():
    for kwargs, expected in (({}, [999]), ({"max_episode_steps": -1}, [])):
        envs = gym.make_vec("CliffWalk-v0", 1, **kwargs)
        envs.reset()
        assert [step for step in range(1100) if envs.step([3])[3]] == expected


def test_vector_wrappers():
    envs = gym.make_vec("GridWorld-v0", 2, layout=["S.G"], observation="onehot", render_mode="rgb_array")
    envs = wrappers.ClipReward(wrappers.NormalizeObservation(envs), min_reward=-0.5)
    envs = wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(envs))
    envs.reset(seed=0)
    envs.step(np.array([1, 3]))
    first, second = envs.step(np.array([1, 3]))[4]
    assert (first["episode"]["r"], first["episode"]["l"], second) == (-0.5, 2, {})


def test_a_pickled_copy_goes_on_alike():
    envs = gym.make_vec("GridWorld-v0", 4, slip=0.5, observation="image", **CHANGING)
    envs.reset(seed=3)
    twin = pickle.loads(pickle.dumps(envs))
    for _ in range(20):
        assert_same(envs.step([1, 0, 2, 3]), twin.step([1, 0, 2, 3]))
