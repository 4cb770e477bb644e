"""Record docs/images/watch.gif: python scripts/make_images.py"""

from pathlib import Path

import gridrl_envs
from gridrl_agents import QLearning, Sarsa, record

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"

if __name__ == "__main__":
    agents = {"Sarsa": Sarsa(alpha=0.5), "Q-learning": QLearning(alpha=0.5)}
    env = gridrl_envs.make("CliffWalk-v0")
    record(agents, env, IMAGES / "watch.gif", seed=0, episodes=500, frames=28, fps=5, size=(1000, 560))
