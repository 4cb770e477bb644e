"""The state of one or many runs of an algorithm on a task, and the code that changes it."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_agents.compiler import NotCompilableError, Store, compiled, interpreted, is_ours, view_of
from gridrl_agents.compiler.program import Program
from gridrl_agents.core.budget import NEVER
from gridrl_agents.core.estimates import DIVERGED, Estimates, NoEstimatesError
from gridrl_agents.core.policies import as_probabilities, legal_actions
from gridrl_agents.core.task import Task
from gridrl_agents.planning import Truth
from gridrl_agents.rules import Agent, Algorithm, OffPolicyPredictor, Predictor, action_sets, choosing
from gridrl_agents.rules.mistakes import checked_algorithm, explain
from gridrl_agents.rules.scheduling import follow_time
from gridrl_agents.training.engine import loop, reading, weights
from gridrl_envs import sampling

FIRST_ROWS = 256
FEW_STATES = 200  # up to here, interpreting one pass over the states is quicker than compiling it
KEPT_PROGRESS = ("state", "total", "returns", "lengths", "cut_off")
NOT_KEPT = (
    "_update_log",
    "_n_logged",
    "_chance_row",
    "_value_row",
    "_gradient_row",
    "_odds_table",
    "_odds_total",
    "_last_moved",
    "_greedy_guesses",
    "_active_place",
    "_active_trace",
    "_visits_in_force",
)
_WARNED: dict = {}  # so that a study does not warn for every run

State = dict[str, Any]  # one run's tables and variables, as "agent.NAME" and "progress.NAME"


class DivergenceError(ArithmeticError):
    """What was learned holds NaN or has grown without bound."""


class NotCompiledWarning(UserWarning):
    """A user's rule runs as plain Python."""


