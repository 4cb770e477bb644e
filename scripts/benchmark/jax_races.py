"""`train` and `study` against the same learners written for JAX.

The peer gets float32, its quickest generator drawn in blocks, the quickest tie-break of those we tried, a
fixed number of steps, and a flag that lets XLA compile the whole loop as one kernel.
It does the same job: random ties, the time limit, episodes' returns.
"""

import os
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from race import Side, race

import gridrl_agents as rl
import gridrl_envs

CORES = os.cpu_count() or 1
os.environ["XLA_FLAGS"] = (
    f"--xla_force_host_platform_device_count={CORES} "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
)
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import jax_linear  # noqa: E402

jax.config.update("jax_threefry_partitionable", False)  # twice as quick, and quicker than "rbg"

ALPHA, EPSILON, BLOCK = 0.5, 0.1, 4096


def padded(model: gridrl_envs.Model) -> list[Any]:
    """(states, actions, outcomes) arrays: cumulative probability, next state, reward and terminated."""
    firsts, lasts = model.offsets[:-1, None], model.offsets[1:, None] - 1
    index = np.minimum(firsts + np.arange(np.diff(model.offsets).max()), lasts)
    columns = model.prob[index].cumsum(axis=1), model.next_state[index], model.reward[index]
    shape = model.n_states, model.n_actions, -1
    return [jnp.asarray(column.reshape(shape)) for column in (*columns, model.terminated[index])]


