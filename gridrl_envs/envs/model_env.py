"""The Gymnasium env that samples a Model."""

import operator
from bisect import bisect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks, sampling
from gridrl_envs.envs.observations import OBSERVATIONS, Observer, observer
from gridrl_envs.envs.seeding import OwnStreams, begins_run, env_stream
from gridrl_envs.models import MAX_STEP, Model, Table
from gridrl_envs.worlds import World, rules

Observation = int | np.ndarray
Frame = str | NDArray[np.uint8] | None
Info = dict[str, Any]
Outcome = tuple[int, float, bool, float]  # next state, reward, terminated, noise

OPTIONS = ("start", "level", "minari_autoseed")  # Minari's collector passes its own option on to the env

_MAX_LISTED = 50_000  # outcomes; a larger model is sampled from its arrays, not copied into lists
_BLOCK = np.arange(512, 0, -1, dtype=np.uint64) * sampling.STRIDE  # offsets of the next draws, reversed


class EnvState(NamedTuple):
    """All that decides what an env does next."""

    state: int
    stream: int  # of random numbers; see sampling.py
    clock: int  # steps since the run began, which select the phase


def levels_of_layers(world: World | None) -> list[int]:
    """The level of each layer of a world that has levels."""
    return np.repeat(world.levels, np.diff(world.first_layers)).tolist() if world and world.levels else []


