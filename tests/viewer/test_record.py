import io
import os
import subprocess
import sys
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageSequence

import gridrl_envs
from gridrl_agents import QLearning, record, solve, train
from gridrl_agents.viewer.curve import MOST_POINTS, BlockMeans, chart
from gridrl_agents.viewer.gif import write_gif
from gridrl_agents.viewer.widgets import Area
from gridrl_envs import World
from gridrl_envs.render import palette

SMALL = (480, 320)


def frames_of(file):
    with Image.open(file) as gif:
        return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]


@settings(max_examples=25)
@given(arrays(np.uint8, (4, 5, 7, 3), elements=st.sampled_from([0, 1, 128, 255])))
def test_a_gif_of_few_colours_is_read_back_exactly(frames):
    file = io.BytesIO()
    write_gif(file, ((frame, 0.1) for frame in frames))
    np.testing.assert_array_equal(frames_of(file), frames)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 2000), min_size=1, max_size=6))
def test_the_live_curve_holds_block_means_however_it_grew(lengths):
    series, curve = np.random.default_rng(0).normal(size=2000), BlockMeans()
    for length in sorted(lengths):
        curve.follow(series[:length])
    blocks = max(lengths) // curve.block
    assert blocks <= MOST_POINTS
    np.testing.assert_allclose(curve.means, series[: blocks * curve.block].reshape(-1, curve.block).mean(1))


def test_the_first_episode_is_a_dot_on_the_curve():
    curve = BlockMeans()
    curve.follow([-3.0])
    dot = chart([(curve, "#123456")], "Return", "episode", Area(0, 0, 300, 300), 16)[-1]
    assert (dot.colour, len(dot.places)) == ("#123456", 1)


def test_a_greedy_episode_has_a_frame_for_each_step(tmp_path):
    record(solve(gridrl_envs.make(World("S...G"))), None, tmp_path / "walk.gif")
    frames = frames_of(tmp_path / "walk.gif")
    xs = [np.nonzero((frame == palette.rgb(palette.AGENT)).all(axis=2))[1].mean() for frame in frames]
    assert len(xs) == 5
    np.testing.assert_allclose(np.diff(xs), xs[1] - xs[0], atol=3)
    assert xs[1] > xs[0] + 40


@pytest.mark.parametrize("budget", [{"episodes": 40}, {"steps": 700}])
def test_recording_changes_nothing_that_is_learned(tmp_path, budget):
    env = gym.make("CliffWalk-v0", slip=0.1)
    run = record(QLearning(), env, tmp_path / "run.GIF", 5, frames=4, size=SMALL, **budget)
    np.testing.assert_array_equal(run.q, train(QLearning(), env, seed=5, **budget).q)
    assert 5 <= len(frames_of(tmp_path / "run.GIF")) <= 8


def test_a_planner_is_recorded_until_it_converges(tmp_path):
    env = gym.make("CornerGrid-v0")
    sweep = record("value-iteration", env, tmp_path / "plan.gif", frames=3, size=SMALL)
    np.testing.assert_allclose(sweep.v, solve(env).v)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_frames(tmp_path):
    def peak(frames):
        tracemalloc.start()
        record(
            QLearning(), gym.make("CliffWalk-v0"), tmp_path / "a.gif", steps=9000, frames=frames, size=SMALL
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak(2)
    assert peak(120) < peak(10) + 5 * 3 * SMALL[0] * SMALL[1]


@pytest.mark.slow
def test_it_needs_no_display(tmp_path):
    code = """
import gymnasium as gym
from gridrl_agents import record
import pygame
record("q-learning", gym.make("CliffWalk-v0"), "run.gif", episodes=5, frames=2)
assert not pygame.display.get_init()
"""
    bare = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and "SDL" not in key}
    subprocess.run([sys.executable, "-c", code], env=bare, cwd=tmp_path, check=True)
    assert len(frames_of(tmp_path / "run.gif")) > 2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.mp4", {"episodes": 1}, r"\.gif"),
        ("a.gif", {}, "budget"),
        ("a.gif", {"episodes": 1, "frames": 10**9}, "frames"),
        ("a.gif", {"episodes": 1, "fps": 0}, "fps"),
    ],
)
def test_a_refusal_leaves_the_earlier_file(tmp_path, name, options, message):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match=message):
        record(QLearning(), gym.make("CliffWalk-v0"), tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_list_of_agents_gives_every_result_and_a_world_will_do_as_the_env(tmp_path):
    agents = [QLearning(), "value-iteration"]
    run, sweep = record(agents, World("S.G"), tmp_path / "a.gif", episodes=3, frames=1, size=SMALL)
    assert run.episodes == 3
    assert sweep.v[0] == -1


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration"])
def test_sweeps_that_change_nothing_visible_get_no_frame(tmp_path, method):
    world = World("S.G", slip=0.5, gamma=0.9)
    sweep = record(method, world, tmp_path / "a.gif", frames=1000, size=SMALL)
    np.testing.assert_allclose(sweep.v, solve(world).v, atol=1e-7)
    assert len(frames_of(tmp_path / "a.gif")) < 0.75 * sweep.number


def test_the_seed_of_a_replay_is_checked(tmp_path):
    with pytest.raises(TypeError, match="seed"):
        record(solve(World("SG")), None, tmp_path / "a.gif", seed=1.5)
