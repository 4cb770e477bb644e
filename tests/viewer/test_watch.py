import itertools
import math
import os
import signal
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import gridrl_envs
from gridrl_agents import (
    ALGORITHMS,
    TD0,
    Agent,
    Linear,
    QLearning,
    Sarsa,
    SarsaLambda,
    policy_value,
    replay,
    solve,
    sweeps,
    train,
    watch,
)
from gridrl_agents.viewer import OVERLAYS, PLANNERS, Viewer, scene
from gridrl_agents.viewer.displays import WINDOW_SIZE
from gridrl_envs import World
from gridrl_envs.render import lay_out
from gridrl_envs.render.lettering import MINUS, width_of
from gridrl_envs.render.paint_pygame import blank, pygame
from gridrl_envs.render.shapes import Label

slow = pytest.mark.slow


class Cautious(Agent):
    kappa: float = 0.25

    def learn(self, s, a, reward, next_s, terminated):
        future = (1 - self.kappa) * self.q[next_s].max() + self.kappa * self.q[next_s].min()
        self.update(s, a, reward if terminated else reward + self.gamma * future + 0.5)


def cliff(**rules):
    return gym.make("CliffWalk-v0", **rules)


def figures(user):
    return {name: float(text.replace(MINUS, "-")) for name, text in user.app.panels()[0].card.figures}


@pytest.fixture
def unhurried(monkeypatch):
    """Frames have all the time they need, so that the steps in each do not depend on this machine."""
    monkeypatch.setattr("gridrl_agents.viewer.watching.WORK_SECONDS", math.inf)


def test_pause_step_episode_and_reset(watching):
    user = watching(QLearning(), cliff())
    user.wait(10)
    assert user.app.result().steps == 0
    user.press("s", "s", "s")
    assert user.app.result().steps == 3
    episodes = user.app.result().episodes
    user.press("e")
    run = user.app.result()
    assert (run.episodes, run.steps) == (episodes + 1, run.lengths.sum())
    user.press("space")
    user.wait(10, seconds=0.1)
    assert user.app.result().steps == run.steps + 10
    user.press("space", "r")
    assert user.app.result().steps == 0
    assert not user.app.result().q.any()


def test_speed_runs_from_one_step_a_second_to_full(watching, unhurried):
    user = watching(QLearning(), cliff())
    user.press(*["down"] * 9, "space")
    user.wait(12, seconds=0.25)
    assert user.app.result().steps == 3
    assert "1 step a second" in user.text
    user.press(*["up"] * 20)
    user.wait(3)
    assert "full speed" in user.text
    assert user.app.result().compiled
    assert user.app.result().steps > 1000


def test_the_keys_on_screen_are_buttons(watching):
    user = watching(QLearning(), cliff())
    for word in (
        "pause",
        "step",
        "episode",
        "speed",
        "reset",
        "greedy replay",
        "epsilon",
        "alpha",
        *OVERLAYS,
    ):
        assert f"| {word} |" in user.text
    area = next(area for area, control in user.app.screen.buttons if control.label == "step")
    user.post(pygame.MOUSEBUTTONDOWN, pos=(area.x + 5, area.y + 5), button=pygame.BUTTON_LEFT)
    user.wait()
    assert user.app.result().steps == 1


def test_each_overlay_shows_its_table(watching):
    user = watching(SarsaLambda(lam=0.5, alpha=0.5), cliff())
    user.press(*"eeeeee", "s", "s")
    run, training, shown, pictures = user.app.result(), user.app.subjects[0].training, {}, set()
    for key, name in zip("123456", OVERLAYS, strict=True):
        user.press(key)
        shown[name] = user.app.panels()[0].overlay
        pictures.add(user.pixels[:600, :600].tobytes())
    assert len(pictures) == 6
    np.testing.assert_array_equal(shown["values"].values, run.v)
    np.testing.assert_array_equal(shown["actions"].action_values, run.q)
    np.testing.assert_array_equal(shown["policy"].policy, run.q == run.q.max(axis=1, keepdims=True))
    assert shown["visits"].values.sum() == run.steps
    assert shown["traces"].values[training.last_step.s] >= 0.5
    np.testing.assert_allclose(shown["error"].values, run.v - solve(cliff()).v)
    user.press("o")
    np.testing.assert_allclose(user.app.panels()[0].overlay.policy, run.probabilities)


@slow
def test_a_predictors_error_is_against_its_own_policy(watching):
    env = gym.make("RandomWalk-v0")
    user = watching(TD0(), env, show="error")
    user.press(*"eee")
    truth = policy_value(env, "uniform")
    np.testing.assert_allclose(user.app.panels()[0].overlay.values, user.app.result().v - truth)
    user.press("2")
    assert "has no action values" in user.text


