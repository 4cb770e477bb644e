"""`gridrl train`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import gridrl_agents
from gridrl_agents.cli import agents, options, outputs, terminal, values
from gridrl_agents.cli.keeping import Keeper, load_run
from gridrl_agents.cli.saved import env_of, need_viewable
from gridrl_agents.compiler import is_ours
from gridrl_agents.core.budget import Budget
from gridrl_agents.training import Run


@agents.with_settings
def train(
    env: options.EnvOfRun = None,
    agent: options.Agent = None,
    episodes: options.Episodes = None,
    steps: options.Steps = None,
    seed: Annotated[int | None, options.count("Fixes all that is random.  [default: 0]")] = None,
    env_arg: options.EnvArgs = None,
    tabulate: options.Tabulate = False,
    out: options.RunOut = None,
    overwrite: options.Overwrite = False,
    resume: Annotated[
        Path | None, Option(metavar="RUN", help="Go on from a saved run, for a further budget.")
    ] = None,
    render: Annotated[bool, Option("--render", help="Train in a window, then replay the policy.")] = False,
    record: options.Record = None,
    debug: options.Debug = False,
    masks: options.Masks = True,
    *,
    settings: dict[str, str],
) -> None:
    """Train one agent, by default q-learning for 500 episodes, and score it against the optimum.

    Ctrl-C stops it and saves the work so far.

    \b
    A schedule is linear:START:END:OVER, exponential:START:END:DECAY or visits:START:END:POWER.
    Example: gridrl train CliffWalk-v0 --agent sarsa --alpha 0.5 --epsilon linear:1:0.1:90
    """
    typed = options.one_agent(agent)
    keeper, budget = Keeper(out, overwrite, typed), options.budget(episodes, steps)
    record = record and outputs.claim(record, [".gif"], overwrite)
    earlier = None
    if resume is not None:
        earlier = _earlier_run(resume, typed, changes=[*settings, *["seed"] * (seed is not None)])
        made, learner, seed = env_of(earlier, env, env_arg, tabulate), earlier.need_agent(), earlier.seed
        if earlier.task.masks and not masks:
            raise ValueError("a resumed run keeps its masks, so leave out --no-masks")
        masks = earlier.task.masks
    elif env is None:
        raise ValueError("name an env, as in `gridrl train CliffWalk-v0`; `gridrl list` shows them")
    else:
        made, seed = values.make_env(env, env_arg, tabulate, masks), seed or 0
        learner = agents.make_agent(typed or options.DEFAULT_AGENT, settings, made)
    if render:
        need_viewable(made)
    viewer_can_train = masks and not (earlier or debug)
    if render and not viewer_can_train:
        raise ValueError("--render cannot go with --resume, --debug or --no-masks")
    goals = Budget(**budget).plus(*(earlier.episodes, earlier.steps) if earlier else (0, 0))
    keeper.goals = {unit: goal for unit, goal in goals._asdict().items() if goal is not None}

    with keeper.rescuing(), agents.finding_the_line([learner], made, seed, budget):
        if render:
            from gridrl_agents import viewer

            run = viewer.watch(learner, made, seed, **budget)
            if run.episodes != budget["episodes"] and run.steps != steps:
                keeper.rescue(run)
        else:
            with terminal.progress_bar("Training") as bar:
                run = gridrl_agents.train(
                    learner,
                    made,
                    seed=seed,
                    resume=earlier,
                    **budget,
                    debug=debug,
                    masks=masks,
                    progress=None if debug else bar,
                )
    keeper.finish(run)
    if earlier and not out:
        print(f"\n{resume} is unchanged. --out saves the longer run.")
    if record:
        from gridrl_agents import viewer

        # The run is saved already, and the same seed repeats it for the GIF. An env that draws itself would
        # have to be stepped, which gives another run, so only its greedy episode is recorded.
        if viewer_can_train and not viewer.draws_itself(made):
            film = partial(viewer.record, learner, made, seed=seed, **budget)
        else:
            film = partial(viewer.record, run, made, seed=seed)
        outputs.announce(outputs.deliver(film, record, overwrite))


def _earlier_run(path: Path, agent: str | None, changes: list[str]) -> Run:
    changes = changes + [word.partition("=")[0] for word in agents.split_agent(agent or "")[1:]]
    if changes:
        raise ValueError(f"a resumed run keeps its settings and seed, so leave out {', '.join(changes)}")
    run = load_run(path, agents.agent_class(agent) if agent else None)
    if run.agent is None or not (agent or is_ours(type(run.agent))):
        raise ValueError(f"{path} is a run of your own rule; add --agent FILE.py:{run.agent_name}")
    return run
