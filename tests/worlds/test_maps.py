import ast
import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import MAPS
from hypothesis import given, settings
from hypothesis import strategies as st

from gridrl_envs import World, make, world_of

MAZE = "#######\n#S  # #\n# #  G#\n#######\n"
CLEAN = ["#######", "#S..#.#", "#.#..G#", "#######"]
PACMAN = "%%%%%%%\n%P  % %\n% %  .%\n%%%%%%%\n"
BITS = [[0, 0, 1], [1, 0, 0]]
MARKS = {"start_at": [0, 0], "goal_at": [2, 1]}


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (",,,\n,,,\nS,X,X,G\n", ["....", "....", "SXXG"]),
        ("S\t\t\n\tX\t\n\t\tG\n", ["S..", ".X.", "..G"]),
        ("S; ;\r\n;;\r\n;;G\r\n", ["S..", "...", "..G"]),
        ("S  \n X \n  G\n", ["S..", ".X.", "..G"]),
        ("S  \n   \n  G", ["S..", "...", "..G"]),
        ("S    X\nX    G\n", ["S....X", "X....G"]),
        ("    \n    \nSCCG\n", ["....", "....", "SCCG"]),
        ("#S G#", ["#S.G#"]),
        ("S X\nX G", ["SX", "XG"]),
        ("S X \nX G ", ["SX", "XG"]),
        ("# # # #\n# S   G\n# # # #", ["####", "#S.G", "####"]),
        ("\n    SFF\n    FHG\n    ", ["S..", ".CG"]),
    ],
)
def test_blanks_are_the_free_cells_of_a_map_without_dots(text, rows):
    assert World(text).layout == rows


@pytest.mark.parametrize(
    "text", ["S X  \n  X G", "S  X  X\nX  X  G", "  S \n   G", "S  \nX  \nG  ", "S X\n  X\nX G"]
)
def test_spaces_that_may_or_may_not_be_cells_are_refused_until_that_is_said(text):
    with pytest.raises(ValueError, match=re.escape("symbols={' ': '.'}")):
        World(text)
    assert World(text, symbols={" ": "."}).layout == text.replace(" ", ".").split("\n")


@settings(max_examples=300)
@given(st.integers(2, 5), st.integers(2, 4), st.sampled_from(["", ",", "\t", ";"]), st.data())
def test_no_cell_is_ever_dropped(width, height, separator, data):
    rest = data.draw(
        st.lists(st.sampled_from("  X"), min_size=width * height - 2, max_size=width * height - 2)
    )
    grid = np.reshape(data.draw(st.permutations(["S", "G", *rest])), (height, width))
    text = "\n".join(separator.join(row) for row in grid)
    expected = ["".join(row).replace(" ", ".") for row in grid]
    assert World(grid).layout == expected
    try:
        layout = World(text.replace(" ", "") if separator else text).layout
    except ValueError as error:
        assert "symbols=" in str(error)
        assert not separator or (grid[-1] == " ").all() or (grid[:, -1] == " ").all()
    else:
        parted = (
            not separator
            and layout == ["".join(row).replace(" ", "") for row in grid]
            and re.search(r"\S \S", text)
        )
        assert layout == expected or parted


@pytest.mark.parametrize(
    "title", ["", "My maze\n", "Maze\n\n", "# Level 1\n", "迷宫\n", "A maze\ndrawn in 2026\n\n"]
)
@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n\n" + text.lower() + "\n  \n",
        lambda text: re.sub("(?m)^", "    ", text),
        lambda text: re.sub("(?m)^", "\t", text),
        lambda text: text.replace("\n", "  \n"),
    ],
)
def test_a_walled_maze_with_a_title_as_people_save_it(title, saved, tmp_path):
    (tmp_path / "maze.txt").write_bytes(saved(title + MAZE).encode())
    assert World.load(tmp_path / "maze.txt").layout == CLEAN


