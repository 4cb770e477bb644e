"""Trying one reset or one action of a live env in every way that it can come out."""

import os
import random
import sys
from collections.abc import Callable, Hashable, Iterator
from types import FrameType
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import PassiveEnvChecker, RecordEpisodeStatistics

from gridrl_envs.envs import ModelEnv
from gridrl_envs.envs.tabulated_env import Reader
from gridrl_envs.inspection.wrappers import (
    HARMLESS,
    NoModelError,
    only_records,
    time_limit_of,
    wrappers_of,
)
from gridrl_envs.tabulation.draws import Branches, Noise, is_library, line_of
from gridrl_envs.tabulation.fingerprints import Fingerprinter
from gridrl_envs.tabulation.snapshots import CACHES, Snapshot, generator_state
from gridrl_envs.tabulation.variables import variables_of

LARGE = 300  # an attribute of this Snapshot size is taken to be constant, until it is seen to change
CHECKED = 2000  # such attributes are compared only so often that a call costs this much on average
MOST_BRANCHES = 20_000  # of one call, and ten more for each distinct outcome

# These attributes are not part of the state: a wrapper's inner env, and our own counters and caches.
_NO_STATE = {"env", "_clock", "_action", "_saved_kwargs", *CACHES}
_OUTSIDE = "draws from a generator that cannot be followed. Use self.np_random, seeded only by reset(seed=)"


class Outcome(NamedTuple):
    state: Hashable
    reward: float = 0.0
    terminated: bool = False
    noise: float = 0.0


class Result(NamedTuple):
    """What one reset or step gave."""

    outcome: Outcome
    truncated: bool
    mask: tuple[bool, ...] | None


class ChangedError(Exception):
    """An attribute that was taken to be constant has changed, so the search must begin again."""


