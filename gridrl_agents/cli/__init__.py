"""The `gridrl` command. Only the command that is asked for is imported, so that start-up is quick."""

import atexit
import codecs
import gc
import io
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from gridrl_agents.cli import errors

COMMANDS = {
    "demo": ("demo:demo", "Start here: Q-learning against Sarsa, with figures."),
    "list": ("listing:list_names", "List the worlds, agents and figures."),
    "train": ("training:train", "Train one agent and score it against the optimum."),
    "compare": ("comparing:compare", "Compare agents and settings over many seeds."),
    "check": ("checking:check", "Check rules of your own against a known one."),
    "solve": ("solving:solve", "Work out the optimal values and policy."),
    "evaluate": ("saved:evaluate", "Try out a saved run's greedy policy."),
    "show": ("saved:show", "Print and draw a saved run, a study or a world."),
    "figure": ("redrawing:figure", "Redraw a textbook figure."),
    "watch": ("viewing:watch", "Watch agents learn, in a window."),
    "play": ("viewing:play", "Drive with the keyboard."),
    "collect": ("recorded:collect", "Record a policy's moves as CSV."),
    "fit": ("recorded:fit", "Learn from recorded moves."),
}
STAND_INS = {"↑": "^", "→": ">", "↓": "v", "←": "<", "±": "+-"}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line, by default this process's. Always ends by raising SystemExit."""
    if arguments is None:  # the process is ours, so we may tune it
        os.environ.setdefault("MPLBACKEND", "Agg")  # pictures go to files, so pyplot needs no screen
        gc.set_threshold(100_000)  # collecting garbage would take a fifth of a short command's time
        atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("gridrl", _stand_in)
        sys.stdout.reconfigure(errors="gridrl")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = errors.show_warning
            _app(arguments)(arguments, prog_name="gridrl")
    except KeyboardInterrupt:
        sys.exit(errors.INTERRUPTED)
    except Exception as error:
        if "--debug" in arguments and (errors.users_frames(error) or not isinstance(error, errors.PLAIN)):
            raise
        print(f"Error: {errors.describe(error)}", file=sys.stderr)
        sys.exit(1)


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    """What to print for a character that the terminal's encoding lacks."""
    assert isinstance(error, UnicodeEncodeError)
    return STAND_INS.get(error.object[error.start], "?"), error.start + 1


def _app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_gridrl)
    asked = next((word for word in arguments if word in COMMANDS), None)
    for name, (code, summary) in COMMANDS.items():
        command = pkgutil.resolve_name(f"{__name__}.{code}") if name == asked else lambda: None
        app.command(name, short_help=summary)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gridrl {version('gridrl')}")
        raise typer.Exit


def _gridrl(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Grid worlds and tabular reinforcement learning. `gridrl COMMAND --help` lists a command's options."""
