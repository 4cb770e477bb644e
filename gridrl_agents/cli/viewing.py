"""`gridrl watch` and `gridrl play`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from gridrl_agents import train, viewer
from gridrl_agents.cli import agents, options, outputs, terminal, values
from gridrl_agents.cli.keeping import Keeper
from gridrl_agents.cli.terminal import counted
from gridrl_agents.training import Run
from gridrl_agents.viewer.displays import SMALLEST
from gridrl_envs import checks
from gridrl_envs.render.layout import checked_size

Overlay = Annotated[str, Option(metavar="NAME", help=f"The first overlay: {', '.join(viewer.OVERLAYS)}.")]
Size = Annotated[
    str | None, Option(metavar="WIDTHxHEIGHT", help="Of the picture in pixels, such as 1920x1080.")
]


def _size(typed: str | None) -> tuple[int, int] | None:
    if typed is None:
        return None
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*[xX\N{MULTIPLICATION SIGN},]\s*(\d{1,9})\s*", typed)):
        raise ValueError(f"--size takes a width and a height in pixels, such as 1920x1080, not {typed!r:.60}")
    return checked_size((int(found[1]), int(found[2])), SMALLEST)


@agents.with_settings
def watch(
    env: options.Env,
    agent: options.Agents = None,
    episodes: options.Episodes = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    env_arg: options.EnvArgs = None,
    tabulate: options.Tabulate = False,
    view: Overlay = "values",
    size: Size = None,
    speed: Annotated[float | None, Option(metavar="X", help="Steps a second, up to inf.")] = None,
    paused: Annotated[bool, Option("--paused", help="Start paused.")] = False,
    record: Annotated[
        Path | None,
        Option(metavar="FILE.gif", help="Write a GIF and open no window. 500 episodes by default."),
    ] = None,
    out: options.RunOut = None,
    overwrite: options.Overwrite = False,
    *,
    settings: dict[str, str],
) -> None:
    """Watch agents learn side by side, by default q-learning. The keys are shown in the window.

    --agent also takes value-iteration, policy-iteration, truncated-policy-iteration and policy-evaluation.
    """
    keeper, made = Keeper(out, overwrite), values.make_env(env, env_arg, tabulate)
    record, pixels = record and outputs.claim(record, [".gif"], overwrite), _size(size)
    view = checks.choice("view", view, viewer.OVERLAYS)
    if record and (paused or speed is not None):
        raise ValueError("--record opens no window, so leave out --speed and --paused")
    typed = agent or [options.DEFAULT_AGENT]
    planners = {name: name for name in typed if name in viewer.PLANNERS}
    if planners and "gamma" in settings:
        raise ValueError("a planner uses the world's discount, so set it with --env-arg gamma=X")
    if settings and len(planners) == len(typed):
        raise ValueError(f"a planner has no settings, so leave out {', '.join(settings)}")
    learners = agents.make_agents([name for name in typed if name not in planners], settings, made)
    if out and (len(learners) != 1 or planners):
        raise ValueError("--out saves one agent's run, so watch a single learner")
    shown = learners | planners
    budget = options.budget(episodes, steps)
    with agents.finding_the_line(list(learners.values()), made, seed, budget):
        if record and out:  # save the run first; the same seed repeats it for the GIF
            (learner,) = learners.values()
            with keeper.rescuing(), terminal.progress_bar("Training") as bar:
                compiled = False if viewer.draws_itself(made) else None  # as the recording will run
                keeper.save(train(learner, made, seed=seed, compiled=compiled, progress=bar, **budget))
        if record:
            results = {}

            def film(path: Path) -> None:
                results.update(viewer.record(shown, made, path, seed, show=view, size=pixels, **budget))

            record = outputs.deliver(film, record, overwrite)
        else:
            results = viewer.watch(
                shown,
                made,
                seed,
                episodes=episodes,
                steps=steps,
                show=view,
                size=pixels,
                speed=speed,
                paused=paused,
            )
    for place, run in enumerate(run for run in results.values() if isinstance(run, Run)):
        print(end="\n" * bool(place))
        keeper.finish(run)
    if record:
        outputs.announce(record)


@agents.with_settings
def play(
    env: options.Env,
    agent: options.Agent = None,
    seed: options.Seed = 0,
    env_arg: options.EnvArgs = None,
    view: Overlay = "values",
    size: Size = None,
    save: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Save your moves, for `gridrl fit`.")
    ] = None,
    out: options.RunOut = None,
    overwrite: options.Overwrite = False,
    *,
    settings: dict[str, str],
) -> None:
    """Drive with the arrow keys. An off-policy --agent, such as q-learning, learns from your moves."""
    typed, view = options.one_agent(agent), checks.choice("view", view, viewer.OVERLAYS)
    if typed is None and (settings or out):
        raise ValueError("settings and --out need an --agent, such as q-learning; --save keeps your moves")
    keeper, made = Keeper(out, overwrite), values.make_env(env, env_arg)
    save = save and outputs.claim(save, [".csv"], overwrite)
    learner = agents.make_agent(typed, settings, made) if typed else None
    game = viewer.Game(made, learner, seed, save=save, show=view, size=_size(size))
    try:
        game.run()
    finally:
        moves, run = game.result()
        terminal.heading(f"You made {counted(len(moves), 'move')} in {counted(moves.episodes, 'episode')}")
        if save and len(moves):  # the window's save key may have written it already
            outputs.announce(outputs.deliver(moves.save, save, overwrite=True))
    if run and run.steps:
        print()
        keeper.finish(run, trained=False)