def learner(rule: type, env: gym.Env, steps: int, episodes: int) -> Any:
    """A function from a key to q and the returns of the first `episodes` episodes, then of the rest."""
    model, limit = gridrl_envs.model_of(env), gridrl_envs.time_limit_of(env)
    cumulative, next_state, rewards, ends = padded(model)
    start, actions, slips = int(model.start_states[0]), model.n_actions, cumulative.shape[2] > 1
    is_large = model.n_states > 1000

    def step(carry: Any, u: Any) -> Any:
        q, returns, episode, s, a, t = carry
        if rule is not rl.Sarsa:
            a = jax_linear.epsilon_greedy(q[s], u[0], EPSILON)
        k = jnp.sum(cumulative[s, a, :-1] <= u[-1]) if slips else 0
        next_s, reward, terminated = next_state[s, a, k], rewards[s, a, k], ends[s, a, k]
        over = terminated | (t + 1 >= limit)
        after, row, next_a = jnp.where(over, start, next_s), q[next_s], a
        if rule is rl.Sarsa:
            next_a = jax_linear.epsilon_greedy(q[after], u[0], EPSILON)
            future = row[next_a]
        elif rule is rl.ExpectedSarsa:
            future = (1 - EPSILON) * row.max() + EPSILON / actions * row.sum()
        else:
            future = row.max()
        target = reward + model.gamma * jnp.where(terminated, 0, future)
        q = q.at[s, a].add(ALPHA * (target - q[s, a]), mode="promise_in_bounds")
        # XLA gives up the single kernel, and is 20 times slower, if two results that read large tables could
        # be worked out at once. So on a large model, terms that are 0 make each wait for the one before.
        reward += 0 * q[0, 0] if is_large else 0
        returns = returns.at[jnp.minimum(episode, episodes)].add(reward, mode="promise_in_bounds")
        episode = episode + over + ((0 * returns[0]).astype(int) if is_large else 0)
        t = jnp.where(over | (episode < 0) if is_large else over, 0, t + 1)
        return (q, returns, episode, jnp.where(t < 0, 0, after) if is_large else after, next_a, t), None

    blocks = -(-steps // BLOCK)

    def block(carry: Any, key: Any) -> Any:
        return jax.lax.scan(step, carry, jax.random.uniform(key, (steps // blocks, 1 + slips)))

    def run(key: Any) -> Any:
        carry = jnp.zeros((model.n_states, actions)), jnp.zeros(episodes + 1), 0, start, 0, 0
        return jax.lax.scan(block, carry, jax.random.split(key, blocks))[0][:2]

    return run


def race_one_run(world: str, env: gym.Env, rule: type, steps: int = 2000 * BLOCK) -> None:
    agent, run = rule(alpha=ALPHA, epsilon=EPSILON), jax.jit(learner(rule, env, steps, steps // 13))

    def read(q: Any, total_reward: float) -> tuple[int, float]:
        # On the cliff the last table is noisy, and on the open grid every step pays the same.
        return steps, total_reward if world == "cliff" else q.mean()

    ours = Side(
        "gridrl", lambda: rl.train(agent, env, steps=steps), lambda run: read(run.q, run.total_reward)
    )
    peer = Side(
        "JAX `scan`",
        lambda: jax.block_until_ready(run(jax.random.key(0))),
        lambda out: read(out[0], np.sum(out[1], dtype=float)),
    )
    race(f"`train`, {rule.__name__}, {world}", ours, [peer], 3, unit="steps", rtol=0.03)


def race_linear_methods(env: gym.Env, blocks: int = 1000, runs: int = 4) -> None:
    """Each side makes a few runs, one after another, since one run's total reward varies by 2%."""
    model, limit, steps = gridrl_envs.model_of(env), gridrl_envs.time_limit_of(env), blocks * BLOCK
    fourier = np.cos(np.pi * (model.coordinates / (11, 3)) @ np.indices((4, 4)).reshape(2, -1))
    entrants = {
        "ActorCritic": (rl.ActorCritic(), jax_linear.actor_critic(model.n_states, 0.1)),
        "QLearning on 16 Fourier features": (
            rl.QLearning(features=rl.Fourier(3), alpha=0.01, gamma=0.9),
            jax_linear.linear_q(fourier, 0.01, EPSILON, 0.9),
        ),
    }
    for name, (agent, method) in entrants.items():
        run = jax_linear.trainer(method, padded(model), int(model.start_states[0]), limit, blocks, BLOCK)
        ours = Side(
            "gridrl",
            lambda agent=agent: [rl.train(agent, env, steps=steps, seed=seed) for seed in range(runs)],
            lambda done: (runs * steps, sum(run.total_reward for run in done)),
        )
        peer = Side(
            "JAX `scan`",
            lambda run=run: [jax.block_until_ready(run(jax.random.key(seed))) for seed in range(runs)],
            lambda returns: (runs * steps, np.sum(returns, dtype=float)),
        )
        race(f"`train`, {name}, cliff", ours, [peer], 2, unit="steps", rtol=0.05)


def race_many_runs(world: str, env: gym.Env, rule: type, runs: int, target: float) -> None:
    agent = rule(alpha=ALPHA, epsilon=EPSILON)
    ours = Side(
        "gridrl",
        lambda: rl.study({"it": agent}, env, runs=runs, episodes=500)["it"],
        lambda arm: (arm.lengths.sum(), arm.returns[:, :400].mean()),
    )
    steps = int(ours.read(ours.run())[0]) // runs
    run = learner(rule, env, steps, 500)
    keys = jax.random.split(jax.random.key(0), runs).reshape(CORES, -1)

    def returns(key: Any) -> Any:
        return run(key)[1]

    arrangements = {
        "JAX `pmap` of `lax.map`": jax.pmap(partial(jax.lax.map, returns)),
        "JAX `pmap` of `vmap`": jax.pmap(partial(jax.lax.map, returns, batch_size=50)),
    }
    peers = [
        Side(
            name, lambda many=many: np.asarray(many(keys)), lambda out: (runs * steps, out[..., :400].mean())
        )
        for name, many in arrangements.items()
    ]
    work = f"`study`, {rule.__name__}, {world}, {runs:,} runs of 500 episodes"
    race(work, ours, peers, target, unit="steps", rtol=0.03)


if __name__ == "__main__":
    cliff = gym.make("CliffWalkTextbook-v0")
    grid = gym.make("GridWorld-v0", layout=["S" + "." * 99, *["." * 100] * 98, "." * 99 + "G"], slip=0.2)
    race_linear_methods(cliff)
    for rule in (rl.QLearning, rl.Sarsa, rl.ExpectedSarsa):
        race_one_run("cliff", cliff, rule)
        race_one_run("slippery 100x100", grid, rule)
        race_many_runs("cliff", cliff, rule, 10_000 // CORES * CORES, 3)
        race_many_runs("slippery 100x100", grid, rule, 100 * CORES, 2)
