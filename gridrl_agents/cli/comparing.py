"""`gridrl compare`."""

import itertools
import math
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import gymnasium as gym
from typer import Argument, Option

from gridrl_agents import studies, views
from gridrl_agents.cli import agents, options, outputs, terminal, values
from gridrl_agents.cli.terminal import counted, number
from gridrl_agents.studies.api import RunsWentWrongWarning
from gridrl_agents.studies.folder import Folder
from gridrl_agents.studies.plan import OF_THE_ENV
from gridrl_agents.studies.report import MEANS, heading_of
from gridrl_agents.views.axes import CrowdError
from gridrl_envs import checks

RESULTS = ("summary.csv", "runs.csv", "curves.csv", "curves.png", "sensitivity.png")
RESCORED = "rescored"  # the folder, within a study's own, of its best settings on fresh seeds
MOST_DIFFERENCES = 15
CONNECT_SECONDS = 10


@agents.with_settings
def compare(
    envs: Annotated[list[str], Argument(metavar="ENV...", help=f"{options.ENV_HELP} There may be several.")],
    agent: options.Agents = None,
    runs: Annotated[int, options.count("Seeds for each agent and choice of settings.")] = 100,
    episodes: options.Episodes = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    env_arg: options.EnvArgs = None,
    tabulate: options.Tabulate = False,
    world_per_run: Annotated[
        bool, Option("--world-per-run", help="Give the env each run's seed: a new RandomMaze-v0 for each.")
    ] = False,
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"An exact curve: {', '.join(studies.METRICS)}. Repeat it for more."),
    ] = None,
    measure: Annotated[
        str | None, Option(metavar="NAME", help="What to rank and test by, such as final_return or regret.")
    ] = None,
    score_gamma: Annotated[
        float | None,
        Option(metavar="X", help="Score at this discount. By default the agents', or the env's."),
    ] = None,
    rescore: Annotated[bool, Option("--rescore", help="Run the best settings again on fresh seeds.")] = False,
    out: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            help="Keep the study, figures and CSV here. A later command resumes or extends it.",
        ),
    ] = None,
    verify: Annotated[bool, Option(help="Repeat a few of the folder's runs before adding to them.")] = True,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    masks: options.Masks = True,
    *,
    settings: dict[str, str],
) -> None:
    """Compare agents, by default q-learning and sarsa for 500 episodes, all on the same seeds.

    A setting goes to every agent that has it, and a list of values makes a grid. A list for one agent is
    `-a sarsa,alpha=0.1,0.5`, and one for the env is `--set env.slip=0,0.1`.

    \b
    Example: gridrl compare CliffWalk-v0 -a sarsa -a q-learning --alpha 0.1,0.3,0.5 --out cliff
    """
    if out is not None:  # a folder that has this study already may have its figures too
        out = outputs.claim_folder(out, RESULTS, overwrite or Folder(out).index.exists())
        if rescore:
            outputs.claim_folder(out / RESCORED, RESULTS, overwrite or Folder(out / RESCORED).index.exists())
    if len(set(envs)) < len(envs):
        raise ValueError("an env is named twice")
    env_grid = {name: _listed(text) for name, text in settings.items() if name.startswith(OF_THE_ENV)}
    settings = {name: text for name, text in settings.items() if name not in env_grid}
    makers = {
        name: partial(_seeded_env if world_per_run else _env, name, env_arg, tabulate, masks) for name in envs
    }
    sources = {name: make if world_per_run or env_grid else make() for name, make in makers.items()}
    first = sources[envs[0]]
    sample = first if isinstance(first, gym.Env) else first(0) if world_per_run else first()
    is_one_env = len(envs) == 1 and not (world_per_run or env_grid)
    typed = agent or ["q-learning", "sarsa"]
    if not is_one_env and agents.asks_for_the_optimal_policy(typed, settings):
        raise ValueError("the optimal policy is that of one env, so compare on a single one")
    learners, grid = agents.make_grid(typed, settings, sample)
    if rescore and not grid:
        raise ValueError("--rescore needs a grid of settings, such as --alpha 0.1,0.5")
    budget = options.budget(episodes, steps)
    plan: dict = {"runs": runs, "seed": seed, "grid": grid | env_grid, "metrics": metric, "masks": masks}
    if measure is not None:  # refuse a misspelt one before the training
        named = [f"{mean}{name}" for name in metric or () for mean in ("", "mean_")]
        checks.choice("measure", measure, dict.fromkeys([*MEANS, "optimal", "loops", "episodes", *named]))

    with _cluster(scheduler) as executor, warnings.catch_warnings():
        warnings.simplefilter("ignore", RunsWentWrongWarning)  # the table's notes say the same
        where: dict = {"workers": workers, "executor": executor, "verify": verify}
        with (
            _keeping(out),
            agents.finding_the_line(list(learners.values()), sample, seed, budget),
            terminal.progress_bar("Comparing") as bar,
        ):
            study = studies.study(
                learners, sources, folder=out, progress=bar, gamma=score_gamma, **plan, **budget, **where
            )
        print_study(study, measure)
        if out is not None:
            _write_results(study, measure, out, overwrite)
        if broken := [results for results in study.values() if len(results.errors) == runs]:
            with agents.finding_the_line([learners[broken[0].agent]], sample, seed, budget):
                raise RuntimeError(f"every run of {broken[0].name} failed")
        if rescore:
            _rescore(study, measure, out and _rescored_in(out, study, measure), overwrite, where)


