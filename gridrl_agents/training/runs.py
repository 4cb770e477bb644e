"""The state of one or many runs of an algorithm on a task, and the code that changes it."""

import secrets
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.algorithms import Algorithm, Predictor
from gridrl_agents.compiler import NotCompilableError, Store, compiled, interpreted, is_ours, view_of
from gridrl_agents.core.policies import as_probabilities, best_values, greedy_actions
from gridrl_agents.training import loop
from gridrl_agents.training.mistakes import checked_algorithm, explained
from gridrl_agents.training.task import Task
from gridrl_envs import checks, sampling

DIVERGED = 1e30  # far above any true value, since rewards are at most 1e12
FIRST_ROWS = 256
FEW_STATES = 200  # up to here, interpreting a pass over the states is quicker than compiling it
KEPT_PROGRESS = ("state", "total", "returns", "lengths", "cut_off")
_WARNED: dict[Any, Any] = {}  # so that a study does not warn for every run


class DivergenceError(ArithmeticError):
    """A value table holds NaN or has grown without bound."""


class NotCompiledWarning(UserWarning):
    """A user's rule runs as plain Python."""


def checked_seed(seed: Any) -> int:
    """The seed, or a fresh one for None."""
    return secrets.randbits(63) if seed is None else checks.integer("seed", seed, 0, sampling.MAX_SEED)


def state_values(
    table: NDArray[Any], mask: NDArray[np.bool_] | None, terminal: Any, *, of_actions: bool
) -> Any:
    """V from a table of action values or state values, with 0 where an episode is over."""
    return np.where(terminal, 0.0, best_values(table, mask) if of_actions else table)


