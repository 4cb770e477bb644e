"""Visiting every state of an env, and making sure that all visits to one state behave alike."""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from gridrl_envs.inspection import NoModelError
from gridrl_envs.models import Labels, Model, labels
from gridrl_envs.models.assembly import assemble, mask_of_listed
from gridrl_envs.tabulation.snapshots import Snapshot
from gridrl_envs.tabulation.trials import ChangedError, Outcome, Result, Trials

# A state is tried again when one of the env's attributes has a value that is new there: always for its second
# value, and for later ones, such as a counter's, until this many more calls have been spent.
EXTRA_CALLS = 4000
MOST_ATTRIBUTES = 100  # that vary in one state, so that ever new names cannot keep the search going

Chances = dict[Outcome, float]


class Visit(NamedTuple):
    """One way of being in a state."""

    state: Hashable
    steps: int | None  # since the reset, or None if the episode has been truncated on the way
    snapshot: Snapshot
    fingerprints: dict[str, int]  # of the env's attributes, by name


class Search:
    """The table of an env: `start`, and `table[state][action]` for each state where the agent acts."""

    def __init__(self, trials: Trials, max_states: int) -> None:
        self.trials, self.max_states = trials, max_states
        self.table: dict[Hashable, dict[int, Chances]] = {}
        self._masks: dict[Hashable, tuple[bool, ...] | None] = {}
        self._first: dict[Hashable, tuple[int | None, dict[str, int]]] = {}  # of a state's first visit
        self._values: dict[Hashable, dict[str, set[int]]] = defaultdict(dict)  # of its later visits
        self._waiting: list[tuple[float, int, Visit]] = []
        self._tickets = count()
        self._calls_left = EXTRA_CALLS
        self._state_includes_time = True  # until some state is met after two different numbers of steps

        self.start = self.chances(Visit(None, -1, trials.fresh, {}), None, explore=True)
        self.reset_calls = trials.calls
        while self._waiting:
            rank, _, visit = heapq.heappop(self._waiting)
            if (visit.steps is None and self._state_includes_time) or (rank > 1 and self._calls_left <= 0):
                continue
            before, row = trials.calls, self.table.setdefault(visit.state, {})
            for action in self.legal(visit.state):
                found = self.chances(visit, action, explore=True)
                self.compare(visit, action, row.setdefault(action, found), found)
            self._calls_left -= (trials.calls - before) * (rank > 1)

    def legal(self, state: Hashable) -> list[int]:
        mask = self._masks[state]
        return [action for action in range(self.trials.reader.actions.n) if mask is None or mask[action]]

    def chances(self, visit: Visit, action: int | None, explore: bool = False) -> Chances:
        """The outcomes of an action, or with None of a reset. Exploring queues the visits that follow."""
        found: Chances = {}
        is_first_try = explore and action not in self.table.get(visit.state, ())
        try:
            for chance, result in self.trials.each(visit.snapshot, action, is_first_try):
                found[result.outcome] = found.get(result.outcome, 0.0) + chance
                steps = None if visit.steps is None else visit.steps + 1
                self.check_result(steps, result)
                if explore and not result.outcome.terminated:
                    self._queue(result.outcome.state, None if result.truncated else steps)
        except NoModelError, ChangedError:
            raise
        except Exception as error:
            raise NoModelError(f"{self.name(visit.state, action)} raised {error!r:.300}") from error
        if sum(found.values()) < 1 - 1e-11:
            raise NoModelError(f"{self.name(visit.state, action)} draws again and again, and may never stop")
        return found

    def check_result(self, steps: int | None, result: Result) -> None:
        """Check the time limit and the mask that came with a result."""
        if steps is not None:
            self.trials.note_length(steps, result)
        state = result.outcome.state
        if not result.outcome.terminated and self._masks.setdefault(state, result.mask) != result.mask:
            why = f"state {self.trials.reader.label(state)!r:.60} has other legal actions at another visit"
            raise self.hidden_state_error(why, state, self.trials.fingerprints())

    def _queue(self, state: Hashable, steps: int | None) -> None:
        """Queue a visit if its state is new, or if the env's attributes differ from earlier visits to it.

        The lowest rank goes first: 0 for a new state, 0.5 for one beyond the time limit, and then `_rank`.
        """
        fingerprints = self.trials.fingerprints()
        if is_new := state not in self._first:
            if len(self._first) == self.max_states:
                raise NoModelError(
                    f"the env has over {self.max_states:,} states; the search had come to "
                    f"{self.trials.reader.label(state)!r:.60}. If it really is that large, raise max_states"
                )
            self._first[state] = steps, fingerprints
            rank = 0 if steps is not None else 0.5
        else:
            first_steps, first_fingerprints = self._first[state]
            self._state_includes_time &= steps == first_steps
            if steps is None or (fingerprints == first_fingerprints and steps == first_steps):
                return
            # All the attributes together count as one more, so that a small env is searched completely.
            differences = [item for item in fingerprints.items() if item not in first_fingerprints.items()]
            if differences:
                differences.append(("", hash(tuple(differences))))
            ranks = [self._rank(state, *difference) for difference in differences]
            rank = min(ranks, default=math.inf)
        has_room = self._calls_left > 0 and len(self._waiting) < EXTRA_CALLS
        if is_new or rank == 1 or (rank < math.inf and has_room):
            visit = Visit(state, steps, self.trials.snapshot(), fingerprints)
            heapq.heappush(self._waiting, (rank, next(self._tickets), visit))

    def _rank(self, state: Hashable, name: str, fingerprint: int) -> float:
        """How many other values this attribute has had in this state, or infinity if this one is not new."""
        if name not in self._values[state] and len(self._values[state]) == MOST_ATTRIBUTES:
            return math.inf
        if fingerprint in (values := self._values[state].setdefault(name, set())):
            return math.inf
        values.add(fingerprint)
        return len(values) + (not name)

    def compare(self, visit: Visit, action: int | None, known: Chances, found: Chances) -> None:
        """Refuse the env unless two trials of one action agree."""
        if known == found:
            return
        for outcome in known | found:
            before, now = known.get(outcome, 0.0), found.get(outcome, 0.0)
            if not _close(before, now):  # perhaps only its reward was rounded another way
                before, now = _chance_of(outcome, known), _chance_of(outcome, found)
            if not _close(before, now):
                event = self.event(visit.state, action, outcome)
                why = f"{event} with chance {before:.6g} at one time and {now:.6g} at another"
                raise self.hidden_state_error(why, visit.state, visit.fingerprints)

    def name(self, state: Hashable, action: int | None) -> str:
        reader = self.trials.reader
        if action is None:
            return "reset"
        return f"action {reader.action(action)!r:.40} in state {reader.label(state)!r:.60}"

    def event(self, state: Hashable, action: int | None, outcome: Outcome) -> str:
        paid = "" if action is None else f" for {outcome.reward:.12g}"
        paid += " and ends" if outcome.terminated else ""
        return f"{self.name(state, action)} leads to {self.trials.reader.label(outcome.state)!r:.60}{paid}"

    def hidden_state_error(self, why: str, state: Hashable, fingerprints: dict[str, int]) -> NoModelError:
        """The refusal of an env that depends on more than its state, naming the attributes that may."""
        first = self._first.get(state, (0, {}))[1]
        names = sorted({name for name, _ in first.items() ^ fingerprints.items()})
        blame = f" The two visits differ in {', '.join(names[:8])}." if names else ""
        return NoModelError(
            f"the env has hidden state: {why}.{blame} Put all that matters in the observation, or in what "
            "state= returns, or else remove its effect"
        )

    def model(self, gamma: float) -> Model:
        """The table as a Model. States that were never reached are terminal."""
        reader = self.trials.reader
        listed = [
            (s, a, *outcome, p) for s, row in self.table.items() for a in row for outcome, p in row[a].items()
        ]
        if not listed:
            raise NoModelError("the env allows no action after a reset")
        left, action, entered, reward, terminated, noise, prob = zip(*listed, strict=True)
        starts = [outcome.state for outcome in self.start]
        if reader.observations is None:
            states: Sequence = Labels.of(labels.in_order(dict.fromkeys([*starts, *entered])))
        else:
            states = reader.observations.labels

        def numbers(found: Sequence) -> np.ndarray:
            return np.array(found if reader.observations else [states.index(state) for state in found])

        shape = len(states), reader.actions.n
        pair = numbers(left) * shape[1] + action
        columns = {"prob": prob, "next_state": numbers(entered), "reward": reward, "terminated": terminated}
        arrays = {name: np.array(column) for name, column in columns.items()}
        if any(noise):
            arrays["noise"] = np.array(noise)
        terminal = np.bincount(pair // shape[1], minlength=shape[0]) == 0
        start = np.bincount(numbers(starts), list(self.start.values()), shape[0])
        mask = mask_of_listed(pair, shape)
        return Model(
            **assemble(states, reader.actions.labels, pair, arrays, terminal, start, mask), gamma=gamma
        )


def _close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-14)


def _chance_of(outcome: Outcome, chances: Chances) -> float:
    return sum(chance for other, chance in chances.items() if alike(outcome, other))


def alike(one: Outcome, other: Outcome) -> bool:
    """Whether two outcomes differ by no more than rounding."""
    same = (one.state, one.terminated, one.noise) == (other.state, other.terminated, other.noise)
    return same and math.isclose(one.reward, other.reward, rel_tol=1e-10, abs_tol=1e-12)
