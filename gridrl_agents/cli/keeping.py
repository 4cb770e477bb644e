"""Saving a run where --out says, also when the work is cut short, and finding it there again."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from gridrl_agents.cli import outputs, summary
from gridrl_agents.cli.terminal import counted
from gridrl_agents.compiler import is_ours
from gridrl_agents.rules import Algorithm
from gridrl_agents.training import EndlessEpisodeError, Interrupted, Run
from gridrl_agents.training.loading import load
from gridrl_envs.atomic import atomic_write

RUN, EPISODES, CURVES, GRID = "run.npz", "episodes.csv", "curves.png", "policy.png"


def is_run(path: Path) -> bool:
    return path.suffix.lower() == ".npz" or (path.expanduser() / RUN).is_file()


def load_run(path: Path, agent: type[Algorithm] | None = None) -> Run:
    """From its file, or from the folder that `gridrl train --out` wrote."""
    path = path.expanduser()
    return load(path / RUN if path.is_dir() else path, agent)


def command_line(words: list[str], platform: str = sys.platform) -> str:
    """The words as one line to paste into this system's shell."""
    if platform != "win32":
        return shlex.join(words)
    # Both cmd.exe and PowerShell take double quotes, which no Windows path can hold.
    return " ".join(word if re.fullmatch(r"[\w.:/\\-]+", word) else f'"{word}"' for word in words)


class Keeper:
    """Saves a run to `out`, which is an .npz file, a folder or None, and is checked at once."""

    def __init__(self, out: Path | None, overwrite: bool, agent: str | None = None) -> None:
        self.agent = agent or "FILE.py:CLASS"  # as it was typed
        self.overwrite = overwrite
        self.file = self.folder = None
        self.saved: Path | None = None
        self.goals: dict[str, int] = {}  # the episodes or steps at which training is to end
        if out is not None and out.suffix[1:].isalpha() and not out.is_dir():
            self.file = outputs.claim(out, [".npz"], overwrite)
        elif out is not None:
            self.folder = outputs.claim_folder(out, (RUN, EPISODES, CURVES, GRID), overwrite)
            self.file = self.folder / RUN

    def save(self, run: Run) -> Path:
        """Save the run unless that is done already: under a new name, if there is no `out`."""
        if self.saved is None:
            path = self.file or outputs.unused(f"{run.agent_name}-interrupted", ".npz")
            self.saved = outputs.deliver(run.save, path, self.overwrite)
        return self.saved

    def rescue(self, run: Run) -> None:
        """Save a run that stopped early, and say so."""
        path = self.save(run)
        length = f"{counted(run.episodes, 'episode')} and {counted(run.steps, 'step')}"
        message = f"Stopped after {length}, and saved as {path}."
        if self.goals:
            message += f"\nTo go on: {self._resuming(run, path)}"
        print(message, file=sys.stderr)

    def _resuming(self, run: Run, path: Path) -> str:
        """The command that spends the rest of the budget, and saves the result in the same place."""
        words = ["gridrl", "train", "--resume", str(path)]
        if not is_ours(type(run.agent)):
            words += ["--agent", self.agent.partition(",")[0]]
        for unit, goal in self.goals.items():
            words += [f"--{unit}", str(goal - getattr(run, unit))]
        out = self.folder if self.folder and path == self.file else path
        return command_line([*words, "--out", str(out), "--overwrite"])

    @contextmanager
    def rescuing(self) -> Iterator[None]:
        """Rescue the run if Ctrl-C or an endless episode stops it."""
        try:
            yield
        except (Interrupted, EndlessEpisodeError) as stop:
            if isinstance(stop, EndlessEpisodeError):
                self.goals = {}  # the same budget would only end the same way
            if stop.run is not None:
                self.rescue(stop.run)
            raise

    def finish(self, run: Run, *, trained: bool = True) -> None:
        """Save, print the summary and draw. Saving comes first, so that nothing else can lose the run."""
        try:
            written = [self.save(run)] if self.file else []
        except KeyboardInterrupt:
            self.rescue(run)
            raise
        try:
            summary.summarise(run, trained=trained)
            written.extend(self._illustrations(run))
        except (Exception, KeyboardInterrupt) as error:
            if not isinstance(error, BrokenPipeError):  # as after `| head`, where nothing went wrong
                written = written or [self.save(run)]
            raise
        finally:
            if written:
                outputs.announce(*written)

    def _illustrations(self, run: Run) -> Iterator[Path]:
        if self.folder is None:
            return
        from gridrl_agents.views import plot_curves, plot_grid

        title = f"{run.agent_name} on {summary.env_name(run)}"
        yield outputs.deliver(partial(_write_episodes, run), self.folder / EPISODES, self.overwrite)
        if run.episodes:
            yield outputs.deliver_figure(plot_curves(run, title=title), self.folder / CURVES, self.overwrite)
        if not isinstance(run.learned, str):
            yield outputs.deliver_figure(plot_grid(run, title=title), self.folder / GRID, self.overwrite)


def _write_episodes(run: Run, path: Path) -> None:
    with atomic_write(path, "utf-8") as file:
        file.write("episode,return,length,cut_off\n")
        rows = zip(range(1, run.episodes + 1), run.returns, run.lengths, run.cut_off, strict=True)
        file.writelines(map("%d,%s,%d,%d\n".__mod__, rows))
