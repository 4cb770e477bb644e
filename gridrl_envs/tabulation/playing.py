"""The last check of a table: playing the env itself, with real random numbers, and comparing."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.inspection import NoModelError
from gridrl_envs.models import Model
from gridrl_envs.tabulation.search import Chances, Search, Visit, alike
from gridrl_envs.tabulation.trials import ChangedError, Outcome

EPISODE = 1000  # steps, where there is no time limit
LONGEST_EPISODE = 100_000
STEPS = 1000  # each policy begins episodes until it has taken this many
SHORT_EPISODES = 1000  # of one step each, for an env that changes from episode to episode
SURPRISE = 28  # counts are refused if their chance is below exp(-28), about 1e-12


def play_against(search: Search, model: Model) -> None:
    """Raise NoModelError if the env does what the table rules out, or does something far too often."""
    player = _Player(search, model)
    length = min(search.trials.time_limit or EPISODE, LONGEST_EPISODE)
    legal = np.ones((model.n_states, model.n_actions), np.bool_) if model.mask is None else model.mask
    optimal = _best_actions(model, model.reward, min(model.gamma, 0.999), legal)
    # This policy makes episodes last, so that anything that depends on the time has a chance to show.
    lasting = _best_actions(model, -1.0 * model.terminated, 0.9, legal)
    for seed, policy in enumerate((legal, optimal, lasting)):
        steps = player.episode(policy, length, seed)
        while steps < STEPS:
            steps += player.episode(policy, length)
    for _ in range(SHORT_EPISODES):
        player.episode(legal, 1)
    player.episode(optimal, length)
    player.check_counts()


def _best_actions(model: Model, reward: np.ndarray, gamma: float, legal: np.ndarray) -> NDArray[np.bool_]:
    """(states, actions): True for each best action, by value iteration over the states that were found."""
    states, pair = np.flatnonzero(model.reachable), model.pair
    own = model.reachable[pair // model.n_actions]
    firsts = np.flatnonzero(np.diff(pair[own], prepend=-1))
    paid, onward = (model.prob * reward)[own], (model.prob * gamma * ~model.terminated)[own]
    v, after, best = np.zeros(model.n_states), model.next_state[own], legal.copy()
    for _ in range(2000):
        q = np.add.reduceat(paid + onward * v[after], firsts).reshape(len(states), -1)
        q[~legal[states]] = -np.inf
        old, v[states] = v[states], q.max(axis=1)
        if np.allclose(old, v[states], rtol=1e-6, atol=0):
            break
    best[states] = np.isclose(q, v[states, None], rtol=1e-9, atol=1e-300)
    return best


class _Player:
    def __init__(self, search: Search, model: Model) -> None:
        self.search, self.trials = search, search.trials
        self.number: Callable = (lambda state: state) if self.trials.reader.observations else model.index
        self.rng = np.random.default_rng(0)
        self.counts: dict[tuple[Hashable, int | None], Counter[Outcome]] = defaultdict(Counter)
        self.episodes = 0
        self.cost = 100  # of the last probe, which grows if the env keeps a history
        self.trials.fresh.drawing_from(np.random.default_rng(1)).restore()

    def episode(self, policy: NDArray[np.bool_], length: int, seed: int | None = None) -> int:
        """Play an episode and return its length. Some steps are probed: first tried in all their branches."""
        self.episodes += 1
        is_power_of_two = self.episodes.bit_count() == 1
        probe = is_power_of_two and self.search.reset_calls * self.episodes < 10_000
        state, _ = self._take(None, None, -1, probe, seed)
        for steps in range(length):
            if not self.search.table.get(state):
                break
            choices = np.flatnonzero(policy[self.number(state)])
            action = int(choices[int(self.rng.random() * len(choices))])
            is_last = length > 1 and steps + 1 == length
            probe = self.rng.random() < (1000 if is_last else 10) / max(self.cost, 100)
            state, ended = self._take(state, action, steps, probe)
            if ended:
                break
        return steps + 1

    def _expected(self, state: Hashable, action: int | None) -> Chances:
        return self.search.start if action is None else self.search.table[state][action]

    def _take(
        self, state: Hashable, action: int | None, steps: int, probe: bool, seed: int | None = None
    ) -> tuple[Hashable, bool]:
        search, trials, expected = self.search, self.trials, self._expected(state, action)
        if probe:
            real = trials.snapshot()
            visit = Visit(state, steps, real.drawing_from(trials.branches), trials.fingerprints())
            found = search.chances(visit, action)
            search.compare(visit, action, expected, found)
            self.cost = real.size
            real.restore()
        try:
            result = trials.call(action, seed)
        except ChangedError:
            raise
        except Exception as error:
            raise NoModelError(f"{search.name(state, action)} raised {error!r:.300}") from error
        seen = result.outcome
        listed = (
            seen if seen in expected else next((each for each in expected if _explains(each, seen)), None)
        )
        if listed is None:
            when = f"at step {steps + 1} of episode {self.episodes}" if seed is None else f"with seed {seed}"
            why = f"{when}, {search.event(state, action, seen)}, as it never did before"
            raise search.hidden_state_error(why, None, {})
        search.check_result(steps + 1, result)
        self.counts[state, action][listed] += 1
        return seen.state, seen.terminated or result.truncated

    def check_counts(self) -> None:
        """Refuse counts that are far from their chances. By Chernoff's bound, a true table passes."""
        for (state, action), counts in self.counts.items():
            tries, expected = counts.total(), self._expected(state, action)
            if any(each.noise for each in expected):  # noisy rewards cannot be told apart
                continue
            for outcome, chance in expected.items():
                pairs = (counts[outcome], chance), (tries - counts[outcome], 1 - chance)
                if sum(n * math.log(n / tries / max(p, 1e-300)) for n, p in pairs if n) > SURPRISE:
                    event = self.search.event(state, action, outcome)
                    why = f"{event} {counts[outcome]} times in {tries}, where its chance is {chance:.3g}"
                    raise self.search.hidden_state_error(why, None, {})


def _explains(listed: Outcome, seen: Outcome) -> bool:
    within_noise = abs(listed.reward - seen.reward) < 8 * listed.noise
    return alike(listed, seen._replace(reward=listed.reward, noise=listed.noise) if within_noise else seen)
