"""Methods from papers, in ordinary Python and NumPy. Each compiles, and agrees with `debug=True`."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

import gridrl_agents as rl
import gridrl_envs  # noqa: F401
from gridrl_agents import ACTIONS, STATES, Agent, PolicyAgent, Predictor, buffer, table, variable


class SpeedyQ(Agent):
    """Azar, Munos, Ghavamzadeh and Kappen, 2011."""

    previous = table(STATES, ACTIONS)

    def learn(self, s, a, reward, next_s, terminated):
        alpha = 1 / (self.visits[s, a] + 1)
        old, new = (
            reward + self.gamma * (1 - terminated) * np.max(q[next_s]) for q in (self.previous, self.q)
        )
        self.previous = self.q.copy()
        self.q[s, a] += alpha * (old - self.q[s, a]) + (1 - alpha) * (new - old)


class DelayedQ(Agent):
    """Strehl, Li, Wiewiora, Langford and Littman, 2006."""

    m: int = 3
    margin: float = 0.01
    sums = table(STATES, ACTIONS)
    samples = table(STATES, ACTIONS, dtype=int)
    began = table(STATES, ACTIONS, dtype=int)
    learning = table(STATES, ACTIONS, dtype=bool, fill=True)
    last_change = variable(0)

    def learn(self, s, a, reward, next_s, terminated):
        pair = (s, a)
        if self.began[pair] <= self.last_change:
            self.learning[pair] = True
        if not self.learning[pair]:
            return
        if self.samples[pair] == 0:
            self.began[pair] = self.steps
        self.samples[pair] += 1
        self.sums[pair] += reward + (0 if terminated else self.gamma * max(self.q[next_s]))
        if self.samples[pair] == self.m:
            if self.q[pair] - self.sums[pair] / self.m >= 2 * self.margin:
                self.q[pair] = self.sums[pair] / self.m + self.margin
                self.last_change = self.steps
            elif self.began[pair] > self.last_change:
                self.learning[pair] = False
            self.sums[pair] = self.samples[pair] = 0


class Retrace(Agent):
    """Munos, Stepleton, Harutyunyan and Bellemare, 2016."""

    lam: float = 0.9
    z = table(STATES, ACTIONS)

    def target_policy(self, s):
        best = self.q[s] == self.q[s].max()
        return best / best.sum()

    def start_episode(self, s):
        self.z.fill(0)

    def learn(self, s, a, reward, next_s, terminated):
        c = self.lam * min(1, self.target_policy(s)[a] / self.probabilities(s)[a])
        self.z *= self.gamma * c
        self.z[s, a] += 1
        future = 0 if terminated else np.dot(self.target_policy(next_s), self.q[next_s])
        self.q += self.alpha * (reward + self.gamma * future - self.q[s, a]) * self.z


class Munchausen(Agent):
    """Vieillard, Pietquin and Geist, 2020."""

    tau: float = 0.3

    def log_policy(self, s):
        return self.q[s] / self.tau - logsumexp(self.q[s] / self.tau)

    def learn(self, s, a, reward, next_s, terminated):
        bonus = 0.9 * np.clip(self.tau * self.log_policy(s)[a], -1, 0)
        log_pi = self.log_policy(next_s)
        soft_value = np.sum(np.exp(log_pi) * (self.q[next_s] - self.tau * log_pi))
        self.update(s, a, reward + bonus + self.gamma * soft_value * (not terminated))


class RLSVI(Agent):
    """Osband, Van Roy and Wen, 2016; tabular, as in Russo, 2019."""

    counts = table(STATES, ACTIONS, STATES)
    earned = table(STATES, ACTIONS)

    def learn(self, s, a, reward, next_s, terminated):
        self.earned[s, a] += reward
        if not terminated:
            self.counts[s, a, next_s] += 1

    def start_episode(self, s):
        n = self.visits + 1
        rewards = self.earned / n + self.rng.normal(size=n.shape) / np.sqrt(n)
        P = self.counts / n[..., np.newaxis]
        Q = np.zeros_like(self.q)
        for _ in range(10):
            Q = rewards + self.gamma * np.einsum("sat,t->sa", P, Q.max(axis=-1))
        self.q = Q


class PrioritizedReplay(Agent):
    """Schaul, Quan, Antonoglou and Silver, 2016."""

    memory = buffer(int, int, float, int, bool, size=200)
    priorities = buffer(float, size=200)

    def learn(self, s, a, reward, next_s, terminated):
        self.memory.append((s, a, reward, next_s, terminated))
        self.priorities.append(max(self.priorities, default=1.0))
        p = np.array(self.priorities) ** 0.6
        p /= p.sum()
        batch = self.rng.choice(len(p), size=4, p=p)
        weights = (len(p) * p[batch]) ** -0.4
        for i, weight in zip(batch, weights / weights.max()):  # noqa: B905
            s, a, reward, next_s, done = self.memory[i]
            error = reward + (0 if done else self.gamma * self.max_q(next_s)) - self.q[s, a]
            self.q[s, a] += self.alpha * weight * error
            self.priorities[i] = abs(error) + 1e-3


class LSTD(Predictor):
    """Boyan, 2002, on polynomial features."""

    A = table(3, 3)
    b = table(3)
    z = table(3)

    def phi(self, s):
        return np.array([(s / self.n_states) ** k for k in range(3)])

    def learn(self, s, a, reward, next_s, terminated):
        self.z = self.gamma * 0.5 * self.z + self.phi(s)
        following = np.zeros(3) if terminated else self.phi(next_s)
        self.A += np.outer(self.z, self.phi(s) - self.gamma * following)
        self.b += reward * self.z

    def end_episode(self, last_s, terminated):
        w = np.linalg.solve(self.A + np.identity(3), self.b)
        self.v[:] = [self.phi(s) @ w for s in range(self.n_states)]
        self.z[:] = 0


class PPO(PolicyAgent):
    """Schulman and others, 2017, with generalised advantage estimates."""

    theta = table(STATES, ACTIONS)
    critic = table(STATES)
    episode = buffer(int, int, float, float)

    def preferences(self, s):
        return self.theta[s]

    def learn(self, s, a, reward, next_s, terminated):
        delta = reward + self.gamma * self.critic[next_s] * (not terminated) - self.critic[s]
        self.episode.append((s, a, delta, self.probabilities(s)[a]))

    def end_episode(self, last_s, terminated):
        advantages, running = [], 0
        for *_, delta, _ in reversed(self.episode):
            running = delta + self.gamma * 0.95 * running
            advantages.insert(0, running)
        advantages = np.array(advantages)
        scaled = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for i in self.rng.permutation(len(self.episode)):
            s, a, _, old = self.episode[i]
            pi = self.probabilities(s)
            ratio = pi[a] / old
            if ratio * scaled[i] <= np.clip(ratio, 0.8, 1.2) * scaled[i]:
                self.theta[s] += self.alpha * scaled[i] * ratio * (np.eye(self.n_actions)[a] - pi)
            self.critic[s] += 0.001 * advantages[i]
        self.episode.clear()


class OptionCritic(Agent):
    """Bacon, Harb and Precup, 2017."""

    options: int = 3
    theta = table("options", STATES, ACTIONS)
    stopping = table("options", STATES)
    values = table(STATES, "options", ACTIONS)
    option = variable(0)

    def option_values(self, s):
        return (softmax(self.theta[:, s], axis=1) * self.values[s]).sum(-1)

    def start_episode(self, s):
        self.option = int(np.argmax(self.option_values(s)))

    def probabilities(self, s):
        return softmax(self.theta[self.option, s])

    def learn(self, s, a, reward, next_s, terminated):
        o, later = self.option, self.option_values(next_s)
        beta = expit(self.stopping[o, next_s])
        arrival = (1 - beta) * later[o] + beta * later.max()
        self.values[s, o, a] += self.alpha * (
            reward + self.gamma * arrival * (not terminated) - self.values[s, o, a]
        )
        gradient = -self.probabilities(s)
        gradient[a] += 1
        self.theta[o, s] += 0.01 * gradient * self.values[s, o, a]
        self.stopping[o, next_s] -= 0.01 * beta * (1 - beta) * (later[o] - later.max())
        if self.rng.random() < beta:
            self.option = self.rng.choice(np.flatnonzero(later == later.max()))


class AveragedQ(Agent):
    """Anschel, Baram and Shimkin, 2017, with minibatches."""

    k: int = 3
    history = table("k", STATES, ACTIONS)
    memory = buffer(int, int, float, int, bool, size=500)

    def learn(self, s, a, reward, next_s, terminated):
        self.memory.append((s, a, reward, next_s, terminated))
        batch = [self.memory[i] for i in self.rng.integers(0, len(self.memory), 8)]
        states, actions, rewards, following, ended = map(np.array, zip(*batch))  # noqa: B905
        targets = rewards + self.gamma * ~ended * self.history.mean(axis=0)[following].max(axis=1)
        self.q[states, actions] += self.alpha * (targets - self.q[states, actions])
        if self.steps % 20 == 0:
            self.history = np.roll(self.history, 1, axis=0)
            self.history[0] = self.q


METHODS = [
    SpeedyQ,
    DelayedQ,
    Retrace,
    Munchausen,
    RLSVI,
    PrioritizedReplay,
    LSTD,
    PPO,
    OptionCritic,
    AveragedQ,
]


@pytest.mark.slow
@pytest.mark.parametrize("cls", METHODS)
def test_a_method_compiles_and_agrees_with_python(cls):
    env = gym.make("CliffWalk-v0", max_episode_steps=40)
    fast = rl.train(cls(gamma=0.9), env, steps=200, compiled=True)
    slow = rl.train(cls(gamma=0.9), env, steps=200, debug=True)
    np.testing.assert_array_equal(fast.returns, slow.returns)
    for name, value in slow.state.items():
        np.testing.assert_allclose(fast.state[name], value, rtol=1e-8, atol=1e-10, err_msg=name)
