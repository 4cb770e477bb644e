"""The three sources of steps: a Model, an env's `reset` and `step`, and recorded rows.

Each driver works in chunks of a few hundredths of a second, and can be left after any and taken up again.
"""

import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.compiler import Store, view_of
from gridrl_agents.core.budget import NEVER, Budget
from gridrl_agents.core.task import checked_reset, wrong_answer
from gridrl_agents.training.engine import compiled_loop, loop, opening
from gridrl_agents.training.engine.engine import Engine
from gridrl_agents.training.engine.loop import BETWEEN_EPISODES, PAUSE, RESET
from gridrl_envs import EnvState, Model, ModelEnv, sampling

CHUNK_SECONDS = 0.02
MOST_STEPS_A_CHUNK = 1 << 21
MOST_OPERATIONS_A_CHUNK = 1 << 23  # since steps can turn slow all at once, as at the n-th of an episode
MOST_EPISODES_RESERVED = 1 << 22


class Driver:
    """Takes runs to a total of steps or episodes."""

    work = 1  # steps in the next chunk

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._aimed: tuple[int | None, bool] | None = None

    def chunks(self, totals: Budget, *, patient: bool = False) -> Iterator[None]:
        """Train until either total is reached, yielding after each chunk.

        Unless `patient`, a run stops as `endless` if an episode lasts far longer than any sensible one.
        """
        (episodes, steps), progress = totals, self.engine.progress
        self._aim(episodes, patient)
        rows = progress["n_rows"].item(0)
        if steps is None and episodes is not None and rows < episodes + 3 <= MOST_EPISODES_RESERVED:
            progress.grow(max(episodes + 3, 2 * rows))
        self._limit_work()
        return self._chunks(NEVER if steps is None else steps)

    def step(self, *, patient: bool) -> None:
        """Take one step of a single run."""
        self._aim(None, patient)
        for _ in self._chunks(self.engine.steps + 1):
            pass

    def _aim(self, episodes: int | None, patient: bool) -> None:
        """Tell the loop at which episode to stop, and how long one may last."""
        if self._aimed == (episodes, patient):
            return
        self._aimed, progress, task = (episodes, patient), self.engine.progress, self.engine.task
        longest = max(1_000_000, 1000 * task.n_states * task.n_actions)
        patience = NEVER if patient or task.time_limit else longest
        progress["patience"], progress["time_limit"] = patience, task.time_limit or patience
        progress["stop_episodes"] = NEVER if episodes is None else episodes

    def _chunks(self, steps: int) -> Iterator[None]:
        raise NotImplementedError

    def _keep_pace(self, began: float, run: int) -> None:
        """After a chunk that left work undone: make room, or else size the next chunk by this one's time."""
        speed_up = CHUNK_SECONDS / max(time.perf_counter() - began, CHUNK_SECONDS / 32)
        if not self.engine.make_room(run) or speed_up < 1:
            self.work = min(int(self.work * speed_up) + 1, MOST_STEPS_A_CHUNK)
        self._limit_work()

    def _limit_work(self) -> None:
        times = self.engine.agents["t"]
        t = times.item(0) if len(times) == 1 else int(times.max())
        self.work = max(1, min(self.work, self.engine.agent._steps_within(MOST_OPERATIONS_A_CHUNK, t)))

    def env_state(self, run: int = 0) -> EnvState | None:
        """Where the env is, if it is one that can be put back there."""
        return None

    def restore(self, state: EnvState | None) -> None:
        """Put the env back. With None, it begins a new episode."""
        self._begin_anew()

    def _begin_anew(self) -> int:
        """End any episode under way, as a time limit would. Returns a seed for what follows."""
        engine = self.engine
        if engine.progress["state"].item(0) != BETWEEN_EPISODES:
            engine.make_room()
            engine.program(loop.abandon_episode, engine.progress)()
        return int(sampling.bits(int(engine.seeds[0]) ^ sampling.bits(engine.steps)))


