"""Watching agents learn, playing by hand, and recording GIFs. Importing this loads pygame."""

from gridrl_agents.viewer.arguments import PLANNERS
from gridrl_agents.viewer.envs import draws_itself
from gridrl_agents.viewer.playing import Game, Played, play
from gridrl_agents.viewer.recording import record
from gridrl_agents.viewer.stage import OVERLAYS
from gridrl_agents.viewer.watching import Viewer, replay, watch
from gridrl_envs.render.window import NoDisplayError

__all__ = [
    "OVERLAYS",
    "PLANNERS",
    "Game",
    "NoDisplayError",
    "Played",
    "Viewer",
    "draws_itself",
    "play",
    "record",
    "replay",
    "watch",
]
