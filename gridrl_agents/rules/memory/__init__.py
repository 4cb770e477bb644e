"""What the books' methods remember between steps: an episode, the last n steps, traces, a model, a queue."""

from gridrl_agents.rules.memory.last_steps import LastSteps
from gridrl_agents.rules.memory.learned_model import NONE, LearnedModel
from gridrl_agents.rules.memory.pair_queue import PairQueue
from gridrl_agents.rules.memory.traces import TraceList, Traces
from gridrl_agents.rules.memory.whole_episode import WholeEpisode

__all__ = ["NONE", "LastSteps", "LearnedModel", "PairQueue", "TraceList", "Traces", "WholeEpisode"]
