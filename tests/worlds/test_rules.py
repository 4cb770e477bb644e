"""The rules of a grid, on boards small enough to work by hand."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

from gridrl_envs import GridEnv, World

PAYS = {"step": -1, "goal": 5, "forbidden": -10, "cliff": -100, "bump": -3}


def outcomes(world, x, y, action):
    """{(x, y, reward, terminated): probability}"""
    chances = {}
    for p, s, reward, ends in world.model.P[y * world.width + x][world.actions.index(action)]:
        key = (s % world.width, s // world.width, reward, ends)
        chances[key] = round(chances.get(key, 0) + p, 12)
    return chances


@pytest.mark.parametrize(
    ("x", "y", "action", "expected"),
    [
        (1, 0, "left", (0, 0, -1, False)),
        (0, 0, "up", (0, 0, -3, False)),
        (1, 0, "right", (1, 0, -3, False)),
        (0, 0, "up-right", (0, 0, -3, False)),
        (1, 0, "down", (1, 1, -10, False)),
        (1, 1, "stay", (1, 1, -10, False)),
        (1, 1, "down", (1, 1, -3, False)),
        (0, 0, "down", (0, 1, -100, True)),
        (1, 0, "down-right", (2, 1, 5, True)),
        (2, 1, "left", (2, 1, 0, True)),
        (2, 0, "left", (2, 0, 0, True)),
    ],
)
def test_a_step_pays_one_reward(x, y, action, expected):
    assert outcomes(World(["S.#", "CXG"], rewards=PAYS, actions=9), x, y, action) == {expected: 1}


def test_bump_follows_step_until_it_is_given():
    assert outcomes(World("SG").replace(rewards={"step": -2}), 0, 0, "up") == {(0, 0, -2, False): 1}


def test_a_continuing_goal_pays_again():
    world = World("SG", rewards=PAYS, actions=5, continuing=True)
    assert outcomes(world, 1, 0, "stay") == outcomes(world, 0, 0, "right") == {(1, 0, 5, False): 1}


def test_slip_goes_sideways_and_staying_never_slips():
    world = World(["...", ".S.", "..G"], slip=0.2, actions=5)
    ahead, left, right = (1, 0, -1, False), (0, 1, -1, False), (2, 1, -1, False)
    assert outcomes(world, 1, 1, "up") == {ahead: 0.8, left: 0.1, right: 0.1}
    assert outcomes(world, 1, 1, "stay") == {(1, 1, -1, False): 1}
    assert outcomes(world.replace(slip=1), 1, 1, "up") == {left: 0.5, right: 0.5}
    assert (world.model.n_ways, world.replace(slip=1).model.n_ways) == (3, 2)


def test_a_tile_has_its_own_slip_and_worth():
    world = World(["S~T", "..G"], tiles={"~": {"slip": 0.5}, "T": {"reward": 9, "ends": True}})
    assert outcomes(world, 0, 0, "right") == {(1, 0, -1, False): 1}
    assert outcomes(world, 1, 0, "right") == {
        (2, 0, 9, True): 0.5,
        (1, 0, -1, False): 0.25,
        (1, 1, -1, False): 0.25,
    }
    assert world.model.n_ways == 3
    assert outcomes(world.replace(rewards={"step": -2}), 0, 0, "right") == {(1, 0, -2, False): 1}


def test_wind_follows_the_move_and_only_the_last_cell_pays():
    world = World(["..G", "#..", ".C.", "S.."], wind=[3, 0, 0], rewards=PAYS, actions=5)
    assert outcomes(world, 0, 3, "right") == {(1, 0, -1, False): 1}  # over the cliff
    assert outcomes(world, 0, 3, "stay") == {(0, 2, -1, False): 1}  # stopped by the wall
    assert outcomes(world, 0, 3, "left") == {(0, 2, -1, False): 1}
    assert outcomes(world, 0, 2, "left") == {(0, 2, -3, False): 1}
    assert outcomes(world, 1, 3, "left") == {(0, 3, -1, False): 1}  # the column being left is calm
    assert outcomes(World(["S.", "..", ".G"], wind=[-5, 0]), 0, 0, "right") == {(1, 2, 0, True): 1}


def test_random_wind_varies_only_where_it_blows():
    world = World(["..G", "...", ".S."], wind=[0, 1, 0], random_wind=True)
    assert outcomes(world, 1, 2, "left") == pytest.approx({(0, y, -1, False): 1 / 3 for y in range(3)})
    assert outcomes(world, 0, 2, "right") == {(1, 2, -1, False): pytest.approx(1)}


def test_a_fall_restarts_at_any_start():
    world = World(["SCS", "..G"], fall="restart")
    assert outcomes(world, 1, 1, "up") == {(0, 0, -100, False): 0.5, (2, 0, -100, False): 0.5}
    assert world.model.reachable.tolist() == world.model.occupiable.tolist() == [1, 0, 1, 1, 1, 0]
    assert world.model.terminal.tolist() == [0, 0, 0, 0, 0, 1]


def test_a_jump_pays_on_leaving():
    world = World("SA#aG", tiles={"A": {"jump": "a", "reward": 10}}, slip=0.2)
    assert outcomes(world, 0, 0, "right")[1, 0, -1, False] == 0.8
    assert outcomes(world, 1, 0, "left") == {(3, 0, 10, False): 1}


def test_start_anywhere():
    assert World(["X.#", "CG."], start="anywhere").model.start_states.tolist() == [0, 1, 5]


def test_an_agent_walks_out_of_a_new_wall():
    after = ["S.###", "G.###"]
    env = GridEnv(World(["S...#", "G.#.#"], changes=[{"step": 4, "layout": after}]))
    env.reset(seed=0)
    path = [env.step(action)[0] for action in (1, 1, 1, 2, 1, 0, 3, 3, 1)]
    assert path == [1, 2, 3, 8, 8, 3, 2, 1, 1]
    assert env.start_choices.tolist() == [0, 1, 6]


def test_painting_gives_a_new_world():
    world = World(["S..", "..G"], changes=[{"step": 5, "layout": ["S..", "X.G"]}])
    painted = world.with_cell(1, 0, "#")
    assert (world.layout[0], painted.layout[0], painted.phase(1).layout) == ("S..", "S#.", ["S#.", "X.G"])
    for x, y, symbol, message in [
        (1, 1, "#", "reached"),
        (0, 0, ".", "no start"),
        (3, 0, ".", "off the map"),
    ]:
        with pytest.raises(ValueError, match=message):
            painted.with_cell(x, y, symbol)


def test_a_world_cannot_change_and_survives_pickling():
    world = World(["S~", ".G"], tiles={"~": {"slip": 0.5, "colour": "skyblue"}})
    assert pickle.loads(pickle.dumps(world)) == copy.deepcopy(world) == world != world.replace(slip=0.1)
    assert world.tiles[-1].colour == "#87ceeb"
    assert world._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(AttributeError):
        world.slip = 0.5
    with pytest.raises(ValueError, match="read-only"):
        world.cells[0, 0] = 1


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"slip": 1.5}, "slip"),
        ({"slip": float("nan")}, "slip"),
        ({"gamma": "1"}, "gamma"),
        ({"rewards": {"gaol": 1}}, "Did you mean 'goal'"),
        ({"rewards": {"goal": 1e99}}, "goal"),
        ({"rewards": [1]}, "rewards"),
        ({"actions": ["up", "rigth"]}, "Did you mean 'right'"),
        ({"actions": ["right", "right"]}, "twice"),
        ({"actions": 6}, "actions"),
        ({"actions": ["left"]}, "cannot be reached"),
        ({"wind": [0, 1]}, "3 columns"),
        ({"wind": [0, 0.5, 0]}, r"wind\[1\]"),
        ({"random_wind": True}, "there is none"),
        ({"fall": "reset"}, "restart"),
        ({"continuing": "False"}, "continuing"),
        ({"tiles": {"G": {}}}, "built in"),
        ({"tiles": {"ab": {}}}, "one character"),
        ({"tiles": {"T": {"color": "red"}}}, "Did you mean 'colour'"),
        ({"tiles": {"T": {"colour": "reed"}}}, "colour of tile 'T'"),
        ({"tiles": {"T": {"ends": True, "jump": "S"}}}, "both ends and jump"),
        ({"layout": "SAG", "tiles": {"A": {"jump": "a"}}}, "not 0 times"),
        ({"changes": [{"step": 0, "layout": "S.G"}]}, "step of a change"),
        ({"changes": [{"step": 5, "layout": "SG"}]}, "map at step 5: it is 2 x 1"),
        ({"changes": [{"step": 5, "layout": "S#G"}]}, "map at step 5: the goal"),
        ({"layout": ["S" * 1000, "C" * 999 + "G"] * 100, "fall": "restart"}, "fewer starts"),
    ],
)
def test_impossible_rules_are_named(kwargs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        World(**{"layout": "S.G"} | kwargs)


def test_large_maps_are_searched_as_small_ones_are():
    rows = np.full((130, 130), ".")
    rows[0, 0], rows[0, 5], rows[:, 100] = "S", "G", "#"
    assert World(rows).model.reachable.sum() == 130 * 100 - 1
    rows[7, 120] = "G"
    with pytest.raises(ValueError, match="x=120, y=7"):
        World(rows)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_slippery_million_cell_world_takes_under_a_gigabyte():
    code = (
        "import gridrl_envs; env = gridrl_envs.make('RandomMaze-v0', size=1000, density=0.1, slip=0.2);"
        "env.reset(); env.step(0); print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert int(subprocess.run([sys.executable, "-c", code], capture_output=True).stdout) < 1_000_000
