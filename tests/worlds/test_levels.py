import pickle
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence

from gridrl_agents import solve
from gridrl_envs import World, make, model_of, world_of

OWN = [
    World("S.G"),
    World(["SK", "#D", "#G"], tiles={"K": {"item": True}, "D": {"needs": "K"}}, slip=0.2),
    World(["..G", "S.."], wind=[0, 1, 0], rewards={"goal": 4}),
]


def play(env, seed, **options):
    steps = [env.reset(seed=seed, options=options)]
    for action in np.random.default_rng(seed).integers(4, size=40):
        steps.append(env.step(action))
    return steps


@pytest.mark.parametrize("name", ["RandomMaze-v0", "KeyDoor-v0"])
@pytest.mark.parametrize("observation", ["planes", "local", "image"])
def test_a_level_is_the_same_in_every_set_and_alone(name, observation):
    def env(**which):
        return gym.make(name, size=5, slip=0.2, observation=observation, **which)

    alone = [step[:-1] for step in play(env(seed=7), 0)]
    for levels in (8, range(5, 9), [7], np.array([2**40, 7])):
        steps = play(env(levels=levels), 0, level=7)
        assert data_equivalence([step[:-1] for step in steps], alone, exact=True)
        assert {step[-1]["level"] for step in steps} == {7}


def test_each_episode_draws_a_level_with_equal_chances():
    env = make([World("SSSG"), World("SG")])
    env.reset(seed=0)
    assert Counter(env.reset()[1]["level"] for _ in range(1000))[0] == pytest.approx(500, abs=50)
    assert {env.reset(options={"level": 0})[0] for _ in range(50)} == {0, 1, 2}
    assert env.reset(options={"level": 0, "start": [2, 0]}) == (2, {"level": 0})


def test_the_optimum_of_ones_own_levels_is_the_mean_of_theirs(tmp_path):
    OWN[2].save(tmp_path / "windy.toml")
    env = make([*OWN[:2], tmp_path / "windy.toml"], gamma=0.9)
    each = [solve(world.replace(gamma=0.9)).start_value for world in OWN]
    assert solve(env).start_value == pytest.approx(np.mean(each))
    assert [world_of(env).layer(i).title for i in range(4)] == [
        *("level 0", "level 1, holding nothing", "level 1, holding K", "level 2")
    ]


@pytest.mark.parametrize(
    "made",
    [
        lambda **form: gym.make("KeyDoor-v0", size=4, levels=range(3, 9), **form),
        lambda **form: make(OWN, **form),
        lambda **form: make(OWN[1], **form),
        lambda **form: make(world_of(make("RandomMaze-v0", levels=[4, 2], density=0.2)), **form),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_spec_in_json_and_a_pickle_remake_the_env(made):
    env = made(observation="local", view=5)
    check_env(env.unwrapped, skip_render_check=True)
    for twin in (gym.make(EnvSpec.from_json(env.spec.to_json())), pickle.loads(pickle.dumps(env))):
        assert world_of(twin) == world_of(env)
        assert data_equivalence(play(twin, 1), play(env, 1), exact=True)


def test_a_vector_env_is_remade_from_its_spec_and_in_workers():
    ours = gym.make_vec("KeyDoor-v0", 2, levels=range(4, 9), observation="local")
    others = (
        gym.make_vec(EnvSpec.from_json(ours.spec.to_json())),
        pickle.loads(pickle.dumps(ours)),
        gym.make_vec("KeyDoor-v0", 2, "async", levels=range(4, 9), observation="local"),
    )
    for envs in others:
        assert data_equivalence(envs.reset(seed=3), ours.reset(seed=3), exact=True)
        envs.close()


def test_the_copies_of_an_env_share_their_levels():
    assert model_of(make("KeyDoor-v0", levels=3)) is model_of(make("KeyDoor-v0", levels=range(3)))


def test_frames_keep_their_size_from_level_to_level():
    env = make(OWN, render_mode="rgb_array")
    frames = [env.reset(options={"level": level}) and env.render() for level in range(3)]
    assert len({frame.shape for frame in frames}) == 1
    assert len({frame.tobytes() for frame in frames}) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make("KeyDoor-v0", levels=0), "number of levels"),
        (lambda: make("KeyDoor-v0", levels=[1, 1]), "none twice"),
        (lambda: make("KeyDoor-v0", levels=[-1]), "a level must be"),
        (lambda: make("KeyDoor-v0", levels=range(10**30)), "1 to 100,000 levels"),
        (lambda: make("KeyDoor-v0", levels=50_000), "6,400,000 states, and the limit"),
        (lambda: make("KeyDoor-v0", levels=3, seed=1), "not both"),
        (lambda: make("KeyDoor-v0", size=2), "at least 3 x 3"),
        (lambda: make("KeyDoor-v0", levels=3).reset(options={"level": 3}), "level 3 is not among the 3"),
        (lambda: make("KeyDoor-v0", levels=3).reset(options={"start": [0, 0]}), "give a level"),
        (lambda: make("KeyDoor-v0").reset(options={"level": 0}), "no levels"),
        (lambda: make([]), "number of levels"),
        (lambda: make([OWN[0], ["SG"]]), "level 1: it must be a World"),
        (lambda: make([OWN[0], World("SG", actions=5)]), "level 1 has actions"),
        (lambda: make([OWN[0], World("SG", gamma=0.5)]), "give gamma= for all"),
        (lambda: make([world_of(make("BlockingMaze-v0"))]), "never changes"),
        (lambda: world_of(make(OWN)).save("levels.toml"), "one level"),
    ],
)
def test_bad_levels_are_refused_with_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
