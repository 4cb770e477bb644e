"""What can be found out about any env from outside: its wrappers, its Model and its map."""

from gridrl_envs.inspection.known import model_of, world_of
from gridrl_envs.inspection.wrappers import NoModelError, changing_wrappers, only_records, time_limit_of

__all__ = ["NoModelError", "changing_wrappers", "model_of", "only_records", "time_limit_of", "world_of"]
