"""The registered worlds against published values, by solvers small enough to check by eye."""

import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from published import PUBLISHED

import gridrl_envs
from gridrl_envs import SUITE, GridEnv, ModelEnv, maze, model_of, obstacles, time_limit_of, world_of
from gridrl_envs.registry import ENTRIES


def values(model, epsilon=0.0):
    """Of the best policy that acts at random with probability epsilon."""
    v = np.zeros(model.n_states)
    for _ in range(100_000):
        backups = model.prob * (model.reward + model.gamma * v[model.next_state] * ~model.terminated)
        q = np.add.reduceat(backups, model.offsets[:-1]).reshape(model.n_states, -1)
        old, v = v, (1 - epsilon) * q.max(axis=1) + epsilon * q.mean(axis=1)
        if np.abs(v - old).max() < 1e-11:
            return v
    raise AssertionError("no convergence")


def start_value(name, phase=0, epsilon=0.0, **kwargs):
    model = model_of(gym.make(name, **kwargs)).phase(phase)
    return values(model, epsilon) @ model.start


@pytest.mark.parametrize("name", SUITE)
def test_passes_check_env_without_a_warning(name, monkeypatch):
    monkeypatch.setitem(GridEnv.metadata, "render_fps", 1000)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(name)
        check_env(env.unwrapped)
    assert type(env.unwrapped) in (GridEnv, ModelEnv)
    assert time_limit_of(env) >= 1000
    assert model_of(gym.make(EnvSpec.from_json(env.spec.to_json()))).digest == model_of(env).digest


@pytest.mark.parametrize(
    ("entry", "name", "kwargs", "epsilon"),
    [
        ("forbiddengrid_v0_values", "ForbiddenGrid-v0", {}, 0),
        (
            "zhao_fig3.4a",
            "ForbiddenGrid-v0",
            {"continuing": True, "rewards": {"bump": -1, "forbidden": -1}},
            0,
        ),
        ("zhao_fig3.4d", "ForbiddenGrid-v0", {"continuing": True, "rewards": {"bump": -1}}, 0),
        ("sb_fig3.2", "JumpGrid-v0", {}, 1),
        ("sb_fig3.5", "JumpGrid-v0", {}, 0),
        ("sb_fig4.1_kinf", "CornerGrid-v0", {}, 1),
        ("sb_ex6.2_values", "RandomWalk-v0", {}, 1),
        ("random_walk19_values", "RandomWalk-v0", {"length": 19, "left_reward": -1}, 1),
        ("aima4_fig17.3", "FourByThree-v0", {}, 0),
    ],
)
def test_published_tables(entry, name, kwargs, epsilon):
    v = values(model_of(gym.make(name, **kwargs)), epsilon)
    table = np.nan_to_num(np.array(PUBLISHED[entry]["table"], float)).ravel()
    assert (v[1:-1] if name == "RandomWalk-v0" else v) == pytest.approx(
        table, abs=PUBLISHED[entry]["tolerance"]
    )


def test_published_returns():
    table = {name: entry["table"] for name, entry in PUBLISHED.items()}
    assert start_value("CliffWalk-v0") == table["cliffwalk_v0_exact"]["gamma_1"]
    assert start_value("CliffWalk-v0", gamma=0.9) == pytest.approx(
        table["cliffwalk_v0_exact"]["gamma_0.9"], 1e-5
    )
    assert start_value("CliffWalkTextbook-v0") == -13
    assert start_value("CliffWalkTextbook-v0", slip=2 / 3) == pytest.approx(-64.7092, abs=1e-4)
    assert start_value("WindyGrid-v0") == -table["sb_ex6.5_shortest"]
    assert start_value("WindyGrid-v0", epsilon=0.1) == pytest.approx(-table["sb_ex6.5_eps_length"], abs=0.5)
    assert start_value("WindyGrid-v0", king_moves=True) == -table["windy_kings"]["8_actions"]
    assert start_value("WindyGrid-v0", actions=9) == -table["windy_kings"]["9_actions"]
    assert start_value("DynaMaze-v0") == pytest.approx(0.95 ** (table["sb_fig8.2_shortest"] - 1))
    assert start_value("FourRooms-v0") == pytest.approx(0.99**19)


@pytest.mark.parametrize(
    ("name", "entry"),
    [("BlockingMaze-v0", "sb_fig8.4_blocking_shortest"), ("ShortcutMaze-v0", "sb_fig8.5_shortcut_shortest")],
)
def test_mazes_that_change(name, entry):
    world, entry = world_of(gym.make(name)), PUBLISHED[entry]
    assert [world.phase(0).layout, world.phase(1).layout] == [entry["layout"], entry["layout_after"]]
    assert world.model.changes[0][0] == entry["parameters"]["switch_step"]
    for phase, steps in enumerate(entry["table"].values()):
        assert start_value(name, phase) == pytest.approx(0.95 ** (steps - 1))


@pytest.mark.parametrize(("theirs", "slip"), [("CliffWalking-v1", 0), ("CliffWalkingSlippery-v1", 2 / 3)])
def test_textbook_cliff_plays_as_gymnasiums(theirs, slip):
    def chances(outcomes):
        return {o[1:]: round(sum(p for p, *rest in outcomes if tuple(rest) == o[1:]), 12) for o in outcomes}

    ours, theirs = gym.make("CliffWalkTextbook-v0", slip=slip).unwrapped, gym.make(theirs).unwrapped
    assert (ours.initial_state_distrib == theirs.initial_state_distrib).all()
    for s, a in np.ndindex(47, 4):
        assert chances(ours.P[s][a]) == chances(theirs.P[s][a])


