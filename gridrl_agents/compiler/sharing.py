"""Finds what a function's compiled code depends on, so that rules share the parts that they have in common.

Q-learning and Sarsa choose actions in the same way, and an edit to `learn` changes nothing else. The names
in a function's bytecode tell which constants and methods it can reach. If those are the same, so is its code.
"""

import hashlib
import inspect
from collections.abc import Sequence
from functools import cache
from types import FunctionType, ModuleType

from gridrl_agents.compiler.sources import is_ours, plain_function
from gridrl_agents.compiler.store import Store
from gridrl_envs.reflection import names_in


class Dependencies:
    """Answers for the functions that run on these stores. `rule` tells the first store from any other."""

    def __init__(self, stores: Sequence[Store], rule: str) -> None:
        self._owners = [(store.layout.cls, dict(store.constants)) for store in stores]
        self._rule, self._direct = rule, cache(self._read)

    def of(self, function: FunctionType) -> tuple[frozenset[FunctionType], str]:
        """All the functions that this one can call, and a digest of the constants and methods they read."""
        reached, waiting, facts = {function}, [function], set()
        while waiting:
            own_facts, callees = self._direct(waiting.pop())
            facts |= own_facts
            waiting += callees - reached
            reached |= callees
        return frozenset(reached), hashlib.sha256(repr(sorted(facts)).encode()).hexdigest()[:16]

    def _read(self, function: FunctionType) -> tuple[set[str], set[FunctionType]]:
        if not is_ours(function) or function.__closure__:  # it may reach anything, as through `super()`
            return {self._rule}, set()
        names, facts = set(names_in(function.__code__)), set()
        found = [function.__globals__.get(name) for name in names]
        for namespace in [each for each in found if isinstance(each, ModuleType | type)]:
            found += [inspect.getattr_static(namespace, name, None) for name in names]
        for cls, constants in self._owners:
            for name in names:
                if name in constants:
                    facts.add(f"{family_of(cls)}.{name} = {constants[name]!r}")
                elif method := plain_function(member := inspect.getattr_static(cls, name, None)):
                    facts.add(f"{family_of(cls)}.{name} is {type(member)} {method.__qualname__}")
                    found.append(method)
        return facts, set(filter(None, map(plain_function, found)))


def family_of(cls: type) -> str:
    """The name of the first of our classes that this one is built on."""
    return next(base.__qualname__ for base in reversed(cls.__mro__) if is_ours(base))