class Trials:
    """A live env, made ready for trials. The caller puts it back as it was afterwards.

    `changing` holds the ids of large attributes that are known to change, and `suspects` the generators
    outside the env that must not be drawn from.
    """

    def __init__(self, env: gym.Env, reader: Reader, masks: bool, changing: set[int], suspects: list) -> None:
        self.env, self.reader, self.masks, self.suspects = env, reader, masks, suspects
        self.branches = Branches()
        self.calls = 0
        self.time_limit = time_limit_of(env)
        self._longest = 0  # the most steps after which an episode has gone on
        layers = [*wrappers_of(env), env.unwrapped]
        self.variables = variables_of(layers)
        self._prepare(layers)
        self._stateful = [layer for layer in layers if not (type(layer) in HARMLESS or only_records(layer))]
        is_ours = isinstance(env.unwrapped, ModelEnv)
        self._has_mask_method = not is_ours and env.has_wrapper_attr("action_masks")

        own = {id(layer) for layer in layers}
        caches = {id(vars(env.unwrapped).get(name)) for name in CACHES} if is_ours else set()
        values = [value for layer in layers for value in vars(layer).values() if id(value) not in caches]
        held = {id(value): value for value in (*values, *(variable.get() for variable in self.variables))}
        snapshots = {key: Snapshot(value, own) for key, value in held.items() if key not in changing}
        self._constant = {key: each for key, each in snapshots.items() if each.size > LARGE}
        # The number is odd, so that a switch that goes on and off by turns is seen too.
        self._check_every = sum(each.size for each in self._constant.values()) // CHECKED | 1
        spaces = {key for key, value in held.items() if isinstance(value, gym.Space)}
        self._fingerprinter = Fingerprinter({*self._constant, *own, *spaces})
        self.fresh = self.snapshot().drawing_from(self.branches)

    def _prepare(self, layers: list[gym.Env]) -> None:
        """Keep the env from rendering and recording, and make ours take random numbers from `np_random`."""
        for layer in layers:
            writes = only_records(layer) and type(layer) is not RecordEpisodeStatistics
            if isinstance(layer, gym.Wrapper) and (writes or type(layer) is PassiveEnvChecker):
                vars(layer).update(step=layer.env.step, reset=layer.env.reset)
        inner = layers[-1]
        vars(inner).setdefault("_np_random", None)
        if inner.render_mode == "human":
            inner.render_mode = None
        if isinstance(inner, ModelEnv):

            def normal() -> object:
                generator = inner.np_random
                return Noise(generator) if isinstance(generator, Branches) else generator.standard_normal()

            vars(inner).update(
                _uniforms=[], _stream=0, _draw=lambda: inner.np_random.random(), _normal=normal
            )

    def snapshot(self) -> Snapshot:
        return Snapshot((self.env, *self.variables), self._constant)

    def fingerprints(self) -> dict[str, int]:
        """What the env's attributes hold now, by their names."""
        attributes = (
            (f"{type(layer).__name__}.{name}", value)
            for layer in self._stateful
            for name, value in vars(layer).items()
            if name not in _NO_STATE
        )
        shared = ((variable.name, variable.get()) for variable in self.variables)
        return self._fingerprinter.of((*attributes, *shared))

    def changed(self) -> set[int]:
        """The ids of the attributes that were wrongly taken to be constant."""
        return {key for key, snapshot in self._constant.items() if not snapshot.is_current()}

    def call(self, action: int | None, seed: int | None = None) -> Result:
        """One step of the env as it stands, or with no action one reset."""
        self.calls += 1
        if self.calls % self._check_every == 0 and self.changed():
            raise ChangedError
        if action is None:
            observation, info = self.env.reset() if seed is None else self.env.reset(seed=seed)
            outcome, truncated = Outcome(self.reader.state(self.env, observation)), False
        else:
            observation, reward, terminated, truncated, info = self.env.step(self.reader.action(action))
            mean, noise = (reward.shift, abs(reward.scale)) if isinstance(reward, Noise) else (reward, 0.0)
            outcome = Outcome(self.reader.state(self.env, observation), float(mean), bool(terminated), noise)
        mask = None if outcome.terminated or not self.masks else self._mask(info)
        return Result(outcome, bool(truncated), mask)

    def _mask(self, info: dict) -> tuple[bool, ...] | None:
        mask = info.get("action_mask") if info else None
        if mask is None and self._has_mask_method:
            mask = self.env.get_wrapper_attr("action_masks")()
        if mask is not None and np.shape(mask) != (self.reader.actions.n,):
            raise ValueError(f"the action mask {mask!r:.60} does not have one entry for each action")
        return None if mask is None else tuple(np.asarray(mask, np.bool_).tolist())

    def each(
        self, snapshot: Snapshot, action: int | None, thorough: bool = False
    ) -> Iterator[tuple[float, Result]]:
        """Every branch of a call from this snapshot. Between branches, the env is as the last left it.

        A `thorough` trial is slower, and also notices a generator that is made on the spot.
        """
        watched = [*snapshot.generators, *self.suspects]

        def call() -> Result:
            snapshot.restore()
            before = [generator_state(generator) for generator in watched]
            result = self._profiled(action) if thorough and sys.getprofile() is None else self.call(action)
            if before != [generator_state(generator) for generator in watched]:
                self._name_the_draw(snapshot, action, watched)
            return result

        distinct = set()
        first = self.branches.round
        for chance, result in self.branches.each(call):
            distinct.add(result.outcome)
            self.branches.must_stop = self.branches.round - first > MOST_BRANCHES + 10 * len(distinct)
            yield chance, result

    def _profiled(self, action: int | None) -> Result:
        def notice(frame: FrameType, event: str, function: object) -> None:
            seeds = function is os.urandom or frame.f_code is random.Random.seed.__code__
            if seeds and frame.f_globals["__name__"] != "uuid":
                self.branches.refusal = self.branches.refusal or f"{line_of(frame)} {_OUTSIDE}"

        sys.setprofile(notice)
        try:
            return self.call(action)
        finally:
            sys.setprofile(None)

    def _name_the_draw(self, snapshot: Snapshot, action: int | None, watched: list) -> None:
        """Repeat a call line by line, and refuse at the line after which a generator has moved."""
        snapshot.restore()
        self.branches.rewind()
        before, last = [generator_state(generator) for generator in watched], ""

        def trace(frame: FrameType, event: str, argument: object) -> Callable | None:
            nonlocal last
            if is_library(frame):
                return None
            if before != [generator_state(generator) for generator in watched]:
                self.branches.refusal = f"{last} {_OUTSIDE}"
                raise NoModelError(self.branches.refusal)
            last = line_of(frame.f_back if event == "return" and frame.f_back else frame)
            return trace

        tracer = sys.gettrace()
        sys.settrace(trace)
        try:
            self.call(action)  # if nothing moves this time, it was another thread that drew
        finally:
            sys.settrace(tracer)

    def note_length(self, steps: int, result: Result) -> None:
        """Learn the env's own time limit, and refuse an env that truncates for any other reason."""
        if result.outcome.terminated:
            return
        if result.truncated:
            self.time_limit = min(steps, self.time_limit or steps)
        else:
            self._longest = max(steps, self._longest)
        if self.time_limit and self._longest >= self.time_limit:
            raise NoModelError(
                f"the env truncates some episodes at step {self.time_limit} and lets others go on, as in "
                f"state {self.reader.label(result.outcome.state)!r:.60}. Only a time limit can be kept"
            )
