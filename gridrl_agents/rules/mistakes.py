"""Plain words for the mistakes that people make in a rule of their own."""

import difflib
import dis
import re
from types import FunctionType

import numpy as np

from gridrl_agents.rules.agent import Agent, PolicyAgent
from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.predictor import Predictor
from gridrl_agents.rules.settings import defines, is_built_in
from gridrl_envs.reflection import signature_of

HOOKS = {
    "learn": ("self", "s", "a", "reward", "next_s", "terminated"),
    "act": ("self", "s"),
    "probabilities": ("self", "s"),
    "action_values": ("self", "s"),
    "state_value": ("self", "s"),
    "preferences": ("self", "s"),
    "start_run": ("self",),
    "start_episode": ("self", "s"),
    "end_episode": ("self", "last_s", "terminated"),
}
# What other libraries call them, as patterns over the name in lower case with no underscores.
NAMES_ELSEWHERE = {
    "act": r"(choose|select|get|pick)action",
    "action_values": r"(get)?(qvalues|actionvalues?)",
    "start_run": r"(on)?((begin|start|init)(run|training)|(run|training)(begin|start))|setup",
    "start_episode": r"(on)?((begin|start|new|before|reset)(of)?episode|episode(begin|start)|reset)",
    "end_episode": r"(on)?((end|finish|after)(of)?episode|episode(end|done|over))",
}
MISUSE = {  # by the method of ours that raised
    "choose_next": "act must return one action, as a whole number",
    "update": "update takes whole numbers for the state and action, and then one number, the target",
}
MISUSE |= dict.fromkeys(("shift", "_stored_value", "add", "value"), MISUSE["update"])


def checked_algorithm(agent: object) -> Algorithm:
    if isinstance(agent, type) and issubclass(agent, Algorithm):
        raise TypeError(f"pass an instance, {agent.__name__}(), and not the class")
    if not isinstance(agent, Agent | PolicyAgent | Predictor):
        raise TypeError(f"the agent must be an algorithm such as QLearning(), not {agent!r:.60}")
    cls = type(agent)
    if cls.learn is Algorithm.learn:
        raise TypeError(f"{cls.__name__} must define {_spelt_out('learn')}")
    if not is_built_in(cls):
        _check_hooks(cls)
    if issubclass(cls, PolicyAgent) and not (defines(cls, "preferences") or defines(cls, "probabilities")):
        raise TypeError(f"{cls.__name__} must define {_spelt_out('preferences')}")
    return agent


def _spelt_out(hook: str) -> str:
    return f"{hook}({', '.join(HOOKS[hook])})"


def _check_hooks(cls: type) -> None:
    """Raise if a method that the loop calls has the wrong arguments, or a name that it never calls."""
    members = [item for base in reversed(cls.__mro__) if not is_built_in(base) for item in vars(base).items()]
    own = {method.__name__: method for _, method in members if isinstance(method, FunctionType)}
    used = {name for method in own.values() for name in method.__code__.co_names if name != method.__name__}
    hooks = [hook for hook in HOOKS if any(hook in vars(base) for base in cls.__mro__ if is_built_in(base))]
    for name, method in own.items():
        if name in hooks and defines(cls, name):
            try:
                signature_of(method).bind(*HOOKS[name])
            except TypeError:
                given = f"{name}{signature_of(method)}"
                raise TypeError(f"{cls.__name__} must define {_spelt_out(name)}, not {given}") from None
        elif name == "preferences" and name not in used:
            raise TypeError(
                f"nothing calls {cls.__name__}.preferences. To learn a policy, subclass PolicyAgent"
            )
        elif name not in used and not name.startswith("__"):
            letters = name.lower().replace("_", "")
            near = difflib.get_close_matches(name.lower(), hooks, n=1, cutoff=0.85)
            near += [hook for hook, pattern in NAMES_ELSEWHERE.items() if re.fullmatch(pattern, letters)]
            if near and near[0] in hooks and near[0] not in own:
                raise TypeError(f"nothing calls {cls.__name__}.{name}. Did you mean {_spelt_out(near[0])}?")


class OutOfRangeError(IndexError):
    """Compiled code met an index that is out of range."""


def explain(error: Exception, agent: Algorithm) -> None:
    """Give an error from a rule a message that names the likely cause."""
    name = type(agent).__name__
    if isinstance(error, OutOfRangeError):
        cause = "the saved run is damaged" if is_built_in(type(agent)) else "debug=True shows the values"
        error.args = (f"{name} used an index outside an array or a buffer; {cause}",)
    elif not is_built_in(type(agent)) and (advice := _advice(error, agent)):
        error.args = (f"{name}: {advice} ({error})",)


def _advice(error: Exception, agent: Algorithm) -> str:
    """Goes by the instruction that failed."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    steps = list(dis.get_instructions(trace.tb_frame.f_code)) if trace else []
    failed = next((step for step in steps if trace and step.offset == trace.tb_lasti), None)
    if not trace or not failed or failed.opname == "RAISE_VARARGS":  # then the message is meant as it is
        return ""
    if trace.tb_frame.f_globals.get("__name__", "").startswith("gridrl_agents."):
        return MISUSE.get(trace.tb_frame.f_code.co_name, "")
    if isinstance(error, ValueError) and (
        failed.opname.startswith("STORE_S") or failed.argrepr.endswith("=")
    ):
        target = [step for step in steps if _start(step) == _start(failed) and step.opname == "LOAD_ATTR"]
        if any(isinstance(getattr(agent, step.argval, None), np.ndarray) for step in target):
            return "an array in the class body is a constant; to change one, declare it with table(...)"
    return ""


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)
