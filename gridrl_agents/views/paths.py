"""Where a policy leads."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.views.tables import drawable_of
from gridrl_envs import World, checks
from gridrl_envs.worlds import Sketch


def greedy_path(
    source: object, env: gym.Env | World | None = None, *, start: Sequence[int] | None = None
) -> list[int]:
    """The states that the greedy policy visits if it never slips, from the first start or from (x, y).

    `source` is a run, a solution, a policy table or anything with `predict`. The path stops where the episode
    ends or, if the policy loops, at the first state that it comes back to.
    """
    drawn = drawable_of(source, env, "policy")
    world = drawn.world
    if drawn.policy is None:
        raise TypeError("a path needs a policy: pass a run, a solution or a policy table")
    if start is None:
        return follow(world, drawn.policy)
    if np.shape(start) != (2,):
        raise ValueError(f"start must be a position (x, y), not {start!r:.60}")
    x = checks.integer("the start's x", start[0], 0, world.width - 1)
    y = checks.integer("the start's y", start[1], 0, world.height - 1)
    return follow(world, drawn.policy, y * world.width + x)


def layers_along(world: World, policy: NDArray[np.integer] | None, layer: int = 0) -> list[int]:
    """The layers that the greedy path passes through, in the level that a layer belongs to."""
    if policy is None or world.n_layers == 1:
        return [layer]
    path = follow(world, policy, int(starts_of_level(world, layer)[0]))
    return list(dict.fromkeys(map(world.layer_of, path)))


def starts_of_level(world: World, layer: int) -> NDArray[np.int32]:
    """The start states of the level that a layer belongs to."""
    starts = world.model.start_states
    if not world.levels:
        return starts
    own = world.states_of(world.layer(layer).level)
    return starts[(own.start <= starts) & (starts < own.stop)]


def follow(world: World, policy: NDArray[np.integer], state: int | None = None) -> list[int]:
    """`greedy_path` of a checked table of actions."""
    model = world.model
    state = int(model.start_states[0]) if state is None else state
    path, seen = [state], set()
    while state not in seen:
        seen.add(state)
        intended = _intended_outcome(world, state * model.n_actions + policy.item(state))
        state = model.next_state.item(intended)
        if not (model.terminated[intended] and state == path[-1]):  # the step from an exit goes nowhere
            path.append(state)
        if model.terminated[intended]:
            break
    return path


def _intended_outcome(world: World, pair: int) -> int:
    """The outcome of a state and an action in which the move does not slip."""
    model = world.model
    first, end = model.offsets[pair : pair + 2].tolist()
    if not isinstance(world, Sketch):  # a World lists that outcome first
        return first
    # Another env lists its outcomes in any order. If none goes where the map says, the likeliest is taken.
    plain = world.original.model
    aim = plain.next_state[plain.offsets[pair]]
    return max(range(first, end), key=lambda i: (model.next_state[i] == aim, model.prob[i]))
