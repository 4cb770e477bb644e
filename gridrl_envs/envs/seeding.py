"""What a seed, or an assigned generator, does to an env."""

import numpy as np

from gridrl_envs import sampling
from gridrl_envs.models import Model


def env_stream(seed: int) -> int:
    """The stream that `reset(seed=seed)` starts. Seeds above 64 bits are folded."""
    while seed > sampling.MAX_SEED:
        seed = (seed >> 64) ^ sampling.bits(seed & sampling.WORD)
    return sampling.new_stream(seed, sampling.FOR_ENV)


def begins_run(model: Model, seed: int, last_seed: int | None) -> bool:
    """Whether a seeded reset puts a changing map back to its first, given the seed of the reset before it.

    It does unless that reset had another seed, as under Minari's collector, which seeds every episode.
    """
    return not model.changes or last_seed in (None, seed)


class OwnStreams:
    """For an env that draws from streams of its own, which follow Gymnasium's `np_random`."""

    @property
    def np_random(self) -> np.random.Generator:
        """The env's random numbers are seeded from this. Assigning a generator seeds them afresh."""
        return super().np_random  # type: ignore[misc]

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random: np.random.Generator | None = generator
        self._np_random_seed: int | None = -1  # Gymnasium's word for unknown
        self._reseed()

    def _reseed(self) -> None:
        raise NotImplementedError
