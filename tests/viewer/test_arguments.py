import pytest

from gridrl_agents import QLearning, play, replay, solve, watch
from gridrl_envs import World

WORLD = World("S.G", name="Hall")


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda: watch("sarsa", WORLD, sped=3), "speed"),
        (lambda: play(WORLD, sav="moves.csv"), "save"),
        (lambda: replay(solve(WORLD), shw="policy"), "show"),
    ],
)
def test_a_misspelt_option_gets_the_nearest(call, meant):
    with pytest.raises(TypeError, match=f"Did you mean '{meant}'"):
        call()


def test_a_map_saved_under_the_home_folder_replaces_no_earlier_one(watching, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    watching("value-iteration", WORLD, folder="~/maps").press("w", "w")
    assert len(list((tmp_path / "maps").iterdir())) == 2


def test_tables_are_worked_out_again_only_after_a_step(playing):
    user = playing(WORLD, QLearning(alpha=0.5))
    (learner,) = user.app.stage.subjects
    assert learner.drawable() is learner.drawable()
    user.press("left", "up", "down", "right")
    assert learner.drawable().v[0] == -0.5
