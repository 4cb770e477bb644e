import gymnasium as gym
import pytest

from gridrl_agents import QLearning, evaluate, solve, train
from gridrl_envs import NoModelError, tabulate, time_limit_of

pytestmark = pytest.mark.frameworks


class OneLayout(gym.Wrapper):
    """Minigrid draws its layout at each reset, and its reward shrinks with the clock."""

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=3)

    def step(self, action):
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, -1.0, terminated, truncated, info


def state(env):
    world = env.unwrapped
    return *world.agent_pos, world.agent_dir, world.carrying is not None, world.grid.encode().tobytes()


@pytest.mark.parametrize(("name", "limit"), [("Empty-5x5", 100), ("Empty-8x8", 256), ("DoorKey-5x5", 250)])
def test_the_best_policy_of_the_table_is_the_best_in_minigrid(name, limit):
    env = OneLayout(gym.make(f"minigrid:MiniGrid-{name}-v0"))
    exact = tabulate(env, state, gamma=1)
    run = train(QLearning(alpha=1), exact, episodes=2000)
    assert (run.compiled, time_limit_of(exact)) == (True, limit)
    earned = evaluate(run, exact.unwrapped.numbered(env), episodes=1).returns[0]
    assert earned == solve(exact).start_value == shortest(env)


def shortest(env):
    """Minus the fewest steps to the goal, found by replaying routes from the start."""
    routes, seen = [()], set()
    for route in routes:
        for action in range(env.action_space.n):
            env.reset()
            if [env.step(each)[2] for each in (*route, action)][-1]:
                return -len(route) - 1
            if state(env) not in seen:
                seen.add(state(env))
                routes.append((*route, action))
    raise AssertionError("no route")


def test_a_reward_that_depends_on_the_clock_is_refused():
    with pytest.raises(NoModelError, match="step_count"):
        tabulate(gym.make("minigrid:MiniGrid-Empty-5x5-v0"), state)


def test_a_state_without_the_door_is_refused():
    env = OneLayout(gym.make("minigrid:MiniGrid-DoorKey-5x5-v0"))
    with pytest.raises(NoModelError, match="hidden state"):
        tabulate(env, lambda env: state(env)[:4])
