"""The window of `watch` and `replay`: its keys, its pace, and painting with the mouse."""

import bisect
import math
import os
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym

from gridrl_agents.core.task import Task, checked_env
from gridrl_agents.rules import Algorithm
from gridrl_agents.viewer.app import App, unused_path
from gridrl_agents.viewer.arguments import (
    as_env,
    budget_of,
    check_options,
    need_pictures,
    results_of,
    subjects_of,
)
from gridrl_agents.viewer.displays import Pointer, runs_inline
from gridrl_agents.viewer.learners import LearningSubject, TrainingSubject
from gridrl_agents.viewer.painting import Brush, cells_between, env_with, painted
from gridrl_agents.viewer.scene import Panel
from gridrl_agents.viewer.stage import Stage
from gridrl_agents.viewer.subjects import PlanningSubject
from gridrl_agents.viewer.switches import overlay_controls
from gridrl_agents.viewer.widgets import Control
from gridrl_agents.views.tables import grid_of
from gridrl_envs import GridEnv, World, checks, model_of

SPEEDS = (1, 2, 5, 10, 30, 100, 300, 1000, 10_000, 100_000, 1_000_000, math.inf)  # steps a second
SETTING_VALUES = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1)  # of alpha and epsilon
WORK_SECONDS = 0.008  # of each frame
SECONDS_AT_A_SPEED = 1.5  # with a budget and no speed, the viewer then goes to the next speed
REPLAY_SPEED, REPLAY_SECONDS, REPLAY_REST = 5, 12, 1.5
LONGEST_EPISODE = 100_000  # the most steps that the key for an episode takes


