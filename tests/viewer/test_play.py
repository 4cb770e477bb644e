import gymnasium as gym
import numpy as np
import pytest

import gridrl_envs
from gridrl_agents import Experience, QLearning, play
from gridrl_agents.viewer import Game
from gridrl_envs import World
from gridrl_envs.render.paint_pygame import pygame


def corridor(**options):
    return gridrl_envs.make(World("S.G"), **options)


def test_arrow_keys_drive_and_a_new_episode_follows(playing):
    user = playing(gym.make("CliffWalk-v0"))
    user.press("up", *["right"] * 11, "down")
    assert user.app.returns == [-12]
    assert user.app.state == 47
    assert "Episode over" in user.text
    user.wait(seconds=1)
    assert user.app.state == 36
    user.press("right", "up")
    assert user.app.returns == [-12, -100]
    assert user.app.state == 24


def test_keys_follow_the_worlds_own_actions(playing):
    user = playing(gridrl_envs.make(World(["...", ".S.", "..G"], actions=9)))
    user.press("q", "space", "c", "e", "z")
    assert user.app.experience().next_s.tolist() == [0, 0, 4, 2, 4]
    lake = playing(gym.make("FrozenLake-v1", is_slippery=False))
    lake.press("right", "right", "down")
    assert lake.app.state == 6


def test_an_agent_learns_from_the_moves_as_in_a_loop_by_hand(playing):
    user = playing(corridor(), QLearning(alpha=0.5, q0=2.0))
    user.press("right")
    assert dict(user.app.panels()[0].card.figures)["new"] == "1.5"
    user.press("right", "left", "right", "right")
    experience, run = user.app.result()
    assert run.q[0, 1] == 1.25
    assert run.returns.tolist() == [-1, -2]
    learner = run.agent.start(corridor())
    for move in zip(*experience.columns.values(), strict=True):
        learner.learn(*move)
    np.testing.assert_array_equal(run.q, learner.q)


def test_the_save_key_makes_a_new_file_that_loads(playing, tmp_path):
    earlier = tmp_path / "GridWorld-played-1.csv"
    earlier.write_text("mine")
    user = playing(corridor(max_episode_steps=2), folder=tmp_path)
    user.press("w")
    assert list(tmp_path.iterdir()) == [earlier]
    user.press("left", "right", "w")
    saved = Experience.load(tmp_path / "GridWorld-played-2.csv")
    assert (saved.a.tolist(), saved.truncated.tolist()) == ([3, 1], [False, True])
    assert earlier.read_text() == "mine"


@pytest.mark.parametrize("keys", [[], [pygame.K_RIGHT, pygame.K_RIGHT]])
def test_closing_saves_unless_there_were_no_moves(tmp_path, monkeypatch, keys):
    run = Game.run

    def run_with_keys(game):
        for key in [*keys, pygame.K_ESCAPE]:
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key, window=game.window.native))
        run(game)

    monkeypatch.setattr(Game, "run", run_with_keys)
    played = play(corridor(), save=tmp_path / "moves.csv")
    assert (len(played.experience), played.run) == (len(keys), None)
    assert [len(Experience.load(path)) for path in tmp_path.iterdir()] == ([2] if keys else [])


@pytest.mark.parametrize("agent", ["sarsa", "td0", "off-policy-monte-carlo"])
def test_an_agent_that_would_learn_wrongly_is_refused(agent):
    with pytest.raises(ValueError, match="q-learning"):
        play(corridor(), agent)


def test_a_file_that_cannot_be_saved_is_refused_before_the_game(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match=r"\.csv"):
        play(corridor(), save=tmp_path / "moves.xlsx")
    with pytest.raises(OSError, match="file"):
        play(corridor(), save=tmp_path / "file" / "moves.csv")
