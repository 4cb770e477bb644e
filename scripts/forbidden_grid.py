"""The TD methods on the forbidden grid (after Zhao, chapter 7): each one's policy, values and curves."""

import time
from pathlib import Path

import gymnasium as gym

import gridrl_envs  # noqa: F401  (registers the ids)
from gridrl_agents import (
    ExpectedSarsa,
    Linear,
    NStepSarsa,
    QLearning,
    Run,
    Sarsa,
    diagnose,
    plot_curves,
    plot_grid,
    score,
    train,
)
from gridrl_agents.views import save_figure

out = Path(time.strftime("forbidden-grid-%Y%m%d-%H%M%S"))
out.mkdir()  # a new folder each time


def report(name: str, run: Run, curves: list[str]) -> None:
    exact = score(run)
    print(f"{name}: the greedy policy is worth {exact.value:.4f}, and the optimum {exact.optimal_value:.4f}")
    for note in diagnose(run, exact):
        print(f"  {note}")
    stem = name.lower().replace(" ", "-")
    save_figure(plot_grid(run, show="policy", title=f"{name}: policy"), out / f"{stem}-policy.png")
    values = plot_grid(run, arrows="none", path=False, title=f"{name}: state values")
    save_figure(values, out / f"{stem}-values.png")
    save_figure(plot_curves({name: run}, curves), out / f"{stem}-curves.png")


# On-policy: each agent acts by what it has learned so far.
env, falling = gym.make("ForbiddenGrid-v0"), Linear(1.0, 0.1, over=90)
for name, agent in {
    "Sarsa": Sarsa(epsilon=falling),
    "Expected Sarsa": ExpectedSarsa(epsilon=falling),
    "10-step Sarsa": NStepSarsa(n=10, epsilon=falling),
    "On-policy Q-learning": QLearning(epsilon=0.1),
}.items():
    report(name, train(agent, env, episodes=500, seed=0), ["returns", "lengths"])

# Off-policy: one long random walk. Its reward says nothing of what is learned, so we plot exact scores.
endless = gym.make("ForbiddenGrid-v0", continuing=True, max_episode_steps=100_000)
run = train(QLearning(behaviour="uniform"), endless, steps=100_000, seed=0, score_every=500)
report("Off-policy Q-learning", run, ["value_error", "optimal_share"])

print(f"\nThe figures are in {out}")
