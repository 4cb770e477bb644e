"""A person drives, and an off-policy agent may learn from the moves."""

import os
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from gridrl_agents.algorithms import ALGORITHMS, OffPolicyMonteCarlo
from gridrl_agents.core.budget import Budget, checked_seed
from gridrl_agents.core.task import Task, checked_env
from gridrl_agents.evaluation.experience import Experience
from gridrl_agents.rules import Algorithm, OffPolicyAgent
from gridrl_agents.training import Run, Step
from gridrl_agents.viewer.app import App, unused_path
from gridrl_agents.viewer.arguments import as_env, check_options
from gridrl_agents.viewer.curve import BlockMeans
from gridrl_agents.viewer.displays import runs_inline
from gridrl_agents.viewer.envs import private_copy, state_of
from gridrl_agents.viewer.inspector import number_text, step_card
from gridrl_agents.viewer.learners import TrainingSubject
from gridrl_agents.viewer.scene import Panel
from gridrl_agents.viewer.stage import OVERLAYS, Stage
from gridrl_agents.viewer.switches import overlay_controls
from gridrl_agents.viewer.widgets import Control
from gridrl_agents.views.tables import grid_of
from gridrl_envs import World, checks
from gridrl_envs.atomic import check_writable
from gridrl_envs.render import Overlay

KEYS = {"up-left": "q", "up-right": "e", "down-left": "z", "down-right": "c", "stay": "space"}  # and arrows
REST = 0.8  # seconds on the last cell of an episode


class Played(NamedTuple):
    experience: Experience  # every move
    run: Run | None  # what the agent learned, if there was one


class Game(App):
    """The window of `play`, which documents the arguments."""

    def __init__(
        self,
        env: gym.Env | World,
        agent: Algorithm | str | None = None,
        seed: int | None = 0,
        *,
        save: str | os.PathLike[str] | None = None,
        show: str = "values",
        size: tuple[int, int] | None = None,
        inline: bool | None = None,
        folder: str | os.PathLike[str] = ".",
    ) -> None:
        env = checked_env(as_env(env))
        self.world, self.env = grid_of(env), private_copy(env)
        self._task = Task.of(self.env)
        self.path, self.folder = None if save is None else _writable(save), os.fspath(folder)
        checks.choice("show", show, OVERLAYS)
        seed = checked_seed(seed)
        self.stage: Stage | None = None
        if agent is not None:
            agent = _off_policy(agent)
            self._subject = TrainingSubject(f"You, and {type(agent).__name__}", env, agent, seed, Budget())
            self._live_run = agent.start(env, seed)
            self._live_run.engine = self._subject.training.engine  # so that the inspector sees its updates
            self.stage = Stage([self._subject], show, seed)
        self.steps: list[Step] = []
        self.returns: list[float] = []
        self._curve = BlockMeans()
        self._begin(seed)
        super().__init__(self.world.name or "grid world", size, runs_inline(inline))

    def _begin(self, seed: int | None = None) -> None:
        self._observation, _ = self.env.reset(seed=seed)
        self._action: int | None = None
        self._total, self._length = 0.0, 0
        self._rest: float | None = None  # seconds until the next episode, once this one is over

    @property
    def state(self) -> int:
        return state_of(self._task, self._observation)

    def move(self, action: int) -> None:
        if self._rest is not None:
            self._begin()
        s, before = self.state, self._observation
        self._observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps.append(Step(s, action, float(reward), self.state, bool(terminated), bool(truncated)))
        self._action, self._total, self._length = action, self._total + float(reward), self._length + 1
        if self.stage:
            self._subject.remember_estimates()
            self._live_run.learn(
                before, action, float(reward), self._observation, terminated, truncated, info
            )
        if self.inline and self.path:  # a notebook may be left without ever closing its viewer
            self._try_to_save(quietly=True)
        if terminated or truncated:
            self.returns.append(self._total)
            self._rest = REST
            self.say(f"{'Episode over' if terminated else 'Time is up'}: return {number_text(self._total)}")

    def tick(self, seconds: float) -> None:
        if self._rest is not None:
            self._rest -= seconds
            if self._rest <= 0:
                self._begin()

    def controls(self) -> list[list[Control]]:
        keys = [
            Control(KEYS.get(name, name), name, partial(self.move, action))
            for action, name in enumerate(self.world.actions)
        ]
        keys += [Control("w", "save moves", self._try_to_save), *self.window_controls()]
        return [keys, overlay_controls(self.stage, acting=False)] if self.stage else [keys]

    def status(self) -> str:
        return "your move"

    def panels(self) -> list[Panel]:
        world = self.world.phase(self.world.model.phase_at(len(self.steps)))
        progress = f"episode {len(self.returns) + (self._rest is None):,} · step {self._length:,}"
        progress += f" · return {number_text(self._total)}"
        agent = self.state, None if self._action is None else world.moves[self._action]
        if self.stage:
            return [self.stage.panels(progress)[0]._replace(agent=agent)]
        self._curve.follow(self.returns)
        card = step_card(world, self.steps[-1] if self.steps else None)
        return [Panel("You", progress, world, Overlay(), agent, card, self._curve)]

    def experience(self) -> Experience:
        return Experience(**{name: [getattr(step, name) for step in self.steps] for name in Step._fields})

    def result(self) -> Played:
        with self._lock:
            return Played(self.experience(), self._live_run.snapshot() if self.stage else None)

    def save(self) -> Path:
        """Write every move so far to the file that was named, or else to a new one in the folder."""
        self.path = self.path or unused_path(self.folder, f"{self.title} played", ".csv")
        self.experience().save(self.path)
        return self.path

    def _try_to_save(self, quietly: bool = False) -> None:
        try:
            notice = f"Saved {self.save()}" if self.steps else "There are no moves to save yet"
        except OSError as error:
            self.say(f"Not saved: {error}")
        else:
            if not quietly:
                self.say(notice)


