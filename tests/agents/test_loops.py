"""The compiled loop, the reset/step loop, the interpreter and a loop by hand all learn the same."""

import copy
import os
import pickle
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs
from gridrl_agents.core.budget import Budget

SLIPPERY = {
    "layout": ["S..C", ".#..", "S.XG"],
    "slip": 0.3,
    "fall": "restart",
    "gamma": 0.95,
    "max_episode_steps": 40,
}
QUICK = (rl.QLearning, rl.Sarsa, rl.MonteCarlo, rl.TD0)
EVERY_AGENT = [
    pytest.param(cls(), marks=[] if cls in QUICK else pytest.mark.slow)
    for cls in rl.ALGORITHMS.values()
    if not cls.average_reward
]
EVERY_AGENT += [
    pytest.param(agent, marks=pytest.mark.slow)
    for agent in (
        rl.MonteCarlo(exploring_starts=True, first_visit=False, alpha=0.1),
        rl.QLearning(behaviour="uniform", alpha=rl.Visits(power=0.7)),
        rl.ExpectedSarsa(temperature=rl.Exponential(5, 0.5, unit="steps"), bonus=1),
        rl.SarsaLambda(trace="accumulating", epsilon=rl.Linear(1, 0.1, over=30), q0=1),
        rl.DynaQ(model="last", epsilon=rl.Visits()),
    )
]


def name_of(agent):
    return type(agent).__name__


def assert_same(first, second):
    for name in ("q", "v", "returns", "lengths", "cut_off", "steps", "total_reward"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)


def by_hand(agent, env, episodes, seed):
    learner = agent.start(env, seed=seed, debug=True)
    for episode in range(episodes):
        (observation, info), over = env.reset(seed=None if episode else seed), False
        while not over:
            action = learner.act(observation, info)
            next_observation, reward, terminated, truncated, info = env.step(action)
            learner.learn(observation, action, reward, next_observation, terminated, truncated, info)
            observation, over = next_observation, terminated or truncated
    return learner.snapshot()


@pytest.mark.parametrize("agent", EVERY_AGENT, ids=name_of)
def test_every_way_of_running_agrees(agent, tmp_path):
    for env in (gym.make("CliffWalk-v0"), gym.make("GridWorld-v0", **SLIPPERY)):
        fast, stepped = (rl.train(agent, env, episodes=300, seed=3, compiled=way) for way in (None, False))
        assert (fast.compiled, stepped.compiled) == (True, False)
        assert_same(fast, stepped)
        assert not np.array_equal(fast.lengths, rl.train(agent, env, episodes=300, seed=4).lengths)

        whole = rl.train(agent, env, steps=1000, seed=3)
        for first, then in ((None, None), (False, None), (None, False)):
            half = rl.train(agent, env, steps=503, seed=3, compiled=first)
            assert_same(half.resume(env, steps=497, compiled=then), whole)
            assert half.steps == 503

    short = rl.train(agent, env, episodes=12, seed=3)
    assert_same(rl.train(agent, env, episodes=12, seed=3, debug=True), short)
    if not agent.exploring_starts:
        assert_same(by_hand(agent, env, 12, 3), short)
    half.save(tmp_path / "half.npz")
    loaded = rl.load(tmp_path / "half.npz")
    assert loaded.agent == agent
    assert_same(loaded.resume(steps=497), whole)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("BlockingMaze-v0", {}),
        ("WindyGrid-v0", {"random_wind": True, "start": "anywhere"}),
        ("CliffWalk-v0", {"observation": "xy"}),
        ("JumpGrid-v0", {}),
        pytest.param("MaximizationBias-v0", {}, marks=pytest.mark.slow),
    ],
)
def test_both_loops_agree_on_every_kind_of_world(name, options):
    env = gym.make(name, **options)
    fast = rl.train(rl.QLearning(), env, steps=5000, seed=2**64 - 1)
    assert fast.compiled
    assert_same(fast, rl.train(rl.QLearning(), env, steps=5000, seed=2**64 - 1, compiled=False))
    assert_same(fast, rl.train(rl.QLearning(), env, steps=700, seed=2**64 - 1).resume(env, steps=4300))


