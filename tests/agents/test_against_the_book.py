"""Each algorithm beside the book's box, written out again with dense tables, on the episodes it played."""

from collections import Counter, defaultdict

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs  # noqa: F401

ALPHA, GAMMA, EPSILON, LAM, SHAPE = 0.3, 0.9, 0.2, 0.7, (6, 4)


def played(agent, episodes=15, limit=-1):
    """The run, its episodes as lists of steps, and each step's updates."""
    env = gym.make("GridWorld-v0", layout=["S.X", "..G"], slip=0.3, gamma=GAMMA, max_episode_steps=limit)
    log, updates = [[]], []

    def note(training):
        log[-1].append(training.last_step)
        updates.append(training.updates)
        if training.state is None:
            log.append([])

    return rl.train(agent, env, episodes=episodes, debug=True, on_step=note), log[:-1], updates


def policy(values, epsilon):
    best = values == values.max()
    return epsilon / len(values) + (1 - epsilon) * best / best.sum()


def n_step(table, episode, n, key):
    for tau, step in enumerate(episode):
        ahead = episode[tau : tau + n]
        G = sum(GAMMA**i * later.reward for i, later in enumerate(ahead))
        if not ahead[-1].terminated:
            G += GAMMA ** len(ahead) * table[ahead[-1].next_s if table.ndim == 1 else key(episode[tau + n])]
        table[key(step)] += ALPHA * (G - table[key(step)])


def tree_backup(q, episode, n, epsilon):
    def G(ahead):
        step, *rest = ahead
        values = q[step.next_s].copy()
        if rest:
            values[rest[0].a] = G(rest)
        return step.reward + (not step.terminated) * GAMMA * policy(q[step.next_s], epsilon) @ values

    for tau, step in enumerate(episode):
        q[step[:2]] += ALPHA * (G(episode[tau : tau + n]) - q[step[:2]])


def traces(table, episode, key, trace, watkins=False):
    z = np.zeros_like(table)
    for step, following in zip(episode, [*episode[1:], None], strict=True):
        future = 0 if step.terminated else table[step.next_s].max() if watkins else table[key(following)]
        z[key(step)] = 1 if trace == "replacing" else z[key(step)] + 1
        table += ALPHA * (step.reward + GAMMA * future - table[key(step)]) * z
        cut = watkins and following and table[key(following)] < table[following.s].max()
        z *= 0 if cut else GAMMA * LAM


def pair(step):
    return step.s, step.a


def state(step):
    return step.s


def returns_of(episode):
    return [sum(GAMMA**i * step.reward for i, step in enumerate(episode[t:])) for t in range(len(episode))]


BOXES = [
    (rl.TD0(), lambda v, episode: n_step(v, episode, 1, state)),
    (rl.Sarsa(), lambda q, episode: n_step(q, episode, 1, pair)),
    (rl.QLearning(), lambda q, episode: tree_backup(q, episode, 1, 0)),
    (rl.ExpectedSarsa(epsilon=EPSILON), lambda q, episode: tree_backup(q, episode, 1, EPSILON)),
]
for n in (2, 3, 1000):
    BOXES += [
        (rl.NStepTD(n=n), lambda v, episode, n=n: n_step(v, episode, n, state)),
        (rl.NStepSarsa(n=n), lambda q, episode, n=n: n_step(q, episode, n, pair)),
        (rl.TreeBackup(n=n, target_epsilon=0.1), lambda q, episode, n=n: tree_backup(q, episode, n, 0.1)),
    ]
for kind in ("replacing", "accumulating"):
    same = {"lam": LAM, "trace": kind, "cutoff": 0}
    BOXES += [
        (rl.TDLambda(**same), lambda v, episode, kind=kind: traces(v, episode, state, kind)),
        (rl.SarsaLambda(**same), lambda q, episode, kind=kind: traces(q, episode, pair, kind)),
        (rl.QLambda(**same), lambda q, episode, kind=kind: traces(q, episode, pair, kind, watkins=True)),
    ]


@pytest.mark.parametrize(("agent", "box"), BOXES, ids=lambda value: type(value).__name__)
def test_temporal_difference_methods(agent, box):
    run, episodes, _ = played(agent.replace(alpha=ALPHA))
    learned = run.table("v") if run.q is None else run.q
    table = np.zeros_like(learned)
    for episode in episodes:
        box(table, episode)
    assert table.any()
    np.testing.assert_allclose(learned, table, atol=1e-12)


