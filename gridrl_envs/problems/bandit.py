"""The k-armed testbed: Sutton & Barto, Section 2.3."""

from gridrl_envs import checks, sampling
from gridrl_envs.models import Model

_FOR_ARMS = 0x589965CC75374CC3


def bandit(arms: int = 10, seed: int = 0, mean: float = 0.0) -> Model:
    """Each pull is an episode, and pays N(the arm's value, 1). `seed` draws the values from N(`mean`, 1)."""
    arms, mean = checks.integer("arms", arms, 1, 100_000), checks.number("mean", mean)
    draws = sampling.uniforms(checks.integer("seed", seed, 0, sampling.MAX_SEED), _FOR_ARMS, 2 * arms)
    values = [mean + sampling.normal(u, v) for u, v in draws.reshape(arms, 2)]
    return Model.from_table([[[(1.0, 0, value, True)] for value in values]], 0, gamma=1, noise=1)
