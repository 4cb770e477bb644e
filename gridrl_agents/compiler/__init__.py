"""Runs plain Python methods compiled, or interpreted, on the same state.

- store.py keeps the state: one record and a few tables for each run.
- view.py and native.py give a method its `self`, in Python and in numba.
- sources.py finds what a user's rule depends on, and binding.py hands that to numba.
- program.py puts them together.
"""

from gridrl_agents.compiler.program import NotCompilableError, compiled, interpreted
from gridrl_agents.compiler.sources import is_ours
from gridrl_agents.compiler.store import Store
from gridrl_agents.compiler.view import view_of

__all__ = ["NotCompilableError", "Store", "compiled", "interpreted", "is_ours", "view_of"]
