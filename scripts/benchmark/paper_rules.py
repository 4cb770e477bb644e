"""Methods from papers, each as one would first type it, and then tuned by hand into plain loops.

The two versions of a method make the same random draws, and so learn the same values.
"""

import math

import numpy as np
from scipy.special import logsumexp, softmax

from gridrl_agents import ACTIONS, STATES, Agent, QLearning, buffer, table, variable

ATOMS = np.linspace(-100.0, 0.0, 51)
FEATURES = np.cos(np.outer(np.arange(48), np.arange(16))) / 4


class CountBonus(QLearning):
    def learn(self, s, a, reward, next_s, terminated):
        super().learn(s, a, reward + 0.1 / np.sqrt(self.visits[s, a]), next_s, terminated)


class CountBonusTuned(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        future = 0.0 if terminated else self.max_q(next_s)
        self.update(s, a, reward + 0.1 / math.sqrt(self.visits[s, a]) + self.gamma * future)


class Maxmin(Agent):
    members = table(4, STATES, ACTIONS)

    def learn(self, s, a, reward, next_s, terminated):
        k = self.rng.integers(4)
        future = 0.0 if terminated else self.members[:, next_s].min(axis=0).max()
        self.members[k, s, a] += self.alpha * (reward + self.gamma * future - self.members[k, s, a])
        self.q[s] = self.members[:, s].min(axis=0)


class MaxminTuned(Maxmin):
    def learn(self, s, a, reward, next_s, terminated):
        k = self.randint(4)
        future = 0.0 if terminated else self.max_q(next_s)
        self.members[k, s, a] += self.alpha * (reward + self.gamma * future - self.members[k, s, a])
        least = math.inf
        for i in range(4):
            least = min(least, self.members[i, s, a])
        self.q[s, a] = least


class Quantiles(Agent):
    z = table(STATES, ACTIONS, 11)

    def learn(self, s, a, reward, next_s, terminated):
        levels = (np.arange(11) + 0.5) / 11
        best = self.z[next_s].mean(axis=1).argmax()
        samples = reward + self.gamma * (not terminated) * self.z[next_s, best]
        share_below = (samples[None, :] < self.z[s, a][:, None]).mean(axis=1)
        self.z[s, a] += self.alpha * (levels - share_below)
        self.q[s, a] = self.z[s, a].mean()


class QuantilesTuned(Quantiles):
    samples = table(11)

    def learn(self, s, a, reward, next_s, terminated):
        best = self.q[next_s].argmax()
        for j in range(11):
            self.samples[j] = reward + self.gamma * (not terminated) * self.z[next_s, best, j]
        for i in range(11):
            below = 0
            for j in range(11):
                below += self.samples[j] < self.z[s, a, i]
            self.z[s, a, i] += self.alpha * ((i + 0.5) / 11 - below / 11)
        self.q[s, a] = self.z[s, a].mean()


class Categorical(Agent):
    mass = table(STATES, ACTIONS, 51, fill=1 / 51)

    def learn(self, s, a, reward, next_s, terminated):
        ahead = self.mass[next_s, np.argmax(self.mass[next_s] @ ATOMS)]
        place = (np.clip(reward + self.gamma * (not terminated) * ATOMS, -100, 0) + 100) / 2
        left = np.floor(place).astype(int)
        target = np.zeros(51)
        np.add.at(target, left, ahead * (1 - (place - left)))
        np.add.at(target, np.minimum(left + 1, 50), ahead * (place - left))
        self.mass[s, a] += self.alpha * (target - self.mass[s, a])
        self.q[s, a] = self.mass[s, a] @ ATOMS


class CategoricalTuned(Categorical):
    target = table(51)

    def learn(self, s, a, reward, next_s, terminated):
        best = np.argmax(self.mass[next_s] @ ATOMS)
        self.target[:] = 0
        for i in range(51):
            place = (min(max(reward + self.gamma * (not terminated) * ATOMS[i], -100.0), 0.0) + 100) / 2
            left, chance = int(place), self.mass[next_s, best, i]
            self.target[left] += chance * (1 - (place - left))
            self.target[min(left + 1, 50)] += chance * (place - left)
        for i in range(51):
            self.mass[s, a, i] += self.alpha * (self.target[i] - self.mass[s, a, i])
        self.q[s, a] = self.mass[s, a] @ ATOMS


class SoftQ(Agent):
    def probabilities(self, s):
        return softmax(self.q[s] / 0.5)

    def learn(self, s, a, reward, next_s, terminated):
        self.update(
            s, a, reward + (0.0 if terminated else self.gamma * 0.5 * logsumexp(self.q[next_s] / 0.5))
        )


class SoftQTuned(Agent):
    chances = table(ACTIONS)

    def weigh(self, s):
        top, total = self.max_q(s), 0.0
        for a in range(self.n_actions):
            self.chances[a] = math.exp((self.q[s, a] - top) / 0.5)
            total += self.chances[a]
        return total

    def probabilities(self, s):
        total = self.weigh(s)
        for a in range(self.n_actions):
            self.chances[a] /= total
        return self.chances

    def learn(self, s, a, reward, next_s, terminated):
        future = 0.0 if terminated else self.max_q(next_s) + 0.5 * math.log(self.weigh(next_s))
        self.update(s, a, reward + self.gamma * future)


class Reinforce(Agent):
    episode = buffer(int, int, float)

    def probabilities(self, s):
        weights = np.exp(self.q[s] - self.q[s].max())
        return weights / weights.sum()

    def learn(self, s, a, reward, next_s, terminated):
        self.episode.append((s, a, reward))

    def end_episode(self, last_s, terminated):
        G = 0.0
        for s, a, reward in reversed(self.episode):
            G = reward + self.gamma * G
            slope = -self.probabilities(s)
            slope[a] += 1
            self.q[s] += 1e-5 * G * slope
        self.episode.clear()


class ReinforceTuned(Reinforce):
    chances = table(ACTIONS)

    def probabilities(self, s):
        top, total = self.max_q(s), 0.0
        for a in range(self.n_actions):
            self.chances[a] = math.exp(self.q[s, a] - top)
            total += self.chances[a]
        for a in range(self.n_actions):
            self.chances[a] /= total
        return self.chances

    def end_episode(self, last_s, terminated):
        G = 0.0
        for s, a, reward in reversed(self.episode):
            G, chances = reward + self.gamma * G, self.probabilities(s)
            for b in range(self.n_actions):
                self.q[s, b] += 1e-5 * G * ((a == b) - chances[b])
        self.episode.clear()


class Replay(QLearning):
    memory = buffer(int, int, float, int, bool, size=1000)

    def learn(self, s, a, reward, next_s, terminated):
        self.memory.append((s, a, reward, next_s, terminated))
        for _ in range(8):
            s, a, reward, next_s, terminated = self.memory[self.rng.integers(len(self.memory))]
            super().learn(s, a, reward, next_s, terminated)


class ReplayTuned(Agent):
    ring = table(1000, 4, dtype=int)
    rewards = table(1000)

    def learn(self, s, a, reward, next_s, terminated):
        i, length = self.steps % 1000, min(self.steps + 1, 1000)
        self.ring[i, 0], self.ring[i, 1], self.ring[i, 2], self.ring[i, 3] = s, a, next_s, terminated
        self.rewards[i], oldest = reward, self.steps + 1 - length
        for _ in range(8):
            i = (oldest + self.randint(length)) % 1000
            future = 0.0 if self.ring[i, 3] else self.max_q(self.ring[i, 2])
            self.update(self.ring[i, 0], self.ring[i, 1], self.rewards[i] + self.gamma * future)


class LinearQ(Agent):
    w = table(ACTIONS, 16)

    def learn(self, s, a, reward, next_s, terminated):
        future = 0.0 if terminated else np.max(self.w @ FEATURES[next_s])
        self.w[a] += 0.01 * (reward + self.gamma * future - self.w[a] @ FEATURES[s]) * FEATURES[s]
        self.q[s] = self.w @ FEATURES[s]


class LinearQTuned(LinearQ):
    def value(self, s, a):
        total = 0.0
        for i in range(16):
            total += self.w[a, i] * FEATURES[s, i]
        return total

    def learn(self, s, a, reward, next_s, terminated):
        future = -math.inf
        for b in range(self.n_actions):
            future = max(future, self.value(next_s, b))
        step = 0.01 * (reward + (0.0 if terminated else self.gamma * future) - self.value(s, a))
        for i in range(16):
            self.w[a, i] += step * FEATURES[s, i]
        for b in range(self.n_actions):
            self.q[s, b] = self.value(s, b)


class Successor(Agent):
    occupancy = table(STATES, ACTIONS, STATES)
    rewards = table(STATES)

    def learn(self, s, a, reward, next_s, terminated):
        later = 0.0 if terminated else self.occupancy[next_s, self.choose_next(next_s)]
        target = np.eye(self.n_states)[next_s] + self.gamma * later
        self.occupancy[s, a] += self.alpha * (target - self.occupancy[s, a])
        self.rewards[next_s] += self.alpha * (reward - self.rewards[next_s])
        self.q[s] = self.occupancy[s] @ self.rewards


class SuccessorTuned(Successor):
    def learn(self, s, a, reward, next_s, terminated):
        next_a, discount = (0, 0.0) if terminated else (self.choose_next(next_s), self.gamma)
        row, later = self.occupancy[s, a], self.occupancy[next_s, next_a]
        for i in range(self.n_states):
            row[i] += self.alpha * ((i == next_s) + discount * later[i] - row[i])
        self.rewards[next_s] += self.alpha * (reward - self.rewards[next_s])
        for b in range(self.n_actions):
            self.q[s, b] = self.occupancy[s, b] @ self.rewards


class Optimistic(Agent):
    """UCBVI: plans with a bonus after each episode."""

    counts = table(STATES, ACTIONS, STATES)
    earned = table(STATES, ACTIONS)

    def learn(self, s, a, reward, next_s, terminated):
        self.counts[s, a, next_s] += not terminated
        self.earned[s, a] += reward

    def end_episode(self, last_s, terminated):
        n = np.maximum(self.visits, 1)
        P, V = self.counts / n[:, :, None], np.zeros(self.n_states)
        for _ in reversed(range(20)):
            self.q[:] = self.earned / n + 1 / np.sqrt(n) + P @ V
            V = self.q.max(axis=1)


class OptimisticTuned(Optimistic):
    V = table(STATES)

    def end_episode(self, last_s, terminated):
        self.V[:] = 0
        for _ in range(20):
            for s in range(self.n_states):
                for a in range(self.n_actions):
                    n = max(self.visits[s, a], 1)
                    self.q[s, a] = (self.earned[s, a] + self.counts[s, a] @ self.V) / n + 1 / math.sqrt(n)
            for s in range(self.n_states):
                self.V[s] = self.max_q(s)


class Ring(Agent):
    """Replay from a table of rows."""

    rows = table(1000, 5)

    def learn(self, s, a, reward, next_s, terminated):
        self.rows[self.steps % 1000] = s, a, reward, next_s, terminated
        for _ in range(8):
            s, a, reward, next_s, terminated = self.rows[self.randint(min(self.steps + 1, 1000))]
            future = 0.0 if terminated else self.max_q(int(next_s))
            self.update(int(s), int(a), reward + self.gamma * future)


class RingTuned(Ring):
    def learn(self, s, a, reward, next_s, terminated):
        row, length = self.rows[self.steps % 1000], min(self.steps + 1, 1000)
        row[0], row[1], row[2], row[3], row[4] = s, a, reward, next_s, terminated
        for _ in range(8):
            i = self.randint(length)
            future = 0.0 if self.rows[i, 4] else self.max_q(int(self.rows[i, 3]))
            self.update(int(self.rows[i, 0]), int(self.rows[i, 1]), self.rows[i, 2] + self.gamma * future)


class Critic(Agent):
    """An actor-critic that keeps its preferences in q."""

    v = table(STATES)

    def probabilities(self, s):
        weights = np.exp(self.q[s] - self.q[s].max())
        return weights / weights.sum()

    def learn(self, s, a, reward, next_s, terminated):
        delta = reward + self.gamma * self.v[next_s] * (not terminated) - self.v[s]
        self.v[s] += self.alpha * delta
        slope = -self.probabilities(s)
        slope[a] += 1
        self.q[s] += self.alpha * delta * slope


class CriticTuned(Critic):
    chances = table(ACTIONS)
    probabilities = ReinforceTuned.probabilities

    def learn(self, s, a, reward, next_s, terminated):
        delta = reward + self.gamma * self.v[next_s] * (not terminated) - self.v[s]
        self.v[s] += self.alpha * delta
        for b in range(self.n_actions):  # the chances are still those that chose the action
            self.q[s, b] += self.alpha * delta * ((a == b) - self.chances[b])


class Ensemble(Agent):
    """Bootstrapped Q-learning: one member acts for a whole episode."""

    size: int = 10
    members = table("size", STATES, ACTIONS)
    acting = variable(0)

    def start_run(self):
        self.members[:] = self.rng.normal(size=self.members.shape)

    def start_episode(self, s):
        self.acting = self.randint(self.size)

    def act(self, s):
        return self.greedy(self.members[self.acting, s], s)

    def learn(self, s, a, reward, next_s, terminated):
        for q in self.members:
            if self.rng.random() < 0.5:
                future = 0.0 if terminated else q[next_s].max()
                q[s, a] += self.alpha * (reward + self.gamma * future - q[s, a])
        self.q[s, a] = self.members[:, s, a].mean()


class EnsembleTuned(Ensemble):
    def learn(self, s, a, reward, next_s, terminated):
        total = 0.0
        for k in range(self.size):
            future = -math.inf
            for b in range(self.n_actions):
                future = max(future, self.members[k, next_s, b])
            error = reward + self.gamma * future * (not terminated) - self.members[k, s, a]
            self.members[k, s, a] += self.alpha * error * (self.random() < 0.5)
            total += self.members[k, s, a]
        self.q[s, a] = total / self.size


class Differential(Agent):
    rate = variable(0.0)

    def learn(self, s, a, reward, next_s, terminated):
        delta = reward - self.rate + self.q[next_s].max() - self.q[s, a]
        self.q[s, a] += self.alpha * delta
        self.rate += 0.01 * delta


class DifferentialTuned(Differential):
    def learn(self, s, a, reward, next_s, terminated):
        delta = reward - self.rate + self.max_q(next_s) - self.q[s, a]
        self.q[s, a] += self.alpha * delta
        self.rate += 0.01 * delta


class Posterior(Optimistic):
    """PSRL: plans on a model that is drawn after each episode."""

    def end_episode(self, last_s, terminated):
        P = np.zeros(self.counts.shape)
        for s in range(self.n_states):
            for a in range(self.n_actions):
                P[s, a] = self.rng.dirichlet(self.counts[s, a] + 0.1)
        R = self.rng.normal(self.earned / (self.visits + 1), (self.visits + 1) ** -0.5)
        for _ in range(20):
            self.q[:] = R + self.gamma * P @ self.q.max(axis=1)


class PosteriorTuned(Optimistic):
    P = table(STATES, ACTIONS, STATES)
    R = table(STATES, ACTIONS)
    V = table(STATES)

    def end_episode(self, last_s, terminated):
        for s in range(self.n_states):
            for a in range(self.n_actions):
                self.P[s, a] = self.rng.dirichlet(self.counts[s, a] + 0.1)
        for s in range(self.n_states):
            for a in range(self.n_actions):
                n = self.visits[s, a] + 1
                self.R[s, a] = self.rng.normal(self.earned[s, a] / n, 1 / math.sqrt(n))
        for _ in range(20):
            for s in range(self.n_states):
                self.V[s] = self.gamma * self.max_q(s)
            for s in range(self.n_states):
                for a in range(self.n_actions):
                    self.q[s, a] = self.R[s, a] + self.P[s, a] @ self.V


PAIRS = [
    (cls, globals()[f"{name}Tuned"]) for name, cls in list(globals().items()) if f"{name}Tuned" in globals()
]
