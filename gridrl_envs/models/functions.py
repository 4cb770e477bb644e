"""Finding the table of a problem that is written as a function, by following it from the start."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from gridrl_envs import checks
from gridrl_envs.models import labels
from gridrl_envs.models.arrays import MAX_OUTCOMES, check_outcome_count
from gridrl_envs.models.assembly import assemble, mask_of_listed
from gridrl_envs.reflection import signature_of

MAX_STATES = 1_000_000  # unless the caller raises it
MAX_ACTIONS = 1_000_000
MAX_OUTCOMES_OF_AN_ACTION = 5_000_000  # it ends a function that would never stop yielding

Dynamics = Callable[..., Iterable[tuple[float, Hashable, float, bool]]]
Actions = Iterable[Hashable] | Callable[..., Iterable[Hashable]]


def read_dynamics(outcomes: Dynamics, start: object, actions: Actions, max_states: int) -> dict[str, Any]:
    """The fields of the Model that `outcomes(state, action)` describes."""
    if not callable(outcomes):
        raise TypeError(f"outcomes must be a function of a state and an action, not {outcomes!r:.60}")
    max_states = checks.integer("max_states", max_states, 1, MAX_OUTCOMES)
    if not isinstance(start, Mapping):
        start = {labels.hashable("start, unless it is a dict of chances,", start): 1.0}
    starts = {state: chance for state, chance in start.items() if chance != 0}
    fixed = [] if callable(actions) else _listed("actions", actions)
    if not starts or not (fixed or callable(actions)):
        raise ValueError("a problem needs at least one start state and one action")

    # States and actions are numbered as they are met, and put in order at the end.
    state_numbers = {state: number for number, state in enumerate(starts)}
    action_numbers = {action: number for number, action in enumerate(fixed)}
    waiting, entered = list(starts), set(starts)
    left, taken, next_state, counts = array("i"), array("i"), array("i"), array("i")
    prob, reward, terminated = array("d"), array("d"), array("b")
    for state in waiting:
        legal = _listed(f"the actions of {state!r:.60}", actions(state)) if callable(actions) else fixed
        for action in legal:
            merged = _merged(outcomes, state, action, max_states)
            for (after, paid, ends), chance in merged.items():
                next_state.append(state_numbers.setdefault(after, len(state_numbers)))
                prob.append(chance)
                reward.append(paid)
                terminated.append(ends)
                if not ends and after not in entered:
                    entered.add(after)
                    waiting.append(after)
            left.append(state_numbers[state])
            taken.append(action_numbers.setdefault(action, len(action_numbers)))
            counts.append(len(merged))
            if len(state_numbers) > max_states:
                raise ValueError(_too_many(max_states, state))
        check_outcome_count(max(len(prob), len(state_numbers) * len(action_numbers)))
    if not action_numbers:
        raise ValueError("no start state has an action")

    names = [*_parameters(outcomes), "", ""]
    states = labels.Labels.of(labels.in_order(state_numbers), names[0])
    choices = labels.Labels.of(fixed or labels.in_order(action_numbers), names[1])
    final_state = np.array([states.numbers[state] for state in state_numbers])
    final_action = np.array([choices.numbers[action] for action in action_numbers])
    listed = final_state[left] * len(choices) + final_action[taken]
    terminal = np.bincount(final_state[left], minlength=len(states)) == 0
    columns = {"prob": np.array(prob), "next_state": final_state[next_state], "reward": np.array(reward)}
    columns["terminated"] = np.array(terminated, np.bool_) | terminal[columns["next_state"]]
    mask = mask_of_listed(listed, (len(states), len(choices)))
    return assemble(states, choices, np.repeat(listed, counts), columns, terminal, starts, mask)


def _merged(outcomes: Dynamics, state: Hashable, action: Hashable, max_states: int) -> dict[tuple, float]:
    """The chance of each distinct (next state, reward, terminated) that can happen."""
    merged: dict[tuple, float] = {}
    try:
        given = outcomes(state, action)
        if not hasattr(given, "__iter__"):
            raise TypeError(f"the function must yield outcomes or return a list of them, not {given!r:.60}")
        for count, outcome in enumerate(given):
            try:
                chance, after, reward, ends = outcome
                if chance < 0 or ends not in (False, True):
                    raise ValueError
                if chance != 0:
                    key = after, reward + 0.0, bool(ends)
                    merged[key] = merged.get(key, 0.0) + chance
            except TypeError, ValueError:
                raise ValueError(
                    f"state {state!r:.60}, action {action!r:.60} has the outcome {outcome!r:.80}. Each "
                    "must be (a chance from 0 to 1, a hashable next state, a reward, whether it ends)"
                ) from None
            if len(merged) > max_states or count == MAX_OUTCOMES_OF_AN_ACTION:
                raise ValueError(f"one action has over {count:,} outcomes; cut a long tail short")
    except Exception as error:
        error.add_note(f"This happened in state {state!r:.60}, for action {action!r:.60}.")
        raise
    return merged


def _listed(name: str, actions: object) -> list[Hashable]:
    if isinstance(actions, str) or not isinstance(actions, Iterable):
        raise TypeError(f"{name} must be a list, such as range(4) or ['left', 'right'], not {actions!r:.60}")
    if isinstance(actions, set | frozenset):  # whose own order changes from one process to the next
        actions = sorted(actions, key=repr)
    found = [labels.hashable("an action", action) for action in islice(actions, MAX_ACTIONS + 1)]
    if len(found) > MAX_ACTIONS or len(set(found)) < len(found):
        raise ValueError(f"{name} must be distinct, and at most {MAX_ACTIONS:,}, not {found[:20]!r:.60}")
    return found


def _too_many(limit: int, last: Hashable) -> str:
    return (
        f"the problem has over {limit:,} states; the search had come to {last!r:.60}. If a count grows "
        "without end, cap it, and if states hold floats, round them. If it is that large, raise max_states"
    )


def _parameters(function: Dynamics) -> list[str]:
    """What the author called the state and the action, for the axes of pictures."""
    try:
        return [name if len(name) > 1 else "" for name in signature_of(function).parameters]
    except ValueError:
        return []
