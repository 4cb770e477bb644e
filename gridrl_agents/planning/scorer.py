"""Setting what runs have learned beside the exact answer, in whichever phase of their world they are."""

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.estimates import Estimates
from gridrl_agents.planning.api import policy_value
from gridrl_agents.planning.truth import Truth
from gridrl_envs import Model


class Scorer:
    """Scores many runs at a time on one Model, solving each of its phases once.

    Estimates have the runs along their first axis, and `steps` is how far those runs have got.
    """

    def __init__(self, model: Model, gamma: float) -> None:
        self.model, self.gamma = model, gamma
        self._truths: dict[int, Truth] = {}
        self._predicted: dict[tuple[int, int], tuple[NDArray[np.float64], NDArray[np.bool_]]] = {}

    def truth_at(self, steps: int) -> Truth:
        phase = self.model.phase_at(steps)
        if phase not in self._truths:
            self._truths[phase] = Truth(self.model, self.gamma, phase)
        return self._truths[phase]

    def true_values(self, estimates: Estimates, steps: int) -> NDArray[np.float64]:
        """(states,): v* or, for prediction, the values of the given policy."""
        return (
            self._prediction(estimates, steps)[0] if estimates.predicts else self.truth_at(steps).solution.v
        )

    def _prediction(self, estimates: Estimates, steps: int) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The given policy's true values, and the states that it can visit."""
        policy, phase = estimates.preferred[0], self.model.phase_at(steps)
        key = phase, hash(policy.tobytes())
        if key not in self._predicted:
            values = policy_value(self.model, policy, gamma=self.gamma, phase=phase)
            self._predicted[key] = values, self.truth_at(steps).visited(policy)
        return self._predicted[key]

    def value_error(self, estimates: Estimates, steps: int) -> NDArray[np.float64]:
        """(runs,): the root mean square error of the state values. NaN where there are none to compare."""
        if estimates.average_reward or (v := estimates.v) is None:
            return np.full(len(estimates.preferred), np.nan)
        if estimates.predicts:
            return self.truth_at(steps).value_error(v, *self._prediction(estimates, steps))
        return self.truth_at(steps).value_error(v)

    def scores(self, estimates: Estimates, steps: int) -> dict[str, np.ndarray]:
        """`value`, `value_error`, `optimal_share` and `loops`, each with a number for every run."""
        truth, error = self.truth_at(steps), self.value_error(estimates, steps)
        # A policy that was given is the same in every run.
        policies = estimates.preferred[:1] if estimates.predicts else estimates.scored_policy
        value = truth.gains(policies) if estimates.average_reward else truth.start_values(policies)
        share, loops = np.full(len(error), np.nan), np.zeros(len(error), bool)
        if estimates.predicts:
            value = value.repeat(len(error))
        elif estimates.average_reward:
            share = truth.optimal_share(policies, "average")
        else:
            share, loops = truth.optimal_share(policies), truth.loops(policies)
        return {"value": value, "value_error": error, "optimal_share": share, "loops": loops}
