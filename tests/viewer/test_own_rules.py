"""Rules that learn a policy or shared weights, and envs that cannot be made again, in the viewer."""

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs
from gridrl_agents import ACTIONS, STATES, table
from gridrl_envs import World

WORLD = World(["S...", "...G"], gamma=0.9)
COLUMNS = np.tile(np.eye(4), (2, 1))  # the two cells of a column share their weights


class Critic(rl.PolicyAgent):
    theta = table(STATES, ACTIONS)
    w = table(STATES)

    def preferences(self, s):
        return self.theta[s]

    def state_value(self, s):
        return self.w[s]

    def learn(self, s, a, reward, next_s, terminated):
        delta = reward + (0.0 if terminated else self.gamma * self.w[next_s]) - self.w[s]
        self.w[s] += 0.5 * delta
        self.theta[s, a] += delta


class Shared(rl.Agent):
    w = table(ACTIONS, 4)

    def action_values(self, s):
        return self.w @ COLUMNS[s]

    def learn(self, s, a, reward, next_s, terminated):
        self.w[a] += 0.5 * (reward - self.action_values(s)[a]) * COLUMNS[s]


@pytest.mark.slow
def test_a_learned_policy_is_drawn_by_its_probabilities(watching):
    user = watching(Critic(), WORLD)
    user.press("s")
    (panel,) = user.app.panels()
    chance = np.exp(-1) / (3 + np.exp(-1))
    assert sorted(panel.overlay.policy[0]) == pytest.approx([chance, *[(1 - chance) / 3] * 3])
    assert (dict(panel.card.figures)["old π"], dict(panel.card.figures)["new π"]) == ("0.25", "0.109")


@pytest.mark.slow
def test_every_state_that_shares_a_weight_is_marked(watching):
    user = watching(Shared(), WORLD)
    user.press("s")
    assert list(user.app.panels()[0].overlay.marks) == [0, 4]
    assert "Estimates changed in 2 states" in user.text


@pytest.mark.parametrize("observation", ["index", "xy", "onehot"])
def test_a_stochastic_policy_draws_its_actions_as_evaluate_does(watching, observation):
    pi = np.tile([0.1, 0.4, 0.3, 0.2], (8, 1))
    user = watching(pi, gridrl_envs.make(WORLD, observation=observation), 5)
    user.press("g")
    (episode,) = user.app.stage.episodes
    assert len(episode.poses) - 1 == rl.evaluate(pi, gridrl_envs.make(WORLD), 1, 5).lengths[0] > 4
    assert "sampled" in user.text


def test_a_run_is_replayed_on_its_own_lake_and_a_loaded_one_asks_for_it(watching, tmp_path):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    for row in env.unwrapped.P.values():
        for a in row:
            row[a] = [(p, s, 50 * r, ends) for p, s, r, ends in row[a]]
    run = rl.train(rl.QLearning(q0=50, alpha=1), env, episodes=300)
    run.save(tmp_path / "run.npz")
    loaded = rl.load(tmp_path / "run.npz")
    for given in [(run,), (loaded, env)]:
        user = watching(*given)
        user.press("g")
        assert user.app.stage.episodes[0].totals[-1] == 50
    for call in (rl.replay, rl.plot_grid, lambda run: rl.record(run, None, tmp_path / "a.gif")):
        with pytest.raises(ValueError, match="pass the env"):
            call(loaded)
