"""Trying a policy out, whatever form it comes in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.algorithms import Algorithm
from gridrl_agents.core.policies import as_actions, as_probabilities, greedy_actions
from gridrl_agents.core.spaces import Numbering
from gridrl_agents.training.run import Run
from gridrl_agents.training.runs import checked_seed
from gridrl_agents.training.session import MOST_EPISODES, Learning
from gridrl_agents.training.stepwise import UsualAction, given_what_it_takes, is_stepwise
from gridrl_agents.training.task import checked_env, observations_of
from gridrl_envs import ModelEnv, checks, model_of, sampling, time_limit_of

Actor = Callable[[Any, dict[str, Any]], Any]  # (observation, info) -> action


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The episodes that `evaluate` played."""

    returns: NDArray[np.float64]  # undiscounted, one for each episode
    lengths: NDArray[np.int64]
    cut_off: NDArray[np.bool_]  # the episode was stopped before it terminated

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    def __repr__(self) -> str:
        episodes = f"{len(self.returns):,} episodes, {self.cut_off.sum():,} cut off"
        return f"<Evaluation: mean return {self.mean:.6g} over {episodes}>"


def evaluate(
    policy: Any, env: Any, episodes: int = 100, seed: int | None = 0, *, max_steps: int | None = None
) -> Evaluation:
    """Play episodes with no learning and no exploration.

    `policy` is a Run, a table of actions or probabilities, a function of the observation, or anything with
    `predict` or `act`. An episode stops at the env's time limit or at `max_steps`. If there is neither, the
    limit is 1,000 steps or ten for each state, whichever is more.
    """
    episodes, seed = checks.integer("episodes", episodes, 1, MOST_EPISODES), checked_seed(seed)
    limit = step_limit(checked_env(env), max_steps)
    act = actor(_without_exploring(policy, env), env, seed)
    result = Evaluation(np.zeros(episodes), np.zeros(episodes, np.int64), np.zeros(episodes, bool))
    for episode in range(episodes):
        observation, info = env.reset() if episode else first_reset(env, seed, policy)
        total, length, terminated, truncated = 0.0, 0, False, False
        while not (terminated or truncated) and length < limit:
            observation, reward, terminated, truncated, info = env.step(act(observation, info))
            total, length = total + float(reward), length + 1
        if not np.isfinite(total):
            raise ValueError(f"the env gave a reward that is NaN or infinite in episode {episode + 1}")
        result.returns[episode], result.lengths[episode] = total, length
        result.cut_off[episode] = not terminated
    return result


def step_limit(env: gym.Env[Any, Any], max_steps: int | None = None) -> int:
    """How long an episode may go on when nothing is learned from it."""
    if max_steps is not None:
        return checks.integer("max_steps", max_steps, 1)
    states = int(env.observation_space.n) if isinstance(env.observation_space, gym.spaces.Discrete) else 0
    return time_limit_of(env) or max(1000, 10 * states)


def first_reset(env: gym.Env[Any, Any], seed: int, policy: Any) -> tuple[Any, dict[str, Any]]:
    """A seeded reset. On a map that changes, a run is tried on the map that it ended with."""
    start, inner = env.reset(seed=seed), env.unwrapped
    if isinstance(policy, Run | Learning) and isinstance(inner, ModelEnv) and inner.model.changes:
        inner.set_state(inner.get_state()._replace(clock=policy.steps))
        return env.reset()
    return start


def actor(policy: Any, env: gym.Env[Any, Any], seed: int = 0) -> Actor:
    """Any form of policy, as a function from an observation and its info to an action."""
    policy = _unwrapped(policy, env)
    if hasattr(policy, "predict") and not isinstance(policy, Run):
        return lambda observation, _: _plain(_predict(policy, observation))
    if hasattr(policy, "act"):
        ask = given_what_it_takes(policy.act)
        return lambda observation, info: _plain(ask(observation, info))
    if callable(policy):
        return lambda observation, _: _plain(policy(observation))

    observations, actions = observations_of(env), Numbering(env.action_space, "action")
    table, number = _table(policy, observations.n, actions.n), observations.number
    values = policy.q if isinstance(policy, Run) and policy.origin.masks else None
    generator = np.random.default_rng(sampling.new_stream(seed, sampling.FOR_AGENT))

    def act(observation: Any, info: dict[str, Any]) -> Any:
        s = number(observation)
        mask = info.get("action_mask") if info else None
        if table.ndim == 1:
            a = table.item(s)
            if values is not None and mask is not None:  # the run may never have seen this state's mask
                a = int(greedy_actions(values[s], mask))
        else:
            weights = table[s] if mask is None or not (table[s] * mask).any() else table[s] * mask
            a = sampling.pick_outcome(weights.tolist(), 0, actions.n, generator.random() * weights.sum())
        return a if actions.is_identity else actions.elements(a)

    return act


