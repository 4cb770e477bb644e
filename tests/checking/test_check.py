"""Three right versions of each of six algorithms pass, however they are written, and their mutants fail."""

import inspect

import numpy as np
import pytest

from gridrl_agents import (
    ACTIONS,
    ALGORITHMS,
    STATES,
    Agent,
    MonteCarlo,
    NStepSarsa,
    PolicyAgent,
    Predictor,
    QLearning,
    check,
    table,
    variable,
)

# ---- Right versions. The first of each kind is the one that is mutated. ----


class OwnChoice(Agent):
    """It uses its random numbers in a way of its own, and breaks ties by taking the first."""

    def pick(self, s):
        return self.randint(self.n_actions) if self.random() < self.epsilon else int(np.argmax(self.q[s]))

    def act(self, s):
        return self.pick(s)


class Q1(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        future = 0.0 if terminated else self.max_q(next_s)
        self.q[s, a] = (1 - self.alpha) * self.q[s, a] + self.alpha * (reward + self.gamma * future)


class Q2(OwnChoice):
    def learn(self, s, a, reward, next_s, terminated):
        if terminated:
            self.q[next_s] = 0  # as the book's box has it
        self.q[s][a] += self.alpha * (reward + self.gamma * np.max(self.q[next_s]) - self.q[s][a])


class Q3(Agent):
    mine = table(ACTIONS, STATES)

    def action_values(self, s):
        return self.mine[:, s]

    def learn(self, s, a, reward, next_s, terminated):
        target = reward + self.gamma * (1 - terminated) * max(self.mine[:, next_s])
        self.mine[a, s] -= self.alpha * (self.mine[a, s] - target)


class Sarsa1(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        future = 0.0 if terminated else self.q[next_s, self.choose_next(next_s)]
        self.update(s, a, reward + self.gamma * future)


class Sarsa2(OwnChoice):
    promised = variable(-1)

    def act(self, s):
        return self.pick(s) if self.t == 0 else self.promised

    def learn(self, s, a, reward, next_s, terminated):
        self.promised = self.pick(next_s)
        self.update(s, a, reward if terminated else reward + self.gamma * self.q[next_s, self.promised])


class Sarsa3(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        error = reward - self.q[s, a]
        if not terminated:
            error += self.gamma * self.q[next_s][self.choose_next(next_s)]
        self.q[s, a] += error * self.alpha


class Expected1(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        best = self.q[next_s] == self.q[next_s].max()
        pi = self.epsilon / self.n_actions + (1 - self.epsilon) * best / best.sum()
        future = 0.0 if terminated else pi @ self.q[next_s]
        self.update(s, a, reward + self.gamma * future)


class Expected2(OwnChoice):
    def learn(self, s, a, reward, next_s, terminated):
        mean = self.epsilon * self.q[next_s].mean() + (1 - self.epsilon) * self.q[next_s].max()
        self.q[s, a] += self.alpha * (reward + self.gamma * mean * (not terminated) - self.q[s, a])


class Expected3(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        pairs = () if terminated else zip(self.probabilities(next_s), self.q[next_s], strict=True)
        self.update(s, a, reward + sum(self.gamma * chance * value for chance, value in pairs))


class TD1(Predictor):
    def learn(self, s, a, reward, next_s, terminated):
        future = 0.0 if terminated else self.v[next_s]
        self.v[s] += self.alpha * (reward + self.gamma * future - self.v[s])


class TD2(Predictor):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, reward + self.gamma * self.v[next_s] * (1 - terminated))


class TD3(Predictor):
    w = table(STATES)

    def state_value(self, s):
        return self.w[s]

    def learn(self, s, a, reward, next_s, terminated):
        x = np.eye(self.n_states)
        self.w += self.alpha * (reward + self.w @ (self.gamma * (not terminated) * x[next_s] - x[s])) * x[s]


class NStep1(Agent):
    n: int = 3
    waiting = []  # noqa: RUF012

    def back_up(self, next_s, terminated):
        G = 0.0 if terminated else self.q[next_s, self.choose_next(next_s)]
        for _, _, reward in reversed(self.waiting):
            G = reward + self.gamma * G
        s, a, _ = self.waiting.pop(0)
        self.update(s, a, G)

    def learn(self, s, a, reward, next_s, terminated):
        self.waiting.append((s, a, reward))
        if len(self.waiting) == self.n:
            self.back_up(next_s, terminated)

    def end_episode(self, last_s, terminated):
        while self.waiting:
            self.back_up(last_s, terminated)


class NStep2(Agent):
    """The book's box, with its indices."""

    n: int = 5
    S, A, R = table(1000, dtype=int), table(1000, dtype=int), table(1000)

    def back_up(self, tau, T, terminated):
        end = min(tau + self.n, T)
        G = sum(self.gamma ** (i - tau - 1) * self.R[i] for i in range(tau + 1, end + 1))
        if not terminated:
            G += self.gamma ** (end - tau) * self.q[self.S[end], self.A[end]]
        self.update(self.S[tau], self.A[tau], G)

    def learn(self, s, a, reward, next_s, terminated):
        t = self.t
        self.S[t], self.A[t], self.R[t + 1], self.S[t + 1] = s, a, reward, next_s
        self.A[t + 1] = 0 if terminated else self.choose_next(next_s)
        if t - self.n + 1 >= 0:
            self.back_up(t - self.n + 1, t + 1, terminated)

    def end_episode(self, last_s, terminated):
        for tau in range(max(0, self.t - self.n + 1), self.t):
            self.back_up(tau, self.t, terminated)


class NStep3(OwnChoice):
    """Each open return grows as its rewards come."""

    n: int = 2
    returns = []  # noqa: RUF012

    def learn(self, s, a, reward, next_s, terminated):
        self.returns.append([s, a, 0.0, 1.0])
        for each in self.returns:
            each[2:] = each[2] + each[3] * reward, each[3] * self.gamma
        self.close(self.n - 1, next_s, terminated)

    def end_episode(self, last_s, terminated):
        self.close(0, last_s, terminated)

    def close(self, keep, next_s, terminated):
        if len(self.returns) > keep:
            future = 0.0 if terminated else self.q[next_s, self.choose_next(next_s)]
            while len(self.returns) > keep:
                s, a, G, discount = self.returns.pop(0)
                self.q[s, a] += self.alpha * (G + discount * future - self.q[s, a])


class MC1(Agent):
    episode = []  # noqa: RUF012
    counts = table(STATES, ACTIONS)

    def learn(self, s, a, reward, next_s, terminated):
        self.episode.append((s, a, reward))

    def end_episode(self, last_s, terminated):
        G = 0.0
        while self.episode:
            s, a, reward = self.episode.pop()
            G = reward + self.gamma * G
            if (s, a) not in [step[:2] for step in self.episode]:
                self.counts[s, a] += 1
                self.q[s, a] += (G - self.q[s, a]) / self.counts[s, a]


class MC2(OwnChoice):
    episode, returns = [], {}

    def learn(self, s, a, reward, next_s, terminated):
        self.episode.append(((s, a), reward))
        if terminated:
            pairs, rewards = zip(*self.episode, strict=True)
            for pair in set(pairs):
                later = rewards[pairs.index(pair) :]
                self.returns.setdefault(pair, []).append(np.polyval(later[::-1], self.gamma))
                self.q[pair] = np.mean(self.returns[pair])
            self.episode.clear()


class MC3(Agent):
    weight, total, counts = table(STATES, ACTIONS), table(STATES, ACTIONS), table(STATES, ACTIONS)

    def learn(self, s, a, reward, next_s, terminated):
        self.weight[s, a] = self.weight[s, a] or 1.0
        self.total += self.weight * reward
        self.weight *= self.gamma

    def end_episode(self, last_s, terminated):
        seen = self.weight > 0
        self.counts += seen
        self.q[seen] = self.total[seen] / self.counts[seen]
        self.weight[:] = 0


RIGHT = {
    "q-learning": (Q1, Q2, Q3),
    "sarsa": (Sarsa1, Sarsa2, Sarsa3),
    "expected-sarsa": (Expected1, Expected2, Expected3),
    "td0": (TD1, TD2, TD3),
    "n-step-sarsa": (NStep1, NStep2, NStep3),
    "monte-carlo": (MC1, MC2, MC3),
}

# ---- Mutants: a piece of the source, what takes its place, and what the report must say ----

NO_TERMINATED = "0.0 if terminated else ", "", "ignores `terminated`"
NO_GAMMA = "self.gamma * ", "", "discount"
TYPED_GAMMA = "self.gamma", "0.9", "gamma=0.8"
DRAWN_TWICE = "self.choose_next(", "self.act(", "drawn twice"
SAMPLE = "self.q[next_s, self.choose_next(next_s)]"
MUTANTS = {
    "q-learning": [
        NO_TERMINATED,
        NO_GAMMA,
        TYPED_GAMMA,
        ("self.max_q(next_s)", SAMPLE, "uses a sample"),
        ("self.max_q(next_s)", "self.max_q(s)", "should be"),
        ("(1 - self.alpha) * ", "", "should be"),
        ("self.q[s, a] = ", "return ", "No value ever changes"),
    ],
    "sarsa": [
        NO_TERMINATED,
        NO_GAMMA,
        DRAWN_TWICE,
        (SAMPLE, "self.max_q(next_s)", "uses the maximum"),
        (SAMPLE, "self.expected_q(next_s)", "uses the mean"),
        (SAMPLE, "self.q[next_s, a]", "not the one that it takes next"),
    ],
    "expected-sarsa": [
        NO_TERMINATED,
        NO_GAMMA,
        (" / best.sum()", "", "tied values"),
        ("self.n_actions", "4", "tied values"),
        ("pi @ self.q[next_s]", "self.max_q(next_s)", "uses the maximum"),
        ("pi @ self.q[next_s]", "self.q[next_s].mean()", "should be"),
    ],
    "td0": [
        NO_TERMINATED,
        NO_GAMMA,
        TYPED_GAMMA,
        ("self.alpha * ", "", "step size"),
        ("self.v[next_s]", "self.v[s]", "should be"),
        (" - self.v[s]", "", "should be"),
    ],
    "n-step-sarsa": [
        NO_TERMINATED,
        NO_GAMMA,
        DRAWN_TWICE,
        ("== self.n", "> self.n", "looks 4 steps ahead"),
        ("reversed(self.waiting)", "self.waiting", "should be"),
        ("self.back_up(last_s, terminated)", "self.waiting.pop()", "should be"),
        (
            "self.back_up(last_s, terminated)",
            "self.back_up(last_s, True)",
            "where a time limit ends",
        ),
    ],
    "monte-carlo": [
        NO_GAMMA,
        TYPED_GAMMA,
        ("(s, a) not in [step[:2] for step in self.episode]", "True", "every visit"),
        ("/ self.counts[s, a]", "* self.alpha", "steps of alpha"),
        ("self.episode.pop()", "self.episode.pop(0)", "should be"),
        ("G = 0.0", "G = self.max_q(last_s)", "should be"),
    ],
}


def mutant(cls, piece, instead):
    source, scope = inspect.getsource(cls), dict(globals())
    assert piece in source
    exec(source.replace(piece, instead), scope)
    return scope[cls.__name__]


@pytest.mark.parametrize(("name", "rule"), [(name, rule) for name in RIGHT for rule in RIGHT[name]])
def test_a_right_rule_passes_however_it_is_written(name, rule):
    report = check(rule, against=name)
    assert report.passed, report


@pytest.mark.parametrize(
    ("name", "piece", "instead", "said"),
    [
        pytest.param(name, *each, marks=[pytest.mark.slow] * (name != "sarsa"))
        for name in MUTANTS
        for each in MUTANTS[name]
    ],
)
def test_a_mutant_fails_and_its_mistake_is_named(name, piece, instead, said):
    report = check(mutant(RIGHT[name][0], piece, instead), against=name)
    assert not report.passed
    assert said in str(report)


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_each_built_in_method_agrees_with_itself(name):
    if issubclass(ALGORITHMS[name], PolicyAgent) or ALGORITHMS[name].average_reward:
        with pytest.raises(ValueError, match=r"learns a policy|average reward"):
            check(ALGORITHMS[name], name)
    else:
        assert check(ALGORITHMS[name], name).honours_masks


def test_the_report_gives_numbers_that_can_be_worked_by_hand():
    evidence = check(mutant(Q1, *NO_GAMMA[:2]), QLearning).evidence.replace(",", "").replace("=", " ").split()
    reward = float(evidence[evidence.index("reward") + 1])
    best = max(float(word.strip("[]")) for word in evidence[evidence.index("was") + 1 :][:4])
    old, expected, got = (float(evidence[index]) for index in (-8, -4, -1))
    assert expected == pytest.approx(old + 0.3 * (reward + 0.9 * best - old))
    assert got == pytest.approx(old + 0.3 * (reward + best - old))


def test_masks_are_reported_apart_from_the_verdict():
    careless = check(mutant(Q1, "self.max_q(next_s)", "self.q[next_s].max()"), QLearning)
    assert (careless.passed, careless.honours_masks, check(Q1, QLearning).honours_masks) == (
        True,
        False,
        True,
    )


def test_a_rule_that_chooses_for_itself_must_explore():
    class Greedy(Q1):
        def act(self, s):
            return self.greedy(self.q[s], s)

    assert "explores too little" in check(Greedy, QLearning).reason


def test_the_settings_of_the_reference_count():
    every_visit = mutant(MC1, *MUTANTS["monte-carlo"][2][:2])
    assert check(every_visit, MonteCarlo(first_visit=False))
    assert check(mutant(MC1, "/ self.counts[s, a]", "* self.alpha"), MonteCarlo(alpha=0.1))
    assert not check(mutant(NStep1, "self.n:", "3:"), NStepSarsa(n=2))


def test_an_error_is_reported_with_its_line_and_the_wrong_kind_of_rule_is_named():
    class Typo(Agent):
        def learn(self, s, a, reward, next_s, terminated):
            self.update(s, a, reward / (s - s))

    assert "ZeroDivisionError" in (report := check(Typo, "sarsa")).reason
    assert "reward / (s - s)" in report.evidence
    assert "does not learn action values" in check(TD1, "sarsa").reason
    with pytest.raises(TypeError, match="Agent or a Predictor"):
        check(len, "sarsa")
