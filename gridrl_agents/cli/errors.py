"""Errors and warnings as short messages."""

import re
import sys
import sysconfig
import traceback
from pathlib import Path

INTERRUPTED = 130  # the exit status that shells expect after Ctrl-C
PLAIN = (ValueError, TypeError, OSError, RuntimeError, ArithmeticError)  # their messages speak for themselves

# The library's messages advise in Python. Here is the same advice for the command line.
IN_OPTIONS = {
    "with load_study": "with `gridrl show`",
    "debug=True": "--debug",
    "QLearning, ExpectedSarsa, TreeBackup or DynaQ": "q-learning, expected-sarsa, tree-backup or dyna-q",
    "masks=False": "--no-masks",
    'decimal="." or ","': "--decimal . or --decimal ,",
    'behaviour="uniform"': "--behaviour uniform",
    "gym.make(..., max_episode_steps=1000)": "--env-arg max_episode_steps=1000",
    "episodes=... or steps=...": "--episodes or --steps",
    "or else wrap the env in": "or else use Python and wrap the env in",
}


def describe(error: BaseException) -> str:
    """What went wrong and, if it was in the user's own code, where."""
    kind, message = type(error).__name__, str(error)
    if frames := users_frames(error):
        return f"{kind}: {message}\n{''.join(traceback.format_list(frames[-3:])).rstrip()}"
    if isinstance(error, SyntaxError):
        return "".join(["this is not valid Python\n", *traceback.format_exception_only(error)]).rstrip()
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    # A study quotes a failed run's traceback, of which the last line is enough here.
    message = re.sub(r"(?s)\s*Traceback \(most recent call last\):.*\n(?=\S)", " ", message.rstrip())
    for python, option in IN_OPTIONS.items():
        message = message.replace(python, option)
    return message if isinstance(error, PLAIN) and message else f"{kind}: {message}"


def users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The calls that led to the error from the command on, other than gridrl's and the libraries'."""
    ours = Path(__file__).parents[1]
    known = [ours, ours.with_name("gridrl_envs"), Path(sysconfig.get_path("stdlib"))]
    return [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_file()
        and not re.search(r"(site|dist)-packages", frame.filename)
        and not any(Path(frame.filename).is_relative_to(folder) for folder in known)
    ]


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    plain = re.sub(r"\x1b\[\d+m|WARN: ", "", str(message))  # Gymnasium colours its own
    print(f"Warning: {plain}", file=sys.stderr)