class Doubled(gridrl_envs.GridEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 2 * reward, *rest


def test_a_wrapper_or_subclass_that_changes_rewards_is_honoured():
    plain = gym.make("CliffWalk-v0")
    expected = rl.train(rl.QLearning(), plain, episodes=50)
    for env in (
        gym.wrappers.TransformReward(plain, lambda reward: 2 * reward),
        Doubled(plain.unwrapped.world),
    ):
        run = rl.train(rl.QLearning(), env, episodes=50)
        assert not run.compiled
        np.testing.assert_array_equal(run.q, 2 * expected.q)
        with pytest.raises(ValueError, match=r"compiled=True cannot be met: .*(TransformReward|Doubled)"):
            rl.train(rl.QLearning(), env, episodes=1, compiled=True)


@pytest.mark.parametrize("compiled", [None, False])
def test_callbacks_see_everything_and_change_nothing(compiled):
    env, steps, returns = gym.make("GridWorld-v0", **SLIPPERY), [], []

    def after_episode(training):
        returns.append(training.returns[-1])
        rl.evaluate(training, env, episodes=1)  # on the very env that is being trained on

    run = rl.train(
        rl.QLearning(),
        env,
        episodes=20,
        compiled=compiled,
        on_step=lambda training: steps.append((training.last_step, *training.updates)),
        on_episode=after_episode,
    )
    assert_same(run, rl.train(rl.QLearning(), env, episodes=20))
    assert returns == run.returns.tolist()
    assert len(steps) == run.steps
    step, update = steps[-1]
    assert (update.s, update.a, update.new) == (step.s, step.a, run.q[step.s, step.a])
    assert update.new == pytest.approx(update.old + 0.1 * (update.target - update.old))
    assert rl.train(rl.QLearning(), env, episodes=20, on_episode=lambda t: t.episodes == 3).episodes == 3


def test_settings_and_the_map_can_change_in_mid_run():
    env = gym.make("CliffWalk-v0")
    training = rl.Training(rl.QLearning(alpha=0.5), env)
    training.advance(episodes=500)
    with pytest.raises(ValueError, match="epsilon"):
        training.set(epsilon=2)
    training.set(epsilon=0)
    training.advance(episodes=5)
    assert training.returns[-5:].tolist() == [-12] * 5
    training.move_to(gridrl_envs.make(env.unwrapped.world.with_cell(5, 2, "#")))
    training.advance(episodes=500)
    assert training.returns[-1] == -14


@pytest.mark.parametrize("compiled", [None, False])
def test_ctrl_c_keeps_the_work(compiled):
    env = gym.make("GridWorld-v0", **SLIPPERY)

    def press_once(share, pressed=[]):  # noqa: B006
        if share > 1e-10 and not pressed:
            pressed.append(os.kill(os.getpid(), signal.SIGINT))

    with pytest.raises(rl.Interrupted) as caught:
        rl.train(rl.QLearning(), env, steps=10**12, compiled=compiled, progress=press_once)
    run = caught.value.run
    assert_same(run.resume(env, steps=100), rl.train(rl.QLearning(), env, steps=run.steps + 100))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_no_global_generator_is_touched_and_threads_do_not_interfere():
    env, results = gym.make("GridWorld-v0", **SLIPPERY), []
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    threads = [
        threading.Thread(target=lambda: results.append(rl.train(rl.QLearning(), env, steps=200_000)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 4
    for run in results:
        assert_same(run, results[0])
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_a_run_can_be_pickled_and_copied():
    run = rl.train(rl.QLearning(), gym.make("CliffWalk-v0"), steps=100)
    run.predict(0)
    for twin in (pickle.loads(pickle.dumps(run)), copy.deepcopy(run)):
        assert_same(twin.resume(steps=100), run.resume(steps=100))


def test_exploring_starts_cannot_be_turned_on_in_mid_run():
    with pytest.raises(ValueError, match="cannot change"):
        rl.Training(rl.MonteCarlo(), gym.make("CliffWalk-v0")).set(exploring_starts=True)


def test_ctrl_c_in_the_last_callback_is_not_lost():
    with pytest.raises(rl.Interrupted):
        rl.train(
            rl.QLearning(),
            gym.make("CliffWalk-v0"),
            episodes=1,
            on_episode=lambda _: signal.raise_signal(signal.SIGINT),
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "cheap"),
    [(rl.DynaQ(planning_steps=10**6), 0), (rl.NStepSarsa(n=10**6), 10**6), (rl.NStepTD(n=10**6), 10**6)],
)
def test_slow_steps_are_taken_a_few_at_a_time(agent, cheap):
    training = rl.Training(agent, gym.make("JumpGrid-v0", max_episode_steps=-1))
    chunks = training.chunks(Budget(steps=10**7), patient=True)
    while training.steps <= cheap:
        next(chunks)
    assert training.steps <= cheap + 10
