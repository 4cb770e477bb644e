"""Every command of the manual's course page runs."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "course.md").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("line", re.findall(r"\| `gridrl ([^`]+)` \|", PAGE))
def test_a_chapters_command_runs(gridrl, line):
    ended = gridrl(line)
    assert ended.out and "diverged" not in ended.out


def test_where_every_episode_wins_the_same_prize_the_quickest_is_best(gridrl):
    out = gridrl("compare DynaMaze-v0 -a dyna-q --planning-steps 0,20 --episodes 10 --runs 5").out
    assert "Best settings by mean length dyna-q planning_steps=20" in out


def test_a_run_that_never_reaches_the_prize_does_not_turn_the_ranking_into_a_tie(gridrl):
    out = gridrl("compare DynaMaze-v0 -a dyna-q --planning-steps 0,20 --steps 800 --runs 10").out
    assert "finished no episode" in out
    assert "Best settings by total reward dyna-q planning_steps=20" in out


def test_an_env_named_by_its_file_is_told_how_to_name_it(gridrl):
    assert "module:id, with no .py" in gridrl("train corridor.py:Corridor", fails=True).err
