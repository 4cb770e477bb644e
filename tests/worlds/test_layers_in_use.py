"""Agents, pictures and commands on worlds with items and levels."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import gridrl_agents as rl
from gridrl_agents.views import greedy_path
from gridrl_envs import World, make

TILES = {"K": {"item": True}, "D": {"needs": "K"}, "$": {"item": True, "reward": 5}}
COINS = World(["S.$#.", "K..DG"], tiles=TILES)
ENVS = {
    "items": lambda **form: make(COINS, slip=0.1, gamma=0.95, **form),
    "generated": lambda **form: make("KeyDoor-v0", size=4, levels=[3, 9, 4], **form),
    "own": lambda **form: make([World("S.G"), COINS], **form),
}


@pytest.mark.parametrize("observation", ["index", "xy"])
@pytest.mark.parametrize("name", ENVS)
def test_an_agent_learns_is_saved_and_goes_on(name, observation, tmp_path):
    agent, made = rl.QLearning(alpha=0.2, epsilon=0.2), ENVS[name]
    whole = rl.train(agent, made(observation=observation), episodes=2000, seed=1)
    rl.train(agent, made(observation=observation), steps=1001, seed=1).save(tmp_path / "run.npz")
    loaded = rl.load(tmp_path / "run.npz")
    assert loaded.world == whole.world
    resumed = loaded.resume(episodes=2000 - loaded.episodes)
    assert np.array_equal(resumed.q, whole.q)
    exact = rl.score(resumed)
    assert exact.value == pytest.approx(exact.optimal_value, abs=0.3 if name == "items" else 1e-9)


@pytest.mark.parametrize("name", [*ENVS, "changing"])
def test_both_loops_agree_on_an_env_that_was_used(name):
    env = ENVS[name]() if name in ENVS else make(World("S.G", changes=[{"step": 40, "layout": "G.S"}]))
    compiled = rl.train(rl.QLearning(), env, steps=300, seed=2)
    env.reset(seed=7)
    [env.step(0) for _ in range(50)]
    stepped = rl.train(rl.QLearning(), env, steps=300, seed=2, compiled=False)
    assert np.array_equal(stepped.q, compiled.q)


def test_a_path_ends_on_an_exit_and_is_no_loop():
    assert greedy_path(rl.solve(World("S.E", tiles={"E": {"exit": True, "reward": 1}}))) == [0, 1, 2]


def headings(figure):
    texts = figure.findobj(Text)
    return [
        text.get_text() for text in texts if "holding" in text.get_text() and text.get_fontweight() == "bold"
    ]


def test_a_figure_has_a_panel_for_each_layer_of_the_greedy_path():
    best = rl.solve(make(COINS, rewards={"step": -0.1}))
    along = [COINS.layer(layer).title for layer in dict.fromkeys(s // 10 for s in greedy_path(best))]
    assert along == ["holding nothing", "holding K", "holding K and $"]
    assert headings(rl.plot_grid(best)) == headings(rl.plot_grid(best, ax=Figure().subplots())) == along
    assert "holding $" in [text.get_text() for text in rl.plot_grid(best, layer=1).findobj(Text)]
    levels = rl.solve(ENVS["generated"]())
    assert headings(rl.plot_grid(levels, level=9)) == ["level 9, holding nothing", "level 9, holding K"]
    with pytest.raises(ValueError, match="level 5 is not among"):
        rl.plot_grid(levels, level=5)