class Viewer(App):
    """The window of `watch`, which documents the arguments."""

    trains_outside_learners = True

    def __init__(
        self,
        agents: object,
        env: gym.Env | World | None = None,
        seed: int | None = 0,
        *,
        episodes: int | None = None,
        steps: int | None = None,
        show: str = "values",
        speed: float | None = None,
        paused: bool = False,
        stay: bool | None = None,
        size: tuple[int, int] | None = None,
        inline: bool | None = None,
        folder: str | os.PathLike[str] = ".",
    ) -> None:
        budgeted = episodes is not None or steps is not None
        self.paused = checks.flag("paused", paused)
        self.stay = not budgeted if stay is None else checks.flag("stay", stay)
        self._agents, self.env, self.folder = agents, as_env(env), os.fspath(folder)
        inline = runs_inline(inline)  # before the wait for a rule to compile
        budget = budget_of(episodes, steps)
        self.subjects = subjects_of(agents, self.env, seed, budget, learning=self.trains_outside_learners)
        need_pictures(self.subjects)
        self._has_no_overlays = any(subject.draws_itself for subject in self.subjects)
        self.stage = Stage(self.subjects, show, seed)
        self._learners = [subject for subject in self.subjects if isinstance(subject, TrainingSubject)]
        self._changing = [
            subject for subject in self.subjects if isinstance(subject, LearningSubject | PlanningSubject)
        ]
        self._counts_steps = any(isinstance(subject, LearningSubject) for subject in self.subjects)
        all_change = self._changing == self.subjects
        self._paintable = all_change and isinstance(checked_env(self.env).unwrapped, GridEnv)
        self._speeds_up = speed is None and budgeted
        if speed is None:
            speed = 10 if self._counts_steps else 2
        self.speed = speed if speed == math.inf else checks.number("speed", speed, 1)
        if self._paintable:
            self.brush = Brush(self.subjects[0].world)
        self._stroke: str | None = None  # the symbol being dragged
        self._dragged_from: tuple[int, int] | None = None
        self._steps_due = self._seconds_at_speed = self._rested = 0.0
        self._steps_in_a_frame = 1  # as many as fit in WORK_SECONDS
        self._replayed_result = self._was_paused = False
        first = self.subjects[0]
        title = Task.of(first.spare_env()).name if first.draws_itself else first.world.name or "grid world"
        super().__init__(title, size, inline)

    def result(self) -> Any:
        """The runs so far, in the form that the agents were given in."""
        with self._lock:
            return results_of(self._agents, self.subjects)

    # ---- What is shown ----

    def panels(self) -> list[Panel]:
        return self.stage.panels()

    def status(self) -> str:
        if self.stage.episodes:
            return "paused" if self.paused else "replaying the greedy policy"
        if self.stage.done:
            return "finished · R starts again" if self._changing else "finished"
        unit = self._changing[0].unit + "s" * (self.speed > 1)
        pace = "full speed" if self.speed == math.inf else f"{self.speed:,.0f} {unit} a second"
        return f"paused · {pace}" if self.paused else pace

    def controls(self) -> list[list[Control]]:
        running = [Control("space", "pause", self._pause, self.paused), Control("s", "step", self._step)]
        editing = []
        if self._changing:
            running += [
                Control("e", "episode" if self._counts_steps else "iteration", self._episode),
                Control("down", "", partial(self._change_speed, -1)),
                Control("up", "speed", partial(self._change_speed, 1)),
                Control("r", "reset", self._reset),
            ]
        running.append(Control("g", "greedy replay", self._replay, bool(self.stage.episodes)))
        for name, less, more in (("epsilon", "z", "x"), ("alpha", "c", "v")):
            if any(learner.setting(name) is not None for learner in self._learners):
                running.append(Control(less, "", partial(self._change_setting, name, -1)))
                running.append(Control(more, name, partial(self._change_setting, name, 1)))
        if self._paintable:
            editing = [
                Control("w", "save map", self._save),
                Control("b", f"click: {self.brush.name}", self.brush.next),
            ]
        running += self.window_controls()
        return [running] if self._has_no_overlays else [running, overlay_controls(self.stage) + editing]

    # ---- Time ----

    def tick(self, seconds: float) -> None:
        if self.paused:
            return
        if self.stage.episodes:
            self._tick_replay(seconds)
        elif not self.stage.done:
            self._tick_learning(seconds)
        elif not self._replayed_result:
            self._replay()

    def _tick_learning(self, seconds: float) -> None:
        self._seconds_at_speed += seconds
        if self._speeds_up and self._seconds_at_speed > SECONDS_AT_A_SPEED:
            self.speed, self._seconds_at_speed = _next_along(SPEEDS, self.speed, 1), 0.0
        if self.speed == math.inf:
            self._steps_due = self._steps_in_a_frame
        else:
            self._steps_due = min(self._steps_due + self.speed * seconds, self._steps_in_a_frame + 1)
        steps = min(int(self._steps_due + 1e-9), self._steps_in_a_frame)
        self._steps_due -= steps
        began = time.perf_counter()
        for subject in self._changing:
            subject.advance(steps)
        if steps:
            fitting = steps * WORK_SECONDS / max(time.perf_counter() - began, 1e-6)
            self._steps_in_a_frame = max(1, int(min(fitting, 4 * self._steps_in_a_frame)))

    def _tick_replay(self, seconds: float) -> None:
        stage = self.stage
        stage.replayed += seconds * max(REPLAY_SPEED, stage.replay_length / REPLAY_SECONDS)
        self._rested += seconds * (stage.replayed >= stage.replay_length)
        if self._rested > REPLAY_REST:
            if stage.done and not self.stay:
                self.close()
            elif self._changing:
                stage.episodes = []
                self.paused = not stage.done and self._was_paused

    # ---- Keys ----

    def _pause(self) -> None:
        self.paused = not self.paused

    def _step(self) -> None:
        self.paused = True
        if self.stage.episodes:
            self.stage.replayed += 1
            if self.stage.replayed >= self.stage.replay_length and self._changing:
                self.stage.episodes = []
        else:
            for subject in self._changing:
                subject.advance(1)

    def _episode(self) -> None:
        self.paused, self.stage.episodes = True, []
        for subject in self._changing:
            subject.advance(LONGEST_EPISODE, episodes=1)

    def _change_speed(self, direction: int) -> None:
        self.speed, self._speeds_up = _next_along(SPEEDS, self.speed, direction), False

    def _reset(self) -> None:
        self.stage.episodes, self._replayed_result = [], False
        for subject in self._changing:
            subject.reset()

    def _replay(self) -> None:
        self._was_paused, self.paused = self.paused, False
        self._replayed_result, self._rested = self.stage.done, 0.0
        self.stage.start_replay()

    def _change_setting(self, name: str, direction: int) -> None:
        for learner in self._learners:
            if (value := learner.setting(name)) is not None:
                try:
                    learner.training.set(**{name: _next_along(SETTING_VALUES, value, direction)})
                except ValueError as error:
                    self.say(str(error))

    def _save(self) -> None:
        try:
            path = unused_path(self.folder, f"{self.title} painted", ".toml")
            grid_of(self.env).save(path)
        except (OSError, ValueError) as error:
            self.say(f"Not saved: {error}")
        else:
            self.say(f"Saved {path}")

    # ---- The mouse ----

    def point(self, pointer: Pointer) -> None:
        pressed = pointer.pressed
        if not pointer.held:
            self._stroke = None
        cell = next(filter(None, (grid.cell_at(pointer.x, pointer.y) for grid in self.screen.grids)), None)
        before, self._dragged_from = self._dragged_from, cell
        if cell is None or not (pressed or self._stroke):
            return
        if not self._paintable:
            self.say("Painting needs agents or planners at work in one of gridrl's own worlds")
            return
        if pressed:
            erasing = pressed == "right" or self._symbol_at(*cell) == self.brush.symbol
            self._stroke = self.brush.eraser if erasing else self.brush.symbol
        for x, y in cells_between(cell if pressed else before or cell, cell):
            if self._stroke and self._symbol_at(x, y) != self._stroke:
                self.paint(x, y, self._stroke)

    def _symbol_at(self, x: int, y: int) -> str:
        world = self.subjects[0].world
        return world.tiles[world.cells[y, x]].symbol

    def paint(self, x: int, y: int, symbol: str) -> None:
        """Change a cell of the map. Agents carry on with what they know; planners start again.

        An item that comes or goes changes the states, so then the agents start again too.
        """
        try:
            model_of(self.env)  # this refuses a wrapper, which the new env would lack
            env = env_with(painted(grid_of(self.env), x, y, symbol), like=checked_env(self.env))
        except ValueError as error:
            self.say(f"Not painted: {error}")
            return
        same_states = grid_of(env).stack.items.tolist() == grid_of(self.env).stack.items.tolist()
        self.env, self.stage.episodes, self._replayed_result = env, [], False
        for subject in self._changing:
            if same_states:
                subject.move_to(env)
            else:
                subject.env = env
                subject.reset()
        if self._counts_steps and not same_states:
            self.say("The items have changed, and with them the states, so learning starts again")


