"""`gridrl list`."""

from typing import Annotated

from typer import Argument

from gridrl_agents.algorithms import ALGORITHMS
from gridrl_agents.cli import terminal
from gridrl_agents.figures import FIGURES
from gridrl_envs import SUITE, checks

KINDS = ("worlds", "agents", "figures")


def list_names(
    kind: Annotated[str | None, Argument(metavar="|".join(KINDS), help="By default, all.")] = None,
) -> None:
    """List the worlds, agents and figures by the names that the other commands take."""
    kinds = KINDS if kind is None else [checks.choice("kind", "worlds" if kind == "envs" else kind, KINDS)]
    if "worlds" in kinds:
        terminal.table(("World", ""), SUITE.items(), numbers=False)
    if "agents" in kinds:
        rows = ((name, (cls.__doc__ or "").partition("\n")[0]) for name, cls in ALGORITHMS.items())
        terminal.table(("Agent", "Sections are Sutton & Barto's"), rows, numbers=False)
    if "figures" in kinds:
        rows = ((name, f"{entry.title} ({entry.reference})") for name, entry in FIGURES.items())
        terminal.table(("Figure", ""), rows, numbers=False)
