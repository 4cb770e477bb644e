"""The arguments that several commands share."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, TypedDict

from typer import Argument, BadParameter, Option


def whole_number(text: str) -> int:
    """A whole number, which may be written as 1e6 or 1_000_000."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise BadParameter(f"{text!r:.60} is not a whole number")


def count(help: str) -> object:
    """An option that takes a whole number."""
    return Option(help=help, parser=whole_number, metavar="N")


ENV_HELP = "An id from `gridrl list`, one of Gymnasium's, or the path of a world file."
AGENT_HELP = "A name from `gridrl list`, module:Class or file.py:Class."
AGENTS_HELP = f"{AGENT_HELP} Repeat it for more. Settings for it alone may follow: sarsa,alpha=0.5."

Env = Annotated[str, Argument(metavar="ENV", help=ENV_HELP)]
EnvOfRun = Annotated[str | None, Argument(metavar="ENV", help=f"{ENV_HELP} By default a saved run's own.")]
EnvArgs = Annotated[
    list[str] | None,
    Option(
        "--env-arg",
        "-e",
        metavar="NAME=VALUE",
        help="An argument of the env, such as slip=0.1 or rewards.goal=10. Repeat it for more.",
    ),
]
Agent = Annotated[list[str] | None, Option("--agent", "-a", metavar="NAME", help=AGENT_HELP)]
Agents = Annotated[list[str] | None, Option("--agent", "-a", metavar="NAME", help=AGENTS_HELP)]
Episodes = Annotated[int | None, count("The budget in episodes.")]
Steps = Annotated[int | None, count("The budget in steps.")]
Seed = Annotated[int, count("Fixes all that is random.")]
Workers = Annotated[int | None, count("Cores to use. By default, all.")]
Masks = Annotated[bool, Option(help="Keep to the actions that the env calls legal.")]
Tabulate = Annotated[
    bool, Option("--tabulate", help="Find the env's exact table first, to compile, solve and score it.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace results that are there already.")]
Debug = Annotated[
    bool, Option("--debug", help="Run the rule as plain Python, for print, breakpoints and full tracebacks.")
]
RunOut = Annotated[
    Path | None,
    Option(metavar="PATH", help="Save the run as this .npz file, or in this folder with figures and CSV."),
]
PictureOut = Annotated[
    Path | None, Option(metavar="FILE", help="A .png, .svg or .pdf file. By default, a new PNG here.")
]
Picture = Annotated[bool, Option(help="Write a picture.")]
Record = Annotated[Path | None, Option(metavar="FILE.gif", help="Write a GIF. Needs no display.")]

DEFAULT_AGENT = "q-learning"
DEFAULT_EPISODES = 500


def one_agent(typed: list[str] | None) -> str | None:
    """What --agent names, for a command that takes one."""
    if typed and len(typed) > 1:
        raise ValueError("this command takes one --agent; `gridrl compare` and `gridrl watch` take several")
    return typed[0] if typed else None


class Limits(TypedDict):
    episodes: int | None
    steps: int | None


def budget(episodes: int | None, steps: int | None) -> Limits:
    """The budget as keyword arguments."""
    return {"episodes": DEFAULT_EPISODES if episodes is None and steps is None else episodes, "steps": steps}
