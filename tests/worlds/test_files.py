import errno
import json
import os
import traceback
from pathlib import Path

import gymnasium as gym
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import gridrl_envs
from gridrl_envs import SUITE, World, world_of
from gridrl_envs.atomic import atomic_write
from gridrl_envs.worlds import files

VERSION_1 = Path(__file__).parent / "data" / "version1.toml"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worlds")

    def load(content, name="map.txt"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return World.load(folder / name)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "S.#\nCXG",
        "S.#\r\nCXG\r\n",
        "S.#\rCXG\r",
        "\ufeffS.#\nCXG\n",
        "s.#\ncxg\n",
        "\n\n    S.#  \n\tCXG\t\n  \n",
        "S . #\nC  X  G\n",
        "S\t.\t#\nC\tX\tG\n",
        "S,.,#\nC, X, G\n",
        "S;.;#\r\nC;X;G\r\n",
        '"S",".","#"\n"C","X","G"\n',
        ",,,,\n,S,.,#,\n,C,X,G,\n,,,,\n",
        "S\u00a0.\u00a0#\nC X G",
    ],
)
def test_maps_as_people_save_them(load, text):
    assert load(text).layout == load(text, "map.CSV").layout == World(text).layout == ["S.#", "CXG"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\nS..\n.G\n", "map.txt: the rows are ragged: line 3 has 2 cells but line 2 has 3.*column 3"),
        ("\n S . .\n . ? G", r"unknown symbol '\?' at line 3, column 4 \(x=1, y=1\)"),
        ("S.#.\n..#G", "goal at line 2, column 4 .* cannot be reached"),
        ("G.S#G", "goal at line 1, column 5"),
        ("..G", "no start"),
        ("S..", "no goal"),
        (" \n", "empty"),
        ("S.\n\n.G", "line 2 is blank"),
        ("S,,.\n.,,G", "line 1 has an empty cell"),
        (",S,.\n.,G,", "empty cells"),
        ("\tS\t.\n.\tG\t", "empty cells"),
        ("```\nS.\n.G\n```", "unknown symbol '`' at line 1, column 1"),
        ("#S .G#", "a blank is none unless"),
        ("S.\n.G".encode("utf-16"), "UTF-8"),
        ("S.\n.G".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_a_bad_map_names_the_cause_and_the_place(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_a_block_of_goal_cells_is_one_goal():
    assert World(["S.GG", "..GG"]).model.terminal.sum() == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('layout = "SG"\nslipp = 0.1', "line 2: .*Did you mean 'slip'"),
        ('layout = "SG"\n[reward]\nstep = 1', "line 2: .*Did you mean 'rewards'"),
        ('layout = "SG"\n[rewards]\nstpe = 1', "Did you mean 'step'"),
        ('layout = "SG"\n[rewards]\ngamma = 1', "above"),
        ('version = 2\nlayout = "SG"\nnew = 1', "version 2"),
        ('# a map\nlayout = """\nS.\n?G\n"""', "line 4, column 1"),
        ("slip = 0.1", "no map"),
        ('layout = "SG"\nslip = 0,1', "not valid TOML.*line 2"),
        ("layout = " + "[" * 5000, "nested too deeply"),
        ("a." * 100_000 + "a = 1", "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_world_file_names_the_cause(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text, "world.toml")


def test_version_1_still_loads(load):
    world = world_of(gym.make("GridWorld-v0", file=VERSION_1))
    assert (world.name, world.layout, world.phase(1).layout[0]) == ("Ice $1 [冰]", ["S~~T", "A#aG"], "S#~T")
    assert (world.gamma, world.wind, world.model.changes[0][0]) == (0.9, (0, 0, 1, 0), 50)
    assert world.model.P[4][0] == [(1, 6, 3, False)]
    assert load("\ufeff" + VERSION_1.read_text("utf-8").replace("\n", "\r\n"), "windows.toml") == world


def test_keywords_take_the_place_of_a_files_rules(tmp_path):
    world = World.load(VERSION_1, gamma=0.5, rewards={"goal": 2}, tiles={"T": {"reward": 20}})
    assert (world.gamma, world.rewards["goal"], world.rewards["bump"]) == (0.5, 2, -2)
    assert [(tile.reward, tile.ends) for tile in world.tiles if tile.symbol == "T"] == [(20, True)]
    (tmp_path / "open.txt").write_text("S..")
    assert World.load(tmp_path / "open.txt", continuing=True).name == "open"


def test_every_world_is_saved_and_loaded_unchanged(tmp_path):
    odd = World(["S\\宝", "'=G"], tiles={symbol: {} for symbol in "\\宝'="}, name='"""\n')
    for world in filter(None, [odd, World.load(VERSION_1), *(world_of(gym.make(name)) for name in SUITE)]):
        world.save(tmp_path / "saved.toml")
        assert (
            World.load(tmp_path / "saved.toml") == World(**json.loads(json.dumps(world.settings()))) == world
        )
    assert (tmp_path / "saved.toml").read_text().startswith("version = 1\n")
    with pytest.raises(ValueError, match="must end in"):
        odd.save(tmp_path / "saved.txt")


def test_sizes_past_the_limit_are_refused(load):
    for content in ("S" * 2049 + "\n") * 2049, "S\n" * 200_000, bytes(files.MAX_BYTES + 1):
        with pytest.raises(ValueError, match="too large"):
            load(content)


@pytest.mark.slow
def test_the_largest_map_loads(load):
    assert (
        load(",".join("S" + "." * 2046 + "G") + ("\r\n" + ",".join("." * 2048)) * 2047).cells.size == 2048**2
    )


def assert_usable_or_refused(make):
    """A refusal must be one that we worded, and not an error from deeper down."""
    try:
        world = make()
    except (ValueError, TypeError) as error:
        cause = error
        while traceback.extract_tb(cause.__traceback__)[-1].name == "errors_naming":
            cause = cause.__context__
        origin = traceback.extract_tb(cause.__traceback__)[-1]
        assert "gridrl_envs" in origin.filename and origin.line.startswith("raise"), error
    else:
        assert World(**world.settings()) == world


@settings(max_examples=300)
@given(st.one_of(st.text('SG..#CXs \t,;"\n\r\ufeff\x0c', max_size=20), st.text(max_size=10), st.binary()))
def test_fuzzed_maps(load, content):
    assert_usable_or_refused(lambda: load(content))


WORDS = st.sampled_from(
    [*files.RULES, *"SGAa#~", "layout", "step", "goal", "jump", "colour", "ends", "reward", "up"]
)
VALUES = st.recursive(
    WORDS | st.integers() | st.floats() | st.booleans() | st.text(max_size=3) | st.dates(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.sampled_from(["version", "layout", *files.RULES]), VALUES, st.sampled_from([None, *"TA~"]), WORDS)
def test_fuzzed_rules(load, key, value, tile, word):
    document = {"layout": ["S~T", "AaG"], "tiles": {"T": {}, "~": {}, "A": {"jump": "a"}}}
    if tile:
        document["tiles"][tile][word] = value
    else:
        document[key] = value
    assert_usable_or_refused(lambda: load(tomli_w.dumps(document), "fuzzed.toml"))


@settings(max_examples=200)
@given(st.integers(0, 500), st.integers(0, 8), st.text('S#."=[]\n-19e', max_size=4))
def test_fuzzed_edits_of_a_world_file(load, at, cut, typed):
    text = VERSION_1.read_text("utf-8")
    assert_usable_or_refused(lambda: load(text[:at] + typed + text[at + cut :], "edited.toml"))


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_a_private_file_stays_private_when_saved_again(tmp_path):
    path = tmp_path / "exam.toml"
    path.touch(0o600)
    World("SG").save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: World("ice.toml"), "names a file"),
        (lambda: World("SG").replace(slipp=0.1), "Did you mean 'slip'"),
        (lambda: World.load("ice.toml", gama=0.9), "Did you mean 'gamma'"),
        (lambda: World("SG", tiles={"G": {"reward": 5}}), "set goal in rewards"),
        (lambda: gridrl_envs.model_of("ice.toml"), "gridrl_envs.make"),
    ],
)
def test_a_near_miss_is_told_what_to_write(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_folder_in_the_way_is_noticed_before_the_writing(tmp_path):
    with pytest.raises(IsADirectoryError), atomic_write(tmp_path):
        pytest.fail("the writing began")


def test_a_full_disk_names_the_file_and_leaves_it_whole(tmp_path):
    path = tmp_path / "ice.toml"
    path.write_text("mine")
    with pytest.raises(OSError, match=r"No space.*ice\.toml"), atomic_write(path):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [left.read_text() for left in tmp_path.iterdir()] == ["mine"]
