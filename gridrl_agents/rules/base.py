"""What every algorithm has: settings, a generator, a step size, and one way to change a value.

Notation, as in Sutton & Barto: `s` and `a` are the numbers of a state and an action, `q[s, a]` and `v[s]`
the estimates, `t` the time step within the episode.

An algorithm object holds immutable settings. Within its methods, `self` also has one run's tables and
variables, and `self.alpha` and `self.gamma` are the numbers in force. The methods are plain Python, which
`gridrl_agents.compiler` compiles as it stands.
"""

from __future__ import annotations

import dataclasses
import inspect
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self, TypeAlias, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_agents.core.schedules import Schedule, plan_of, planned_value, unit_of
from gridrl_agents.rules.declare import (
    ACTIONS,
    STATES,
    Table,
    Variable,
    checked,
    fields_of,
    setting,
    table,
    variable,
)
from gridrl_envs import checks, sampling

if TYPE_CHECKING:
    from gridrl_agents.training.by_hand import Learner

PolicyTable: TypeAlias = ArrayLike  # "uniform", an action for each state, or (states, actions) probabilities
UPDATES_SHOWN = 512  # of one step, to a viewer
SET_BY_THE_LOOP = {"n_states", "n_actions", "n_rows", "masked", "watched", "counting", "guided"}


@dataclass_transform(kw_only_default=True)
class Settings:
    """Makes each subclass a frozen dataclass of checked settings."""

    def __init_subclass__(cls, *, live: bool = False) -> None:
        if live:
            return
        annotations = inspect.get_annotations(cls)
        for name, inherited in fields_of(*reversed(cls.__bases__)).items():
            # A new default keeps the setting's type and limits, with or without an annotation.
            if name in vars(cls) and not isinstance(vars(cls)[name], dataclasses.Field):
                annotations[name] = inherited.type
                setattr(cls, name, dataclasses.field(default=vars(cls)[name], metadata=inherited.metadata))
        for name in vars(cls).keys() | annotations.keys():
            if not hasattr(vars(cls).get(name), "__get__") and cls._is_taken(name):
                raise TypeError(f"{cls.__name__} cannot declare {name}, which gridrl uses; pick another name")
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} must not define __init__. Declare a setting as `kappa: float = 0.1`, and "
                "what a run remembers as `counts = table(STATES, ACTIONS)` or `total = variable(0.0)`"
            )
        cls.__annotations__ = annotations
        dataclasses.dataclass(cls, frozen=True, kw_only=True, eq=False)

    @classmethod
    def _is_taken(cls, name: str) -> bool:
        """Whether a base class keeps state or has a method under this name."""
        inherited = next((vars(base)[name] for base in cls.__mro__[1:] if name in vars(base)), None)
        return isinstance(inherited, Table | Variable | FunctionType | cached_property) or (
            inherited is not None and name in SET_BY_THE_LOOP
        )

    def __new__(cls, *_: Any, **given: Any) -> Self:
        for name in given:
            checks.choice(f"{cls.__name__} setting", name, fields_of(cls))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, field in fields_of(type(self)).items():
            if name in vars(self):
                object.__setattr__(self, name, checked(field, vars(self)[name]))

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name)) for name, value in self.settings.items()
        )

    def __hash__(self) -> int:
        return hash(type(self))

    @property
    def settings(self) -> dict[str, Any]:
        """The settings by name."""
        return {name: getattr(self, name) for name in fields_of(type(self))}

    def replace(self, **changes: Any) -> Self:
        """The same algorithm with some settings changed."""
        return type(self)(**self.settings | changes)