class ModelEnv(OwnStreams, gym.Env):
    """Any finite MDP as an env. `observation` is "index" or "onehot".

    `reset(options={"start": state})` starts in any of `start_choices`. As in Taxi, masks are not
    enforced: an illegal action does what the model says.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012
    _world: World | None = None
    _view: int | None = None

    def __init__(self, model: Model, observation: str = "index", render_mode: str | None = None) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model (see Model.from_table), not {model!r:.60}")
        self._model = model
        self._levels = levels_of_layers(self._world)
        self._layer_size = model.n_states // max(len(self._levels), 1)
        self._observation = checks.choice("observation", observation, OBSERVATIONS)
        self.render_mode = render_mode
        self.s: int = int(model.start_states[0])
        self._action: int | None = None
        self._stream: int | None = None  # as it will be once _uniforms are used up; None until seeded
        self._uniforms: list[float] = []
        self._clock = 0
        self._episode_seed: int | None = None  # given to the last reset
        self._enter_phase(0)
        self.observation_space = self.observer(0).space
        self.action_space = gym.spaces.Discrete(model.n_actions)

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Info]:
        # This is written for speed: rare cases are handled by an exception, or skipped by the flag _plain.
        if self._rows is None:
            outcome = self._sample(action)
        else:
            try:
                outcome = self._rows[self.s][action]
                if action < 0:
                    raise IndexError
            except LookupError, TypeError:
                s = self._checked_state(action)
                self._rows[s] = self._listed(s)
                outcome = self._rows[s][action]
            if type(outcome) is list:
                u = self._uniforms.pop() if self._uniforms else self._draw()
                outcome = outcome[1][bisect(outcome[0], u)]
        state, reward, terminated, noise = outcome
        self.s = state
        self._action = action
        self._clock += 1
        if self._plain:
            return state if self._observe is None else self._observe(state), reward, terminated, False, {}
        if noise:
            reward += noise * self._normal()
        if self._clock == self._next_change:
            self._enter_phase(self._phase + 1)
        observation, info = self._report()
        return observation, reward, terminated, False, info

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        clock = self._clock
        if seed is not None:
            seed = checks.integer("seed", seed, 0)
            clock = 0 if begins_run(self._model, seed, self._episode_seed) else clock
        chosen = None
        if options is not None:
            chosen = self.chosen_starts(rules.table("options", options, OPTIONS), self._model.phase_at(clock))
        if seed is not None:
            super().reset(seed=seed)
            self.set_state(EnvState(0, env_stream(seed), clock))
        self._episode_seed = seed
        states, cumulative = chosen or (self._now.start_states, self._now.start_cumulative)
        start = bisect(cumulative.data, self._draw(), 0, len(states) - 1) if len(states) > 1 else 0
        self.s, self._action = states.item(start), None
        return self._report()

    def render(self) -> Frame:
        if self.render_mode is None:
            gym.logger.warn("render() has nothing to give: make the env with a render_mode")
            return None
        return self.picture(self.s, self._action, self._phase)

    def picture(self, state: int, action: int | None, phase: int) -> Frame:
        """What `render` gives when the agent has come to a state by an action (None after a reset)."""
        after = "" if action is None else f", after action {self._model.actions[action]}"
        return f"{self._model.name_of(state)}{after}\n"

    def get_state(self) -> EnvState:
        """Where the env is. `set_state` comes back to it, random numbers and all."""
        if self._stream is None:
            self._stream = env_stream(int(self.np_random.integers(2**63)))
        stream = (self._stream - len(self._uniforms) * sampling.STRIDE) & sampling.WORD
        return EnvState(int(self.s), stream, self._clock)

    def set_state(self, saved: EnvState) -> None:
        """Go on from what `get_state` gave."""
        state, stream, clock = saved
        self.s, self._stream, self._clock = (
            checks.integer("state", state, 0, self._model.n_states - 1),
            checks.integer("stream", stream, 0, sampling.WORD),
            checks.integer("clock", clock, 0, MAX_STEP),
        )
        self._uniforms, self._action, self._episode_seed = [], None, None
        if (phase := self._model.phase_at(self._clock)) != self._phase:
            self._enter_phase(phase)

    @contextmanager
    def held(self, clock: int | None = None) -> Iterator[None]:
        """Inside `with env.held(clock):` the map stays as it is after that many steps, or as it is now.

        No step or reset changes it. Afterwards the env is as it was before, random numbers and all.
        """
        phase = self._phase if clock is None else self._model.phase_at(checks.integer("clock", clock, 0))
        names = "_model _world s _action _stream _uniforms _clock _episode_seed _np_random _np_random_seed"
        before, kept = self._phase, {name: getattr(self, name) for name in names.split()}
        self._uniforms, self._np_random = self._uniforms.copy(), deepcopy(self._np_random)
        self._model, self._world = self._model.phase(phase), self._world and self._world.phase(phase)
        self._enter_phase(0)
        try:
            yield
        finally:
            for name, value in kept.items():
                setattr(self, name, value)
            self._enter_phase(before)

    def chosen_starts(
        self, options: Mapping[str, object], phase: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The start states that a reset's options allow, and their cumulative chances, or None for any."""
        start, level, world = options.get("start"), options.get("level"), self._world
        model, states = self._model.phases[phase], slice(0, self._model.n_states)
        if level is not None:
            if world is None:
                raise ValueError("this env has no levels to choose from")
            states = world.states_of(level)
        if start is None:
            if level is None:
                return None
            own = np.flatnonzero(model.start[states]) + states.start
            return own, np.cumsum(model.start[own]) / model.start[own].sum()
        state = start
        if world is not None and rules.is_list(start):
            if level is None and len(world.levels) > 1:
                raise ValueError(f"start {start!r:.60} is a cell of every level: give a level as well")
            x, y = rules.position("start", start, world.width, world.height)
            state = states.start + y * world.width + x
        elif isinstance(start, str | tuple):  # a number is always the state's number, and never its label
            state = model.index(start)
        state = checks.integer("start", state, states.start, states.stop - 1)
        if not model.occupiable[state]:
            what = "a terminal state"
            if world is not None:
                layer = world.phase(phase).layer(world.layer_of(state))
                tile = layer.world.tiles[layer.cells.flat[state - layer.states.start]]
                what = f"the tile {tile.symbol}" if tile.kind == "custom" else f"a {tile.kind} cell"
            raise ValueError(f"start {start} is {what}, where no episode can start")
        return np.array([state]), np.ones(1)

    def action_masks(self) -> NDArray[np.bool_]:
        """(actions,): True for each action that is legal now."""
        mask = self._now.mask
        return np.ones(self._model.n_actions, np.bool_) if mask is None else mask[self.s].copy()

    def observer(self, phase: int) -> Observer:
        """How states are observed in a phase."""
        world = self._world and self._world.phase(phase)
        return observer(self._observation, self._model.n_states, world, self._view)

    @property
    def model(self) -> Model:
        """The MDP, with all its phases."""
        return self._model

    @property
    def world(self) -> World | None:
        """The grid, if there is one."""
        return self._world

    @property
    def observation(self) -> str:
        """The form of the observations."""
        return self._observation

    @property
    def gamma(self) -> float:
        """The discount that agents and solvers use unless given one."""
        return self._model.gamma

    @property
    def P(self) -> Table:
        """`P[s][a]` lists (probability, next state, reward, terminated) for the phase in force."""
        return self._now.P

    @property
    def initial_state_distrib(self) -> NDArray[np.float64]:
        """(states,): the probability of starting in each."""
        return self._now.start

    @property
    def start_choices(self) -> NDArray[np.int32]:
        """The states where an exploring start may put the agent."""
        return self._now.start_choices

    @property
    def render_mode(self) -> str | None:
        return self._render_mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        modes = self.metadata["render_modes"]
        self._render_mode = None if mode is None else checks.choice("render_mode", mode, modes)
        model = self._model
        bare = model.mask is None and model.noise is None and not model.changes and not self._levels
        self._plain = bare and mode != "human"

    def _enter_phase(self, phase: int) -> None:
        changes = self._model.changes
        self._phase, self._now = phase, self._model.phases[phase]
        self._next_change = changes[phase][0] if phase < len(changes) else -1
        self._observe = None if self._observation == "index" else self.observer(phase).one
        self._rows: dict[int, list[Any]] | None = {} if len(self._now.prob) <= _MAX_LISTED else None
        self._columns: tuple[Any, ...] = ()

    def _report(self) -> tuple[Observation, Info]:
        if self._render_mode == "human":
            self.render()
        seen = self.s if self._observe is None else self._observe(self.s)
        if self._levels:
            return seen, {"level": self._levels[self.s // self._layer_size]}
        mask = self._now.mask
        return seen, {} if mask is None else {"action_mask": mask[self.s].astype(np.int8)}

    def _reseed(self) -> None:
        self._stream, self._uniforms = None, []

    def _draw(self) -> float:
        if not self._uniforms:
            streams = _BLOCK + self.get_state().stream
            self._stream, self._uniforms = int(streams[0]), sampling.uniform(streams).tolist()
        return self._uniforms.pop()

    def _normal(self) -> float:
        return sampling.normal(self._draw(), self._draw())

    def _checked_state(self, action: int) -> int:
        """The current state, once both it and the action are seen to be in range."""
        actions = self._now.n_actions
        try:
            known = 0 <= operator.index(action) < actions
        except TypeError:
            known = False
        if not known:
            raise ValueError(f"action must be a whole number from 0 to {actions - 1}, not {action!r:.60}")
        if type(self.s) is int and 0 <= self.s < self._now.n_states:
            return self.s
        return checks.integer("the env's state s", self.s, 0, self._now.n_states - 1)

    def _read_columns(self) -> tuple[Any, ...]:
        """The model's arrays as memoryviews, which are quicker to index."""
        model = self._now
        noise = np.broadcast_to(0.0, len(model.prob)) if model.noise is None else model.noise
        arrays = model.offsets, model.cumulative, model.next_state, model.reward, model.terminated, noise
        self._columns = tuple(array.data for array in arrays)
        return self._columns

    def _sample(self, action: int) -> Outcome:
        """Draw the action's outcome straight from the model's arrays."""
        s, model = self.s, self._now
        if not (type(s) is type(action) is int and 0 <= s < model.n_states and 0 <= action < model.n_actions):
            s, action = self._checked_state(action), int(action)
        pair = s * model.n_actions + action
        offsets, cumulative, next_state, reward, terminated, noise = self._columns or self._read_columns()
        i, last = offsets[pair], offsets[pair + 1] - 1
        if i < last:
            i = bisect(cumulative, self._uniforms.pop() if self._uniforms else self._draw(), i, last)
        return next_state[i], reward[i], terminated[i], noise[i]

    def _listed(self, state: int) -> list[Outcome | list]:
        """A state's outcomes as Python objects, which are quicker to read than the arrays.

        Each action has either one Outcome, or the list [cumulative chances without the last, outcomes].
        """
        offsets, cumulative, *columns = self._columns or self._read_columns()
        bounds = offsets[state * self._now.n_actions : (state + 1) * self._now.n_actions + 1]
        first = bounds[0]
        row: list = list(zip(*(column[first : bounds[-1]] for column in columns), strict=True))
        return [
            row[i - first] if j == i + 1 else [cumulative[i : j - 1].tolist(), row[i - first : j - first]]
            for i, j in pairwise(bounds)
        ]

    def __getstate__(self) -> dict[str, object]:
        remade = ("_now", "_observe", "_rows", "_columns")  # by _enter_phase
        kept = {name: value for name, value in vars(self).items() if name not in remade}
        return kept | {"_uniforms": self._uniforms.copy()}

    def __setstate__(self, state: dict[str, object]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self._model = self._model or self._world.model  # type: ignore[union-attr]
        self._enter_phase(self._phase)