def _next_along(levels: tuple[float, ...], value: float, direction: int) -> float:
    index = bisect.bisect_right(levels, value) if direction > 0 else bisect.bisect_left(levels, value) - 1
    return levels[min(max(index, 0), len(levels) - 1)]


def watch(agents: object, env: gym.Env | World | None, seed: int | None = 0, **options: Any) -> Any:
    """Open a window on learning. Returns the Run so far when it closes, or on Ctrl-C.

    agents: an algorithm, its name, or one of PLANNERS such as "value-iteration", for which the last Sweep is
        returned. A learner with `act` and `learn` is trained in place, and returned.
        A list of them, or a dict by name, is shown side by side, and a list or a dict is returned.
    episodes, steps: a budget. Once it is spent the greedy policy is replayed and the window closes.
    stay: keep the window open after that; the default without a budget.
    show: the first overlay, one of OVERLAYS.
    speed: steps a second, up to math.inf. By default 10, and rising if there is a budget.
    paused: start paused.
    size: of the window, in pixels.
    inline: run in the notebook's cell, as is the default in a notebook. The call then returns the Viewer at
        once: its `result()` gives the runs so far, and `close()` stops it.
    folder: where painted maps are saved, each under a new name.

    Raises NoDisplayError if there is no display.
    """
    check_options("watch", options, Viewer)
    viewer = Viewer(agents, env, seed, **options)
    viewer.run()
    return viewer if viewer.inline else viewer.result()


class _Replay(Viewer):
    trains_outside_learners = False


def replay(
    policy: object,
    env: gym.Env | World | None = None,
    seed: int | None = 0,
    *,
    stay: bool = False,
    **options: Any,
) -> Viewer | None:
    """Show one greedy episode of a run, a solution or a policy table, or of a dict of them side by side.

    The window closes afterwards unless told to `stay`. `show`, `size` and `inline` are as in `watch`.
    """
    for each in policy.values() if isinstance(policy, Mapping) else [policy]:
        if isinstance(each, Algorithm):
            raise TypeError(
                f"{type(each).__name__} has learned nothing yet: replay the Run that train returns"
            )
    check_options("replay", options, Viewer)
    viewer = _Replay(policy, env, seed, stay=stay, **options)
    viewer.run()
    return viewer if viewer.inline else None