def test_n_steps_bootstrap_at_a_time_limit():
    run, episodes, _ = played(rl.NStepTD(n=3, alpha=ALPHA, v0=1), limit=5)
    v = np.ones(SHAPE[0])
    for episode in episodes:
        n_step(v, episode, 3, state)
    assert run.cut_off.any()
    np.testing.assert_allclose(run.table("v"), v)


def test_a_long_tree_backup_stops_where_it_makes_no_difference():
    up_and_left = np.tile([0.48, 0.02, 0.02, 0.48], (SHAPE[0], 1))
    agent = rl.TreeBackup(n=100, alpha=ALPHA, q0=1, target_epsilon=0.1, behaviour=up_and_left)
    run, episodes, _ = played(agent, episodes=4, limit=110)
    q = np.ones(SHAPE)
    for episode in episodes:
        tree_backup(q, episode, 100, 0.1)
    assert run.lengths.max() > 100
    np.testing.assert_allclose(run.q, q)


@pytest.mark.parametrize("first_visit", [True, False])
@pytest.mark.parametrize(("cls", "key"), [(rl.MonteCarlo, pair), (rl.MonteCarloPrediction, state)])
def test_monte_carlo_is_the_mean_return(cls, key, first_visit):
    run, episodes, _ = played(cls(first_visit=first_visit))
    returns = defaultdict(list)
    for episode in episodes:
        for t, G in enumerate(returns_of(episode)):
            if not first_visit or key(episode[t]) not in map(key, episode[:t]):
                returns[key(episode[t])].append(G)
    learned = run.table("v") if run.q is None else run.q
    np.testing.assert_allclose([learned[at] for at in returns], [np.mean(G) for G in returns.values()])


@pytest.mark.parametrize(("epsilon", "bonus"), [(0.3, 0), (rl.Visits(power=0.3), 0), (0, 2)])
def test_importance_sampling_uses_the_chances_that_the_actions_were_chosen_by(epsilon, bonus):
    run, episodes, _ = played(rl.OffPolicyMonteCarlo(epsilon=epsilon, bonus=bonus))
    q, C, N = np.zeros((3, *SHAPE))
    for episode in episodes:
        b, W = [], 1
        for s, a in map(pair, episode):
            preferences = q[s] + bonus * np.sqrt(np.log(1 + N[s].sum()) / (1 + N[s]))
            b.append(policy(preferences, epsilon(N[s].sum()) if callable(epsilon) else epsilon)[a])
            N[s, a] += 1
        for (s, a), G, chance in list(zip(map(pair, episode), returns_of(episode), b, strict=True))[::-1]:
            C[s, a] += W
            q[s, a] += W / C[s, a] * (G - q[s, a])
            if not (W := W * policy(q[s], 0)[a] / chance):
                break
    np.testing.assert_allclose(run.table("C"), C)
    np.testing.assert_allclose(run.q, q)


@pytest.mark.parametrize("cls", [rl.DynaQ, rl.DynaQPlus, rl.PrioritizedSweeping])
def test_planning_updates_follow_the_last_outcome_seen(cls):
    run, episodes, updates = played(cls(model="last", alpha=ALPHA, planning_steps=3))
    q, model, tried_at, queue = np.zeros(SHAPE), {}, Counter(), {}

    def target(s, a):
        step = model.get((s, a))
        return (
            step.reward + GAMMA * q[step.next_s].max() * (not step.terminated) if step else GAMMA * q[s].max()
        )

    def enqueue(at):
        if (error := abs(target(*at) - q[at])) > 1e-4:
            queue[at] = max(error, queue.get(at, 0))

    led_to = defaultdict(set)
    for now, (step, made) in enumerate(
        zip([step for steps in episodes for step in steps], updates, strict=True)
    ):
        model[pair(step)], tried_at[pair(step)] = step, now
        led_to[step.next_s].add(pair(step))
        enqueue(pair(step))
        for update in made:
            at = pair(update)
            bonus = 0.001 * np.sqrt(now - tried_at[at]) if cls is rl.DynaQPlus else 0
            assert update.target == pytest.approx(target(*at) + bonus)
            q[at] += ALPHA * (target(*at) + bonus - q[at])
            if cls is rl.PrioritizedSweeping:
                assert max(queue.values()) == pytest.approx(queue.pop(at))
                for before in led_to[update.s]:
                    enqueue(before)
        assert (len(made) == 3 or not queue) if cls is rl.PrioritizedSweeping else len(made) == 4
    np.testing.assert_allclose(run.q, q)
