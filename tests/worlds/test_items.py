import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from published import PUBLISHED

from gridrl_agents import solve
from gridrl_envs import MOVES, GridEnv, World, key_door
from gridrl_envs.render import Overlay, Renderer, lay_out, policy_text, text, values_text
from gridrl_envs.render.shapes import Label

TILES = {
    "K": {"item": True},
    "$": {"item": True, "reward": 5},
    "D": {"needs": "K"},
    "B": {"item": True, "needs": "$", "reward": 8},
    "E": {"exit": True, "reward": -3},
}
PAYS = {"$": 5, "B": 8, "X": -10, "C": -100, "G": 0}


def searched_values(rows, slip, wind, fall, gamma):
    """The optimal value of every (x, y, cells picked up) that can be reached, straight from the manual."""
    at = {(x, y): symbol for y, row in enumerate(rows) for x, symbol in enumerate(row)}

    def blocked(cell, taken):
        needed = {"D": "K", "B": "$"}.get(at.get(cell))
        return at.get(cell, "#") == "#" or (needed and needed not in {at[item] for item in taken})

    def go(x, y, taken, dx, dy):
        if at[x, y] == "E":
            return None, -3
        bumped = blocked((x + dx, y + dy), taken)
        cell = (x, y) if bumped else (x + dx, y + dy)
        for _ in range(wind[x]):
            cell = cell if blocked((cell[0], cell[1] - 1), taken) else (cell[0], cell[1] - 1)
        symbol = "." if cell in taken else at[cell]
        reward = -1 if bumped and cell == (x, y) else PAYS.get(symbol, -1)
        if symbol == "G" or (symbol == "C" and fall == "end"):
            return None, reward
        return (*((0, 0) if symbol == "C" else cell), taken | {cell} if symbol in "K$B" else taken), reward

    outcomes, waiting = {}, [(0, 0, frozenset())]
    while waiting:
        if (state := waiting.pop()) is not None and state not in outcomes:
            outcomes[state] = [
                [
                    (chance, *go(*state, *way))
                    for chance, way in ((1 - slip, (dx, dy)), (slip / 2, (dy, dx)), (slip / 2, (-dy, -dx)))
                    if chance
                ]
                for dx, dy in list(MOVES.values())[:4]
            ]
            waiting += [after for action in outcomes[state] for _, after, _ in action]
    v = dict.fromkeys([None, *outcomes], 0.0)
    for _ in range(25):
        for state, actions in outcomes.items():
            v[state] = max(sum(p * (r + gamma * v[after]) for p, after, r in own) for own in actions)
    return {state: v[state] for state in outcomes}


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.2]), st.sampled_from(["end", "restart"]))
def test_values_agree_with_a_search_over_cells_and_items(seed, slip, fall):
    generator = np.random.default_rng(seed)
    cells = ["S", *generator.permutation(list("KD$$BE#CX....."))[:14], "G"]
    rows, wind = np.reshape(cells, (4, 4)), generator.choice([0, 0, 0, 0, 1, 2], 4).tolist()
    try:
        world = World(rows, tiles=TILES, slip=slip, wind=wind, fall=fall, gamma=0.5)
    except ValueError as error:
        assert "the goal at" in str(error)
        assume(False)
    items = [(x, y) for y, x in np.ndindex(4, 4) if rows[y, x] in "K$B"]
    expected = {
        sum(16 << items.index(item) for item in taken) + 4 * y + x: value
        for (x, y, taken), value in searched_values(rows, slip, wind, fall, 0.5).items()
    }
    assert np.flatnonzero(world.model.reachable).tolist() == sorted(expected)
    assert solve(world).v[list(expected)] == pytest.approx(list(expected.values()), abs=1e-5)


def test_a_coin_pays_once_and_a_key_opens_its_door():
    env = GridEnv(World("K$SDG", tiles=TILES, actions=["left", "right"]), "xy", "ansi")
    env.reset(seed=0)
    assert env.step(1)[0].tolist() == [2, 0, 0]
    assert [env.step(action)[1] for action in (0, 1, 0, 0)] == [5, -1, -1, -1]
    assert env.render() == "@.SDG\nholding K and $\n(left)\n"
    assert [env.step(1)[2] for _ in range(4)] == [False, False, False, True]
    assert env.reset()[0].tolist() == [2, 0, 0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sweeps", [2, 3, 5, 100])
def test_exits_give_the_values_of_berkeleys_discount_grid(sweeps):
    entry = PUBLISHED["cs188_discount_grid"]
    exits = {symbol: {"exit": True, "reward": pays} for symbol, pays in entry["parameters"]["exits"].items()}
    world = World(entry["layout"], tiles=exits, rewards={"step": 0}, slip=0.2, gamma=0.9)
    printed = np.nan_to_num(np.array(entry["table"][str(sweeps)], float)).ravel()
    v = solve(world, method="value-iteration", max_sweeps=sweeps).v
    assert v == pytest.approx(printed, abs=entry["tolerance"])


def test_a_jump_keeps_what_is_held():
    world = World("SKA#aDG", tiles=TILES | {"A": {"jump": "a", "reward": 2}})
    assert solve(world).start_value == -1 - 1 + 2 - 1 + 0


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (
            "S.DKG",
            r"locked away: the D at line 1, column 3 .* needs K, and the K at line 1, column 4 .* reached",
        ),
        ("S.DG", "locked away: the D at .* needs K, and the map has none"),
        ("KS#DG", "cannot be reached from the start"),
        ("S" + "$" * 17 + "G", "has 17 items, and a map of its size can have 16"),
        (["S$$$" + "." * 1019 + "G"] + ["." * 1024] * 1023, "has 3 items, and a map of its size can have 2"),
    ],
)
def test_a_bad_map_is_refused_with_the_cause(layout, message):
    with pytest.raises(ValueError, match=message):
        World(layout, tiles=TILES)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"tiles": {"K": {}, "D": {"needs": "K"}}}, "no item"),
        ({"tiles": {"K": {"item": True, "ends": True}}}, "both ends and item"),
        ({"tiles": {"K": {"item": True}, "A": {"jump": "K"}}}, "is an item"),
        ({"changes": [{"step": 5, "layout": "KS.G"}]}, "step 5: its items differ"),
    ],
)
def test_bad_rules_are_refused_with_the_cause(rules, message):
    with pytest.raises(ValueError, match=message):
        World("SK.G", **({"tiles": TILES} | rules))


