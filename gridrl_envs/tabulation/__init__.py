"""Finding the exact table of any finite env, by trying every action and following every random draw."""

from gridrl_envs.tabulation.api import tabulate

__all__ = ["tabulate"]