class CompiledDriver(Driver):
    """Any number of runs, on the task's Model. The env itself is not touched."""

    work = 64

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        assert engine.task.model is not None
        self.model = engine.task.model
        self.envs = compiled_loop.simulators(self.model, engine.seeds)
        if engine.agent.exploring_starts:
            self.envs.attach("start_choices", engine.task.start_choices().view(np.uint32))
        self._loaded: Model | None = None
        ends = [*(at for at, _ in self.model.changes), NEVER]
        self._periods = list(zip(self.model.phases, ends, strict=True))

    @property
    def is_possible(self) -> bool:
        """Whether the rule compiles."""
        self.engine.program(compiled_loop.play_runs, self.engine.progress, self.envs)
        return not (self.engine.obstacle or self.engine.debug)

    def _chunks(self, steps: int) -> Iterator[None]:
        engine, count = self.engine, len(self.engine.seeds)
        for phase, end in self._periods:
            if end != NEVER and engine.agents["steps"].min() >= end:
                continue
            self._load(phase)
            engine.progress["stop_steps"], run = min(steps, end), 0
            while run < count:
                play_runs = engine.program(compiled_loop.play_runs, engine.progress, self.envs)
                began = time.perf_counter()
                run = play_runs(run, count, self.work)
                if run < count:
                    self._keep_pace(began, run)
                yield
            if end != NEVER and engine.agents["steps"].max() < end:
                return

    def _load(self, phase: Model) -> None:
        if phase is self._loaded:
            return
        self._loaded = phase
        compiled_loop.load(self.envs, phase)
        if self.engine.mask is not None and self.model.changes:
            self.engine.use_mask(np.ones_like(self.engine.mask) if phase.mask is None else phase.mask)

    def env_state(self, run: int = 0) -> EnvState | None:
        if self.engine.task.own_model is None:
            return None
        state, steps = self.engine.progress["state"].item(run), self.engine.agents["steps"].item(run)
        return EnvState(max(state, 0), self.envs["stream"].item(run), steps)

    def restore(self, state: EnvState | None) -> None:
        stream = state.stream if state else sampling.new_stream(self._begin_anew(), sampling.FOR_ENV)
        self.envs["stream"] = stream


