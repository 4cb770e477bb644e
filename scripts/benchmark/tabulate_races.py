"""A study on a wrapped env after `tabulate`, against the same study through `reset` and `step`."""

import gymnasium as gym
from race import Side, race

import gridrl_agents as rl
import gridrl_envs

RUNS, EPISODES = 1000, 500
STEPPED_RUNS = 20  # its time grows in step with the runs, so a few tell the rate


def wrapped() -> gym.Env:
    return gym.wrappers.ClipReward(gym.make("CliffWalkTextbook-v0"), -20, 0)


def side(name: str, env: gym.Env, runs: int) -> Side:
    def read(study: rl.Study) -> tuple[float, float]:
        (results,) = study.values()
        return results.lengths.sum(), results.returns[:, EPISODES // 2 :].mean()

    return Side(name, lambda: rl.study(rl.QLearning(), env, runs=runs, episodes=EPISODES), read)


if __name__ == "__main__":
    ours = side("gridrl", gridrl_envs.tabulate(wrapped()), RUNS)
    stepped = side("the same env, not tabulated", wrapped(), STEPPED_RUNS)
    race(
        f"`study` of {RUNS:,} seeds on a wrapped cliff, tabulated", ours, [stepped], 100, unit="steps", atol=2
    )