def _listed(text: str) -> list:
    """Values with commas between them. Each may be a list itself."""
    whole = values.literal(f"{text},")
    return list(whole) if isinstance(whole, tuple) else [values.literal(part) for part in text.split(",")]


def _env(name: str, typed: list[str] | None, tabulate: bool, masks: bool, /, **varied: object) -> gym.Env:
    words = [f"{key}={value!r}" for key, value in varied.items()]
    return values.make_env(name, [*(typed or []), *words], tabulate, masks)


def _seeded_env(
    name: str, typed: list[str] | None, tabulate: bool, masks: bool, /, seed: int, **varied: object
) -> gym.Env:
    return _env(name, typed, tabulate, masks, seed=seed, **varied)


def _rescored_in(out: Path, study: studies.Study, measure: str | None) -> Path:
    """A study that has grown has other fresh seeds or other best settings, so it needs a new folder."""
    wanted = study.plan.first_seed + study.plan.runs, list(study.best(measure))
    for count in itertools.count(1):
        folder = Folder(out / (RESCORED if count == 1 else f"{RESCORED}-{count}"))
        if not folder.index.exists():
            break
        about, everyone = folder.read()
        if (about["first_seed"], [each.name for each in everyone]) == wanted:
            break
    return folder.path


def _rescore(
    study: studies.Study, measure: str | None, folder: Path | None, overwrite: bool, where: dict
) -> None:
    with _keeping(folder), terminal.progress_bar("Rescoring") as bar:
        again = study.rescore(measure, folder=folder, progress=bar, **where)
    print("\nThe best settings again, on fresh seeds:")
    print_study(again, measure)
    if folder is not None:
        _write_results(again, measure, folder, overwrite)


@contextmanager
def _cluster(address: str | None) -> Iterator[object]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise RuntimeError("--scheduler needs Dask: install gridrl[cluster]") from None
    if not address.strip():  # Dask would start a cluster of its own
        raise ValueError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            print("The scheduler has no workers yet; waiting for one.", file=sys.stderr)
        yield client


@contextmanager
def _keeping(folder: Path | None) -> Iterator[None]:
    """After Ctrl-C, say where the finished runs are."""
    try:
        yield
    except studies.StudyInterrupted as stop:
        done = sum(results.runs for results in stop.study.values())
        print(f"Stopped after {counted(done, 'run')}.", file=sys.stderr, flush=True)
        if folder is not None:
            print(f"They are in {folder}, and the same command carries on from there.", file=sys.stderr)
        elif done:
            path = stop.study.to_csv(outputs.unused("compare-interrupted", ".csv"))
            print(f"They are in {path}. With --out FOLDER, a study can be resumed.", file=sys.stderr)
        raise