class SteppingDriver(Driver):
    """One run, through the env's own `reset` and `step`. This loop is the definition."""

    def __init__(self, engine: Engine, env: gym.Env) -> None:
        super().__init__(engine)
        self.env = env
        self.ours = env.unwrapped if isinstance(env.unwrapped, ModelEnv) else None
        self.start_choices = engine.task.start_choices() if engine.agent.exploring_starts else None
        self._seed: int | None = int(engine.seeds[0])  # for the first reset only
        self._left_at: EnvState | None = None
        self._must_put_back = False
        self._opening: list[tuple[int, int, float]] | None = None

    def _chunks(self, steps: int) -> Iterator[None]:
        engine, progress = self.engine, self.engine.progress
        # Once the caller has had a turn with the env, a replay could no longer follow.
        notes_opening = engine.resumable and engine.task.model is None and not engine.steps
        self._opening = [] if notes_opening else None
        while True:
            self._put_back()
            began = time.perf_counter()
            progress["stop_steps"] = min(steps, self.engine.steps + self.work)
            self._play()
            if self._opening:
                noted = [] if engine.opening is None else [engine.opening]
                engine.opening = np.concatenate([*noted, np.array(self._opening, np.float64)])[
                    : opening.MOST_STEPS
                ]
                self._opening = [] if len(engine.opening) < opening.MOST_STEPS else None
            if self.ours and self._seed is None:
                self._left_at = self.ours.get_state()
            taken, ended = self.engine.steps, self.engine.episodes
            if taken >= steps or ended >= progress["stop_episodes"].item(0) or progress["endless"].item(0):
                yield
                return
            self._keep_pace(began, 0)
            yield

    def _play(self) -> None:
        engine, task, step = self.engine, self.engine.task, self.env.step
        number = None if task.observations.is_identity else task.observations.number
        actions = None if task.actions.is_identity else task.actions
        begin, carry_on = (
            engine.program(loop.begin, engine.progress),
            engine.program(loop.carry_on, engine.progress),
        )

        a, noted = begin(engine.progress["state"].item(0)), self._opening
        while a != PAUSE:
            starting = a == RESET
            if starting:
                observation, info = self._reset()
                terminated, reward = False, 0.0
            else:
                outcome: tuple = step(actions.element(a) if actions else a)
                try:
                    observation, reward, terminated, truncated, info = outcome
                except TypeError, ValueError:
                    raise TypeError(wrong_answer("step", outcome)) from None
            s = number(observation) if number else observation
            if noted is not None:
                noted.append((a, s, reward))
            if info and "action_mask" in info and task.masks:
                was_masked = engine.mask is not None
                s = s if number else task.observations.number(int(s))  # checks it
                engine.see_mask(s, info["action_mask"], terminated=terminated)
                if not was_masked:
                    begin = engine.program(loop.begin, engine.progress)
                    carry_on = engine.program(loop.carry_on, engine.progress)
            a = begin(s) if starting else carry_on(a, reward, s, terminated, truncated)

    def _reset(self) -> tuple:
        options = None
        if self.start_choices is not None:
            choice = loop.exploring_start(view_of(self.engine.agents), len(self.start_choices))
            options = {"start": int(self.start_choices[choice])}
        seed, self._seed = self._seed, None
        if self.ours and seed is not None:  # a run begins on the first map, whatever the env was used for
            self.ours.set_state(self.ours.get_state()._replace(clock=0))
        observation, info = checked_reset(self.env, seed, options)
        observations = self.engine.task.observations
        if observations.is_identity:
            observation = observations.number(int(observation))  # checks it
        return observation, info

    def _put_back(self) -> None:
        """Undo whatever else has been done with our env since the last chunk, such as an evaluation."""
        if self.ours and self._left_at and (self._must_put_back or self.ours.get_state() != self._left_at):
            self.env.reset(seed=0)  # readies the wrappers; the run itself counts toward the time limit
            self.ours.set_state(self._left_at)
            self._must_put_back = False

    def env_state(self, run: int = 0) -> EnvState | None:
        return self._left_at

    def restore(self, state: EnvState | None) -> None:
        if state and self.ours:
            self._left_at, self._seed, self._must_put_back = state, None, True
        else:
            self._seed = self._begin_anew()


class RecordedDriver(Driver):
    """One run, fed recorded rows over and over. With a generator, each pass shuffles the episodes."""

    work = 64

    def __init__(
        self,
        engine: Engine,
        columns: dict[str, np.ndarray],
        starts: NDArray[np.intp],
        generator: np.random.Generator | None,
    ) -> None:
        """`starts` are the first rows of the episodes."""
        super().__init__(engine)
        self.starts, self.generator, self.count = starts, generator, len(columns["s"])
        self.lengths = np.diff(starts, append=self.count)
        # Every episode is closed, so that none can run into another when their order changes.
        self.columns = columns | {"truncated": np.isin(np.arange(self.count), starts + self.lengths - 1)}
        self.rows, self.row = Store(loop.Transitions(), 1), self.count

    def _chunks(self, steps: int) -> Iterator[None]:
        engine = self.engine
        engine.progress["time_limit"] = NEVER  # the record says where its episodes end
        while engine.steps < steps:
            if self.row == self.count:
                self._begin_pass()
            observe_rows = engine.program(loop.observe_rows, engine.progress, self.rows)
            began = time.perf_counter()
            self.row = observe_rows(self.row, min(self.row + self.work, self.count))
            if self.row < self.count:
                self._keep_pace(began, 0)
            yield

    def _begin_pass(self) -> None:
        rows: np.ndarray | slice = slice(None)
        if self.generator:
            order = self.generator.permutation(len(self.starts))
            lengths = self.lengths[order]
            rows = np.arange(self.count) + np.repeat(
                self.starts[order] - np.cumsum(lengths) + lengths, lengths
            )
        if self.generator or not self.rows.tables:
            for name, column in self.columns.items():
                self.rows.attach(name, column[rows])
        self.row = 0
