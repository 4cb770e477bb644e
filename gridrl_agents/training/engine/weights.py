"""Setting a rule up to learn weights: its features on this task, and whether it can use them at all."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from gridrl_agents.compiler import Store
from gridrl_agents.compiler.sources import Sources, read_bytecode
from gridrl_agents.compiler.store import aligned_zeros
from gridrl_agents.core.features import Aggregation, Basis, Coordinates, Features, Tiles
from gridrl_agents.core.task import Task
from gridrl_agents.rules import Agent, Algorithm, Predictor


def task_for(agent: Algorithm, task: Task) -> Task:
    """The task as this agent sees it. Under tile coding, a Box's states are the cells of a lattice."""
    features, space = agent._given_features, task.observation_space
    is_continuous = isinstance(space, spaces.Box) and space.dtype.kind == "f" and task.observation is None
    if isinstance(features, Tiles) and is_continuous:
        return replace(task, cells_across=features.tilings * features.tiles)
    return task


def basis_of(agent: Algorithm, task: Task) -> Basis | None:
    """The agent's features in each of the task's states."""
    if (features := agent._given_features) is None:
        return None
    if not isinstance(features, Features):
        return Basis.of_array(features, task.n_states)
    if where := task.coordinates:
        return features.basis(where)
    if isinstance(features, Aggregation) and isinstance(features.groups, tuple):
        return features.basis(Coordinates(np.zeros((task.n_states, 1)), np.ones(task.n_states, bool)))
    raise ValueError(
        f"{features} needs states that are numbers or tuples of numbers. For these states, pass a "
        "(states, d) array as features, or Aggregation with each state's group"
    )


def facts_of(agent: Algorithm, basis: Basis | None, n_states: int) -> dict[str, object]:
    """What the rule's code must know of its features."""
    fitted: dict = agent._fitted_settings((basis.mean_square or 1.0) if basis else 1.0)
    if basis is None:
        return fitted | {"_n_features": n_states}
    _refuse_tables(agent)
    return fitted | {
        "_n_features": basis.size,
        "_n_active": basis.n_active,
        "_has_features": True,
        "_is_tabular": False,
        "_is_dense": basis.indices is None,
        "_is_binary": basis.is_binary,
        "_lists_only_ones": basis.values is None,
    }


def attach(agents: Store, agent: Algorithm, basis: Basis | None) -> None:
    """Give the runs their features and their first weights."""
    if basis is not None and basis.values is not None:
        values = aligned_zeros(basis.values.shape, basis.values.dtype)
        values[...] = basis.values
        agents.attach("_feature_values", values)
    if basis is not None and basis.indices is not None:
        agents.attach("_feature_numbers", basis.indices)
    if (first := agent._first_weights) is None:
        return
    if agent._weights_are not in agents.tables:
        raise ValueError("w0 starts the weights of features; without features, give q0 or v0")
    shape = agents[agent._weights_are].shape[1:]
    if np.shape(first) not in ((), shape, shape[-1:]):
        raise ValueError(f"w0 has the shape {np.shape(first)}, but the weights have the shape {shape}")
    agents[agent._weights_are] = first


def refuse_change(before: Algorithm, now: Algorithm) -> None:
    """Weights mean something only with the features that they were learned on."""
    if not np.array_equal(before._given_features, now._given_features):  # type: ignore[arg-type]
        raise ValueError("features cannot change during a run")


def _refuse_tables(agent: Algorithm) -> None:
    """With features there is no table of values, so raise if the rule counts on one."""
    cls, name = type(agent), type(agent).__name__
    if not agent._takes_features:
        raise ValueError(
            f"{name} keeps tables, so it takes no features. Sarsa, QLearning and TD0 do, among others"
        )
    if agent.alpha is None and not agent._fitted_settings(1.0):
        raise ValueError(f"{name} cannot average returns in shared weights; give it an alpha, such as 0.01")
    if not isinstance(agent, Agent | Predictor):
        return
    table, hook = ("q", "action_values") if isinstance(agent, Agent) else ("v", "state_value")
    if np.any(getattr(agent, f"{table}0")):
        raise ValueError(f"with features there is no table for {table}0 to fill; w0 starts the weights")
    for function in Sources(cls).functions:
        if any(table in path[1:] for path in read_bytecode(function.__code__).paths):
            raise ValueError(
                f"{function.__qualname__} uses self.{table}, and with features there is no such table. "
                f"Read self.{hook}(s), and learn with self.update(...)"
            )
