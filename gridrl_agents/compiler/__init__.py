"""Runs plain Python methods compiled, or interpreted, on the same state.

- store.py keeps the state: one record and a few tables for each run.
- view.py and native.py give a method its `self`, in Python and in numba.
- sources.py and bytecode.py find what a user's rule depends on, and binding.py hands that to numba.
- mending.py and library/ add the Python and NumPy that numba lacks.
- guarding.py, powers.py, origins.py and replacing.py keep a user's compiled code true to Python.
- obstacles.py and tracebacks.py say, by line, what does not compile and what went wrong.
- scratch.py keeps a user's small arrays off the heap, and heap.py makes the others cheap.
- sharing.py finds which compiled parts one rule can take over from another.
- pipeline.py orders these steps, which edit a function through body.py.
- program.py puts them together.
"""

from gridrl_agents.compiler.program import NotCompilableError, compiled, interpreted
from gridrl_agents.compiler.sources import is_ours
from gridrl_agents.compiler.store import Store
from gridrl_agents.compiler.view import view_of

__all__ = ["NotCompilableError", "Store", "compiled", "interpreted", "is_ours", "view_of"]