def test_the_inspector_shows_the_update_and_marks_its_cell(watching):
    user = watching(QLearning(alpha=0.5, q0=4.0, gamma=0.5), gridrl_envs.make(World("S..G")))
    user.press("s")
    assert figures(user) == {"old": 4, "reward": -1, "target": 1, "error": -3, "new": 2.5}
    assert "2.5" in user.text
    assert list(user.app.panels()[0].overlay.marks) == [0]


@slow
def test_the_inspector_reads_a_users_own_rule(watching):
    user = watching(Cautious(alpha=0.5, q0=4.0), gridrl_envs.make(World("S..G")))
    user.press("s")
    assert figures(user) == {"old": 4, "reward": -1, "target": 3.5, "error": -0.5, "new": 3.75}


@pytest.mark.parametrize(
    "agent",
    [
        pytest.param(kind(), id=name, marks=() if kind is QLearning else slow)
        for name, kind in (ALGORITHMS | {"own": Cautious}).items()
    ],
)
def test_watching_changes_nothing_that_is_learned(watching, agent):
    env = cliff(
        slip=0.2, gamma=0.9, **{"continuing": True, "fall": "restart"} if agent.average_reward else {}
    )
    user = watching(agent, env, 3, steps=600, stay=True, size=(640, 400))
    for key in "s1se2g3ssgo4s5e6pai":
        user.press(key)
    user.press("e", "space", *["up"] * 11)
    while not user.app.stage.done:
        user.wait()
    watched, plain = user.app.result(), train(agent, env, steps=600, seed=3)
    for name in ("q", "v", "returns", "lengths"):
        np.testing.assert_array_equal(getattr(watched, name), getattr(plain, name))


def test_agents_side_by_side_learn_as_they_would_alone(unhurried):
    agents = {"bold": QLearning(alpha=0.5), "$low [b] 慢": QLearning(alpha=0.1)}
    with Viewer(agents, cliff(), 1, episodes=50, speed=math.inf, size=(640, 400)) as viewer:
        for _ in range(300):
            viewer.frame(0.5)
        assert viewer.closed  # by itself, after the replay
    for name, run in viewer.result().items():
        np.testing.assert_array_equal(run.q, train(agents[name], cliff(), episodes=50, seed=1).q)


def test_epsilon_and_alpha_change_while_it_runs(watching):
    user = watching(QLearning(alpha=0.1, epsilon=0.1), cliff())
    user.press("x", "v", "v", "v", "s")
    assert (user.app.result().agent.epsilon, user.app.result().agent.alpha) == (0.2, 0.5)
    assert figures(user)["new"] == figures(user)["target"] / 2
    assert "ε 0.2" in user.text
    user.press(*"c" * 12)
    before = user.app.result().q
    user.press("e")
    np.testing.assert_array_equal(user.app.result().q, before)


@slow
def test_a_key_takes_over_from_a_schedule(watching):
    user = watching(Sarsa(epsilon=Linear(1.0, 0.0, over=10)), cliff())
    user.press(*"eeeeee", "z", *"eeeeee")
    assert user.app.result().agent.epsilon == 0.3


def test_the_greedy_replay_walks_the_policy_and_hands_back(watching):
    user = watching(QLearning(alpha=1.0), gridrl_envs.make(World("S..G")))
    user.press(*"e" * 30)
    steps = user.app.result().steps
    user.press("g")
    seen = []
    while user.app.stage.episodes:
        seen.append(user.app.panels()[0].agent[0])
        user.wait(seconds=0.1)
    assert list(dict.fromkeys(seen)) == [0, 1, 2, 3]
    assert user.app.paused
    assert user.app.result().steps == steps


def test_painting_makes_the_agent_adapt_and_the_map_is_saved(watching, tmp_path):
    env = gridrl_envs.make(World(["S...G", ".....", "....."], name="a/b"))
    user = watching(QLearning(alpha=1.0), env, folder=tmp_path)
    user.press(*"e" * 200)
    assert user.app.result().v[0] == -3
    user.click(2, 0, drag_to=(2, 1))
    user.press(*"e" * 300)
    assert user.app.result().v[0] == -7
    for x, y in ((0, 2), (4, 2), (3, 1)):
        user.press("b")
        user.click(x, y)
    user.press("w")
    user.click(2, 0, button=pygame.BUTTON_RIGHT)
    user.press("w")
    first, second = (World.load(path).layout for path in sorted(tmp_path.iterdir()))
    assert first == ["S.#.G", "..#G.", "C...X"]
    assert second == ["S...G", "..#G.", "C...X"]
    assert env.unwrapped.world.layout[0] == "S...G"


