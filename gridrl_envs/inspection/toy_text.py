"""Reading the table and the map of Gymnasium's FrozenLake, CliffWalking and Taxi."""

from contextlib import suppress
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.inspection.wrappers import NoModelError
from gridrl_envs.models import Model
from gridrl_envs.worlds import Sketch, World

# These are known by name, since importing them would cost every other caller time.
CLASSES = {
    "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv",
    "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv",
    "gymnasium.envs.toy_text.taxi.TaxiEnv",
}
_CLIFF = ("." * 12,) * 3 + ("S" + "C" * 10 + "G",)

# For each env: what its models were made from, and the models with and without masks.
_converted: WeakKeyDictionary[object, tuple[object, dict[bool, Model]]] = WeakKeyDictionary()


def model(env: Any, masks: bool) -> Model:
    """Convert the table, unless it still equals the one converted last time."""
    if getattr(env, "fickle_passenger", False):
        raise NoModelError("with fickle_passenger, Taxi changes the destination in a way that P leaves out")
    start = np.asarray(env.initial_state_distrib)
    rest = start.tobytes(), np.asarray(getattr(env, "desc", 0)).tobytes(), repr(getattr(env, "locs", 0))
    source, models = _converted.get(env, (None, {}))
    try:
        if source != (env.P, rest) or masks not in models:
            states, actions = range(env.observation_space.n), range(env.action_space.n)
            table = {s: {a: list(map(tuple, env.P[s][a])) for a in actions} for s in states}
            if not all(all(row.values()) for row in table.values()):
                raise ValueError("an action has no outcomes")
            made = Model.from_table(table, start, mask=list(map(env.action_mask, states)) if masks else None)
            models = (models if source == (table, rest) else {}) | {masks: made}
            _converted[env] = (table, rest), models
    except (ValueError, TypeError, LookupError) as error:
        raise NoModelError(f"the P of this {type(env).__name__} is not a valid table: {error!r}") from None
    return models[masks]


def world(env: Any, truth: Model | None) -> World | None:
    """The map of a lake or of the cliff, with the rewards and the slip that its true model shows."""
    if hasattr(env, "desc"):
        return _fitted(tuple(row.tobytes().decode().replace("F", ".") for row in env.desc), truth)
    return _fitted(_CLIFF, truth) if env.shape == (4, 12) else None


@lru_cache(maxsize=8)
def _fitted(rows: tuple[str, ...], truth: Model | None) -> World | None:
    paid = {} if truth is None else _single_rewards(np.array(list("".join(rows))), truth)
    if truth is not None:
        first, end = truth.offsets[truth.start_states[0] * truth.n_actions :][:2]
        with suppress(ValueError):
            fitted = _built(rows, paid, 2 * truth.prob[first] if end - first == 3 else 0.0)
            if fitted.model.agrees_with(truth):
                return fitted
    try:
        return Sketch.of(_built(rows, {}, 0.0), truth, paid)
    except ValueError:  # a lake may have what a World may not, such as a goal out of reach
        return None


def _built(rows: tuple[str, ...], paid: dict[str, float], slip: float) -> World:
    rewards = {"step": paid.get(".", 0), "goal": paid.get("G", 0), "cliff": paid.get("C", -100)}
    if rows == _CLIFF:
        return World(rows, rewards=rewards, slip=slip, fall="restart", gamma=0.99, name="CliffWalking")
    hole = {"ends": True, "colour": "#27496d", "reward": paid.get("H", rewards["step"])}
    actions = ["left", "down", "right", "up"]
    return World(
        rows, actions=actions, rewards=rewards, slip=slip, tiles={"H": hole}, gamma=0.99, name="FrozenLake"
    )


def _single_rewards(symbols: NDArray[np.str_], truth: Model) -> dict[str, float]:
    """What entering each kind of tile pays, for the kinds that always pay the same."""
    left = truth.pair // truth.n_actions
    entered, counts = symbols[truth.next_state], truth.reachable[left]
    if "C" in symbols:
        # Landing on the start is a fall, but from the start or the cell above it, it may be a plain step.
        far = ~np.isin(left, (24, 36))
        counts &= far | (entered != "S")
        entered[entered == "S"] = "C"
    entered[entered == "S"] = "."
    paid = {symbol: truth.reward[counts & (entered == symbol)] for symbol in ".GHC"}
    return {symbol: float(each[0]) for symbol, each in paid.items() if len(each) and np.ptp(each) == 0}
