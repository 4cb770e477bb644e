"""What the training loop keeps for every rule, out of the sight of the rule itself."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.features import Features
from gridrl_agents.core.schedules import TIME_UNITS, Schedule
from gridrl_agents.rules.declare import ACTIONS, STATES, PolicyTable, fields_of, table, variable
from gridrl_agents.rules.settings import Settings, defines, is_built_in

UPDATES_SHOWN = 512  # of one step, to a viewer
ABOUT = {
    "features": "learn weights on these features, in place of a table",
    "w0": "initial weights; by default 0",
}


class Bookkeeping(Settings):
    # The training loop sets these flags. Code is compiled for each combination, so one that is off is free.
    _is_masked = False  # some actions are illegal in some states
    _is_watched = False  # a viewer reads the updates
    _is_guided = False  # actions come from `_given_policy`
    _is_replaying = False  # the steps come from recorded experience
    _chooses_from_sets = False  # see action_sets.py
    _guesses_greedy = False  # see `best_action_again` in choosing.py
    _counts_visits = False
    _notes_tries = False
    _is_tabular, _has_features = True, False
    _is_dense = False  # every feature is listed for every state, in order
    _is_binary = True  # every feature is 0 or 1
    _lists_only_ones = False
    _n_features, _n_active = 0, 1

    _stream = variable(np.uint64(0))  # the whole state of the run's generator
    _has_started = variable(False)
    _chosen_in = variable(-1)  # the state, if any, in which the next action has been chosen
    _chosen_action = variable(0)
    _visits_in_force = variable(-1)  # the count at which the settings that go by visits stand
    _n_logged = variable(0)

    _legal_mask = table(STATES, ACTIONS, dtype=bool, given=True)
    _given_table = table(STATES, ACTIONS, given=True)
    _was_tried = table(STATES, ACTIONS, dtype=bool, when="_notes_tries")
    _update_log = table(UPDATES_SHOWN, 5, when="_is_watched")
    _chance_row = table(ACTIONS)  # room for one state's action probabilities
    _value_row = table(ACTIONS)  # and for its action values or preferences
    _array_slots = table("slots", "words", dtype=int, given=True)  # for the compiler
    _feature_values = table(STATES, "_n_active", given=True)
    _feature_numbers = table(STATES, "_n_active", dtype="int32", given=True)

    def _log_update(self, s: int, a: int, old: float, error: float, new: float) -> None:
        if self._is_watched and self._n_logged < UPDATES_SHOWN:
            row = self._update_log[self._n_logged]
            row[0], row[1], row[2], row[3], row[4] = s, a, old, error, new
            self._n_logged += 1

    # A subclass's hooks `action_values` and `state_value` take the places of these two.

    def _values_of_actions(self, s: int) -> NDArray[np.float64]:
        return self._value_row

    def _value_of_state(self, s: int) -> float:
        return np.nan

    # ---- What a class may say about itself ----

    _takes_features = True
    _weights_are = "_weight_table"  # the name of the table that `w0` starts and `run.weights` gives

    def _fitted_settings(self, mean_square: float) -> dict[str, float]:
        """Numbers for the settings that were left to suit the features, given the mean of x . x."""
        return {}

    def _given_policy(self) -> PolicyTable | None:
        """The policy to act by, if it is given and not learned."""
        return None

    def _steps_within(self, operations: int, t: int) -> int:
        """How many steps from time `t` cost no more than this. It keeps slow settings open to Ctrl-C."""
        return operations

    def _refuse_recorded_steps(self) -> None:
        """Raise if the rule cannot learn from steps that something else chose."""

    def _check_saved(self, state: Mapping[str, np.ndarray]) -> None:
        """Raise if tables from a file would make the rule hang."""

    def _dense_traces(self) -> NDArray[np.float64] | None:
        """A run's eligibility traces, shaped like its values, if it has any."""
        return None

    # ---- Each cached property is worked out once from the settings, and a rule reads it as a constant ----

    @cached_property
    def _has_critic(self) -> bool:
        return True

    @property
    def _given_features(self) -> Features | np.ndarray | None:
        return self._own_setting("features")

    @property
    def _first_weights(self) -> float | np.ndarray | None:
        return self._own_setting("w0")

    def _own_setting(self, name: str) -> Any:
        """None if a user's class has taken the name for something else."""
        field = fields_of(type(self)).get(name)
        is_built_in = field is not None and field.metadata.get("about") == ABOUT[name]
        return getattr(self, name) if is_built_in else None

    @cached_property
    def _is_users(self) -> bool:
        return not is_built_in(type(self))

    @cached_property
    def _has_own_policy(self) -> bool:
        return defines(type(self), "probabilities")

    @cached_property
    def _has_start_hooks(self) -> bool:
        return defines(type(self), "start_run") or defines(type(self), "start_episode")

    @cached_property
    def _needs_visits(self) -> bool:
        return self._alpha_by_visits or self._any_by_visits

    @cached_property
    def _scheduled(self) -> tuple[str, ...]:
        """The settings that follow a schedule. Alpha is the first setting, so it is number 0 if it is one."""
        return tuple(name for name, value in self.settings.items() if isinstance(value, Schedule))

    @cached_property
    def _schedule_plans(self) -> NDArray[np.float64]:
        """A row for each schedule: its plan, and in the last column whether it counts steps."""
        schedules = [getattr(self, name) for name in self._scheduled]
        plans = np.zeros((len(schedules), max((len(each.plan) + 1 for each in schedules), default=0)))
        for row, schedule in zip(plans, schedules, strict=True):
            row[: len(schedule.plan)], row[-1] = schedule.plan, schedule.unit == "steps"
        return plans

    def _scheduled_by(self, *units: str) -> tuple[int, ...]:
        return tuple(i for i, name in enumerate(self._scheduled) if getattr(self, name).unit in units)

    @cached_property
    def _by_time(self) -> tuple[int, ...]:
        return self._scheduled_by(*TIME_UNITS)

    @cached_property
    def _by_visits(self) -> tuple[int, ...]:
        """Those that count the visits to a state, which alpha does not."""
        return self._scheduled_by("visits")[self._alpha_by_visits :]

    @cached_property
    def _alpha_by_visits(self) -> bool:
        return any(self._scheduled[i] == "alpha" for i in self._scheduled_by("visits"))

    @cached_property
    def _any_by_time(self) -> bool:
        return bool(self._by_time)

    @cached_property
    def _any_by_steps(self) -> bool:
        return bool(self._scheduled_by("steps"))

    @cached_property
    def _any_by_visits(self) -> bool:
        return bool(self._by_visits)