class Engine:
    """One run for each seed. `agents` and `progress` are Stores, whose arrays have the runs as first axis.

    debug: interpret the rule.
    watch: keep the visits, the last step and its updates.
    resumable: keep all that a Run holds, which a study can do without.
    replaying: the steps will come from recorded experience.
    """

    def __init__(
        self,
        agent: Algorithm,
        task: Task,
        seeds: ArrayLike,
        *,
        debug: bool = False,
        watch: bool = False,
        resumable: bool = False,
        replaying: bool = False,
    ) -> None:
        self.task, self.debug, self.watch = weights.task_for(checked_algorithm(agent), task), debug, watch
        self._facts = {"_is_watched": watch, "_is_replaying": replaying}
        self._facts["_notes_tries"] = resumable and isinstance(agent, Agent)
        self.seeds = np.asarray(seeds, np.uint64)
        self.resumable, self.replaying = resumable, replaying
        self.opening: NDArray[np.float64] | None = None  # see opening.py
        self.obstacle = ""  # why the rule could not be compiled
        self.from_file = False  # state from a file may hold any index, so its code checks them all
        self.mask = task.mask
        self._adopt(agent)
        self.agents["_stream"] = sampling.new_stream(self.seeds, sampling.FOR_AGENT)
        self.progress = Store(loop.Progress(), len(self.seeds), n_rows=4, grows=bool(self.agents.growing))
        self._checked_at, self._check_every = 0, max(self.task.n_states * self.task.n_actions, 1000)

    def _adopt(self, agent: Algorithm) -> None:
        task, given = self.task, agent._given_policy()
        self.agent, self.gamma = agent, task.gamma if agent.gamma is None else agent.gamma
        self.basis = weights.basis_of(agent, task)
        if agent.average_reward is True:
            self.gamma = 1.0
            if task.model and Truth(task.model).episodic:
                raise ValueError(
                    f"{type(agent).__name__} is for a task that never ends, and {task.name} can. "
                    "Make a grid world with continuing=True, or use a method that discounts"
                )
        sets_pay = action_sets.pay(len(self.seeds), task.observations.n, task.n_actions)
        guesses_pay = choosing.guesses_pay(len(self.seeds), task.observations.n)
        features = weights.facts_of(agent, self.basis, task.observations.n)
        self.agents = Store(
            agent,
            len(self.seeds),
            n_states=task.observations.n,
            n_actions=task.n_actions,
            n_rows=FIRST_ROWS,
            gamma=self.gamma,
            _is_masked=self.mask is not None,
            _chooses_from_sets=isinstance(agent, Agent) and agent._acts_on_q and sets_pay,
            _is_guided=given is not None,
            _counts_visits=self.watch or agent._needs_visits or agent._is_users,
            _guesses_greedy=guesses_pay or features.get("_is_dense", False),
            **self._facts | features,
        )
        self._steps, self._episodes = self.agents["steps"], self.agents["episodes"]  # views, read very often
        weights.attach(self.agents, agent, self.basis)
        self.given: NDArray[np.float64] | None = None  # the policy that acts, if it is not learned
        self.evaluated: NDArray[np.float64] | None = None  # the policy whose values are predicted
        if given is not None:
            name = "policy" if given is getattr(agent, "policy", None) else "behaviour"
            self.given = as_probabilities(given, task.n_states, task.n_actions, self.mask, name)
            self.agents.attach("_given_table", self.given)
        if isinstance(agent, Predictor):
            self._adopt_target(agent)
        if self.mask is not None:
            self.agents.attach("_legal_mask", self.mask)
        self._programs: dict[tuple, Program] = {}

    def _adopt_target(self, agent: Predictor) -> None:
        self.evaluated = self.given
        if agent._given_policy() is not agent.policy:
            self.evaluated = as_probabilities(
                agent.policy, self.task.n_states, self.task.n_actions, self.mask
            )
        if isinstance(agent, OffPolicyPredictor) and self.evaluated is not None:
            unseen = (self.evaluated > 0) & (self.given == 0) & ~np.c_[self.task.terminal_at(0)]
            if unseen.any():
                s, a = np.argwhere(unseen)[0]
                raise ValueError(f"the policy takes action {a} in state {s}, which the behaviour never does")
            self.agents.attach("_target_table", self.evaluated)

    def change_settings(self, **changes: object) -> None:
        """Carry on a single run with other settings."""
        agent, state = self.agent.replace(**changes), self.agents.dump(0)
        if agent.exploring_starts != self.agent.exploring_starts:
            raise ValueError("exploring_starts cannot change during a run")
        weights.refuse_change(self.agent, agent)
        before = vars(self).copy()
        try:
            self._adopt(agent)
            stale = {*self.outdated_by(changes), "_visits_in_force", "_odds_total"}
            self.agents.restore({name: value for name, value in state.items() if name not in stale})
        except Exception:
            vars(self).update(before)
            raise
        follow_time(view_of(self.agents))

    def outdated_by(self, changed: Collection[str]) -> list[str]:
        """The settings that a run must take afresh: those that changed, and the defaults that suit them."""
        return [*changed, *self.agent._fitted_settings(1.0)] if changed else []

    def move_to(self, task: Task) -> None:
        self.task, self.mask, self.opening = weights.task_for(self.agent, task), task.mask, None
        self.change_settings(gamma=self.agent.gamma)

    def use_mask(self, mask: NDArray[np.bool_]) -> None:
        self.mask = mask
        self.agents.attach("_legal_mask", mask)
        if not self.agents.constants["_is_masked"]:
            self.agents.constants["_is_masked"] = True
            self._programs.clear()

    def see_mask(self, s: int, mask: ArrayLike, *, terminated: bool = False) -> None:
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

    def program(self, function: Program, *stores: Store) -> Program:
        """`function` of the agents and these stores: compiled if it can be, and interpreted if not."""
        key = function, stores
        if program := self._programs.get(key):
            return program
        if not (self.debug or self.obstacle):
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
        try:
            yield
        except Exception as error:
            self.explain(error)
            raise

    def explain(self, error: Exception) -> None:
        """Say what lies behind an error in a rule: values that diverged, or a common mistake."""
        if isinstance(error, IndexError | ValueError | TypeError):
            if len(self.seeds) == 1:
                with suppress(IndexError, ValueError, TypeError):  # then the mistake is in a hook
                    self.refuse_divergence()
            explain(error, self.agent)

    def make_room(self, run: int = 0) -> bool:
        """Grow whatever this run has filled. Returns whether there was anything."""
        grew = False
        rows = self.progress["n_rows"].item(run)
        if self.agents["episodes"].item(run) + 3 > rows:
            self.progress.grow(max(self._growth(rows) * rows, FIRST_ROWS))
            grew = True
        if self.agents.growing:
            rows, used = self.agents["n_rows"].item(run), view_of(self.agents, run).rows_used()
            if used + 2 >= rows:
                self.agents.grow(max(2 * rows, used + FIRST_ROWS))
                grew = True
        return grew

    def _growth(self, rows: int) -> int:
        """Rows cost nothing until they are used, and copying them does, so one run takes many at once."""
        if len(self.seeds) > 1 or rows >= 1_000_000:
            return 2
        goal = self.progress["stop_steps"].item(0)
        if goal == NEVER:
            return 8
        with_room_to_spare = 2 * goal // (self.steps + 1)  # twice what the whole budget should need
        return min(max(with_room_to_spare, 8), 64, 8_000_000 // rows)

    @property
    def steps(self) -> int:
        """Of the first run."""
        return self._steps.item(0)

    @property
    def episodes(self) -> int:
        return self._episodes.item(0)

    # ---- What has been learned ----

    @property
    def has_estimates(self) -> bool:
        return bool(reading.learned_by(type(self.agent)))

    def estimates(self) -> Estimates:
        """What the runs have learned so far. The tables `q` and `v` are not copied."""
        cls = type(self.agent)
        if not (sources := reading.learned_by(cls)):
            raise reading.no_estimates(cls.__name__, reading.own_state(cls))
        if self.basis is not None:
            sources = tuple({"q": "action_values", "v": "state_value"}.get(name, name) for name in sources)
        sources = sources if self.agent._has_critic else sources[:1]
        in_table = sources in (("q",), ("v",))
        found = {sources[0]: self.agents[sources[0]]} if in_table else self._ask(sources)
        probabilities, predicts = found.get("probabilities"), isinstance(self.agent, Predictor)
        if self.evaluated is not None:
            probabilities = np.broadcast_to(self.evaluated, (len(self.seeds), *self.evaluated.shape))
        return Estimates(
            q=found.get("q", found.get("action_values")),
            state_values=found.get("v", found.get("state_value")),
            probabilities=probabilities,
            predicts=predicts,
            average_reward=self.agent.average_reward is True,
            mask=self.mask,
            terminal=self.task.terminal_at(self.steps),
        )

    def acting_policy(self) -> NDArray[np.float64]:
        """The probabilities by which each run acts, exploration included."""
        cls = type(self.agent)
        if issubclass(cls, Agent) and not is_ours(cls.act) and is_ours(cls.probabilities):
            raise NoEstimatesError(
                f"{cls.__name__} chooses by its own act, so the chance of each action is not known. "
                "Define probabilities(self, s), or call epsilon_greedy(run.q, epsilon)"
            )
        return self._ask(("probabilities",), brief=self.task.n_states <= FEW_STATES)["probabilities"]

    def _ask(self, hooks: tuple[str, ...], *, brief: bool = False) -> dict[str, NDArray[np.float64]]:
        # Compiled code may round otherwise than NumPy, so what is scored comes from the code that learns.
        interpret = brief or self.debug or bool(self.obstacle)
        found = reading.answers_of(self.agents, hooks, interpret=interpret, checked=self.from_file)
        if (pi := found.get("probabilities")) is not None:
            # `sample` takes the actions in order until their chances reach 1, so other numbers would mislead.
            wrong = (np.abs(pi.sum(axis=-1) - 1) > 1e-5) | (pi < 0).any(axis=-1)
            if wrong.any():
                run, s = np.argwhere(wrong)[0]
                name = type(self.agent).__name__
                raise ValueError(f"{name}.probabilities must sum to 1, but in state {s} gives {pi[run, s]}")
        return found

    def _learned_numbers(self, estimates: Estimates | None) -> dict[str, NDArray[np.float64]]:
        """The numbers that must stay finite. With no hook to go by, they are the rule's own floats."""
        if estimates is None:
            tables, variables = self.agents.fills, self.agents.members.variables
            starts = {
                name: tables.get(name, variables.get(name)) for name in reading.own_state(type(self.agent))
            }
            return {
                k: self.agents[k]
                for k, start in starts.items()
                if start is not None and np.isfinite(start).all()
            }
        tables = estimates.tables
        if estimates.predicts:
            del tables["probabilities"]
        if estimates.q is not None and self.mask is not None and self.agent._is_users:
            tables["q"] = np.where(legal_actions(self.mask, self.mask.shape), estimates.q, 0.0)
        return tables

    def diverged(self, estimates: Estimates | None) -> NDArray[np.bool_]:
        """Which runs have diverged, given their estimates if they have any."""
        found, limit = np.zeros(len(self.seeds), bool), DIVERGED if estimates else np.inf
        for numbers in self._learned_numbers(estimates).values():
            if numbers.size and not (numbers.min() > -limit and numbers.max() < limit):
                found |= ~(np.abs(numbers.reshape(len(found), -1)) < limit).all(axis=1)
        return found

    def refuse_divergence(self) -> Estimates | None:
        """Raise if the first run has diverged. Returns the estimates that it looked at, if there are any."""
        self._checked_at, estimates = self.steps, self.estimates() if self.has_estimates else None
        if not self.diverged(estimates)[0]:
            return estimates
        name, numbers = next(
            (name, np.atleast_1d(table[0]))
            for name, table in self._learned_numbers(estimates).items()
            if not (np.abs(table[0]) < DIVERGED).all()
        )
        s = np.argwhere(~(np.abs(numbers) < DIVERGED))[0, 0]
        label = self.task.model.name_of(int(s)) if estimates and self.task.model else f"state {s}"
        where = f"{label} has the values" if estimates and name != "probabilities" else f"its {name} holds"
        raise DivergenceError(
            f"{type(self.agent).__name__} diverged within {self.steps:,} steps: {where} {numbers[s]}. "
            "Try a smaller alpha; in a rule of your own, check the target"
        )

    def glance_for_divergence(self) -> None:
        """`refuse_divergence`, but only so often that it costs little."""
        if self.steps - self._checked_at >= self._check_every:
            self.refuse_divergence()

    # ---- One run's state, by name ----

    def dump(self, run: int = 0) -> State:
        agent, progress = self.agents.dump(run), self.progress.dump(run)
        for name in ("returns", "lengths", "cut_off"):
            progress[name] = progress[name][: agent["episodes"]]
        state = {f"agent.{name}": agent[name] for name in agent if name not in NOT_KEPT}
        return state | {f"progress.{name}": progress[name] for name in KEPT_PROGRESS}

    def restore(self, state: State) -> None:
        for prefix, store in (("agent.", self.agents), ("progress.", self.progress)):
            store.restore({key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)})
        self.make_room()  # an episode may be under way, and its return needs a row
