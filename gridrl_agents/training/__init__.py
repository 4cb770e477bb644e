"""Running algorithms on envs. `train` is the way in, and engine/loop.py is what happens at each step."""

from gridrl_agents.training.by_hand import Learner
from gridrl_agents.training.engine import DivergenceError, NotCompiledWarning
from gridrl_agents.training.live import LiveRun, Step, Update
from gridrl_agents.training.run import Run
from gridrl_agents.training.session import EndlessEpisodeError, Training
from gridrl_agents.training.train import Interrupted, train

__all__ = [
    "DivergenceError", "EndlessEpisodeError", "Interrupted", "Learner", "LiveRun", "NotCompiledWarning",
    "Run", "Step", "Training", "Update", "train",
]  # fmt: skip
