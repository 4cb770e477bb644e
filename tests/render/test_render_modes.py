import copy
import os
import pickle
import subprocess
import sys
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

import gridrl_envs
from gridrl_envs import World
from gridrl_envs.render import Overlay, Renderer, lay_out, palette
from gridrl_envs.render.paint_pygame import pixels_of, pygame


def agent_cell(frame, world):
    """The (x, y) of the cell in which the agent is drawn."""
    ys, xs = np.nonzero((frame == palette.rgb(palette.AGENT)).all(axis=2))
    return lay_out(world, None, frame.shape[1::-1]).grid.cell_at(xs.mean(), ys.mean())


def shown(mode="human"):
    env = gym.make("CliffWalk-v0", render_mode=mode)
    env.unwrapped.metadata = env.metadata | {"render_fps": 1000}
    env.reset(seed=0)
    env.render()
    return env


@pytest.fixture
def windows(monkeypatch):
    """Every window that the test opens, in order."""
    opened, open_window = [], pygame.Window
    monkeypatch.setattr(pygame, "Window", lambda *a, **k: opened.append(open_window(*a, **k)) or opened[-1])
    return opened


def is_open(window):
    try:
        return bool(window.get_surface())
    except pygame.error:
        return False


@pytest.mark.parametrize("layout", [["S.X", "..."], ["S...."], list("S....")])
def test_index_position_text_and_pixels_agree(layout):
    world = World(layout, continuing=True)
    pictures, text = (gridrl_envs.make(world, render_mode=mode) for mode in ("rgb_array", "ansi"))
    positions = gridrl_envs.make(world, observation="xy")
    for y, x in np.ndindex(world.height, world.width):
        options = {"start": [x, y]}
        assert pictures.reset(options=options)[0] == text.reset(options=options)[0] == y * world.width + x
        assert positions.reset(options=options)[0].tolist() == [x, y]
        assert text.render().splitlines()[y].index("@") == x
        assert agent_cell(pictures.render(), world) == (x, y)


@pytest.mark.parametrize("name", ["CliffWalk-v0", "WindyGrid-v0", "ForbiddenGrid-v0", "JumpGrid-v0"])
def test_a_patched_frame_equals_one_painted_afresh(name):
    world = gym.make(name).unwrapped.world
    renderer = Renderer(world)
    for state, action in [(0, None), (7, 1), (world.cells.size - 1, len(world.moves) - 1), (7, 1)]:
        np.testing.assert_array_equal(renderer.frame(state, action), renderer.frame(state, action, Overlay()))


def test_a_renderer_takes_a_size():
    world = World(["S.X", "..G"])
    frame = copy.deepcopy(Renderer(world, (300, 200))).frame(4, None)
    assert (frame.shape, agent_cell(frame, world)) == ((200, 300, 3), (1, 1))
    with pytest.raises(ValueError, match="height"):
        Renderer(world, (300, 0))


def test_frames_keep_their_size_when_the_map_changes():
    env = gridrl_envs.make(World("S.G", changes=[{"step": 2, "layout": "SXG"}]), render_mode="rgb_array")
    env.reset(seed=0)
    env.step(3)
    before = env.render()
    env.step(3)
    assert env.render().shape == before.shape
    assert not np.array_equal(env.render(), before)


def test_frames_share_no_memory_and_none_is_kept():
    env, kept = shown("rgb_array"), []
    first, second = env.render(), env.render()
    first[:] = 0
    assert not np.shares_memory(first, second)
    np.testing.assert_array_equal(env.render(), second)
    tracemalloc.start()
    for _ in range(100):
        env.reset()
        for action in (0, 1, 2):
            env.step(action)
            env.render()
        kept.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert kept[-1] - kept[1] < first.nbytes / 4


@pytest.mark.slow
def test_gymnasiums_record_video(tmp_path):
    moviepy = pytest.importorskip("moviepy")
    env = gym.make("CliffWalk-v0", render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(env, str(tmp_path / "videos"), lambda episode: True)
    for _ in range(2):
        env.reset()
        for action in (0, *[1] * 11, 2):
            env.step(action)
    last = env.render()
    env.close()
    _, video = sorted((tmp_path / "videos").glob("*.mp4"))
    with moviepy.VideoFileClip(video) as clip:
        frames = list(clip.iter_frames())
    assert len(frames) >= 14
    assert np.abs(frames[-1].astype(int) - last).mean() < 4


@pytest.mark.parametrize("mode", ["rgb_array", "human", "ansi"])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_rendered_env_pickles_and_copies(mode, clone):
    with shown(mode) as env, clone(env) as twin:
        assert twin.step(0) == env.step(0)
        np.testing.assert_array_equal(twin.render(), env.render())


def test_closing_one_env_harms_no_other(windows):
    with shown() as first, shown() as second, shown("rgb_array") as third:
        first.close()
        first.close()
        second.step(0)
        assert agent_cell(pixels_of(windows[1].get_surface()), second.unwrapped.world) == (0, 2)
        assert agent_cell(third.render(), third.unwrapped.world) == (0, 3)


def test_anyones_pygame_quit_harms_no_env():
    with shown() as windowed, shown("rgb_array") as env:
        pygame.quit()
        assert windowed.step(0)[0] == 24
        env.unwrapped.overlay = Overlay(values=np.linspace(0.123, 0.987, 48))
        assert env.render().std() > 0


def test_after_the_close_button_the_env_steps_on(windows):
    with shown() as env:
        pygame.event.post(pygame.event.Event(pygame.WINDOWCLOSE, window=windows[0]))
        assert env.step(0)[0] == 24
        assert not is_open(windows[0])
        assert env.step(0)[0] == 12
        assert len(windows) == 1


def test_a_vector_env_in_human_mode_shows_its_first_copy_by_itself(windows):
    envs = gym.make_vec("CliffWalk-v0", 2, render_mode="human")
    envs.reset(seed=0)
    envs.step([0, 3])
    (window,) = windows
    assert agent_cell(pixels_of(window.get_surface()), envs.world) == (0, 2)
    assert envs.render() == (None, None)
    envs.close()
    assert not is_open(window)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_there_are_frames_but_no_window():
    code = """
import sys, gymnasium as gym, gridrl_envs
assert "pygame" not in sys.modules
env = gym.make("CliffWalk-v0", render_mode="rgb_array")
env.reset()
assert env.render().std() > 0
import pygame
assert not pygame.display.get_init() and not pygame.mixer.get_init()
assert not {"matplotlib", "numba"} & set(sys.modules)
gym.make("CliffWalk-v0", render_mode="human").reset()
"""
    bare = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and "SDL" not in key}
    bare.pop("XDG_RUNTIME_DIR", None)
    said = subprocess.run([sys.executable, "-c", code], env=bare, capture_output=True, text=True)
    assert "XDG_RUNTIME_DIR" not in said.stderr
    assert "no display" in said.stderr.splitlines()[-1]
    assert "rgb_array" in said.stderr.splitlines()[-1]


def test_a_window_says_what_to_reinstall_if_pygame_replaced_pygame_ce(monkeypatch):
    from gridrl_envs.render.paint_pygame import pygame

    monkeypatch.delattr(pygame, "IS_CE")
    with pytest.raises(RuntimeError, match="pip install pygame-ce"):
        gym.make("CliffWalk-v0", render_mode="human").reset()
