"""`gridrl solve`."""

from typing import Annotated

from typer import Option

from gridrl_agents import planning
from gridrl_agents.cli import options, outputs, summary, terminal, values
from gridrl_agents.cli.terminal import counted, number
from gridrl_agents.planning.api import CRITERIA, METHODS
from gridrl_agents.views import plot_grid
from gridrl_agents.views.grids import SHOWS
from gridrl_envs import checks, world_of

MOST_STATES_LISTED = 30


def solve(
    env: options.Env,
    gamma: Annotated[float | None, Option(metavar="X", help="Discount. By default the world's own.")] = None,
    method: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")] = "auto",
    tol: Annotated[float, Option(metavar="X", help="How far a value may be from the truth.")] = 1e-8,
    epsilon: Annotated[float, Option(metavar="X", help="Find the best epsilon-greedy policy.")] = 0.0,
    horizon: Annotated[int | None, options.count("Count only this many steps.")] = None,
    phase: Annotated[int, options.count("Which map to solve, if it changes.")] = 0,
    max_sweeps: Annotated[int | None, options.count("Stop after this many sweeps.")] = None,
    in_place: Annotated[
        bool, Option("--in-place", help="A named method uses each new value at once.")
    ] = False,
    criterion: Annotated[
        str, Option(metavar="|".join(CRITERIA), help="With average, find the most reward per step.")
    ] = "discounted",
    env_arg: options.EnvArgs = None,
    tabulate: options.Tabulate = False,
    masks: options.Masks = True,
    view: Annotated[str, Option(metavar="|".join(SHOWS), help="What to draw.")] = "values",
    out: options.PictureOut = None,
    picture: options.Picture = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Work out the optimal values and policy, print them and draw them."""
    made, view = values.make_env(env, env_arg, tabulate, masks), checks.choice("view", view, SHOWS)
    grid = world_of(made)
    name = (grid and grid.name) or env
    target = outputs.picture_path(out, f"{name}-solution", overwrite, wanted=picture)
    best = planning.solve(
        made,
        gamma=gamma,
        tol=tol,
        method=method,
        horizon=horizon,
        epsilon=epsilon,
        phase=phase,
        masks=masks,
        max_sweeps=max_sweeps,
        in_place=in_place,
        criterion=criterion,
    )
    kind = "Best epsilon-greedy" if epsilon else "Optimal"
    kind = kind if best.converged else "Unfinished"
    aim = f"at gamma {best.gamma:g}" if best.gain is None else "for the most reward per step"
    terminal.heading(f"{env}, {aim}" + (f", over {counted(horizon, 'step')}" if horizon else ""))
    valued = "values" if best.gain is None else "differential values"
    if best.world:
        summary.print_values(f"{kind} {valued}", best.world, best.v, best.policy)
        summary.print_policy(f"{kind} policy (one of the best actions in each cell)", best.world, best.policy)
    else:
        _list_states(best)
    label, worth = (
        ("Value of the start", best.start_value) if best.gain is None else ("Reward per step", best.gain)
    )
    terminal.facts(
        {
            label: f"{worth + 0.0:.6g}",
            "Method": f"{best.method}, {counted(best.sweeps, 'sweep')}, residual {best.residual:.2g}",
        }
    )
    if best.unbounded:
        terminal.explain(
            "Some values are unbounded: a loop pays for ever. Use --gamma below 1, or --horizon."
        )
    if not best.converged:
        advice = "Allow more sweeps" if best.sweeps == max_sweeps else "Try a lower --gamma, or a --horizon"
        terminal.explain(f"The values have not converged. {advice}.")
    if target:
        title = name if view == "map" else f"{name}: {kind.lower()} {valued} and policy"
        figure = plot_grid(best, show=view, title=title)
        outputs.announce(outputs.deliver_figure(figure, target, overwrite))


def _list_states(best: planning.Solution) -> None:
    model = best.model
    states = model.start_choices
    if len(states) > MOST_STATES_LISTED:  # the starts go first
        states = states[(model.start[states] == 0).argsort(kind="stable")]
    rows = []
    for s in states[:MOST_STATES_LISTED]:
        actions = " ".join(_label(model.actions[a]) for a in best.optimal[s].nonzero()[0])
        rows.append((_label(model.states[s]), number(best.v[s]), actions))
    heading = ", ".join(getattr(model.states, "axes", ())).replace("_", " ").capitalize() or "State"
    terminal.table((heading, "Value", "Best actions"), rows)
    if len(states) > MOST_STATES_LISTED:
        print(f"and {counted(len(states) - MOST_STATES_LISTED, 'more state')}")


def _label(label: object) -> str:
    return str(tuple(label) if isinstance(label, tuple) else label)
