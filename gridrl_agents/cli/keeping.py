"""Saving a run where --out says, also when the work is cut short."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gridrl_agents.cli import outputs, summary
from gridrl_agents.compiler import is_ours
from gridrl_agents.training.run import Run
from gridrl_agents.training.session import EndlessEpisodeError
from gridrl_agents.training.train import Interrupted
from gridrl_envs.atomic import atomic_write

RUN, EPISODES, CURVES, GRID = "run.npz", "episodes.csv", "curves.png", "policy.png"


class Keeper:
    """`out` is an .npz file, a folder, or None. Making a Keeper checks it."""

    def __init__(self, out: Path | None, overwrite: bool, agent: str | None = None) -> None:
        self.agent = agent or "FILE.py:CLASS"  # as it was typed
        self.file = self.folder = None
        if out is not None and out.suffix[1:].isalpha() and not out.is_dir():
            self.file = outputs.claim(out, [".npz"], overwrite)
        elif out is not None:
            self.folder = outputs.claim_folder(out, (RUN, EPISODES, CURVES, GRID), overwrite)
            self.file = self.folder / RUN

    def rescue(self, run: Run) -> None:
        """Save a run that stopped early: under a new name, if there is no `out`."""
        path = self.file or outputs.unused(f"{run.agent_name}-interrupted", ".npz")
        run.save(path)
        words = ["gridrl", "train", "--resume", str(path)]
        words += [] if is_ours(type(run.agent)) else ["--agent", self.agent.partition(",")[0]]
        print(
            f"Stopped after {run.episodes:,} episodes and {run.steps:,} steps, and saved. "
            f"To go on: {shlex.join(words)}",
            file=sys.stderr,
        )

    @contextmanager
    def rescuing(self) -> Iterator[None]:
        """Rescue the run if Ctrl-C or an endless episode stops it."""
        try:
            yield
        except (Interrupted, EndlessEpisodeError) as stop:
            if stop.run is not None:
                self.rescue(stop.run)
            raise

    def finish(self, run: Run, env: object, *, trained: bool = True) -> None:
        """Save, print the summary and draw. Saving comes first, so that nothing else can lose the run."""
        try:
            if self.file:
                run.save(self.file)
            summary.summarise(run, env, trained=trained)
        except KeyboardInterrupt:
            self.rescue(run)
            raise
        if self.file:
            outputs.announce(self.file, *(_illustrate(run, self.folder) if self.folder else ()))


def _illustrate(run: Run, folder: Path) -> list[Path]:
    from gridrl_agents.charts import plot_curves
    from gridrl_agents.views import plot_grid, save_figure

    written, title = [folder / EPISODES], f"{run.agent_name} on {summary.env_name(run)}"
    with atomic_write(written[0], "utf-8") as file:
        file.write("episode,return,length,cut_off\n")
        rows = zip(range(1, run.episodes + 1), run.returns, run.lengths, run.cut_off, strict=True)
        file.writelines(map("%d,%s,%d,%d\n".__mod__, rows))
    if run.episodes:
        written.append(save_figure(plot_curves(run, title=title), folder / CURVES))
    if run.world:
        written.append(save_figure(plot_grid(run, title=title), folder / GRID))
    return written
