"""Learners that are not gridrl's, and envs that are no grid but draw themselves."""

import random
import threading

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import gridrl_envs
from gridrl_agents import QLearning, record, replay, solve, train
from gridrl_agents.viewer import Viewer
from gridrl_envs import World

SMALL = {"frames": 3, "size": (480, 320)}
HALL = World("S..G")
TAXI = "Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3"


class Mine:
    def __init__(self, n_states=4, n_actions=4):
        self.q, self.endings = np.zeros((n_states, n_actions)), 0

    def act(self, s):
        return random.randrange(self.q.shape[1]) if random.random() < 0.2 else int(self.q[s].argmax())

    def learn(self, s, a, reward, next_s, terminated, truncated):
        self.q[s, a] += 0.5 * (reward + (0 if terminated else self.q[next_s].max()) - self.q[s, a])
        self.endings += terminated or truncated


class NoTable:
    """It turns right once it has learned from five steps."""

    seen = 0

    def act(self, observation):
        return int(self.seen >= 5)

    def learn(self, *transition):
        self.seen += 1


class Lamp(gym.Env):
    """Each step makes it brighter, and the third ends the episode."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    observation_space, action_space = gym.spaces.Box(0, 3, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.level = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.level += 1
        return np.full(1, self.level, np.float32), 1.0, self.level == 3, False, {}

    def render(self):
        return np.full((30, 40, 3), 50 * self.level, np.uint8)


def middles(path):
    with Image.open(path) as gif:
        middle = gif.width // 2, gif.height // 2
        return [gif.seek(n) or gif.convert("RGB").getpixel(middle)[0] for n in range(gif.n_frames)]


def test_a_recording_trains_the_learner_itself_beside_ours(tmp_path):
    mine = Mine()
    results = record({"mine": mine, "ours": QLearning()}, HALL, tmp_path / "a.gif", episodes=30, **SMALL)
    assert results["mine"] is mine
    assert mine.endings == results["ours"].episodes == 30
    assert mine.q[:3].argmax(axis=1).tolist() == [1, 1, 1]


@pytest.mark.parametrize("source", [Mine, lambda env, seed: Mine()])
def test_what_it_learns_depends_on_the_seed_and_not_on_the_frames(watching, tmp_path, source):
    recorded = record(source, HALL, tmp_path / "a.gif", 3, steps=40, **SMALL)
    user = watching(Mine(), HALL, 3, size=(480, 320))
    for key in "2346g" + "s" * 60:
        if user.app.subjects[0].training.steps < 40:
            random.random()
            user.press(key)
    np.testing.assert_array_equal(user.app.result().q, recorded.q)
    user.press("r")
    assert not user.app.result().q.any()


def test_a_learner_with_no_table_is_drawn_by_its_actions(watching):
    user = watching(NoTable(), gridrl_envs.make(HALL, observation="onehot"))
    assert user.app.panels()[0].overlay.policy[0].argmax() == 0
    user.press(*"sssss")
    assert user.app.panels()[0].overlay.policy[0].argmax() == 1
    assert user.app.result().seen == 5


def test_painting_keeps_the_size_of_a_local_view(watching):
    user = watching(NoTable(), gridrl_envs.make(World(["S.G", "..."]), observation="local", view=3))
    user.click(1, 1)
    assert user.app.env.unwrapped.world.layout == ["S.G", ".#."]
    assert user.app.env.observation_space.shape[:2] == (3, 3)


def test_a_replay_and_a_recording_with_no_budget_leave_a_learner_as_it_is(tmp_path, monkeypatch):
    learner = NoTable()
    monkeypatch.setattr(Viewer, "run", lambda viewer: [viewer.frame(1) for _ in range(9)])
    replay(learner, HALL)
    record(learner, HALL, tmp_path / "a.gif", **SMALL)
    assert learner.seen == 0


def test_a_learner_that_cannot_be_copied_is_still_trained(tmp_path):
    mine = Mine()
    mine.lock = threading.Lock()
    assert record(mine, HALL, tmp_path / "a.gif", episodes=3, **SMALL).endings == 3
    with pytest.raises(TypeError, match="pass the agent itself"):
        record(QLearning().start(gridrl_envs.make(HALL)), HALL, tmp_path / "a.gif", episodes=3)


def test_a_model_with_its_own_loop_is_not_passed_off_as_training(tmp_path):
    class Model:
        def learn(self, total_timesteps): ...
        def predict(self, observation, deterministic): ...

    with pytest.raises(TypeError, match="loop of its own"):
        record(Model(), HALL, tmp_path / "a.gif", steps=10)


def test_an_env_that_draws_itself_is_recorded_in_its_own_pictures(tmp_path):
    record(lambda observation: 0, Lamp(), tmp_path / "a.gif")
    assert middles(tmp_path / "a.gif") == pytest.approx([0, 50, 100, 150], abs=4)  # scaling rounds down
    assert record(NoTable(), Lamp(), tmp_path / "b.gif", episodes=4, **SMALL).seen == 12


@pytest.mark.slow
def test_taxi_is_trained_on_film_and_replayed(watching, tmp_path):
    env = gym.make(TAXI, render_mode="rgb_array")
    env.reset(seed=0)
    env.render()  # it can no longer be copied
    run = record(QLearning(), env, tmp_path / "a.gif", episodes=5, **SMALL)
    np.testing.assert_array_equal(run.q, train(QLearning(), gym.make(TAXI), episodes=5, compiled=False).q)
    best = solve(env)
    user = watching(best, env, 4)
    user.press("g")
    start, _ = env.reset(seed=4)
    assert user.app.stage.episodes[0].totals[-1] == pytest.approx(solve(env, gamma=1).v[start])