@pytest.mark.parametrize(
    "row", ["S.o.", "oooo", "..ab", "ABCD", "Grid", "0123", "+--+", "..ab.", "S.ab", "WWWWWWW"]
)
def test_what_could_be_a_mistyped_row_is_no_title(row):
    with pytest.raises(ValueError, match=r"unknown symbol .* at line 1"):
        World(row + "\nS...\n...G")


@pytest.mark.parametrize("name", MAPS)
def test_a_lake_loads_in_every_form(name):
    lake = gym.make("FrozenLake-v1", map_name=name).unwrapped
    rows = [row.replace("F", ".").replace("H", "C") for row in MAPS[name]]
    for layout in (MAPS[name], "FrozenLake\n" + "\n".join(MAPS[name]), lake.desc, [*map(list, MAPS[name])]):
        assert World(layout).layout == rows
    assert World(["SFH", "FFG"], tiles={"H": {"reward": 3}, "f": {}}).layout == ["SfH", "ffG"]


@pytest.mark.parametrize(
    "layout",
    [
        BITS,
        np.array(BITS),
        np.array(BITS, bool),
        np.array(BITS, float),
        "001\n100",
        "0 0 1\n1 0 0",
        "0.0,0.0,1.0\n1.0,0.0,0.0",
        "0.000e+00 0.000e+00 1.000e+00\n1.000e+00 0.000e+00 0.000e+00",
    ],
)
def test_zeros_and_ones(layout):
    with pytest.raises(ValueError, match=re.escape("symbols={'0': '.', '1': '#'}")):
        World(layout)
    for symbols in ({"0": ".", "1": "#"}, {0: ".", 1: "#"}):
        assert World(layout, symbols=symbols, **MARKS).layout == ["S.#", "#.G"]


@pytest.mark.parametrize(
    "layout", [PACMAN, [[0, -1, 10], [0, 0, 0]], " 0 -1\n 0 10", "type octile\nmap\n\n..@\n..."]
)
def test_the_symbols_in_the_message_can_be_passed(layout):
    with pytest.raises(ValueError) as refusal:
        World(layout)
    symbols = ast.literal_eval(re.search("symbols=({.*?})", str(refusal.value))[1])
    assert World(layout, symbols=symbols, continuing=True, start="anywhere").width > 1


def test_a_foreign_map_in_a_world_file_is_saved_in_our_symbols(tmp_path):
    path = tmp_path / "pacman.toml"
    path.write_text(f'layout = """\n{PACMAN}"""\n[symbols]\n"%" = "#"\nP = "S"\n"." = "G"\n')
    world = world_of(make(path))
    assert world.layout == CLEAN
    world.save(path)
    assert World.load(path) == world
    assert World.load(path, start_at=[2, 1]).layout[1] == "#.S.#.#"


def test_an_empty_row_below_a_title_is_not_guessed_at():
    with pytest.raises(ValueError, match="line 2, below the title"):
        World("My own map,,\n,,\nS,,G")
    assert World("My own map,,\n,,\nS,.,G").layout == ["S.G"]


def test_later_maps_are_read_in_the_same_way():
    world = World(BITS, symbols={0: ".", 1: "#"}, changes=[{"step": 5, "layout": "011\n000"}], **MARKS)
    assert world.phase(1).layout == ["S##", "..G"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"symbols": {0: ".", 1: "wall"}}, "unknown tile for the symbol '1'"),
        ({"symbols": ["0"]}, "symbols must be a dict"),
        ({"start_at": [0, 1]}, r"start_at \[0, 1\] is on #"),
        ({"goal_at": [0, 0]}, "is on S"),
        ({"goal_at": [1, 2]}, "off the map"),
        ({"goal_at": None}, "goal_at="),
        ({"start_at": None}, "start_at="),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        World(BITS, **({"symbols": {0: ".", 1: "#"}} | MARKS | arguments))
