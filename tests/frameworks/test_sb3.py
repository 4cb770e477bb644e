import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs

pytestmark = pytest.mark.frameworks

NEEDS_ARGUMENTS = {"GridWorld-v0": {"layout": ["S.G"]}, "FiniteMDP-v0": {"P": [[[(1.0, 0, 1.0, True)]]]}}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", gridrl_envs.SUITE)
def test_its_checker_accepts_every_world(name):
    from stable_baselines3.common.env_checker import check_env

    check_env(gym.make(name, **NEEDS_ARGUMENTS.get(name, {})).unwrapped)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("observation", ["index", "xy", "onehot", "image"])
@pytest.mark.parametrize("name", ["CliffWalk-v0", "ForbiddenGrid-v0"])
def test_it_checks_and_trains_on_every_observation(name, observation):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_checker import check_env

    env = gym.make(name, observation=observation, render_mode="rgb_array")
    check_env(env, skip_render_check=False)
    model = PPO("CnnPolicy" if observation == "image" else "MlpPolicy", env, n_steps=64, n_epochs=1, seed=0)
    table = rl.policy_table(model.learn(64), env)
    seen, _ = env.reset(seed=0, options={"start": [3, 0]})
    assert table[3] == model.predict(seen, deterministic=True)[0]


def test_ppo_does_better_on_the_levels_that_it_has_seen(run_script):
    seen, unseen = run_script("sb3_levels.py", steps=40_000)
    assert 0 <= seen.gap < unseen.gap and seen.solved > max(unseen.solved, 0.6)


@pytest.mark.parametrize("observation", ["local", "planes", "image"])
def test_the_exact_score_of_a_network_is_what_it_earns(observation):
    from stable_baselines3 import PPO

    env = gym.make("KeyDoor-v0", size=3, levels=30, observation=observation, max_episode_steps=9)
    model = PPO("CnnPolicy" if observation == "image" else "MlpPolicy", env, n_steps=64, seed=0).learn(64)
    for level, exact in rl.score(model, env).levels.items():
        (seen, _), total, terminated, truncated = env.reset(options={"level": level}), 0, False, False
        while not (terminated or truncated):
            seen, reward, terminated, truncated, _ = env.step(model.predict(seen, deterministic=True)[0])
            total += reward
        assert (exact.value, exact.solved) == pytest.approx((total, float(terminated)))


def test_dqn_learns_to_reach_the_goal(run_script):
    score = run_script("sb3_dqn.py")
    assert not score.loops and score.value >= -16  # the longest way round, along the top


@pytest.mark.parametrize("start_method", ["forkserver", "spawn"])
def test_subprocesses_build_the_env_by_id(start_method):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv

    envs = make_vec_env(
        "gridrl_envs:CliffWalk-v0",
        n_envs=2,
        vec_env_cls=SubprocVecEnv,
        vec_env_kwargs={"start_method": start_method},
    )
    try:
        assert envs.reset().tolist() == [36, 36]
        states, rewards, ended, infos = envs.step(np.array([0, 1]))  # up, and into the cliff
    finally:
        envs.close()
    assert (states.tolist(), rewards.tolist(), ended.tolist()) == ([24, 36], [-1, -100], [False, True])
    assert infos[1]["terminal_observation"] == 37


@pytest.mark.parametrize("observation", ["index", "xy"])
def test_evaluate_policy_accepts_a_run(observation):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    run = rl.train(rl.QLearning(alpha=0.5), gym.make("CliffWalk-v0", observation=observation), episodes=1000)
    envs = make_vec_env("CliffWalk-v0", n_envs=3, env_kwargs={"observation": observation})
    assert evaluate_policy(run, envs, n_eval_episodes=6) == (-12, 0)
