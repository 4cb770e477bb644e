import pickle

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.text import Text

from gridrl_agents import plot_grid, solve
from gridrl_envs import GridEnv, make, model_of, world_of


def legend(source):
    texts = (text.get_text().replace("\N{MINUS SIGN}", "-") for text in plot_grid(source).findobj(Text))
    return {text for text in texts if text.startswith(("goal", "H ", "cliff", "step", "slip"))}


def edited(name, edit):
    env = gym.make(name)
    for s, row in env.unwrapped.P.items():
        for a in row:
            row[a] = [(p, next_s, edit(s, reward), ends) for p, next_s, reward, ends in row[a]]
    return env


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (gym.make("FrozenLake-v1"), {"goal +1", "H 0 ends", "step 0", "slip 0.67"}),
        (
            gym.make("FrozenLake8x8-v1", success_rate=0.8, reward_schedule=(7, -3, -2)),
            {"goal +7", "H -3 ends", "step -2", "slip 0.2"},
        ),
        (gym.make("CliffWalkingSlippery-v1"), {"goal -1", "cliff -100", "step -1", "slip 0.67"}),
        (edited("CliffWalking-v1", lambda s, reward: 2 * reward), {"goal -2", "cliff -200", "step -2"}),
    ],
)
def test_the_world_of_a_toy_text_env_has_its_dynamics(env, words, tmp_path):
    world_of(env).save(tmp_path / "copy.toml")
    states = model_of(env).reachable
    for copy in (make(tmp_path / "copy.toml"), make(world_of(env)), world_of(env)):
        assert solve(copy).q[states] == pytest.approx(solve(env).q[states])
    assert legend(env) == words


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (edited("FrozenLake-v1", lambda s, r: 50 * r - (s == 0)), {"goal +50", "H 0 ends"}),
        (gym.wrappers.ClipReward(gym.make("FrozenLake-v1"), 0, 0.5), {"goal", "H ends"}),
        (gym.wrappers.ClipReward(gym.make("CliffWalk-v0"), -1, 0), {"goal", "cliff"}),
        (gym.wrappers.ClipReward(gym.make("BlockingMaze-v0"), -1, 0), {"goal"}),
    ],
)
def test_a_map_that_cannot_hold_the_dynamics_is_only_drawn(env, words, tmp_path):
    sketch = pickle.loads(pickle.dumps(world_of(env)))
    assert legend(sketch.phase(len(sketch.changes))) == words
    for use in (
        make,
        GridEnv,
        solve,
        lambda w: w.save(tmp_path / "w.toml"),
        lambda w: w.with_cell(1, 0, "#"),
    ):
        with pytest.raises(ValueError, match="only for drawing"):
            use(sketch)


def test_a_lake_with_another_start_is_no_world():
    env = gym.make("FrozenLake-v1")
    env.unwrapped.initial_state_distrib = np.eye(16)[2]
    with pytest.raises(ValueError, match="only for drawing"):
        world_of(env).settings()
    assert world_of(env).model.start_states.tolist() == [2]


def test_a_wrapper_that_only_watches_keeps_the_world():
    env = gym.make("CliffWalk-v0")
    assert world_of(gym.wrappers.RecordEpisodeStatistics(env)) is env.unwrapped.world
