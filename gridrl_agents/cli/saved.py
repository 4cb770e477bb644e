"""`gridrl evaluate` and `gridrl show`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import gymnasium as gym
from typer import Argument, Option

import gridrl_agents
import gridrl_envs
from gridrl_agents.cli import options, outputs, summary, terminal, values
from gridrl_agents.cli.keeping import is_run, load_run
from gridrl_agents.cli.terminal import counted, number
from gridrl_agents.training import Run
from gridrl_agents.views import plot_grid
from gridrl_agents.views.grids import SHOWS
from gridrl_agents.views.tables import grid_of
from gridrl_envs import checks
from gridrl_envs.worlds import Sketch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VIEWS = (*SHOWS, "curves")


def env_of(run: Run, name: str | None, arguments: list[str] | None, tabulate: bool = False) -> gym.Env:
    """The env that was named, or else the run's own."""
    if name is None and arguments:
        raise ValueError("--env-arg needs the env to be named too")
    if name is not None:
        return values.make_env(name, arguments, tabulate, run.task.masks)
    return gridrl_envs.tabulate(run.make_env(), masks=run.task.masks) if tabulate else run.make_env()


def need_viewable(env: gym.Env) -> None:
    """Raise, before any work is done, if a window could not show this env."""
    from gridrl_agents.viewer.envs import draws_itself

    if not draws_itself(env):
        grid_of(env)


def evaluate(
    file: Annotated[Path, Argument(metavar="RUN", help="A saved run.")],
    env: options.EnvOfRun = None,
    episodes: Annotated[int, options.count("How many to play.")] = 100,
    seed: options.Seed = 0,
    env_arg: options.EnvArgs = None,
    tabulate: options.Tabulate = False,
    render: Annotated[bool, Option("--render", help="Show an episode in a window.")] = False,
    record: options.Record = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Play a saved run's greedy policy, with no learning and no exploration, and score it exactly."""
    record = record and outputs.claim(record, [".gif"], overwrite)
    run = load_run(file)
    made = env_of(run, env, env_arg, tabulate)
    if render:
        need_viewable(made)
        from gridrl_envs.render.window import need_display

        need_display("To write a GIF instead, use --record FILE.gif.")
    with terminal.progress_bar("Evaluating") as bar:
        tried = gridrl_agents.evaluate(run, made, episodes, seed, progress=bar)
    terminal.heading(f"{run.agent_name} on {env or summary.env_name(run)}: {counted(episodes, 'episode')}")
    spread = f"from {number(tried.returns.min())} to {number(tried.returns.max())}"
    rows = {
        "Mean return": f"{number(tried.mean)} ({spread}; undiscounted)",
        "Mean length in steps": number(tried.lengths.mean()),
        "Cut off by the time limit": counted(int(tried.cut_off.sum()), "episode"),
    }
    exact = summary.exact_score(run, made)
    terminal.facts(rows | (summary.exact_facts(exact, run) if exact else {}))
    if exact and exact.loops:
        terminal.explain("The greedy policy loops: from the start it may never end the episode.")
    if render or record:
        from gridrl_agents import viewer

        if record:
            outputs.announce(outputs.deliver(partial(viewer.record, run, made, seed=seed), record, overwrite))
        if render:
            viewer.replay(run, made, seed)


def show(
    source: Annotated[
        str, Argument(metavar="FILE", help="A saved run, a study's folder, a world file or an env's id.")
    ],
    view: Annotated[str | None, Option(metavar="|".join(VIEWS), help="What to draw of a run.")] = None,
    env_arg: options.EnvArgs = None,
    out: options.PictureOut = None,
    picture: options.Picture = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Print and draw a saved run, a study or a world."""
    path, view = Path(source).expanduser(), None if view is None else checks.choice("view", view, VIEWS)
    if env_arg and (is_run(path) or path.is_dir()):
        raise ValueError("--env-arg is for a world; a run or a study has its own env")
    if view and not is_run(path):
        raise ValueError("--view is for a saved run")
    name = f"{path.resolve().stem}-{view or 'picture'}"
    target = outputs.picture_path(out, name, overwrite, wanted=picture)
    if is_run(path):
        draw = _show_run(path, view)
    elif path.is_dir():
        draw = _show_study(path)
    else:
        draw = _show_world(source, env_arg)
    if target:
        outputs.announce(outputs.deliver_figure(draw(), target, overwrite))


def _show_run(path: Path, view: str | None) -> Callable[[], Figure]:
    run = load_run(path)
    if run.world is None and view == "map":
        raise ValueError(f"{run.task.name} has no map that can be made again; choose another --view")
    if view == "actions" and run.q is None:
        raise ValueError(f"{run.agent_name} learns no action values; use --view values")
    summary.summarise(run)
    title = f"{run.agent_name} on {summary.env_name(run)}"
    if view == "curves" or (view is None and (run.world is None or isinstance(run.learned, str))):
        return lambda: gridrl_agents.plot_curves(run, title=title)
    return lambda: plot_grid(run, show=view, title=title)


def _show_study(folder: Path) -> Callable[[], Figure]:
    from gridrl_agents.cli.comparing import print_study

    study = gridrl_agents.load_study(folder)
    print_study(study)
    return study.plot


def _show_world(name: str, arguments: list[str] | None) -> Callable[[], Figure]:
    world = grid_of(values.make_env(name, arguments))
    terminal.heading(f"{world.name or name}: {world.width:,} x {world.height:,} cells")
    summary.print_map(world)
    settings = {} if isinstance(world, Sketch) else world.maps[0].settings()  # a Sketch has no rules to list
    rules = {key: str(value) for key, value in settings.items() if value or key == "gamma"}
    rules |= {"levels": f"{len(world.levels):,}, of which this is the first"} if world.levels else {}
    terminal.facts({key: text for key, text in rules.items() if key not in ("layout", "name", "changes")})
    return lambda: plot_grid(world, title=world.name or name)
