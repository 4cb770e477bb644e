"""The JAX peers of the actor-critic and of linear Q-learning. jax_races.py says how they are set up."""

from itertools import permutations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

RANKINGS = 4 * jnp.array(list(permutations(range(1, 5)))) + jnp.arange(4)  # the low bits are the action


def epsilon_greedy(row: Any, u: Any, epsilon: float) -> Any:
    """One draw serves twice. Exploring makes every action tie, and the best of a random ranking wins."""
    explore = u < epsilon
    rest = jnp.where(explore, u / epsilon, (u - epsilon) / (1 - epsilon))
    ranking = RANKINGS[(rest * len(RANKINGS)).astype(jnp.uint32)]
    return jnp.max(jnp.where((row == row.max()) | explore, ranking, 0)) & 3


def actor_critic(n_states: int, alpha: float) -> tuple:
    """The first tables, how to act, and how to learn, with no discount."""

    def act(tables: Any, s: Any, u: Any) -> Any:
        weights = jnp.exp(tables[0][s] - tables[0][s].max())
        pi = weights / weights.sum()
        return (pi[0] <= u).astype(int) + (pi[0] + pi[1] <= u) + (1 - pi[3] <= u), pi

    def learn(tables: Any, s: Any, a: Any, pi: Any, reward: Any, next_s: Any, terminated: Any) -> Any:
        theta, w = tables
        delta = reward + jnp.where(terminated, 0, w[next_s]) - w[s]
        change = alpha * delta * ((jnp.arange(4) == a) - pi)
        return jax.lax.dynamic_update_slice(theta, (theta[s] + change)[None], (s, 0)), w.at[s].add(
            alpha * delta
        )

    return (jnp.zeros((n_states, 4)), jnp.zeros(n_states)), act, learn


def linear_q(features: np.ndarray, alpha: float, epsilon: float, gamma: float) -> tuple:
    x = jnp.asarray(features)

    def values(w: Any, s: Any) -> Any:
        return w @ x[s]

    def act(w: Any, s: Any, u: Any) -> Any:
        row = values(w, s)
        return epsilon_greedy(row, u, epsilon), row

    def learn(w: Any, s: Any, a: Any, row: Any, reward: Any, next_s: Any, terminated: Any) -> Any:
        error = reward + gamma * jnp.where(terminated, 0, values(w, next_s).max()) - row[a]
        return w.at[a].add(alpha * error * x[s], mode="promise_in_bounds")  # the quickest of those tried

    return jnp.zeros((4, x.shape[1])), act, learn


def trainer(method: tuple, dynamics: list[Any], start: int, limit: int, blocks: int, size: int) -> Any:
    """A function from a key to the episodes' returns, on a world with no slips."""
    (first, act, learn), (_, next_state, rewards, ends) = method, dynamics
    episodes = blocks * size // 13

    def step(carry: Any, u: Any) -> Any:
        tables, returns, episode, s, t = carry
        a, seen = act(tables, s, u)
        next_s, reward, terminated = next_state[s, a, 0], rewards[s, a, 0], ends[s, a, 0]
        over = terminated | (t + 1 >= limit)
        tables = learn(tables, s, a, seen, reward, next_s, terminated)
        returns = returns.at[jnp.minimum(episode, episodes)].add(reward, mode="promise_in_bounds")
        return (
            tables,
            returns,
            episode + over,
            jnp.where(over, start, next_s),
            jnp.where(over, 0, t + 1),
        ), None

    def block(carry: Any, key: Any) -> Any:
        return jax.lax.scan(step, carry, jax.random.uniform(key, (size,)))

    def run(key: Any) -> Any:
        carry = first, jnp.zeros(episodes + 1), 0, start, 0
        return jax.lax.scan(block, carry, jax.random.split(key, blocks))[0][1]

    return jax.jit(run)
