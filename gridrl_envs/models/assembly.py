"""From outcomes in any order to the fields of a Model. Every reader of a problem ends here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_envs import checks
from gridrl_envs.models import labels
from gridrl_envs.models.arrays import checked_copy, numeric

COLUMNS = {"prob": np.float64, "next_state": np.int32, "reward": np.float64, "terminated": np.bool_}


def assemble(
    states: Sequence,
    actions: Sequence,
    pair: np.ndarray,
    columns: dict[str, np.ndarray],
    terminal: NDArray[np.bool_],
    start: object,
    mask: ArrayLike | None = None,
    noise: ArrayLike | None = None,
) -> dict[str, Any]:
    """Sort the outcomes by `pair`. Terminal states, and illegal actions that have no outcome, stay put.

    An outcome that pays minus infinity makes its action illegal.
    """
    shape = len(states), len(actions)
    legal = None if mask is None else checked_copy("mask", mask, np.bool_, shape)
    kept = columns["prob"] != 0
    if (banned := kept & (columns["reward"] == -np.inf)).any():
        allowed = np.bincount(pair[banned], minlength=shape[0] * shape[1]).reshape(shape) == 0
        legal = allowed if legal is None else legal & allowed
        kept &= allowed.ravel()[pair]
    missing = np.flatnonzero(np.bincount(pair[kept], minlength=shape[0] * shape[1]) == 0)
    stays = missing // shape[1]
    if (needed := ~terminal[stays] & (legal is None or legal.ravel()[missing])).any():
        whose = labels.name_pair(missing[needed][0], states, actions)
        raise ValueError(f"the probabilities of {whose} sum to 0, not 1")

    pair = np.concatenate([pair[kept], missing])
    order = np.argsort(pair, kind="stable")
    fillers = np.ones(len(missing)), stays, np.zeros(len(missing)), terminal[stays]
    fields = {
        name: np.concatenate([columns[name][kept], filler])[order]
        for name, filler in zip(COLUMNS, fillers, strict=True)
    }
    if "noise" in columns:
        fields["noise"] = np.concatenate([columns["noise"][kept], np.zeros(len(missing))])[order]
    elif noise is not None:
        spread = numeric("noise", noise)
        spread = checked_copy(
            "noise", np.full(shape, spread) if spread.ndim == 0 else spread, np.float64, shape
        )
        fields["noise"] = np.where(terminal[:, None], 0.0, spread).ravel()[pair[order]]
    return fields | {
        "n_states": shape[0],
        "n_actions": shape[1],
        "states": states,
        "actions": actions,
        "offsets": np.concatenate([[0], np.cumsum(np.bincount(pair))]),
        "start": _start_chances(start, states),
        "mask": legal,
    }


def mask_of_listed(pair: np.ndarray, shape: tuple[int, int]) -> NDArray[np.bool_] | None:
    """The pairs that are listed, unless each state lists either all of its actions or none."""
    listed = np.bincount(pair, minlength=shape[0] * shape[1]).reshape(shape) > 0
    return listed if (listed.any(axis=1) != listed.all(axis=1)).any() else None


def _start_chances(start: object, states: Sequence) -> np.ndarray:
    """From a state, a dict of states' chances, or a chance for each state."""
    numbered = states == range(len(states))
    if isinstance(start, list | np.ndarray | range) or (numbered and not isinstance(start, Mapping)):
        if (given := numeric("start", start)).ndim:
            return given
        return np.arange(len(states)) == checks.integer("start", start, 0, len(states) - 1)
    chances = np.zeros(len(states))
    for label, chance in start.items() if isinstance(start, Mapping) else [(start, 1)]:
        name = f"the chance of starting in {label!r:.60}"
        chances[labels.number_of(label, states, "start state")] = checks.number(name, chance, 0)
    return chances