def policy_table(policy: Any, env: gym.Env[Any, Any]) -> NDArray[Any]:
    """Any form of policy as a table: (states,) actions, or (states, actions) probabilities if it has them.

    An outside learner is asked about every state, through `predict` if it has that and through `act` if not.
    """
    policy = _unwrapped(policy, checked_env(env))
    actions, inner = Numbering(env.action_space, "action"), env.unwrapped
    if isinstance(inner, ModelEnv) and env.observation_space is inner.observation_space:
        observer = inner.observer(inner.model.phase_at(inner.get_state().clock))

        def observe(s: int) -> Any:
            return _plain(np.asarray(observer.observe(np.array([s]))[0]))
    else:
        observe = Numbering(env.observation_space).elements  # type: ignore[assignment]
    n_states = _n_states(env)
    can_be_asked = hasattr(policy, "predict") or hasattr(policy, "act") or callable(policy)
    if isinstance(policy, Run) or not can_be_asked:
        return _table(policy, n_states, actions.n)
    act, mask = actor(_without_exploring(policy, env), env), _known_mask(env)
    infos = ({} if mask is None else {"action_mask": mask[s].astype(np.int8)} for s in range(n_states))
    return np.array([actions.number(act(observe(s), info)) for s, info in enumerate(infos)])


def _without_exploring(policy: Any, env: gym.Env[Any, Any]) -> Any:
    knows_its_best = hasattr(policy, "predict") or isinstance(policy, Learning | Algorithm)
    if is_stepwise(policy) and not knows_its_best:
        return UsualAction(policy, Numbering(env.action_space, "action"))
    return policy


def _known_mask(env: gym.Env[Any, Any]) -> Any:
    try:
        mask = model_of(env).mask
    except ValueError:
        return None
    return None if mask is None else mask | ~mask.any(axis=1, keepdims=True)


def _unwrapped(policy: Any, env: gym.Env[Any, Any]) -> Any:
    if isinstance(policy, Algorithm):
        raise TypeError(f"{type(policy).__name__} holds only settings; pass the Run that train returns")
    policy = policy.snapshot(copy=False) if isinstance(policy, Learning) else policy
    if isinstance(policy, Run):
        sizes = _n_states(env), Numbering(env.action_space).n
        if (policy.origin.observations.n, policy.origin.actions.n) != sizes:
            raise ValueError(
                f"this run was trained on {policy.origin.name}, whose spaces differ from this env's"
            )
        return policy
    return policy.policy if hasattr(policy, "optimal") else policy  # a Solution


def _n_states(env: gym.Env[Any, Any]) -> int:
    inner = env.unwrapped
    if isinstance(inner, ModelEnv) and env.observation_space is inner.observation_space:
        return inner.model.n_states
    return Numbering(env.observation_space).n


def _table(policy: Any, n_states: int, n_actions: int) -> NDArray[Any]:
    if isinstance(policy, Run):
        return policy.probabilities if policy.q is None else policy.policy
    if not isinstance(policy, str) and np.shape(policy) == (n_states,):
        return as_actions(policy, n_actions)
    return as_probabilities(policy, n_states, n_actions)


def _predict(model: Any, observation: Any) -> Any:
    answer = model.predict(observation, deterministic=True)
    return answer[0] if isinstance(answer, tuple) else answer


def _plain(action: Any) -> Any:
    return action.item() if isinstance(action, np.ndarray) and not action.ndim else action