def test_a_quick_stroke_leaves_no_gaps_and_a_bad_one_is_explained(watching):
    user = watching(QLearning(), cliff())
    user.click(1, 1, drag_to=(6, 1))
    user.click(0, 3)
    assert "Not painted" in user.text
    assert user.app.result().world.layout[1::2] == [".######.....", "SCCCCCCCCCCG"]


def test_a_wall_painted_on_the_agent_does_not_trap_it(watching):
    user = watching(QLearning(), gridrl_envs.make(World(["S....", ".....", "....G"])))
    while user.app.subjects[0].training.state in (None, 0):
        user.press("s")
    y, x = divmod(user.app.subjects[0].training.state, 5)
    user.click(x, y)
    user.press("s", "s")
    assert user.app.subjects[0].training.state != 5 * y + x


@slow
def test_a_wrapper_is_honoured_and_never_lost_to_painting(watching):
    user = watching(QLearning(), gym.wrappers.TransformReward(cliff(), lambda reward: 7.0))
    user.click(3, 1)
    assert "Not painted" in user.text
    user.press("s", "6")
    assert figures(user)["reward"] == 7
    assert "true values are not known" in user.text


@pytest.mark.parametrize("method", PLANNERS)
def test_planners_go_sweep_by_sweep(watching, method):
    env = gym.make("CornerGrid-v0")
    user = watching(method, env)
    for sweep in itertools.islice(sweeps(env, method), 1, 4):
        user.press("s")
        np.testing.assert_array_equal(user.app.panels()[0].overlay.values, sweep.v)
    for key in "23456":
        user.press(key)
    user.press("space", *["up"] * 11)
    while not user.app.stage.done:
        user.wait()
    np.testing.assert_allclose(user.app.panels()[0].overlay.values, 0, atol=1e-5)


def test_painting_restarts_a_planner(watching):
    user = watching("value-iteration", gridrl_envs.make(World(["S.G", "..."])))
    user.press(*"sss")
    user.click(1, 0)
    assert user.app.result().number == 0
    user.press(*"ssssss")
    assert user.app.result().v[0] == -3


@slow
@pytest.mark.parametrize("name", [*gridrl_envs.SUITE, "FrozenLake-v1", "CliffWalking-v1"])
def test_every_grid_can_be_watched(watching, name):
    env = gym.make(name)
    if gridrl_envs.world_of(env) is None:
        with pytest.raises(ValueError, match="only a grid world"):
            watching(QLearning(), env)
        return
    user = watching({"learner": QLearning(), "planner": "value-iteration"}, env, size=(800, 600))
    for key in "s2e345e6gs1":
        user.press(key)
    plain = train(QLearning(), env, steps=user.app.result()["learner"].steps)
    np.testing.assert_array_equal(user.app.result()["learner"].q, plain.q)


@pytest.mark.parametrize("size", [(480, 320), (800, 600), (1280, 720), (1920, 1080), (600, 1000)])
@pytest.mark.parametrize(
    ("name", "rules", "count"),
    [("CliffWalk-v0", {}, 2), ("ForbiddenGrid-v0", {}, 5), ("RandomWalk-v0", {"length": 19}, 1)],
)
def test_text_never_overlaps_or_leaves_a_resized_window(watching, name, rules, count, size):
    agents = {f"Agent {i} " + "with a long name " * i: QLearning(alpha=0.5) for i in range(count)}
    user = watching(agents, gym.make(name, **rules))
    user.app.window.native.size = size
    user.press(*"e" * 12)
    for key in "126":
        user.press(key)
        assert user.app.window.surface.get_size() == size
        boxes = []
        for label in user.labels:
            width = width_of(label.text, label.size, label.bold)
            left = label.x - width * {"left": 0, "center": 0.5, "right": 1}[label.align]
            boxes.append(pygame.FRect(left, label.y - 0.45 * label.size, width, 0.9 * label.size))
            assert pygame.FRect((0, 0), size).contains(boxes[-1]), label
            assert label.size >= 10
        for box, label in zip(boxes, user.labels, strict=True):
            assert [user.labels[i] for i in box.collidelistall(boxes)] == [label]


@pytest.mark.parametrize("paused", [True, False])
def test_the_close_button_acts_within_a_frame_and_spares_other_windows(watching, paused):
    user, other = watching(QLearning(), cliff(), paused=paused), watching(QLearning(), cliff())
    user.post(pygame.WINDOWCLOSE)
    user.wait()
    other.press("s")
    assert user.app.closed
    assert not other.app.closed
    assert other.app.result().steps == 1


