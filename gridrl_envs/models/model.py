"""The Model: a finite MDP as flat arrays. Envs, solvers and the compiled loop read nothing else."""

import hashlib
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_envs import checks
from gridrl_envs.models import functions, labels, matrices, tables
from gridrl_envs.models.arrays import (
    MAX_OUTCOMES,
    MAX_REWARD,
    check_outcome_count,
    checked_copy,
    first_outside,
    running_sums,
    sealed,
)
from gridrl_envs.models.search import reached

MAX_STEP = 2**62


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Model:
    """For each state and action, a few outcomes of (probability, next state, reward, terminated).

    The outcomes of action `a` in state `s` are entries `offsets[i]` to `offsets[i + 1] - 1` of the four
    outcome arrays, where `i = s * n_actions + a`. Every pair has at least one, and each has a probability
    above 0. All arrays are checked, contiguous and read-only, so compiled code may trust them.
    `dataclasses.replace(model, reward=...)` gives an edited model, checked afresh.

    The arrays and properties of a model with `changes` describe its first phase.
    """

    n_states: int
    n_actions: int
    offsets: NDArray[np.int32]  # (states * actions + 1,)
    prob: NDArray[np.float64]  # (outcomes,)
    next_state: NDArray[np.int32]  # (outcomes,)
    reward: NDArray[np.float64]  # (outcomes,), the mean where there is noise
    terminated: NDArray[np.bool_]  # (outcomes,)
    start: NDArray[np.float64]  # (states,), the probability of starting in each
    gamma: float = 0.99
    mask: NDArray[np.bool_] | None = None  # (states, actions), True where legal
    noise: NDArray[np.float64] | None = None  # (outcomes,), the reward's standard deviation
    changes: tuple[tuple[int, Model], ...] = ()  # (n, model): in force once n steps have been taken
    off_limits: NDArray[np.bool_] | None = None  # (states,), True where no exploring start may be
    states: Sequence = range(0)  # the label of each; by default, its number
    actions: Sequence = range(0)

    @classmethod
    def from_dynamics(
        cls,
        outcomes: functions.Dynamics,
        start: object,
        actions: functions.Actions,
        *,
        gamma: float = 0.99,
        max_states: int = functions.MAX_STATES,
    ) -> Model:
        """From a function `outcomes(state, action)` that yields (chance, next state, reward, terminated).

        States and actions are any hashable values. `start` is a state or a dict of chances, and `actions`
        is a list, or a function that lists those of a state. Only states that can be reached are kept.
        """
        return cls(**functions.read_dynamics(outcomes, start, actions, max_states), gamma=gamma)

    @classmethod
    def from_table(
        cls,
        P: tables.Rows,
        start: object,
        *,
        gamma: float = 0.99,
        mask: ArrayLike | None = None,
        noise: ArrayLike | None = None,
    ) -> Model:
        """From a table as Gymnasium's: `P[s][a]` lists (probability, next state, reward, terminated).

        Keys may be numbers or other labels. `start` is a state, a dict of chances, or a list with one for
        each state. An action that a state does not list is illegal there, and a state that lists none is
        terminal. `noise` is the reward's standard deviation: one number, or one for each state and action.
        """
        return cls(**tables.read_table(P, start, mask, noise), gamma=gamma)

    @classmethod
    def from_arrays(
        cls,
        transitions: matrices.Matrix,
        rewards: matrices.Matrix,
        start: object,
        *,
        terminal: Iterable | None = None,
        gamma: float = 0.99,
        mask: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        order: str | None = None,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
    ) -> Model:
        """From `transitions[s, a, next_s]`, or a dense or scipy-sparse (states * actions, states) matrix.

        With `order="action-state"` the action comes first, as it does in a list of sparse matrices.
        `rewards` is (states, actions), (states,) or has the shape of `transitions`; minus infinity makes an
        action illegal. Entering a `terminal` state (a list of states, or a bool for each) ends the episode.
        `states` and `actions` are labels. The rest is as for `from_table`.
        """
        found = matrices.read_arrays(
            transitions, rewards, start, terminal, mask, noise, order, states, actions
        )
        return cls(**found, gamma=gamma)

    def to_arrays(
        self, order: str = "state-action", *, sparse: bool = False
    ) -> tuple[matrices.Matrix, NDArray[np.float64]]:
        """The transitions and the expected (states, actions) rewards, in the forms that `from_arrays` takes.

        An illegal action pays minus infinity. If episodes can end in a state that is not terminal, those
        steps lead to one more state, which is absorbing, so that the arrays have this model's values.
        """
        return matrices.write_arrays(self, order, sparse)

    def index(self, label: object) -> int:
        """The number of the state that has this label."""
        return labels.number_of(label, self.states)

    def by_label(self, table: ArrayLike) -> dict:
        """Values, a policy or a (states, actions) table as a dict by label, without the terminal states."""
        return labels.by_label(np.asarray(table), self.states, self.actions, self.terminal, self.mask)

    def name_of(self, state: int) -> str:
        """A state as a message names it: by its number, and by its label if that differs."""
        label = self.states[state]
        return f"state {state}" + ("" if label == state else f" (labelled {label!r:.60})")

    @cached_property
    def coordinates(self) -> NDArray[np.float64] | None:
        """(states, parts): each label as numbers, or None unless labels are numbers or tuples of them."""
        found = labels.coordinates(self.states, self.terminal)
        return None if found is None else sealed(found)

    @property
    def axes(self) -> tuple[str, ...]:
        """The name of each coordinate."""
        return () if self.coordinates is None else labels.axes(self.states, self.coordinates.shape[1])

    @property
    def pair(self) -> NDArray[np.intp]:
        """(outcomes,): `s * n_actions + a` for each outcome."""
        return np.repeat(np.arange(self.n_states * self.n_actions), np.diff(self.offsets))

    @cached_property
    def cumulative(self) -> NDArray[np.float64]:
        """(outcomes,): the running sum of `prob` within each state and action."""
        return sealed(running_sums(self.prob, self.offsets))

    @cached_property
    def start_states(self) -> NDArray[np.int32]:
        """The states that an episode can start in."""
        return sealed(np.flatnonzero(self.start).astype(np.int32))

    @cached_property
    def start_cumulative(self) -> NDArray[np.float64]:
        """The running sum of their probabilities."""
        return sealed(np.cumsum(self.start[self.start_states]))

    @cached_property
    def n_ways(self) -> int:
        """The number of outcomes of each state and action if all have the same odds and no noise, else 0."""
        ways = int(self.offsets[1])
        even = self.noise is None and (np.diff(self.offsets) == ways).all()
        return ways if even and (self.prob[ways:] == self.prob[:-ways]).all() else 0

    @cached_property
    def terminal(self) -> NDArray[np.bool_]:
        """(states,): True where every outcome stays put, pays 0 and terminates, as in a wall or a goal."""
        firsts = self.offsets[:: self.n_actions]
        idle = self.next_state == np.repeat(np.arange(self.n_states, dtype=np.int32), np.diff(firsts))
        idle &= self.terminated & (self.reward == 0)
        if self.noise is not None:
            idle &= self.noise == 0
        return sealed(np.logical_and.reduceat(idle, firsts[:-1]))

    @cached_property
    def reachable(self) -> NDArray[np.bool_]:
        """(states,): True where the agent can have to act, from the start states by legal actions.

        Each phase is taken alone: a state where an earlier phase may have left the agent does not count.
        """
        followed = ~self.terminated
        if self.mask is not None:
            followed &= np.repeat(self.mask.ravel(), np.diff(self.offsets))
        return sealed(reached(self.offsets[:: self.n_actions], self.next_state, followed, self.start_states))

    @cached_property
    def occupiable(self) -> NDArray[np.bool_]:
        """(states,): True where an exploring start may put the agent."""
        return sealed(~(self.terminal if self.off_limits is None else self.terminal | self.off_limits))

    @cached_property
    def start_choices(self) -> NDArray[np.int32]:
        """The occupiable states."""
        return sealed(np.flatnonzero(self.occupiable).astype(np.int32))

    @cached_property
    def digest(self) -> str:
        """A hash of the dynamics of all phases, without masks and gamma. Saved runs hold it."""
        names = "offsets", "prob", "next_state", "reward", "terminated", "start", "noise"
        digest = hashlib.sha256(repr([at for at, _ in self.changes]).encode())
        for array in (getattr(phase, name) for phase in self.phases for name in names):
            digest.update(b"" if array is None else array)
        return digest.hexdigest()

    @cached_property
    def mask_digest(self) -> str | None:
        """A hash of the masks of all phases, or None if every action is legal everywhere."""
        masks = np.array([phase.mask for phase in self.phases if phase.mask is not None])
        return None if masks.all() else hashlib.sha256(masks.tobytes()).hexdigest()

    @cached_property
    def P(self) -> tables.Table:
        """The model as Gymnasium's toy-text table."""
        return tables.write_table(self)

    def agrees_with(self, other: Model) -> bool:
        """Whether both start alike, and have the same odds of each outcome wherever this one can get to."""
        if (self.n_states, self.n_actions) != (other.n_states, other.n_actions):
            return False
        # The other's chances are negated, so equal outcomes cancel once they are sorted and added up.
        rows = []
        for sign, model in ((1, self), (-1, other)):
            pair = model.pair
            outcome = (pair * self.n_states + model.next_state) * 2 + model.terminated
            counted = self.reachable[pair // self.n_actions]
            rows.append(np.stack([model.reward, outcome, sign * model.prob])[:, counted])
        both = np.hstack(rows)
        both = both[:, np.lexsort(both[:2])]
        firsts = np.flatnonzero(np.diff(both[:2], prepend=np.nan).any(axis=0))
        gaps = np.add.reduceat(both[2], firsts), self.start - other.start
        return all(np.abs(gap).max() < 1e-12 for gap in gaps)

    @property
    def phases(self) -> tuple[Model, ...]:
        """This model, then each that replaces it."""
        return (self, *(model for _, model in self.changes))

    def phase_at(self, steps: int | np.ndarray) -> int:
        """Which of `phases` is in force once this many steps have been taken since a seeded reset."""
        return sum(steps >= at for at, _ in self.changes)  # type: ignore[misc]

    def phase(self, index: int) -> Model:
        """One of `phases`, as a model that never changes."""
        model = self.phases[checks.integer("phase", index, 0, len(self.changes))]
        return model._unchanging if model.changes else model

    @cached_property
    def _unchanging(self) -> Model:
        return self._sharing_arrays(changes=())

    def _sharing_arrays(self, **values: object) -> Model:
        twin = object.__new__(type(self))
        vars(twin).update({field.name: getattr(self, field.name) for field in fields(self)} | values)
        return twin

    def __repr__(self) -> str:
        return f"<Model of {self.n_states:,} states and {self.n_actions:,} actions, gamma {self.gamma:g}>"

    def __reduce__(self) -> tuple[object, ...]:
        # Unpickled arrays are writable, so they come back in through the checks.
        return partial(type(self), **{field.name: getattr(self, field.name) for field in fields(self)}), ()

    def __deepcopy__(self, memo: object) -> Model:
        return self

    def __post_init__(self) -> None:
        clean = vars(self)
        states = clean["n_states"] = checks.integer("n_states", self.n_states, 1, MAX_OUTCOMES)
        actions = clean["n_actions"] = checks.integer("n_actions", self.n_actions, 1, MAX_OUTCOMES)
        clean["gamma"] = checks.number("gamma", self.gamma, 0, 1)
        check_outcome_count(states * actions)
        clean["states"] = labels.checked("states", self.states, states)
        clean["actions"] = labels.checked("actions", self.actions, actions)
        clean["offsets"] = checked_copy("offsets", self.offsets, np.int32, (states * actions + 1,))
        if self.offsets[0] != 0 or not (self.offsets[1:] > self.offsets[:-1]).all():
            raise ValueError("offsets must start at 0 and rise: every state and action needs an outcome")
        outcomes = int(self.offsets[-1])
        check_outcome_count(outcomes)
        for name, dtype, shape in (
            ("prob", np.float64, (outcomes,)),
            ("next_state", np.int32, (outcomes,)),
            ("reward", np.float64, (outcomes,)),
            ("terminated", np.bool_, (outcomes,)),
            ("start", np.float64, (states,)),
            ("mask", np.bool_, (states, actions)),
            ("noise", np.float64, (outcomes,)),
            ("off_limits", np.bool_, (states,)),
        ):
            if clean[name] is not None or name not in ("mask", "noise", "off_limits"):
                clean[name] = checked_copy(name, clean[name], dtype, shape)
        self._check_ranges()
        clean["prob"] = self._summing_to_one(self.prob, self.offsets)
        clean["start"] = self._summing_to_one(self.start, np.array([0, states]))
        clean["mask"] = self._clean_mask()
        clean["changes"] = self._clean_changes()

    def _check_ranges(self) -> None:
        for words, values, low, high, rule in (
            ("probability", self.prob, math.ulp(0.0), 1 + 1e-6, "above 0 and at most 1"),
            ("next state", self.next_state, 0, self.n_states - 1, f"from 0 to {self.n_states - 1}"),
            ("reward", self.reward, -MAX_REWARD, MAX_REWARD, f"finite and at most {MAX_REWARD:g} in size"),
            ("noise", self.noise, 0, MAX_REWARD, f"from 0 to {MAX_REWARD:g}"),
        ):
            if values is not None and (bad := first_outside(values, low, high)) is not None:
                pair = self._name_pair(np.searchsorted(self.offsets, bad, side="right") - 1)
                raise ValueError(f"{pair} has {words} {values[bad]}, which must be {rule}")
        if (bad := first_outside(self.start, 0, 1 + 1e-6)) is not None:
            raise ValueError(f"start must hold probabilities, but {self.states[bad]!r} has {self.start[bad]}")

    def _summing_to_one(self, prob: NDArray[np.float64], offsets: NDArray[np.integer]) -> NDArray[np.float64]:
        sums = np.add.reduceat(prob, offsets[:-1])
        if (bad := first_outside(sums, 1 - 1e-6, 1 + 1e-6)) is not None:
            whose = "start" if prob is self.start else self._name_pair(bad)
            raise ValueError(f"the probabilities of {whose} sum to {sums[bad]:.9g}, not 1")
        if first_outside(sums, 1 - 1e-12, 1 + 1e-12) is None:
            return prob
        return sealed(prob / np.repeat(sums, np.diff(offsets)))  # they were rounded, as in float32

    def _clean_mask(self) -> NDArray[np.bool_] | None:
        if self.mask is None or not (empty := self.mask.sum(axis=1) == 0).any():
            return self.mask
        if (stuck := empty & ~self.terminal).any():
            raise ValueError(
                f"there is no legal action in state {self.states[stuck.argmax()]!r}, which is not terminal"
            )
        return sealed(self.mask | empty[:, None])  # so that no reader meets an empty row

    def _clean_changes(self) -> tuple[tuple[int, Model], ...]:
        changes: list[tuple[int, Model]] = []
        for change in self.changes:
            if not (isinstance(change, tuple | list) and len(change) == 2 and isinstance(change[1], Model)):
                raise TypeError(f"changes must hold pairs of (step, Model), not {change!r:.60}")
            at, later = change
            at = checks.integer("the step of a change", at, changes[-1][0] + 1 if changes else 1, MAX_STEP)
            if (later.n_states, later.n_actions) != (self.n_states, self.n_actions):
                raise ValueError(f"the model at step {at} is {later}, but the first is {self}")
            if later.changes:
                raise ValueError(f"the model at step {at} has changes of its own; list all in the first")
            if (later.mask is None) != (self.mask is None):
                raise ValueError("either every phase has a mask or none has")
            changes.append(
                (at, later._sharing_arrays(gamma=self.gamma, states=self.states, actions=self.actions))
            )
        return tuple(changes)

    def _name_pair(self, pair: int | np.integer) -> str:
        return labels.name_pair(pair, self.states, self.actions)