class Algorithm(Settings):
    """The base of `Agent`, for control, and `Predictor`, for prediction."""

    if TYPE_CHECKING:  # a rule sees plain numbers, whatever was given
        alpha: Any = 0.1
        gamma: Any = None
    else:
        alpha: float | Schedule = setting(0.1, "step size", low=0, high=1)
        gamma: float | None = setting(None, "discount; by default the world's own, or 0.99", low=0, high=1)

    # Set by the training loop.
    n_states = n_actions = n_rows = 0
    masked = False  # some actions are illegal in some states
    watched = False  # a viewer reads the updates
    counting = False  # `visits` is kept
    guided = False  # actions come from `given_policy`
    exploring_starts = False

    t = variable(0)
    steps = variable(0)  # in all episodes
    episodes = variable(0)  # finished
    stream = variable(np.uint64(0))
    chosen_in = variable(-1)  # the state, if any, in which the next action has been chosen
    chosen = variable(0)
    n_updates = variable(0)

    legal = table(STATES, ACTIONS, dtype=bool, given=True)
    guide = table(STATES, ACTIONS, given=True)
    visits = table(STATES, ACTIONS, dtype=int, when="counting")
    updates = table(UPDATES_SHOWN, 5, when="watched")
    pi = table(ACTIONS)  # one state's action probabilities

    # ---- What an algorithm defines ----

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        """Learn from one step. Only `terminated` stops bootstrapping; a time limit does not."""
        raise NotImplementedError("an algorithm must define learn(self, s, a, reward, next_s, terminated)")

    def end_episode(self, last_s: int, terminated: bool) -> None:
        """Called after an episode's last `learn`, with `self.t` its length."""

    def act(self, s: int) -> int:
        """Choose an action."""
        return self.sample(self.probabilities(s))

    def probabilities(self, s: int) -> NDArray[np.float64]:
        """The chance of each action under the policy that acts. The next call overwrites the array."""
        total = 0.0
        for a in range(self.n_actions):
            self.pi[a] = self.guide[s, a] if self.allowed(s, a) else 0.0
            total += self.pi[a]
        if self.masked:
            if total == 0:
                raise ValueError("the given policy has no legal action in a state that was reached")
            for a in range(self.n_actions):
                self.pi[a] /= total
        return self.pi

    def rows_used(self) -> int:
        """How much of the tables sized by ROWS is in use. Every step starts with two rows to spare."""
        return 0

    # ---- What an algorithm calls ----

    def choose_next(self, s: int) -> int:
        """Choose, now, the action that will really be taken next in `s`."""
        if self.chosen_in != s:
            a = self.act(s)
            if not 0 <= a < self.n_actions or a != int(a) or not self.allowed(s, int(a)):
                raise ValueError("act returned an action that is out of range, or illegal in its state")
            self.chosen, self.chosen_in = int(a), s
        return self.chosen

    def allowed(self, s: int, a: int) -> bool:
        """Whether `a` is legal in `s`."""
        if self.masked:
            return self.legal[s, a]
        return True

    def shift(self, s: int, a: int, old: float, error: float, step: float) -> float:
        """The value `old`, moved by `step` times `error`. A viewer reads all learning here."""
        new = old + step * error
        if self.watched and self.n_updates < UPDATES_SHOWN:
            row = self.updates[self.n_updates]
            row[0], row[1], row[2], row[3], row[4] = s, a, old, error, new
            self.n_updates += 1
        return new

    def step_size(self, s: int, a: int) -> float:
        """Alpha, for an update of this pair."""
        if self.alpha_by_visits:
            return planned_value(self.alpha_plan, max(self.visits[s, a] - 1, 0))
        return self.alpha

    def state_visits(self, s: int) -> int:
        """How many steps have been taken from `s`."""
        count = 0
        for a in range(self.n_actions):
            count += self.visits[s, a]
        return count

    def random(self) -> float:
        """A uniform number in [0, 1), from the run's own generator."""
        self.stream = sampling.advance(self.stream)
        return sampling.uniform(self.stream)

    def randint(self, n: int) -> int:
        """One of 0 to n - 1, each equally likely."""
        return int(self.random() * n)

    def sample(self, probabilities: NDArray[np.float64]) -> int:
        """An action drawn with these probabilities."""
        a = sampling.pick_outcome(probabilities, 0, len(probabilities), self.random())
        while a > 0 and probabilities[a] == 0:  # rounding can leave the sum just short of 1
            a -= 1
        return int(a)

    # ---- What the training loop calls ----

    def follow_schedules(self) -> None:
        """Bring the scheduled settings up to date."""
        if self.alpha_by_time:
            self.alpha = planned_value(self.alpha_plan, self.steps if self.alpha_by_steps else self.episodes)

    def given_policy(self) -> PolicyTable | None:
        """The policy to act by, if it is given and not learned."""
        return None

    def steps_within(self, operations: int, t: int) -> int:
        """How many steps from time `t` cost no more than this. It keeps slow settings open to Ctrl-C."""
        return operations

    def start(self, env: Any, seed: int | None = 0, **options: Any) -> Learner:
        """A learner with `act` and `learn`, to write the training loop by hand."""
        from gridrl_agents.training.by_hand import Learner

        return Learner(self, env, seed, **options)

    # A cached property is worked out once from the settings, in Python, and a rule reads it as a constant.

    @cached_property
    def alpha_plan(self) -> NDArray[np.float64]:
        return plan_of(self.alpha)

    @cached_property
    def alpha_by_time(self) -> bool:
        return unit_of(self.alpha) in ("episodes", "steps")

    @cached_property
    def alpha_by_steps(self) -> bool:
        return unit_of(self.alpha) == "steps"

    @cached_property
    def alpha_by_visits(self) -> bool:
        return unit_of(self.alpha) == "visits"

    @cached_property
    def changes_each_step(self) -> bool:
        return any(unit_of(value) == "steps" for value in self.settings.values())

    @cached_property
    def needs_visits(self) -> bool:
        return any(unit_of(value) == "visits" for value in self.settings.values())
