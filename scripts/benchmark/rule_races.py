"""A rule as one would first type it, against the same rule tuned by hand."""

import gymnasium as gym
from paper_rules import PAIRS, Optimistic
from race import Side, race

import gridrl_agents as rl
import gridrl_envs  # noqa: F401

CHECKED_STEPS = 300  # after many more, rounding breaks a tie differently and the two runs part


def side(name: str, rule: type[rl.Agent], steps: int) -> Side:
    env, agent = gym.make("CliffWalk-v0"), rule(gamma=0.95)
    values = rl.train(agent, env, steps=CHECKED_STEPS, compiled=True).q
    return Side(name, lambda: rl.train(agent, env, steps=steps), lambda run: (run.steps, values))


if __name__ == "__main__":
    for natural, tuned in PAIRS:
        steps = 10_000 if issubclass(natural, Optimistic) else 300_000
        sides = side("gridrl", natural, steps), [side("tuned by hand", tuned, steps)]
        race(f"{natural.__name__}, as first typed", *sides, 3, unit="steps", atol=1e-9, at_most=True)
