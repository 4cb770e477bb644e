import numpy as np
import pytest

from gridrl_envs import World
from gridrl_envs.render import Overlay, Renderer, lay_out, text

WORLD = World("S.G")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, None), "state"),
        ((-1, None), "state"),
        ((0, 4), "action"),
        ((0, -1, Overlay()), "action"),
        ((0, 0, np.zeros(3)), "Overlay"),
        ((0, 0, Overlay(values=["a"] * 3)), "real numbers"),
        ((0, 0, Overlay(path=[(0, 0), (1, 0)])), "path must list states"),
        ((0, 0, Overlay(marks=[0.5])), "marks must list states"),
        ((0, 0, Overlay(label=3)), "label"),
    ],
)
def test_a_frame_refuses_what_is_not_of_its_world(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Renderer(WORLD).frame(*arguments)


def test_text_refuses_a_state_off_the_map():
    with pytest.raises(ValueError, match="state"):
        text(WORLD, -1)


def test_an_agent_on_the_goal_covers_its_letter_and_elsewhere_leaves_the_number_clear():
    picture = lay_out(WORLD, Overlay(values=np.ones(3), policy=np.eye(4)[[1, 1, 1]]), (480, 240))
    assert picture.agent(2)[0].places == picture.grid.places([2])
    assert picture.agent(1)[0].places[0][1] < picture.grid.places([1])[0][1]