def _off_policy(agent: Algorithm | str) -> OffPolicyAgent:
    def suits(kind: type) -> bool:  # importance sampling would need the chance of each of a person's moves
        return issubclass(kind, OffPolicyAgent) and not issubclass(kind, OffPolicyMonteCarlo)

    if isinstance(agent, str):
        agent = ALGORITHMS[checks.choice("agent", agent, ALGORITHMS)]()
    if isinstance(agent, type):
        raise TypeError(f"pass an agent, not its class: {agent.__name__}()")
    if not (isinstance(agent, OffPolicyAgent) and suits(type(agent))):
        names = ", ".join(name for name, kind in ALGORITHMS.items() if suits(kind))
        raise ValueError(
            f"{type(agent).__name__} cannot learn from a person's moves: that takes an off-policy agent "
            f"with no importance sampling. Choose from: {names}, or your own OffPolicyAgent"
        )
    return agent


def _writable(save: str | os.PathLike[str]) -> Path:
    """Find out now, and not after the game, that the moves cannot be saved."""
    path = Path(save).expanduser()
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise ValueError(f"moves are saved in a file whose name ends in .csv, unlike {os.fspath(save)!r}")
    check_writable(path.parent)
    return path


def play(
    env: gym.Env | World, agent: Algorithm | str | None = None, seed: int | None = 0, **options: Any
) -> Any:
    """Drive with the keyboard until the window closes. Returns the moves, and the agent's Run if any.

    agent: an off-policy algorithm, or its name, to learn from the moves.
    save: a .csv file, written when the window closes if any move was made.
    folder: where the save key puts a new file, if `save` names none.
    show, size, inline: as in `watch`.

    Raises NoDisplayError if there is no display.
    """
    check_options("play", options, Game)
    game = Game(env, agent, seed, **options)
    try:
        game.run()
    finally:
        if game.path and game.steps:
            game.save()
    return game if game.inline else game.result()
