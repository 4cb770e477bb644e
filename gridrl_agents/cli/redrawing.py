"""`gridrl figure`."""

from typing import Annotated

from typer import Argument

from gridrl_agents.cli import options, outputs, terminal
from gridrl_agents.figures import FIGURES, make_figure
from gridrl_envs import checks


def figure(
    name: Annotated[str, Argument(metavar="NAME", help="One of `gridrl list figures`.")],
    runs: Annotated[int | None, options.count("How many to average. By default, the book's number.")] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    out: options.PictureOut = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Redraw a textbook figure from scratch, with its numbers beside it as CSV."""
    entry = FIGURES[checks.choice("figure", name, FIGURES)]
    target = outputs.claim(out, outputs.PICTURES, overwrite) if out else outputs.unused(name, ".png", ".csv")
    outputs.claim(target.with_suffix(".csv"), [".csv"], overwrite)
    with terminal.progress_bar(name) as bar:
        redrawn = make_figure(name, runs, seed, workers, bar)
    size = f"{terminal.counted(runs or entry.runs, 'run')}, seed {seed}" if entry.runs else "exact"
    terminal.heading(f"{entry.title} (after {entry.reference}; {size})")
    target = outputs.deliver(redrawn.save, target, overwrite)
    outputs.announce(target, target.with_suffix(".csv"))
