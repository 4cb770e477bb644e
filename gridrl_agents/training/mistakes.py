"""Plain words for the mistakes that people make in a rule of their own."""

import difflib
import inspect
import traceback
from types import FunctionType
from typing import Any

from gridrl_agents.algorithms import Algorithm
from gridrl_agents.compiler import is_ours

HOOKS = {
    "learn": ("self", "s", "a", "reward", "next_s", "terminated"),
    "act": ("self", "s"),
    "end_episode": ("self", "last_s", "terminated"),
}
NAMES_ELSEWHERE = {
    **dict.fromkeys(("choose_action", "select_action", "get_action"), "act"),
    **dict.fromkeys(("on_episode_end", "episode_end", "end_of_episode"), "end_episode"),
}
MISUSE = {  # by the method of ours that raised
    "choose_next": "act must return one action, as a whole number",
    "update": "update takes whole numbers for the state and action, and then one number, the target",
}


def checked_algorithm(agent: Any) -> Algorithm:
    if isinstance(agent, type) and issubclass(agent, Algorithm):
        raise TypeError(f"pass an instance, {agent.__name__}(), and not the class")
    if not isinstance(agent, Algorithm):
        raise TypeError(f"the agent must be an algorithm such as QLearning(), not {agent!r:.60}")
    if type(agent).learn is Algorithm.learn:
        raise TypeError(f"{type(agent).__name__} must define {_spelt_out('learn')}")
    if not is_ours(type(agent)):
        _check_hooks(type(agent))
    return agent


def _spelt_out(hook: str) -> str:
    return f"{hook}({', '.join(HOOKS[hook])})"


def _check_hooks(cls: type) -> None:
    """Raise if a method that the loop calls has the wrong arguments, or a name that it never calls."""
    members = [item for base in reversed(cls.__mro__) if not is_ours(base) for item in vars(base).items()]
    own = {name: member for name, member in members if isinstance(member, FunctionType)}
    used = {name for method in own.values() for name in method.__code__.co_names}
    for name, method in own.items():
        if name in HOOKS:
            try:
                inspect.signature(method).bind(*HOOKS[name])
            except TypeError:
                given = f"{name}{inspect.signature(method)}"
                raise TypeError(f"{cls.__name__} must define {_spelt_out(name)}, not {given}") from None
        elif name not in used:
            near = difflib.get_close_matches(name.lower(), HOOKS, n=1, cutoff=0.85)
            hook = near[0] if near else NAMES_ELSEWHERE.get(name)
            if hook and hook not in own:
                raise TypeError(f"nothing calls {cls.__name__}.{name}. Did you mean {_spelt_out(hook)}?")


def explained(error: Exception, agent: Algorithm) -> Exception:
    """An error from a rule, with a message that names the likely cause."""
    name, (*_, (frame, _)) = type(agent).__name__, traceback.walk_tb(error.__traceback__)
    if str(error) == "index is out of bounds":  # compiled code reports no line and no values
        cause = "the saved run is damaged" if is_ours(type(agent)) else "debug=True shows the line"
        return IndexError(f"{name} used an index outside one of its tables; {cause}")
    if "read-only" in str(error):
        advice = "an array in the class body is a constant; to change one, declare it with table(...)"
    elif frame.f_globals.get("__name__", "").startswith("gridrl_agents.") and "act returned" not in str(
        error
    ):
        advice = MISUSE.get(frame.f_code.co_name, "")
    else:
        advice = ""
    if advice and not is_ours(type(agent)):
        error.args = (f"{name}: {advice} ({error})",)
    return error