def print_study(study: studies.Study, measure: str | None = None) -> None:
    """The table, the optimum, the differences and the notes."""
    everyone, plan = list(study.values()), study.plan
    size = counted(plan.length, plan.unit.removesuffix("s"))
    envs = {results.env: results for results in everyone}
    terminal.heading(f"{', '.join(envs)}: {counted(plan.runs, 'run')} of {size}")
    print_table(study)
    best, heading = study.best(measure), heading_of(study.checked_measure(measure), everyone)
    if len(best) < len(study):
        terminal.block(f"Best settings by {heading}", "\n".join(best))
    elif 1 < len(study) <= MOST_DIFFERENCES and all(results.ok.sum() > 1 for results in everyone):
        _print_differences(study.differences(measure), heading)
    terminal.explain(*(note.replace("debug=True", "`gridrl train --debug`") for note in study.notes()))


def print_table(study: studies.Study) -> None:
    """A row for each agent, then one for the optimal policy of each env that has an exact answer."""
    headings, *rows = study.table()
    column = heading_of("greedy_value", list(study.values()))
    problems = study.split(lambda each: each.problem)
    for problem, part in problems.items() if column in headings else ():
        optima = {each.baselines("greedy_value").get("optimal") for each in part.values()}
        if len(optima) == 1 and (optimum := optima.pop()) is not None:
            cells = {"agent": "optimum" + f" on {problem}" * (len(problems) > 1), column: f"{optimum:.5g}"}
            rows.append([cells.get(heading, "") for heading in headings])
    terminal.table(headings, rows)


def _interval(difference: studies.Difference) -> str:
    return f"({number(difference.low)} to {number(difference.high)})"


def _print_differences(differences: list[studies.Difference], measure: str) -> None:
    lines = [
        f"{each.first} minus {each.second}: {number(each.estimate)} "
        + ("(too few runs for an interval)" if math.isnan(each.low) else _interval(each))
        + each.caveat
        + ("" if each.significant else ", which may be chance")
        for each in differences
    ]
    if 0 < len(lines) <= MOST_DIFFERENCES:
        terminal.block(f"Differences in {measure} ({differences[0].label})", "\n".join(lines))


def _write_results(study: studies.Study, measure: str | None, folder: Path, overwrite: bool) -> None:
    everyone, best = list(study.values()), study.best(measure)
    writers: dict[str, Callable[[Path], object]] = {
        f"{rows}.csv": partial(study.to_csv, rows=rows) for rows in ("summary", "runs")
    }
    if all(results.ok.any() for results in best.values()) and study.plan.keeps("curves"):
        writers["curves.csv"] = partial(study.to_csv, rows="curves")
        writers["curves.png"] = lambda path: views.save_figure(views.plot_curves(best), path)
    has_grid = len(study.split(lambda each: f"{each.agent} on {each.env}")) < len(study)
    if has_grid and any(each.ok.any() for each in everyone):
        writers["sensitivity.png"] = lambda path: views.save_figure(
            views.plot_sensitivity(study, None, measure), path
        )
    print()
    if not overwrite:
        _set_aside_outdated(folder)
    for name, write in writers.items():
        if os.path.lexists(folder / name) and not overwrite:
            print(f"Kept {folder / name}; --overwrite writes it afresh")
        else:
            try:
                write(folder / name)
                print(f"Wrote {folder / name}")
            except CrowdError as error:
                print(f"Left out {folder / name}: {error}")


def _set_aside_outdated(folder: Path) -> None:
    """Move aside the files that were written before the study grew, since their numbers are outdated."""
    newest = max((part.stat().st_mtime for part in Folder(folder).parts.glob("*.npz")), default=0)
    results = (folder / name for name in RESULTS)
    outdated = [path for path in results if path.exists() and path.stat().st_mtime < newest]
    if outdated:
        names = (folder / f"earlier-results-{count}" for count in itertools.count(1))
        (aside := next(name for name in names if not name.exists())).mkdir()
        for path in outdated:
            path.rename(aside / path.name)
        print(f"Moved the results of the smaller study to {aside}")
