"""Q-learning against Sarsa on the cliff (after Sutton & Barto, Example 6.6).

Averages 10 runs of 500 episodes for each agent, plots the curves and replays both greedy policies: in a
window or, with no display, as a GIF.
"""

import time
from pathlib import Path

import gymnasium as gym

import gridrl_envs  # noqa: F401  (registers the ids)
from gridrl_agents import QLearning, Sarsa, plot_curves, plot_grid, study, train
from gridrl_agents.viewer import NoDisplayError, record, replay
from gridrl_agents.views import save_figure

RUNS, EPISODES = 10, 500

env = gym.make("CliffWalk-v0")
agents = {"Q-learning": QLearning(alpha=0.5, epsilon=0.1), "Sarsa": Sarsa(alpha=0.5, epsilon=0.1)}
out = Path(time.strftime("cliff-walk-%Y%m%d-%H%M%S"))
out.mkdir()  # a new folder each time

result = study(agents, env, runs=RUNS, episodes=EPISODES, seed=0)
print(result)
save_figure(plot_curves(result, smooth=10), out / "curves.png")

runs = {}
for name, agent in agents.items():
    seed = result[name].seeds[0]  # repeats the study's first run
    runs[name] = train(agent, env, episodes=EPISODES, seed=seed)
    save_figure(plot_grid(runs[name], title=name), out / f"{name}.png")
print(f"\nThe figures are in {out}")

try:
    replay(runs, env)
except NoDisplayError:
    record(runs, env, out / "replay.gif")
    print("There is no display, so the replay is there too, as a GIF")