def test_ctrl_c_returns_the_work_so_far(monkeypatch):
    status = Viewer.status

    def interrupt_once_learning(viewer):
        if viewer.subjects[0].training.steps:
            signal.raise_signal(signal.SIGINT)
        return status(viewer)

    monkeypatch.setattr(Viewer, "status", interrupt_once_learning)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert watch(QLearning(), cliff(), speed=100).steps > 0
    finally:
        signal.signal(signal.SIGINT, previous)


@slow
def test_replay_shows_an_episode_and_closes(monkeypatch):
    said, panels = [], Viewer.panels
    monkeypatch.setattr(Viewer, "panels", lambda self: said.append(panels(self)[0].progress) or panels(self))
    replay(solve(gridrl_envs.make(World("S..G"))))
    assert said[-1] == f"greedy · step 3 · return {MINUS}2"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: watch("sarsaa", cliff()), "Did you mean 'sarsa'"),
        (lambda: watch(QLearning, cliff()), r"QLearning\(\)"),
        (lambda: watch({}, cliff()), "number of agents"),
        (lambda: watch(QLearning(), "CliffWalk-v0"), "gym.make"),
        (lambda: watch(QLearning(), gym.make("MaximizationBias-v0")), "grid"),
        (lambda: watch(QLearning(), cliff(), show="value"), "Did you mean 'values'"),
        (lambda: watch(QLearning(), cliff(), speed=math.nan), "speed"),
        (lambda: watch(QLearning(), cliff(), size=(10, 10**9)), "width"),
        (lambda: watch(QLearning(), cliff(), episodes=-1), "episodes"),
        (lambda: replay(QLearning(), cliff()), "learned nothing"),
        (lambda: replay(np.zeros(3, int), cliff()), "48"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_they_point_to_record():
    code = """
import gymnasium as gym
from gridrl_agents import NoDisplayError, QLearning, play, watch
env = gym.make("CliffWalk-v0")
for call in (lambda: watch(QLearning(), env), lambda: play(env)):
    try:
        call()
    except NoDisplayError as error:
        print(error)
"""
    bare = {key: value for key, value in os.environ.items() if "DISPLAY" not in key and "SDL" not in key}
    bare["XDG_RUNTIME_DIR"] = os.devnull
    said = subprocess.run([sys.executable, "-c", code], env=bare, capture_output=True, text=True, check=True)
    assert said.stdout.count("no display") == said.stdout.count("--record") == 2


def test_a_planners_error_is_infinite_where_the_truth_is(watching):
    user = watching("value-iteration", gym.make("JumpGrid-v0", gamma=1), show="error")
    assert np.isneginf(user.app.panels()[0].overlay.values).all()
    for _ in range(101):  # the sweeps after which infinite values are filled in
        user.press("s")
    assert not user.app.panels()[0].overlay.values.any()


def test_items_are_painted_and_the_agents_layer_is_shown(watching):
    user = watching("q-learning", gym.make("GridWorld-v0", layout="S...G", actions=["right"]))
    user.press(*"bbbbb")
    assert "click: key" in user.text
    user.click(1, 0)
    user.press("b")
    user.click(3, 0)
    assert "holding nothing" in user.text
    user.press("s")
    assert "holding K" in user.text
    assert user.app.result().world.layout == ["SK.DG"]
    user.click(1, 0, button=pygame.BUTTON_RIGHT)
    assert "Not painted: the goal" in user.text


def test_action_values_on_the_cliff_are_large_at_the_default_size():
    with Viewer(QLearning(alpha=0.5), cliff(), show="actions") as viewer:
        viewer.subjects[0].advance(5000)
        screen = scene.draw(blank(WINDOW_SIZE), viewer.panels(), viewer.title, "", viewer.controls())
        (panel,), cell = viewer.panels(), screen.grids[0].cell
    shapes = lay_out(panel.world, panel.overlay, (12 * cell + 16, 1000), key=False).shapes
    sizes = [shape.size for shape in shapes if isinstance(shape, Label) and shape.text[-1].isdigit()]
    assert (len(sizes), min(sizes) >= 15) == (4 * 37, True)


def test_the_full_screen_key_goes_there_and_back(watching):
    user = watching(QLearning(), cliff(), size=(640, 400))
    user.press("f")
    user.wait()
    assert user.app.window.surface.get_size() == pygame.display.get_desktop_sizes()[0]
    user.press("f")
    user.wait()
    assert user.app.window.surface.get_size() == (640, 400)


@slow
def test_the_exploring_arrows_of_a_rule_with_its_own_act_are_said_to_be_unknown():
    class Leftist(QLearning):
        def act(self, s):
            return 3

    viewer = Viewer(Leftist(), gym.make("CliffWalk-v0"), show="policy")
    viewer.stage.exploring = True
    assert viewer.panels()[0].progress == "has no probabilities to show"
