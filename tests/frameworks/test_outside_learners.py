"""A plain class and a Stable-Baselines3 model, each in the place of one of our agents."""

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs  # noqa: F401
from gridrl_agents.views.output import figure_png

BEST = 0.9**2  # round the wall in three steps


def make_env():
    return gym.make(
        "GridWorld-v0", layout=["S#.", "..G"], rewards={"step": 0, "goal": 1}, gamma=0.9, max_episode_steps=50
    )


class Optimist:
    """Q-learning that explores by its high first guesses alone."""

    def __init__(self, n_states, n_actions):
        self.values = np.ones((n_states, n_actions))

    def act(self, observation, info):
        return self.values[observation].argmax()

    def learn(self, observation, action, reward, next_observation, terminated, truncated, next_info):
        self.values[observation, action] = (
            reward + (not terminated) * 0.9 * self.values[next_observation].max()
        )


class Explorer(Optimist):
    """Epsilon-greedy, and with no use for `info`."""

    def __init__(self, n_states, n_actions):
        super().__init__(n_states, n_actions)
        self.generator = np.random.default_rng(0)

    def act(self, observation):
        explores = self.generator.random() < 0.2
        return self.generator.integers(4) if explores else self.values[observation].argmax()


def explorer(env):
    learner = Explorer(6, 4)
    learner.values = by_hand(Optimist(6, 4), env).values
    return learner


def by_hand(learner, env):
    observation, info = env.reset(seed=0)
    for _ in range(2000):
        action = learner.act(observation, info)
        next_observation, reward, terminated, truncated, info = env.step(action)
        learner.learn(observation, action, reward, next_observation, terminated, truncated, info)
        observation, info = env.reset() if terminated or truncated else (next_observation, info)
    return learner


def dqn(env, seed):
    from stable_baselines3 import DQN

    settings = {"learning_rate": 0.015, "gamma": 0.9, "target_update_interval": 50, "exploration_fraction": 1}
    return DQN("MlpPolicy", env, policy_kwargs={"net_arch": []}, seed=seed, **settings)


@pytest.mark.parametrize(
    "teach",
    [
        pytest.param(lambda env: by_hand(Optimist(6, 4), env), id="class"),
        pytest.param(explorer, id="class that explores"),
        pytest.param(lambda env: dqn(env, 0).learn(2000), id="sb3", marks=pytest.mark.frameworks),
    ],
)
def test_it_is_evaluated_scored_and_drawn(teach):
    env = make_env()
    learner = teach(env)
    played = rl.evaluate(learner, env, episodes=20)
    assert set(played.returns) == {1} and set(played.lengths) == {3}
    score = rl.score(learner, env)
    assert score.is_optimal and score.value == pytest.approx(BEST)
    table = rl.policy_table(learner, env)
    assert table[[0, 3, 4]].tolist() == [2, 1, 1]  # down, right, right
    picture = figure_png(rl.plot_grid(learner, env))
    assert picture == figure_png(rl.plot_grid(table, env))
    assert picture != figure_png(rl.plot_grid((table + 1) % 4, env))


@pytest.mark.parametrize(
    "learner, workers",
    [
        (Optimist, 1),
        pytest.param(dqn, 1, marks=pytest.mark.frameworks),
        pytest.param(dqn, 2, marks=pytest.mark.frameworks),
    ],
)
def test_it_is_compared_with_our_agents_in_a_study(learner, workers):
    agents = {"theirs": learner, "ours": rl.QLearning(alpha=0.5, q0=1)}
    result = rl.study(agents, make_env(), runs=3, steps=2000, workers=workers)
    for results in result.values():
        assert results.measure("steps").tolist() == [2000] * 3
        assert results.measure("greedy_value") == pytest.approx([BEST] * 3)
    theirs, ours = result["theirs"], result["ours"]
    assert theirs.seeds.tolist() == ours.seeds.tolist()
    assert (theirs.measure("total_reward") == np.nansum(theirs.returns, axis=1)).all()
    assert len(result.differences("total_reward")) == 1


@pytest.mark.frameworks
def test_a_study_of_a_model_gives_the_same_results_in_any_number_of_processes():
    one, two = (rl.study({"dqn": dqn}, make_env(), runs=2, steps=400, workers=n)["dqn"] for n in (1, 2))
    assert one.lengths.tolist() == two.lengths.tolist()
    assert one.lengths[0].tolist() != one.lengths[1].tolist()
