import io
import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from gridrl_envs import World, maze
from gridrl_envs.render import Overlay, lay_out, occupied, palette, policy_text, values_text
from gridrl_envs.render.lettering import width_of
from gridrl_envs.render.overlay import scale_of
from gridrl_envs.render.paint_pygame import blank, paint, pixels_of
from gridrl_envs.render.shapes import Facets, Label, Line, Stamps

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
DEFICIENCIES = {
    "none": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
}


def arrows_of(picture):
    """For each cell, the tips of its arrows."""
    tips = {}
    for shape in picture.shapes:
        if isinstance(shape, Stamps) and shape.colour in (palette.INK, palette.MUTED):
            tip = max(shape.outline, key=lambda corner: np.hypot(*corner))
            for place in shape.places:
                tips.setdefault(picture.grid.cell_at(*place), []).append(tuple(np.round(tip).tolist()))
    return tips


def labels_in_cells(picture):
    labels = [shape for shape in picture.shapes if isinstance(shape, Label)]
    return {cell: label.text for label in labels if (cell := picture.grid.cell_at(label.x, label.y))}


def linear(colour):
    share = np.asarray(colour) / 255
    return np.where(share <= 0.04045, share / 12.92, ((share + 0.055) / 1.055) ** 2.4)


def test_cells_that_cannot_be_occupied_have_no_arrows_and_no_say_in_the_scale():
    world = World(["...#.", "SCG#."], fall="restart")
    values = np.array([1, 2, 3, 99, -99, 4, -500, 77, 99, 99.0])
    overlay = Overlay(values=values, policy=np.ones((10, 4)))
    assert scale_of(overlay, occupied(world))[:2] == (1, 4)
    tips = arrows_of(lay_out(world, overlay, (800, 500)))
    assert {cell: len(own) for cell, own in tips.items()} == {(0, 0): 4, (1, 0): 4, (2, 0): 4, (0, 1): 4}
    assert policy_text(world, np.ones(10, int)) == "→ → → # .\n→ C G # ."
    assert values_text(world, values) == "1 2 3 # .\n4 C G # ."


def test_an_arrows_length_is_its_probability():
    picture = lay_out(World("SG"), Overlay(policy=np.array([[0.25, 0.75, 0, 0]] * 2)), (600, 400))
    (left, up), (right, down) = sorted(arrows_of(picture)[0, 0])
    assert left == down == 0
    assert right / -up == pytest.approx(3, abs=0.1)


def test_each_wedge_lies_the_way_of_its_action():
    world = World("SG", actions=["down", "left", "up", "right"])
    picture = lay_out(world, Overlay(action_values=np.arange(8.0).reshape(2, 4)), (600, 400))
    wedges = [shape for shape in picture.shapes if isinstance(shape, Facets)]
    assert [tuple(np.sign(np.mean(wedge.outline, axis=0).round())) for wedge in wedges] == list(world.moves)


def test_labels_give_way_to_colour():
    corridor = gym.make("RandomWalk-v0", length=19).unwrapped.world
    picture = lay_out(corridor, Overlay(values=np.arange(21.0)), (1000, 300))
    assert [labels_in_cells(picture)[x, 0] for x in range(1, 20)] == [str(x) for x in range(1, 20)]
    large = maze(200, 200)
    overlay = Overlay(values=np.arange(large.cells.size), policy=np.ones((large.cells.size, 4)))
    picture = lay_out(large, overlay, (800, 700))
    assert not labels_in_cells(picture)
    assert len(picture.shapes) < 50


@settings(max_examples=30)
@given(
    st.lists(st.floats(-1e100, 1e100) | st.sampled_from([np.nan, np.inf, -np.inf]), min_size=6, max_size=6),
    st.tuples(st.integers(1, 700), st.integers(1, 500)),
    st.sampled_from(list(palette.RAMPS)),
)
@example([0.0] * 6, (1, 62), "value")
@example([0.0] * 6, (12, 400), "error")
@pytest.mark.filterwarnings("error")
def test_any_values_can_be_painted_at_any_size(values, size, ramp):
    surface = blank(size)
    picture = lay_out(World(["S.X", "..G"]), Overlay(values=np.array(values), ramp=ramp), size)
    paint(surface, picture.shapes)
    assert picture.grid.width <= size[0]
    assert picture.grid.height <= size[1]
    assert min(size) < 60 or pixels_of(surface).std() > 0


def test_the_map_stands_still_when_a_path_appears():
    world, policy = World(["S.X", "C#G"]), np.ones((6, 4))
    for width in range(300, 800, 20):
        with_path, without = (
            lay_out(world, Overlay(policy=policy, path=p), (width, 300)) for p in ([0, 1], [])
        )
        assert with_path.grid == without.grid


@pytest.mark.parametrize("deficiency", DEFICIENCIES)
def test_the_palette_suits_colour_blind_viewers(deficiency):
    tiles = [palette.TILES[kind] for kind in ("free", "goal", "wall", "cliff", "forbidden")]
    for colours in (tiles, palette.SERIES[:3], palette.RAMPS["error"][::2]):
        seen = [(DEFICIENCIES[deficiency] @ linear(palette.rgb(c))).clip(0, 1) ** (1 / 2.2) for c in colours]
        assert min(np.linalg.norm(a - b) for a, b in itertools.combinations(seen, 2)) > 0.2


@pytest.mark.parametrize("ramp", palette.RAMPS)
def test_numbers_can_be_read_on_every_heat_colour(ramp):
    heat, ink = (linear(c) @ [0.2126, 0.7152, 0.0722] for c in (palette.ramp(ramp), palette.rgb(palette.INK)))
    assert (heat.min() + 0.05) / (ink + 0.05) >= 4.5


def test_a_world_shows_itself_in_a_notebook():
    image = Image.open(io.BytesIO(World(["..X", "SCG"])._repr_png_()))
    colours = {colour for _, colour in image.getcolors(1 << 20)}
    assert {palette.rgb(palette.TILES[kind]) for kind in ("start", "cliff", "forbidden", "goal")} <= colours


def test_a_table_of_another_world_is_refused():
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        lay_out(World("SG"), Overlay(values=np.zeros(3)), (100, 100))


@pytest.mark.parametrize("actions", [4, 5, 8])
@pytest.mark.parametrize("show", ["values", "arrows", "action values"])
def test_the_path_crosses_no_number(show, actions):
    world = World(["S...", "....", "...G"], actions=actions)
    q = -np.random.default_rng(0).uniform(10, 20, (12, actions))
    tables = {"action_values": q} if show == "action values" else {"values": q.max(axis=1)}
    path = [0, 1, 5, 6, 2, 3, 7, 11] if actions < 8 else [0, 5, 2, 7, 11]
    overlay = Overlay(**tables, path=path, policy=q == q.max() if show == "arrows" else None)
    shapes = lay_out(world, overlay, (640, 480), key=False).shapes
    numbers = [shape for shape in shapes if isinstance(shape, Label) and shape.text[-1].isdigit()]
    lines = [shape for shape in shapes if isinstance(shape, Line)]
    points = np.concatenate([np.linspace(*line.points, 50) for line in lines])
    assert len(numbers) >= 11
    for label in numbers:
        reach = np.array([width_of(label.text, label.size, label.bold), 0.7 * label.size]) + lines[0].width
        assert (np.abs(points - (label.x, label.y)) >= reach / 2).any(axis=1).all(), label
