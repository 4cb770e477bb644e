"""`gridrl collect` and `gridrl fit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gridrl_agents import experience
from gridrl_agents.cli import agents, options, outputs, terminal, values
from gridrl_agents.cli.keeping import Keeper
from gridrl_agents.cli.terminal import counted, number


def collect(
    env: options.Env,
    policy: Annotated[str, Option(metavar="uniform|optimal|RUN.npz", help="What acts.")] = "uniform",
    episodes: options.Episodes = None,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    env_arg: options.EnvArgs = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="By default, a new file here.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Record a policy's moves as CSV, by default for 500 episodes."""
    target = outputs.claim(out, [".csv"], overwrite) if out else outputs.unused("experience", ".csv")
    made = values.make_env(env, env_arg)
    acting = agents.named_policy("policy", policy, made)
    with terminal.progress_bar("Collecting") as bar:
        moves = experience.collect(acting, made, seed=seed, progress=bar, **options.budget(episodes, steps))
    moves.save(target)
    mean = f", with a mean return of {number(moves.returns.mean())}" if len(moves) else ""
    terminal.heading(f"{counted(len(moves), 'move')} in {counted(moves.episodes, 'episode')}{mean}")
    outputs.announce(target)


@agents.with_settings
def fit(
    file: Annotated[Path, Argument(metavar="FILE.csv", help="From `gridrl collect` or `gridrl play`.")],
    env: options.Env,
    agent: options.Agent = None,
    passes: Annotated[int, options.count("How often to go through the moves.")] = 100,
    shuffle: Annotated[bool, Option("--shuffle", help="Reorder the episodes in each pass.")] = False,
    seed: options.Seed = 0,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, if the file leaves it in doubt.")
    ] = None,
    env_arg: options.EnvArgs = None,
    out: options.RunOut = None,
    overwrite: options.Overwrite = False,
    debug: options.Debug = False,
    masks: options.Masks = True,
    *,
    settings: dict[str, str],
) -> None:
    """Learn from recorded moves, by default with q-learning. ENV is where they were made."""
    keeper, made = Keeper(out, overwrite, agent), values.make_env(env, env_arg)
    learner = agents.make_agent(agent or options.DEFAULT_AGENT, settings, made)
    moves = experience.Experience.load(file, decimal=decimal)
    with keeper.rescuing(), terminal.progress_bar("Fitting") as bar:
        run = experience.fit(
            learner,
            moves,
            made,
            passes=passes,
            shuffle=shuffle,
            seed=seed,
            debug=debug,
            masks=masks,
            progress=bar,
        )
    print(f"{counted(len(moves), 'move')} from {file}, {counted(passes, 'time')} over\n")
    keeper.finish(run, made, trained=False)
