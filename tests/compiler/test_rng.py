"""`self.rng`: each distribution against SciPy's, and the same numbers compiled as in Python."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import gridrl_agents as rl
import gridrl_envs  # noqa: F401
from gridrl_agents.rules.rng import Rng

N = 3000
UNLIKELY = 1e-3


@pytest.fixture
def rng():
    return Rng(SimpleNamespace(_stream=1))


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng: rng.random(N), stats.uniform()),
        (lambda rng: rng.uniform(-1, 3, N), stats.uniform(-1, 4)),
        (lambda rng: rng.normal(np.full(N, 2), 3), stats.norm(2, 3)),
        (lambda rng: rng.standard_normal(N), stats.norm()),
        (lambda rng: rng.exponential(2, N), stats.expon(scale=2)),
        (lambda rng: rng.gamma(0.1, 2, N), stats.gamma(0.1, scale=2)),
        (lambda rng: rng.gamma(7.5, size=N), stats.gamma(7.5)),
        (lambda rng: rng.beta(0.3, 4, N), stats.beta(0.3, 4)),
        (lambda rng: rng.dirichlet([0.5, 2, 0, 3], N)[:, 1], stats.beta(2, 3.5)),
    ],
)
def test_a_continuous_distribution(rng, draw, truth):
    assert stats.kstest(draw(rng), truth.cdf).pvalue > UNLIKELY


P = [0.1, 0.0, 0.6, 0.3]
SECOND = [sum(P[i] * P[j] / (1 - P[i]) for i in range(4) if i != j) for j in range(4)]


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda rng: rng.integers(5, size=N), stats.randint(0, 5)),
        (lambda rng: rng.integers(-2, 3, N, endpoint=True), stats.randint(-2, 4)),
        (lambda rng: rng.binomial(5, 0.3, N), stats.binom(5, 0.3)),
        (lambda rng: rng.binomial(100, 0.3, N), stats.binom(100, 0.3)),
        (lambda rng: rng.poisson(1, N), stats.poisson(1)),
        (lambda rng: rng.poisson(40, N), stats.poisson(40)),
        (lambda rng: rng.choice(4, N, p=P), stats.rv_discrete(values=(range(4), P))),
        (
            lambda rng: [rng.choice([0, 1, 2, 3], p=P) for _ in range(N)],
            stats.rv_discrete(values=(range(4), P)),
        ),
        (
            lambda rng: [rng.choice(4, 2, False, P)[1] for _ in range(N)],
            stats.rv_discrete(values=(range(4), SECOND)),
        ),
        (lambda rng: [rng.choice(9, 2, replace=False)[1] for _ in range(N)], stats.randint(0, 9)),
        (lambda rng: [rng.permutation(5)[3] for _ in range(N)], stats.randint(0, 5)),
    ],
)
def test_a_discrete_distribution(rng, draw, truth):
    draws = np.asarray(draw(rng))
    assert draws.dtype == np.int64 and (truth.pmf(draws) > 0).all()
    # Spreading each draw evenly over its step of the distribution function makes it uniform.
    spread = truth.cdf(draws) - truth.pmf(draws) * np.random.default_rng(0).random(N)
    assert stats.kstest(spread, "uniform").pvalue > UNLIKELY


def test_tiny_parameters_and_samples_without_repeats(rng):
    np.testing.assert_allclose(rng.dirichlet(np.full(3, 1e-5), 50).sum(axis=1), 1)
    assert np.isfinite(rng.beta(1e-5, 1e-5, 50)).all()
    assert all(len(set(rng.choice(n, 4, replace=False))) == 4 for n in (4, 17, 10**12) for _ in range(50))


@pytest.mark.parametrize(
    "call",
    [
        "integers(0)",
        "normal(0, -1)",
        "gamma(-1)",
        "beta(0, 1)",
        "dirichlet([0, 0])",
        "choice(2, p=[0.5, 0.4])",
        "choice(2, 3, False)",
        "normal([0, 1], size=3)",
    ],
)
def test_a_bad_parameter_is_refused(rng, call):
    with pytest.raises(ValueError):
        eval(f"rng.{call}")


CALLS = [
    "random()", "uniform(high=3, size=2)", "integers(1, 9)", "normal(self.q[s], 2)", "gamma(0.5)",
    "beta(self.visits[s] + 1, 1)", "binomial(50, 0.5)", "poisson(30.0)", "dirichlet([1, 2], size=a + 1)",
    "choice(4, p=self.probabilities(s))", "choice([5, 6, 7], 2, False, [0.2, 0.3, 0.5])", "permutation(4)",
]  # fmt: skip


@pytest.mark.slow
def test_draws_are_the_same_compiled_interpreted_and_resumed(rule, tmp_path):
    text = (
        f"drawn = rl.table({len(CALLS)})\ndef learn(self, s, a, reward, next_s, end):\n    rng = self.rng\n"
    )
    text += "    self.update(s, a, reward)\n"
    text += "".join(f"    self.drawn[{i}] += np.cumsum(rng.{call}).sum()\n" for i, call in enumerate(CALLS))
    cls, env = rule(text), gym.make("CliffWalk-v0")
    whole = rl.train(cls(), env, steps=20, compiled=True)
    rl.train(cls(), env, steps=7).save(tmp_path / "run.npz")
    resumed = rl.load(tmp_path / "run.npz", agent=cls).resume(steps=13, debug=True)
    assert whole.table("drawn").all() and resumed.table("drawn").tolist() == whole.table("drawn").tolist()


@pytest.mark.slow
def test_a_users_own_rng_and_buffer_win(rule):
    text = """
    rng: float = 3.0
    buffer = rl.table(2)
    def learn(self, s, a, reward, next_s, end):
        self.buffer[1] += self.rng
    """
    for debug in (False, True):
        run = rl.train(rule(text)(), gym.make("CliffWalk-v0"), steps=2, debug=debug)
        assert (run.compiled, run.table("buffer")[1]) == (not debug, 6)