class Runs:
    """One run for each seed. `agents` and `progress` are Stores; an array's first axis is the runs."""

    def __init__(
        self, agent: Algorithm, task: Task, seeds: Any, *, debug: bool = False, watch: bool = False
    ) -> None:
        self.task, self.debug, self.watch = task, debug, watch
        self.seeds = np.asarray(seeds, np.uint64)
        self.mask = task.mask
        self.obstacle = ""  # why the rule could not be compiled
        self.from_file = False  # state from a file may hold any index, so its code checks them all
        self._adopt(checked_algorithm(agent))
        self.agents["stream"] = sampling.new_stream(self.seeds, sampling.FOR_AGENT)
        self.progress = Store(loop.Progress(), len(self.seeds), n_rows=4, grows=bool(self.agents.growing))
        self._checked_at = 0

    def _adopt(self, agent: Algorithm) -> None:
        task, given = self.task, agent.given_policy()
        self.agent, self.gamma = agent, task.gamma if agent.gamma is None else agent.gamma
        self.agents = Store(
            agent,
            len(self.seeds),
            n_states=task.n_states,
            n_actions=task.n_actions,
            n_rows=FIRST_ROWS,
            gamma=self.gamma,
            masked=self.mask is not None,
            watched=self.watch,
            counting=self.watch or agent.needs_visits or not is_ours(type(agent)),
            guided=given is not None,
        )
        if given is not None:
            name = "policy" if isinstance(agent, Predictor) else "behaviour"
            guide = as_probabilities(given, task.n_states, task.n_actions, self.mask, name)
            self.agents.attach("guide", guide)
        if self.mask is not None:
            self.agents.attach("legal", self.mask)
        self._programs: dict[Any, Callable[..., Any]] = {}

    def change_settings(self, **changes: Any) -> None:
        """Carry on a single run with other settings."""
        agent, state = self.agent.replace(**changes), self.agents.dump(0)
        if agent.exploring_starts != self.agent.exploring_starts:
            raise ValueError("exploring_starts cannot change during a run")
        before = vars(self).copy()
        try:
            self._adopt(agent)
            self.agents.restore({name: value for name, value in state.items() if name not in changes})
        except Exception:
            vars(self).update(before)
            raise
        view_of(self.agents).follow_schedules()

    def move_to(self, task: Task) -> None:
        self.task, self.mask = task, task.mask
        self.change_settings(gamma=self.agent.gamma)

    def use_mask(self, mask: NDArray[np.bool_]) -> None:
        self.mask = mask
        self.agents.attach("legal", mask)
        if not self.agents.constants["masked"]:
            self.agents.constants["masked"] = True
            self._programs.clear()

    def see_mask(self, s: int, mask: Any, *, terminated: bool = False) -> None:
        """Take in the `info["action_mask"]` that came with state `s`."""
        if self.mask is None or not self.mask.flags.writeable:
            shape = self.task.n_states, self.task.n_actions
            self.use_mask(np.ones(shape, bool) if self.mask is None else self.mask.copy())
        assert self.mask is not None
        if np.shape(mask) != self.mask.shape[1:]:
            raise ValueError(
                f"an action mask needs an entry for each of {self.task.n_actions} actions: {mask!r:.60}"
            )
        if np.count_nonzero(mask):
            self.mask[s] = mask
        elif not terminated:
            raise ValueError(f"the env's action mask is empty in state {s}, though the episode is not over")

    def program(self, function: Callable[..., Any], *stores: Store) -> Callable[..., Any]:
        """`function` of the agents and these stores: compiled if it can be, and interpreted if not."""
        key = (function, *stores)
        if key not in self._programs and not (self.debug or self.obstacle):
            try:
                self._programs[key] = compiled(function, self.agents, *stores, checked=self.from_file)
            except NotCompilableError as error:
                self.obstacle = f"{type(self.agent).__name__} runs as slow, plain Python: {error}"
                warnings.warn_explicit(self.obstacle, NotCompiledWarning, "<gridrl>", 0, registry=_WARNED)
        if key not in self._programs:
            self._programs[key] = interpreted(function, self.agents, *stores)
        return self._programs[key]

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Say what lies behind an error in a rule: values that diverged, or a common mistake."""
        try:
            yield
        except (IndexError, ValueError, TypeError) as error:
            if len(self.seeds) == 1:
                self.refuse_divergence()
            if (clearer := explained(error, self.agent)) is error:
                raise
            raise clearer from None

    def make_room(self, run: int = 0) -> bool:
        """Grow whatever this run has filled. Returns whether there was anything."""
        grew = False
        rows = self.progress["n_rows"].item(run)
        if self.agents["episodes"].item(run) + 3 > rows:
            self.progress.grow(max(2 * rows, FIRST_ROWS))
            grew = True
        if self.agents.growing:
            rows, used = self.agents["n_rows"].item(run), view_of(self.agents, run).rows_used()
            if used + 2 >= rows:
                self.agents.grow(max(2 * rows, used + FIRST_ROWS))
                grew = True
        return grew

    # ---- What has been learned ----

    @property
    def table(self) -> NDArray[np.float64]:
        """The action values or, for prediction, the state values."""
        return self.agents["v" if isinstance(self.agent, Predictor) else "q"]

    @property
    def v(self) -> NDArray[np.float64]:
        terminal = self.task.terminal_at(self.agents["steps"].item(0))
        return state_values(self.table, self.mask, terminal, of_actions=self.table.ndim == 3)

    @property
    def policy(self) -> NDArray[np.intp]:
        """The greedy actions, for control."""
        return greedy_actions(self.agents["q"], self.mask)

    def probabilities(self) -> NDArray[np.float64]:
        """The policy that the first run acts by."""
        policy = Store(loop.Policy(), 1, n_states=self.task.n_states, n_actions=self.task.n_actions)
        if self.task.n_states <= FEW_STATES:
            interpreted(loop.tabulate, self.agents, policy)()
        else:
            self.program(loop.tabulate, policy)()
            del self._programs[loop.tabulate, policy]
        return policy["probabilities"][0]

    @property
    def diverged(self) -> NDArray[np.bool_]:
        flat = self.table.reshape(len(self.seeds), -1)
        return ~((flat.max(axis=1) < DIVERGED) & (flat.min(axis=1) > -DIVERGED))

    def refuse_divergence(self, *, now: bool = True) -> None:
        """Raise if the run has diverged. Unless `now`, look only so often that it costs little."""
        steps = self.agents["steps"].item(0)
        if now or steps - self._checked_at >= max(self.table.size, 1000):
            self._checked_at = steps
            if self.diverged.any():
                s = np.argwhere(~(np.abs(self.table[0]) < DIVERGED))[0, 0]
                raise DivergenceError(
                    f"{type(self.agent).__name__} diverged within {steps:,} steps: state {s} has the values "
                    f"{self.table[0, s]}. Try a smaller alpha; in a rule of your own, check the target"
                )

    # ---- One run's state, by name ----

    def dump(self, run: int = 0) -> dict[str, Any]:
        agent, progress = self.agents.dump(run), self.progress.dump(run)
        for name in ("returns", "lengths", "cut_off"):
            progress[name] = progress[name][: agent["episodes"]]
        state = {f"agent.{name}": agent[name] for name in agent if name not in ("updates", "n_updates")}
        return state | {f"progress.{name}": progress[name] for name in KEPT_PROGRESS}

    def restore(self, state: dict[str, Any]) -> None:
        for prefix, store in (("agent.", self.agents), ("progress.", self.progress)):
            store.restore({key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)})
        self.make_room()  # an episode may be under way, and its return needs a row
