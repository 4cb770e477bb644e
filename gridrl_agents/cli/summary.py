"""A run in a few lines of the terminal."""

import gymnasium as gym
import numpy as np

from gridrl_agents.cli import terminal
from gridrl_agents.cli.terminal import counted, number
from gridrl_agents.evaluation.diagnosis import diagnose
from gridrl_agents.evaluation.rollout import evaluate
from gridrl_agents.evaluation.scoring import Score, score
from gridrl_agents.training import Run
from gridrl_agents.views.paths import follow, layers_along, starts_of_level
from gridrl_envs import NoModelError, World
from gridrl_envs.render import policy_text, values_text

LAST_EPISODES = 100
WIDEST_MAP, WIDEST_VALUES, TALLEST_MAP = 50, 21, 40  # in cells


def env_name(run: Run) -> str:
    """The world's own name if it came from a file, or else the env's id."""
    if run.task.description.id == "GridWorld-v0" and run.world and run.world.name:
        return run.world.name
    return run.task.name


def summarise(run: Run, *, trained: bool = True) -> None:
    """Print what was learned, beside the truth. Unless `trained`, the returns are not the agent's own."""
    length = f"{counted(run.episodes, 'episode')}, {counted(run.steps, 'step')}"
    terminal.heading(f"{run.agent_name} on {env_name(run)}: {length}, seed {run.seed}")
    if run.agent is not None:
        print(_settings(run))
    learned = None if isinstance(run.learned, str) else run.learned
    if run.world and learned and learned.predicts:
        print_values("Learned values", run.world, run.v)
    elif run.world and learned:
        print_path(
            run.world, run.policy, "Greedy path" if learned.probabilities is None else "Likeliest path"
        )

    rows, exact = {}, exact_score(run) if learned else None
    if trained and run.episodes:
        last = run.returns[-LAST_EPISODES:]
        how = "while learning" if run.given is None else "by the given policy"
        if learned and learned.predicts and not np.array_equal(run.probabilities, learned.preferred):
            how = "by the behaviour"
        rows[f"Mean return, last {counted(len(last), 'episode')}"] = f"{number(last.mean())} ({how})"
    if exact:
        rows |= exact_facts(exact, run)
    elif run.task.env is not None and learned and not learned.predicts:
        tried = evaluate(run, run.task.env, LAST_EPISODES, run.seed)
        rows[f"{_kind_of_policy(run)} policy's mean return"] = (
            f"{number(tried.mean)} in {LAST_EPISODES} episodes; this env has no exact answer"
        )
    terminal.facts(rows)
    for note in diagnose(run, exact) if trained else ():
        terminal.explain(note)


def exact_score(run: Run, env: gym.Env | None = None) -> Score | None:
    try:
        return score(run, env)
    except NoModelError:
        return None


def exact_facts(exact: Score, run: Run) -> dict[str, str]:
    predicting = run.estimates.predicts
    beside = f"(optimum {number(exact.optimal_value)}, at gamma {exact.gamma:g})"
    beside = f"(optimum {number(exact.optimal_value)})" if exact.average_reward else beside
    value = f"{number(exact.value)} {beside}" + (": optimal" if exact.is_optimal else "")
    what = "reward per step" if exact.average_reward else "value"
    rows = {f"{_kind_of_policy(run)} policy's exact {what}": value}
    if not predicting:
        rows["Optimal actions"] = f"in {exact.optimal_share:.0%} of the reachable states"
    if run.v is None or exact.average_reward:
        return rows
    if not np.isnan(exact.weighted_error):
        limits = f"at best {number(exact.best_error)}; at TD's fixed point {number(exact.fixed_point_error)}"
        beside = "" if np.isnan(exact.best_error) else f" (with these features, {limits})"
        rows["Error weighted by time"] = number(exact.weighted_error) + beside
    against = "the policy's true values" if predicting else "the optimal values"
    return rows | {"Error of the values": f"{number(exact.value_error)} (RMS, against {against})"}


def _kind_of_policy(run: Run) -> str:
    if run.estimates.predicts:
        return "Given"
    return "Greedy" if run.estimates.probabilities is None else "Learned"


def print_path(world: World, policy: np.ndarray, title: str = "Greedy path") -> None:
    """Print the way from the start, or the whole policy if chance can take the agent elsewhere."""
    model = world.model
    if model.n_ways != 1 or len(starts_of_level(world, 0)) > 1:
        print_policy(title.replace("path", "policy"), world, policy)
        return
    path = follow(world, policy)
    title += " (it never ends)" if path[-1] in path[:-1] else f" ({counted(len(path) - 1, 'step')})"
    print_policy(title, world, policy, path)


def print_policy(title: str, world: World, policy: np.ndarray, path: list[int] | None = None) -> None:
    layers = layers_along(world, policy)
    terminal.block(title, _too_large(world, WIDEST_MAP) or policy_text(world, policy, path, layers))


def print_values(title: str, world: World, v: np.ndarray, policy: np.ndarray | None = None) -> None:
    """With items, the values of each layer that `policy` passes through."""
    layers = layers_along(world, policy)
    terminal.block(title, _too_large(world, WIDEST_VALUES) or values_text(world, v, layers))


def print_map(world: World) -> None:
    terminal.block("Map", _too_large(world, 2 * WIDEST_MAP) or "\n".join(world.layout))


def _too_large(world: World, widest: int) -> str:
    fits = world.width <= widest and world.height <= TALLEST_MAP
    return "" if fits else f"(a map of {world.width:,} x {world.height:,} cells is too large to print)"


def _settings(run: Run) -> str:
    settings = run.need_agent().settings | {"gamma": run.gamma}
    if settings.get("temperature") is not None or settings.get("behaviour") is not None:
        settings.pop("epsilon", None)
    return ", ".join(
        f"{name} {'a table' if isinstance(value, np.ndarray) else value}"
        for name, value in settings.items()
        if value is not None and not (name == "bonus" and value == 0)
    )