def test_maximization_bias():
    env = gym.make("MaximizationBias-v0")
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1] + [0] * 8
    assert env.step(1)[:3] == (2, 0, True)
    rewards = []
    for episode in range(4000):
        env.reset()
        state, reward, terminated, _, info = env.step(0)
        assert (state, reward, terminated, info["action_mask"].sum()) == (1, 0, False, 10)
        rewards.append(env.step(episode % 10)[1])
    assert (np.mean(rewards), np.std(rewards)) == pytest.approx((-0.1, 1), abs=0.05)


def test_forbidden_grid_arguments():
    assert world_of(gym.make("ForbiddenGrid-v0")).layout == PUBLISHED["zhao_fig3.4a"]["layout"]
    env = gym.make("ForbiddenGrid-v0", size=[3, 2], target=[2, 0], forbidden=[[0, 1]])
    assert world_of(env).layout == ["S.G", "X.."]


@pytest.mark.parametrize("name", [f"{name}-v0" for name, entry in ENTRIES.items() if entry.is_grid])
def test_every_grid_takes_every_rule(name):
    before = world_of(gym.make(name))
    rules = {"slip": 0.25, "fall": "restart", "continuing": True, "gamma": 0.5}
    world = world_of(gym.make(name, rewards={"cliff": -7}, actions=9, wind=[0] * before.width, **rules))
    assert {key: getattr(world, key) for key in rules} == rules
    assert (world.rewards, len(world.actions)) == ({**before.rewards, "cliff": -7}, 9)


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("CliffWalk-v0", {"slipp": 0.1}, "unexpected keyword argument 'slipp'. Did you mean 'slip'"),
        ("CliffWalk-v0", {"frameskip": 1}, "unexpected keyword argument 'frameskip'"),
        ("CliffWalk-v0", {"observation": "one-hot"}, "Did you mean 'onehot'"),
        ("ForbiddenGrid-v0", {"size": 3}, r"target \[2, 3\] is off the map"),
        ("ForbiddenGrid-v0", {"target": [2, 2]}, "also the target"),
        ("ForbiddenGrid-v0", {"target": [0, 0]}, "also the start"),
        ("ForbiddenGrid-v0", {"size": 10**9}, "too large"),
        ("GridWorld-v0", {"layout": ["SG"], "file": "a.txt"}, "only one of"),
        ("RandomWalk-v0", {"length": 0}, "length"),
        ("RandomMaze-v0", {"density": 0.9}, "no route to the goal"),
        ("RandomMaze-v0", {"size": 1}, "no room"),
        ("WindyGrid-v0", {"king_moves": True, "actions": 4}, "diagonals"),
        ("MaximizationBias-v0", {"observation": "xy"}, "needs a grid"),
    ],
)
def test_impossible_arguments_are_named(name, kwargs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gym.make(name, **kwargs)


def test_generators_are_seeded_and_solvable():
    for width, height in np.ndindex(7, 7):
        if width * height > 1:
            # A World refuses a goal out of reach, so making one is the proof.
            world = maze(width, height, seed=width + 7 * height, continuing=True)
            assert (world.model.reachable == ~world.model.terminal).all()
            fullest = (width - 1) * (height - 1)
            world = obstacles(width, height, density=fullest / (width * height), seed=width)
            assert str(world).count("#") == fullest
    for generate in (maze, obstacles):
        assert generate(9, seed=1) == generate(9, seed=1) != generate(9, seed=2)
    assert str(maze(9)).count("#") == 81 - 25 - 24  # a tree on 25 rooms has 24 doors


def test_make_takes_ids_paths_worlds_and_models(tmp_path):
    (tmp_path / "a map.TXT").write_text("S.G")
    for source in (tmp_path / "a map.TXT", str(tmp_path / "a map.TXT"), gridrl_envs.World("S.G")):
        assert world_of(gridrl_envs.make(source, slip=0.5)).slip == 0.5
    for source in ("FrozenLake-v1", "FrozenLake", "gridrl_envs:CornerGrid-v0", maze(4).model):
        assert gridrl_envs.make(source).observation_space.n == 16
    for typed in ("cliffwalk-v0", "CliffWalk-v7", "gridrl_envs:ClifWalk-v0"):
        with pytest.raises(ValueError, match="Did you mean 'CliffWalk-v0'"):
            gridrl_envs.make(typed)
    with pytest.raises(FileNotFoundError):
        gridrl_envs.make(str(tmp_path / "missing.toml"))


def test_importing_and_stepping_load_nothing_heavy():
    code = (
        "import sys, gymnasium; env = gymnasium.make('gridrl_envs:CliffWalk-v0', render_mode='rgb_array');"
        "env.reset(); env.step(0); print({'numba', 'scipy', 'pygame', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_the_gallery_is_up_to_date():
    root = Path(__file__).parents[2]
    gallery = runpy.run_path(str(root / "scripts" / "make_gallery.py"))
    assert (root / "docs" / "gallery.md").read_text("utf-8") == gallery["page"]()
    pictures = {root / "docs" / path for name in gallery["ENTRIES"] for path in gallery["pictures"](name)}
    assert pictures == set((root / "docs" / "images" / "worlds").glob("*.png"))
