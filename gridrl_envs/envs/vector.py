"""Many copies of one env, stepped together."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from gridrl_envs import checks, sampling
from gridrl_envs.envs.model_env import OPTIONS, Info, ModelEnv, levels_of_layers
from gridrl_envs.envs.observations import SHOW_THE_MAP
from gridrl_envs.envs.seeding import OwnStreams, begins_run, env_stream
from gridrl_envs.envs.specs import PlainSpec
from gridrl_envs.envs.vector_kernel import BAD_ACTION, DUE, ENV, PLAYING, compiled_step, pack
from gridrl_envs.models import MAX_STEP
from gridrl_envs.worlds import rules

MAX_ENVS = 2**22
MAX_BATCH = 2**28  # numbers in one batch of observations

Flags = NDArray[np.bool_]
_INT64, _BOOL = np.dtype(np.int64), np.dtype(np.bool_)


class ModelVectorEnv(PlainSpec, OwnStreams, gym.vector.VectorEnv):
    """What `gym.make_vec` gives: for the same seed, the same results as SyncVectorEnv over `env`.

    `autoreset_mode` is "NextStep", "SameStep" or "Disabled". The time limit is its own; None or -1 is
    no limit. In human mode, the window shows the first copy.
    """

    def __init__(
        self,
        env: ModelEnv,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = "NextStep",
    ) -> None:
        self.closed = True  # until __init__ succeeds, so that Gymnasium never closes a half-made env
        self.model, self.world, self.gamma = env.model, env.world, env.gamma
        self.num_envs = checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        if self.num_envs * math.prod(env.observation_space.shape or ()) > MAX_BATCH:
            raise ValueError(
                f"{self.num_envs:,} {env.observation} observations of shape {env.observation_space.shape} "
                f"are more than {MAX_BATCH:,} numbers: use fewer envs, or observation 'index' or 'xy'"
            )
        time_limit = -1
        if max_episode_steps not in (None, -1):
            time_limit = checks.integer("max_episode_steps", max_episode_steps, 1, MAX_STEP)
        mode = autoreset_mode.value if isinstance(autoreset_mode, AutoresetMode) else autoreset_mode
        modes = [known.value for known in AutoresetMode]
        self.autoreset_mode = AutoresetMode(checks.choice("autoreset_mode", mode, modes))
        self.metadata = env.metadata | {"autoreset_mode": self.autoreset_mode}
        self.render_mode = env.render_mode
        self.single_observation_space, self.single_action_space = env.observation_space, env.action_space
        self.observation_space = batch_space(env.observation_space, self.num_envs)
        self.action_space = batch_space(env.action_space, self.num_envs)

        phases = self.model.phases
        self._env = env
        self._observers = [env.observer(phase) for phase in range(len(phases))]
        self._masks = None if self.model.mask is None else np.array([p.mask for p in phases], np.int8)
        levels = np.array(levels_of_layers(self.world), np.int64)
        self._levels = levels.repeat(self.model.n_states // len(levels)) if len(levels) else None
        self._envs = np.zeros(self.num_envs, ENV)
        self._reseed()
        self._seeded: dict[int, tuple[int, int]] = {}  # for a copy: its last reset's seed, and its clock then
        self._envs["status"] = DUE
        self._n_ways = 0 if self.model.changes else self.model.n_ways
        self._fixed = (*pack(self.model), self._envs, self.model.n_actions, self._n_ways, time_limit)
        self._shape = (self.num_envs,)
        self._everyone = np.ones(self._shape, _BOOL)
        self._blocked = True  # some copy must be reset before the next step
        bare = self._masks is None and self._levels is None
        self._plain = bare and env.observation == "index" and self.render_mode != "human"
        self._resets_next_step = self.autoreset_mode is AutoresetMode.NEXT_STEP
        self.closed = False

    def step(self, actions: Any) -> tuple[np.ndarray, NDArray[np.float64], Flags, Flags, Info]:
        if self._blocked:
            raise gym.error.ResetNeeded(
                f"envs {np.flatnonzero(self._envs['status'])} must be reset before a step: call reset(), "
                "or reset(options={'reset_mask': mask})"
            )
        shape = self._shape
        ready = type(actions) is np.ndarray and actions.dtype is _INT64 and actions.shape == shape
        if not (ready and actions.flags.carray):
            actions = self._as_actions(actions)
        states, rewards = np.empty(shape, _INT64), np.zeros(shape)
        terminated, truncated = np.zeros(shape, _BOOL), np.zeros(shape, _BOOL)
        step_all = compiled_step(self._n_ways)
        ended = step_all(*self._fixed, True, actions, states, rewards, terminated, truncated)
        if ended == BAD_ACTION:
            bad = np.argmax((actions < 0) | (actions >= self.model.n_actions))
            raise ValueError(
                f"action must be from 0 to {self.model.n_actions - 1}, but env {bad} was given {actions[bad]}"
            )

        final = {}
        if ended and not self._resets_next_step:
            if self.autoreset_mode is AutoresetMode.DISABLED:
                self._blocked = True
            else:
                final = self._final(states, terminated | truncated)
                states = self._restart(final["_final_obs"])
        if self._plain:
            return states, rewards, terminated, truncated, final
        observations, info = self._report(states, None)
        return observations, rewards, terminated, truncated, final | info if final else info

    def reset(self, *, seed: object = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """`seed` is a list, or a number `n` for `n, n + 1, ...`. Options: start, level, reset_mask."""
        given = rules.table("options", {} if options is None else options, [*OPTIONS, "reset_mask"])
        chosen = np.ones(self._shape, _BOOL)
        if "reset_mask" in given:
            chosen = np.array(given["reset_mask"])
            if chosen.dtype != _BOOL or chosen.shape != self._shape:
                raise ValueError(f"reset_mask must be {self.num_envs} bools, not {given['reset_mask']!r:.60}")
        seeds = {i: own for i, own in enumerate(self._seeds(seed)) if own is not None and chosen[i]}
        envs, seeded = self._envs, list(seeds)
        begun = [i for i in seeded if begins_run(self.model, seeds[i], self._episode_seed(i))]
        starts = None
        if given.get("start") is not None or given.get("level") is not None:
            phases = envs["phase"].copy()
            phases[begun] = 0
            for phase in np.unique(phases[chosen]).tolist():
                starts = self._env.chosen_starts(given, phase)

        if seeds:
            super().reset(seed=seeds[seeded[0]])
            envs["stream"][seeded] = np.array([env_stream(own) for own in seeds.values()], np.uint64)
            envs["clock"][begun] = envs["phase"][begun] = 0
        if self.model.changes:
            self._seeded = {i: last for i, last in self._seeded.items() if not chosen[i]}
            self._seeded |= {i: (own, int(envs["clock"][i])) for i, own in seeds.items()}
        if starts is None:
            states = self._restart(chosen)
        else:
            choices, cumulative = starts
            if len(choices) > 1:
                envs["stream"][chosen] = sampling.advance(envs["stream"][chosen])
            draws = sampling.uniform(envs["stream"][chosen])
            start = choices[np.searchsorted(cumulative[:-1], draws, "right")]
            for name, value in {"state": start, "elapsed": 0, "action": -1, "status": PLAYING}.items():
                envs[name][chosen] = value
            states = envs["state"].astype(np.int64)
        self._blocked = self.autoreset_mode is AutoresetMode.DISABLED and bool(envs["status"].any())
        return self._report(states, chosen)

    def render(self) -> tuple | None:
        if self.render_mode is None:
            self._env.render()  # it warns
            return None
        shown = self._envs[:1] if self.render_mode == "human" else self._envs
        drawn = shown[["state", "action", "phase"]].tolist()
        frames = [self._env.picture(state, None if a < 0 else a, phase) for state, a, phase in drawn]
        return (*frames, *[None] * (self.num_envs - len(frames)))

    def close_extras(self, **kwargs: object) -> None:
        self._env.close()

    def action_masks(self) -> Flags:
        """(envs, actions): True for each action that is legal now."""
        if self._masks is None:
            return np.ones((self.num_envs, self.model.n_actions), np.bool_)
        return self._masks[self._envs["phase"], self._envs["state"]].astype(np.bool_)

    def _reseed(self) -> None:
        self._envs["stream"] = self.np_random.integers(2**64, size=self.num_envs, dtype=np.uint64)

    def _episode_seed(self, i: int) -> int | None:
        """The seed that a copy's last reset was given. One that reset itself since then has none."""
        if i not in self._seeded:
            return None
        seed, clock = self._seeded[i]
        return seed if self._envs["clock"][i] - self._envs["elapsed"][i] == clock else None

    def _as_actions(self, given: object) -> NDArray[np.int64]:
        actions = np.asarray(given)
        if actions.dtype.kind not in "iu" or actions.shape != self._shape:
            raise ValueError(f"actions must be {self.num_envs} whole numbers in one row, not {given!r:.60}")
        return actions.astype(np.int64)

    def _seeds(self, seed: object) -> list[int | None]:
        if seed is None:
            return []
        if not rules.is_list(seed):
            first = checks.integer("seed", seed, 0)
            return list(range(first, first + self.num_envs))
        if len(seed) != self.num_envs:
            raise ValueError(
                f"seed must be one number, or one for each of {self.num_envs} envs, not {len(seed)}"
            )
        return [None if own is None else checks.integer("seed", own, 0) for own in seed]

    def _restart(self, chosen: Flags) -> NDArray[np.int64]:
        self._envs["status"][chosen] = DUE
        states, unused = np.zeros(self._shape, _INT64), np.empty(self._shape, _BOOL)
        step_all = compiled_step(self._n_ways)
        step_all(*self._fixed, False, states.copy(), states, np.empty(self._shape), unused, unused)
        return states

    def _final(self, states: NDArray[np.int64], ended: Flags) -> Info:
        """The info about episodes that this step both ends and resets."""
        last, seen = np.empty(self._shape, object), self._observe(states[ended], ended)
        last[ended] = seen if seen.ndim == 1 else np.fromiter(seen, object)
        return {
            "final_obs": last,
            "_final_obs": ended,
            "final_info": self._info(states, ended),
            "_final_info": ended.copy(),
        }

    def _report(self, states: NDArray[np.int64], reported: Flags | None) -> tuple[np.ndarray, Info]:
        if self.render_mode == "human":
            self.render()
        return self._observe(states, slice(None)), self._info(states, reported)

    def _observe(self, states: NDArray[np.int64], whose: Flags | slice) -> np.ndarray:
        observations = self._observers[0].observe(states)
        if len(self._observers) > 1 and self._env.observation in SHOW_THE_MAP:
            phases = self._envs["phase"][whose]
            for phase in np.unique(phases[phases > 0]):
                observations[phases == phase] = self._observers[phase].observe(states[phases == phase])
        return observations

    def _info(self, states: NDArray[np.int64], reported: Flags | None) -> Info:
        """The info of the copies that are `reported`, or of all."""
        if self._levels is not None:
            name, values = "level", self._levels[states]
        elif self._masks is not None:
            name, values = "action_mask", self.action_masks().view(np.int8)
        else:
            return {}
        if reported is not None:
            values[~reported] = 0
        return {name: values, "_" + name: (self._everyone if reported is None else reported).copy()}
