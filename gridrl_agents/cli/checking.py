"""`gridrl check`. Each submission runs in a process of its own, which runs this file."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import loky
from typer import Argument, Exit, Option

from gridrl_agents.cli import agents, errors, options, terminal
from gridrl_agents.evaluation import checking
from gridrl_agents.evaluation.checking import CheckReport
from gridrl_agents.rules import Algorithm
from gridrl_envs import checks, make
from gridrl_envs.atomic import atomic_write

MASKS = {True: "honoured", False: "ignored", None: ""}


def check(
    rules: Annotated[
        list[str], Argument(metavar="FILE.py:Class...", help="A file with one rule needs no :Class.")
    ],
    against: Annotated[
        str, Option(metavar="NAME", help="An agent, with any settings: q-learning, or n-step-sarsa,n=3.")
    ],
    timeout: Annotated[float, Option(metavar="SECONDS", help="For each rule.")] = 60,
    workers: options.Workers = None,
) -> None:
    """Check rules against a known one, update by update. The exit status is 0 only if all of them pass.

    This runs the code in the files, with all your rights. Check only files that you would run yourself.
    """
    timeout = checks.number("timeout", timeout, 1, 86_400)
    workers = loky.cpu_count() if workers is None else checks.integer("workers", workers, 1)
    reference = _agent(against)
    checking.check(reference, reference)  # raises now if nothing can be checked against it
    reports = []
    with ThreadPoolExecutor(workers) as pool, terminal.progress_bar("Checking") as bar:
        for report in pool.map(lambda rule: _check_in_a_process(rule, against, timeout), rules):
            reports.append(report)
            bar(len(reports) / len(rules))
    for rule, report in zip(rules, reports, strict=True):
        if len(rules) == 1 or not report.passed:
            terminal.block(_plain(rule), _plain(str(report) if report.rule else report.reason))
    if len(rules) > 1:
        terminal.table(
            ("Rule", "Result", "Masks", "Why"), map(_row, rules, reports, strict=True), numbers=False
        )
        print(f"\n{sum(map(bool, reports)):,} of {len(rules):,} passed")
    raise Exit(0 if all(reports) else 1)


def _row(rule: str, report: CheckReport) -> list[str]:
    cells = rule, "pass" if report else "FAIL", MASKS[report.honours_masks], report.reason.partition("\n")[0]
    return [_plain(cell) for cell in cells]


def _plain(text: str) -> str:
    """Text from a submission, without the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text[:2000])


def _agent(typed: str) -> Algorithm:
    """The env matters only to a policy among the settings, and the check sets its own."""
    return agents.make_agent(typed, {}, make("CliffWalk-v0"))


def _check_in_a_process(rule: str, against: str, timeout: float) -> CheckReport:
    """Whatever the submission prints or asks for is ignored, and it opens no window for a figure."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        answer, nothing = Path(folder, "report.json"), subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", __name__, rule, against, str(answer)]
        environment = os.environ | {"MPLBACKEND": "Agg"}
        try:
            ended = subprocess.run(
                command, stdin=nothing, stdout=nothing, stderr=nothing, env=environment, timeout=timeout
            )
            reason = f"It ended its process, with status {ended.returncode}."
        except subprocess.TimeoutExpired:
            reason = f"It had not returned after {timeout:g} seconds. Is there a loop that never ends?"
        if answer.exists():
            return CheckReport(**json.loads(answer.read_bytes()))
    return CheckReport("", against, False, reason)


def _answer(rule: str, against: str, path: str) -> None:
    reference = _agent(against)
    sys.argv = [rule]  # as if the file had been run with no arguments
    try:
        report = checking.check(_agent(rule), reference)
    except Exception as error:
        report = CheckReport("", against, False, f"It could not be run: {errors.describe(error)}")
    with atomic_write(path, "utf-8") as file:
        json.dump(dataclasses.asdict(report), file)


if __name__ == "__main__":
    _answer(*sys.argv[1:])
