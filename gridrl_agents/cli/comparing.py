"""`gridrl compare`."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gridrl_agents import studies, views
from gridrl_agents.cli import agents, options, outputs, terminal, values
from gridrl_agents.cli.terminal import counted, number
from gridrl_agents.studies.folder import Folder
from gridrl_agents.studies.report import HEADINGS, main_measure
from gridrl_agents.views import save_figure
from gridrl_agents.views.axes import CrowdError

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
    rescore: Annotated[bool, Option("--rescore", help="Run the best settings again on fresh seeds.")] = False,
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep the study, figures and CSV here. The same command resumes it."),
    ] = None,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
    masks: options.Masks = True,
    *,
    settings: dict[str, str],
) -> None:
    """Compare agents, by default q-learning and sarsa for 500 episodes, all on the same seeds.

    A setting goes to every agent that has it, and a list of values makes a grid.

    \b
    Example: gridrl compare CliffWalk-v0 -a sarsa -a q-learning --alpha 0.1,0.3,0.5 --out cliff
    """
    if out is not None:  # a folder that has this study already may have its figures too
        out = outputs.claim_folder(out, RESULTS, overwrite or Folder(out).index.exists())
        if rescore:
            outputs.claim_folder(out / RESCORED, RESULTS, overwrite or Folder(out / RESCORED).index.exists())
    if len(set(envs)) < len(envs):
        raise ValueError("an env is named twice")
    places: dict[str, Any] = {
        name: partial(_seeded_env, name, env_arg, tabulate, masks)
        if world_per_run
        else values.make_env(name, env_arg, tabulate, masks)
        for name in envs
    }
    sample = places[envs[0]](0) if world_per_run else places[envs[0]]
    if (world_per_run or len(envs) > 1) and "optimal" in (settings.get("policy"), settings.get("behaviour")):
        raise ValueError("the optimal policy is that of one env, so compare on a single one")
    learners, grid = agents.make_grid(agent or ["q-learning", "sarsa"], settings, sample)
    if rescore and not grid:
        raise ValueError("--rescore needs a grid of settings, such as --alpha 0.1,0.5")
    budget = options.budget(episodes, steps)
    plan: dict[str, Any] = {"runs": runs, "seed": seed, "grid": grid, "metrics": metric, "masks": masks}

    warnings.simplefilter("ignore", studies.StudyWarning)  # the table's notes say the same
    with _cluster(scheduler) as executor:
        where: dict[str, Any] = {"workers": workers, "executor": executor}
        with (
            _keeping(out),
            agents.finding_the_line(list(learners.values()), sample, seed, budget),
            terminal.progress_bar("Comparing") as bar,
        ):
            study = studies.study(learners, places, folder=out, progress=bar, **plan, **budget, **where)
        print_study(study)
        if out is not None:
            _write_results(study, out, overwrite)
        if broken := [results for results in study.values() if len(results.errors) == runs]:
            with agents.finding_the_line([learners[broken[0].agent]], sample, seed, budget):
                raise RuntimeError(f"every run of {broken[0].name} failed")
        if rescore:
            _rescore(study, out and out / RESCORED, overwrite, where)


def _rescore(study: studies.Study, folder: Path | None, overwrite: bool, where: dict[str, Any]) -> None:
    with _keeping(folder), terminal.progress_bar("Rescoring") as bar:
        again = study.rescore(folder=folder, progress=bar, **where)
    print("\nThe best settings again, on fresh seeds:")
    print_study(again)
    if folder is not None:
        _write_results(again, folder, overwrite)


def _seeded_env(name: str, arguments: list[str] | None, tabulate: bool, masks: bool, seed: int) -> Any:
    return values.make_env(name, [*(arguments or []), f"seed={seed}"], tabulate, masks)


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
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


def print_study(study: studies.Study) -> None:
    """The table, the optimum, the differences and the notes."""
    everyone, plan = list(study.values()), study.plan
    size = counted(plan.length, plan.unit.removesuffix("s"))
    envs = {results.env: results for results in everyone}
    terminal.heading(f"{', '.join(envs)}: {counted(plan.runs, 'run')} of {size}")
    print_table(study)
    measure = main_measure(everyone)
    best = study.best(measure)
    if len(best) < len(study):
        terminal.block(f"Best settings by {HEADINGS.get(measure, 'total reward')}", "\n".join(best))
    elif 1 < len(study) <= MOST_DIFFERENCES and all(results.ok.sum() > 1 for results in everyone):
        _print_differences(study.differences(measure), HEADINGS.get(measure, "total reward"))
    terminal.explain(*(note.replace("debug=True", "`gridrl train --debug`") for note in study.notes()))


def print_table(study: studies.Study) -> None:
    """A row for each agent, then one for the optimal policy of each env that has an exact answer."""
    headings, *rows = study.table()
    envs = dict.fromkeys(results.env for results in study.values())
    for env in envs if "greedy value" in headings else ():
        optima = {each.baselines("greedy_value").get("optimal") for each in study.select(env=env).values()}
        if len(optima) == 1 and (optimum := optima.pop()) is not None:  # agents may differ in gamma
            cells = {"agent": "optimum" + f" on {env}" * (len(envs) > 1), "greedy value": f"{optimum:.5g}"}
            rows.append([cells.get(heading, "") for heading in headings])
    terminal.table(headings, rows)


def _print_differences(differences: list[studies.Difference], measure: str) -> None:
    lines = [
        f"{each.first} minus {each.second}: {number(each.estimate)} "
        f"({number(each.low)} to {number(each.high)}){each.caveat}"
        + ("" if each.significant else ", which may be chance")
        for each in differences
    ]
    if 0 < len(lines) <= MOST_DIFFERENCES:
        terminal.block(f"Differences in {measure} ({differences[0].label})", "\n".join(lines))


def _write_results(study: studies.Study, folder: Path, overwrite: bool) -> None:
    def save_chart(draw: Any, path: Path) -> None:
        save_figure(draw(), path)

    everyone = list(study.values())
    best = study.best(main_measure(everyone))
    writers: dict[str, Any] = {
        f"{rows}.csv": partial(study.to_csv, rows=rows) for rows in ("summary", "runs")
    }
    if all(results.ok.any() for results in best.values()) and study.plan.keeps("curves"):
        writers["curves.csv"] = partial(study.to_csv, rows="curves")
        writers["curves.png"] = partial(save_chart, partial(views.plot_curves, best))
    if len(best) < len(study) and any(results.ok.any() for results in everyone):
        writers["sensitivity.png"] = partial(save_chart, partial(views.plot_sensitivity, study))
    print()
    for name, write in writers.items():
        if os.path.lexists(folder / name) and not overwrite:
            print(f"Kept {folder / name}; --overwrite writes it afresh")
        else:
            try:
                write(folder / name)
                print(f"Wrote {folder / name}")
            except CrowdError as error:
                print(f"Left out {folder / name}: {error}")