def test_items_stay_held_when_the_map_changes():
    env = GridEnv(World("SK..G", tiles=TILES, changes=[{"step": 2, "layout": "SK.DG"}]))
    env.reset(seed=0)
    assert [env.step(1)[0] for _ in range(4)] == [6, 7, 8, 9]


def test_no_episode_starts_on_an_item_a_locked_door_or_by_chance_on_an_exit():
    world = World(["K.DG", ".E##"], tiles=TILES, start="anywhere")
    assert world.model.start_states.tolist() == [1, 4]
    with pytest.raises(ValueError, match="is the tile K"):
        GridEnv(world).reset(options={"start": [0, 0]})


def test_a_world_with_items_is_saved_and_loaded(tmp_path):
    world = World(["S$KB", "ED.G"], tiles=TILES)
    world.save(tmp_path / "items.toml")
    assert World.load(tmp_path / "items.toml") == world


@pytest.mark.parametrize("size", [(3, 3), (3, 7), (8, 8)])
def test_every_key_door_map_needs_its_key(size):
    worlds = [key_door(*size, seed=seed) for seed in range(25)]
    assert len({str(world) for world in worlds}) > 15
    for world in worlds[:8]:
        assert sorted(str(world).translate(dict.fromkeys(b".#\n"))) == list("DGKS")
        with pytest.raises(ValueError, match="locked away"):
            world.replace(layout=str(world).replace("K", "."))


def test_a_picture_shows_one_layer():
    world = World("KSDG", tiles=TILES)
    v = solve(world).v

    def labels(layer):
        picture = lay_out(world, Overlay(values=v, path=[1, 4, 5, 6, 7]), (600, 300), layer=layer)
        texts = [shape for shape in picture.shapes if isinstance(shape, Label)]
        return picture.grid, [label.text for label in texts if picture.grid.cell_at(label.x, label.y)]

    assert labels(0)[0] == labels(1)[0]
    assert "K" in labels(0)[1] and "K" not in labels(1)[1]
    assert values_text(world, v, [0, 1]) == "holding nothing\n K -3  D  G\n\nholding K\n-2 -1  0  G"
    assert policy_text(world, np.ones(8, int), layers=[1]) == "holding K\n→ → → G"
    assert text(world, 5) == ".@DG\nholding K\n"
    renderer = Renderer(world)
    assert (renderer.frame(5, 1) == renderer.frame(5, 1, Overlay())).all()
    assert (renderer.frame(5, 1) != renderer.frame(1, 1)).any()


def test_planes_show_the_map_and_what_is_held():
    tiles = {"K": TILES["K"], "D": TILES["D"]}
    whole, near = (
        gym.make("GridWorld-v0", layout=["SKD", "C#G"], tiles=tiles, **form)
        for form in ({"observation": "planes"}, {"observation": "local", "view": 3})
    )

    def board(env, planes):
        names = env.unwrapped.planes
        assert planes in env.observation_space
        return {
            name: np.argwhere(planes[..., i]).tolist() for i, name in enumerate(names) if planes[..., i].any()
        }

    fixed = {"wall": [[1, 1]], "goal": [[1, 2]], "cliff": [[1, 0]], "D": [[0, 2]]}
    assert board(whole, whole.reset()[0]) == fixed | {"agent": [[0, 0]], "K": [[0, 1]]}
    everywhere = [list(cell) for cell in np.ndindex(2, 3)]
    assert board(whole, whole.step(1)[0]) == fixed | {"agent": [[0, 1]], "holding K": everywhere}
    outside = [[0, 0], [0, 1], [0, 2], [1, 0], [2, 0]]
    seen = {"agent": [[1, 1]], "wall": [*outside, [2, 2]], "K": [[1, 2]], "cliff": [[2, 1]]}
    assert board(near, near.reset()[0]) == seen


@pytest.mark.parametrize(
    "form", [{"view": 5}, {"observation": "local", "view": 4}, {"observation": "local", "view": 999}]
)
def test_a_bad_view_is_named(form):
    with pytest.raises(ValueError, match="view"):
        gym.make("KeyDoor-v0", **form)
