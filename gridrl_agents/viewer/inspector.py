"""Putting the last update into words. Every number is one that the algorithm itself reported."""

from collections.abc import Sequence

import numpy as np

from gridrl_agents.core.estimates import Estimates
from gridrl_agents.planning import Sweep
from gridrl_agents.training import Step, Update
from gridrl_agents.viewer.scene import Card
from gridrl_envs import World
from gridrl_envs.render import occupied
from gridrl_envs.render.lettering import MINUS

LETTERS = {"q": "Q", "state_values": "V", "probabilities": "π"}


def step_card(world: World, step: Step | None) -> Card:
    if step is None:
        return Card("No step has been taken yet")
    moved = f"{position_text(world, step.s)} {world.actions[step.a]} → {position_text(world, step.next_s)}"
    moved += ", ended" if step.terminated else ", time is up" if step.truncated else ""
    return Card("The last step", [("reward", number_text(step.reward))], moved)


def update_card(world: World, step: Step | None, updates: Sequence[Update]) -> Card:
    card = step_card(world, step)
    if step is None:
        return card
    if not updates:
        return card._replace(heading="Nothing changed on this step")
    # Of several updates, the one for the step just taken; a rule that looks further back may have none.
    own = [update for update in updates if update.s == step.s and update.a in (step.a, -1)]
    s, a, old, target, error, new = (own or updates)[0]
    heading = f"V{position_text(world, s)}" if a < 0 else f"Q({position_text(world, s)}, {world.actions[a]})"
    if len(updates) > 1:
        heading += f", and {len(updates) - 1} more"
    numbers = {"old": old, "reward": step.reward, "target": target, "error": error, "new": new}
    return Card(heading, [(name, number_text(value)) for name, value in numbers.items()], card.note)


def changed_states(world: World, before: Estimates, now: Estimates) -> list[int]:
    """The states in which a value or a probability differs. With shared weights, one update moves many."""
    live, old = occupied(world), before.tables
    moved = [(table != old[name]).reshape(len(live), -1).any(axis=1) for name, table in now.tables.items()]
    return np.flatnonzero(live & np.any(moved, axis=0)).tolist()


def change_card(world: World, step: Step, before: Estimates, now: Estimates, states: int) -> Card:
    """For a rule that reports no updates: what its estimates for this step were, and what they are."""
    figures = [("reward", number_text(step.reward))]
    for name, table in now.tables.items():
        if not (name == "probabilities" and now.predicts):
            at, letter = (step.s, step.a)[: table.ndim], LETTERS[name]
            figures += [
                (f"old {letter}", number_text(before.tables[name][at])),
                (f"new {letter}", number_text(table[at])),
            ]
    heading = f"Estimates changed in {states:,} state{'s' * (states > 1)}"
    return Card(heading, figures, step_card(world, step).note)


def sweep_card(world: World, before: Sweep, sweep: Sweep) -> tuple[Card, list[int]]:
    """What a sweep did, and the states in which it did most."""
    live = occupied(world)
    if sweep.stage == "start":
        return Card("No sweep has been made yet"), []
    if sweep.stage == "improvement":
        changed = np.flatnonzero(live & (sweep.probabilities != before.probabilities).any(axis=1))
        return Card("Policy improvement", [("states changed", f"{len(changed):,}")]), changed.tolist()
    moved = live & (sweep.v != before.v)
    if not moved.any():
        return Card("No value changed"), []
    change = np.subtract(sweep.v, before.v, out=np.zeros(len(live)), where=moved)
    s = int(np.abs(change).argmax())
    numbers = {"old": before.v[s], "change": change[s], "new": sweep.v[s]}
    who = "Policy evaluation" if sweep.stage == "evaluation" else "The sweep"
    figures = [(name, number_text(value)) for name, value in numbers.items()]
    note = f"{who} changed {moved.sum():,} value{'s' * bool(moved.sum() > 1)}"
    return Card(f"Largest change: V{position_text(world, s)}", figures, note), [s]


def position_text(world: World, state: int) -> str:
    return f"({state % world.width}, {state // world.width % world.height})"


def number_text(value: float) -> str:
    """A number to about four digits."""
    if 0 < abs(value) < 0.001:
        text = f"{value:.0e}"
    else:
        text = f"{value:z.4g}" if abs(value) >= 1 else f"{round(value, 3):zg}"
    return text.replace("-", MINUS)
