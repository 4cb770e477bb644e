"""Reading a saved run of any format, and checking that its parts fit together."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridrl_agents.algorithms import ALGORITHMS
from gridrl_agents.core.budget import checked_seed
from gridrl_agents.core.estimates import Estimates, NoEstimatesError
from gridrl_agents.core.features import Coordinates
from gridrl_agents.core.policies import as_probabilities, legal_actions
from gridrl_agents.core.task import Task
from gridrl_agents.rules import Algorithm
from gridrl_agents.training.engine.reading import learned_by
from gridrl_agents.training.run import Run
from gridrl_agents.training.saving import FORMAT, RunFileError, arrays_in, setting_from_json
from gridrl_envs import EnvState, checks

Arrays = dict[str, np.ndarray]


def load(path: str | os.PathLike[str], agent: type[Algorithm] | None = None) -> Run:
    """Read a run that `run.save` wrote.

    A file never makes Python import anything. To resume a rule of your own, import its class first or pass
    it as `agent`; without it the run can still be read, drawn and evaluated.
    """
    if agent is not None and not (isinstance(agent, type) and issubclass(agent, Algorithm)):
        raise TypeError(f"agent must be the class of the saved run's algorithm, not {agent!r:.60}")
    with Path(path).open("rb") as file:
        try:
            return _run_from(arrays_in(file), agent)
        except RunFileError as error:
            raise RunFileError(f"{path} {error}") from None
        except Exception as error:  # zip, numpy and json each fail in many ways on damaged bytes
            raise RunFileError(
                f"{path} is damaged or is not a saved run ({type(error).__name__}: {error!s:.200})"
            ) from None


def _part(prefix: str, named: dict) -> dict:
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


def _run_from(arrays: Arrays, cls: type[Algorithm] | None) -> Run:
    about = json.loads(arrays["about"].tobytes())
    if about["format"] > FORMAT:
        raise RunFileError(
            f"has format {about['format']}, and this gridrl reads up to {FORMAT}; upgrade gridrl"
        )
    if missing := set(about["arrays"]) - set(arrays):
        raise ValueError(f"it lacks {', '.join(sorted(missing))}")
    if about["format"] == 1:
        _migrate_format_1(about, arrays)
    learned = about["learned"]
    if not isinstance(learned, str):
        parts: dict = {name: arrays[place] for name, place in learned["arrays"].items()}
        parts |= {name: checks.flag(name, learned[name]) for name in ("predicts", "average_reward")}
        learned = Estimates(**parts)
    where = Coordinates(arrays["points"], arrays["inhabited"]) if "points" in arrays else None
    settings = {name: setting_from_json(value) for name, value in about["settings"].items()}
    settings |= _part("setting.", arrays)
    run = Run(
        agent=_agent_from(about, settings, cls),
        settings=settings,
        agent_name=str(about["class"][1]),
        seed=checked_seed(about["seed"]),
        gamma=checks.number("gamma", about["gamma"], 0, 1),
        task=replace(Task.from_json(about["env"]), saved_coordinates=where),
        why_not_compiled=str(about["why_not_compiled"]),
        learned=learned,
        state=about["numbers"] | {k: v for k, v in arrays.items() if k.startswith(("agent.", "progress."))},
        env_state=about["env_state"]
        and EnvState(*(checks.integer("env state", n, 0, 2**64 - 1) for n in about["env_state"])),
        mask=arrays.get("mask"),
        given=arrays.get("given"),
        scores=_part("scores.", arrays),
        opening=arrays.get("opening"),
        from_file=True,
    )
    _check(run)
    return _with_what_its_hooks_say(run) if about["format"] == 1 else run


def _agent_from(about: dict, settings: dict, cls: type[Algorithm] | None) -> Algorithm | None:
    module, name = about["class"]
    if cls is not None and cls.__name__ != name:
        raise RunFileError(f"holds a run of {name}, not of {cls.__name__}")
    if cls is None and module.startswith("gridrl_agents."):
        cls = {ours.__name__: ours for ours in ALGORITHMS.values()}[name]
    try:
        return (cls or _imported_class(module, name))(**settings)
    except (TypeError, ValueError) as error:
        if cls is None:  # there is no such class, or it has changed; the results are still worth having
            return None
        raise RunFileError(f"holds settings that {name} does not take: {error}") from None


def _imported_class(module: str, name: str) -> type[Algorithm]:
    """The latest class of this name that exists already, preferably in the same module."""
    found, pending = [], [Algorithm]
    while pending:
        cls = pending.pop(0)
        pending += cls.__subclasses__()
        if cls.__name__ == name and "__dataclass_fields__" in vars(cls):
            found.append(cls)
    return max(reversed(found), key=lambda cls: cls.__module__ == module)


def _check(run: Run) -> None:
    """Raise if the parts of a run do not fit together."""
    states, actions = run.task.observations.n, run.task.actions.n
    episodes = checks.integer("episodes", run.state["agent.episodes"], 0)
    steps = checks.integer("steps", run.state["agent.steps"], episodes)
    checks.integer("the time in the episode", run.state["agent.t"], 0, steps)
    checks.integer("state", run.state["progress.state"], -1, states - 1)
    checks.integer("action", run.state["agent._chosen_action"], 0, actions - 1)
    for name, value in run.state.items():
        if isinstance(value, int):
            low, high = (0, 2**64 - 1) if name == "agent._stream" else (-(2**62), 2**62)
            checks.integer(name, int(value), low, high)
        elif not isinstance(value, float | np.ndarray):
            raise TypeError(f"{name} is not a number")
    pairs = states, actions
    expected: list[tuple] = [(run.returns, (episodes,), float), (run.lengths, (episodes,), int)]
    expected += [(run.cut_off, (episodes,), bool), (run.mask, pairs, bool)]
    expected += [(run.opening, (0 if run.opening is None else len(run.opening), 3), float)]
    if where := run.task.saved_coordinates:
        expected += [(where.points, (states, where.points.shape[-1]), float)]
        expected += [(where.inhabited, (states,), bool)]
    if isinstance(learned := run.learned, Estimates):
        expected += [(learned.preferred, pairs, float), (learned.q, pairs, float)]
        expected += [(learned.mask, pairs, bool), (learned.state_values, (states,), float)]
        expected += [(learned.terminal, (states,) if np.ndim(learned.terminal) else (), bool)]
    if any(
        array is not None and (array.shape != shape or array.dtype != dtype)
        for array, shape, dtype in expected
    ):
        raise ValueError("a table has the wrong shape or type")
    if isinstance(learned, Estimates):
        legal = legal_actions(learned.mask, pairs)
        if not all(
            np.isfinite(table[legal] if table.ndim == 2 else table).all() for table in learned.tables.values()
        ):
            raise ValueError("the values are not finite")
    if run.given is not None:
        as_probabilities(run.given, states, actions)
    if run.agent is not None:
        run.agent._check_saved(_part("agent.", run.state))


# ---- Format 1 ----


def _migrate_format_1(about: dict, arrays: Arrays) -> None:
    """Format 1 gave public names to the loop's own variables, and assumed that a rule learns `q` or `v`."""
    numbers, q = about["numbers"], arrays.get("agent.q")
    for old, new in (("stream", "_stream"), ("chosen", "_chosen_action"), ("chosen_in", "_chosen_in")):
        numbers[f"agent.{new}"] = numbers.pop(f"agent.{old}")
    numbers["agent._has_started"] = False
    arrays.pop("agent.pi", None)
    places = {"state_values": "agent.v", "probabilities": "given"} if q is None else {"q": "agent.q"}
    places |= {name: name for name in ("mask", "terminal") if name in arrays}
    about["learned"] = {"predicts": q is None, "average_reward": False, "arrays": places}
    about["why_not_compiled"] = "" if about["compiled"] else "the file does not say"
    if q is not None:  # it did not note which actions were tried, so infer that from values and visits
        arrays["agent._was_tried"] = (q != about["settings"]["q0"]) | (arrays.get("agent.visits", 0) > 0)


def _with_what_its_hooks_say(run: Run) -> Run:
    """A user's rule may have learned elsewhere than in `q` or `v`. Only its class can tell."""
    if run.agent is None:
        values = run.state["agent.v" if run.estimates.predicts else "agent.q"]
        needs_class = f"{run.agent_name} left its values as they began, so import its class before loading it"
        return replace(run, learned=needs_class) if run.steps and not np.ptp(values) else run
    if learned_by(type(run.agent)) in [("q",), ("v",)]:
        return run
    try:
        return replace(run, learned=replace(run.revived().estimates()[0], terminal=run.estimates.terminal))
    except NoEstimatesError as error:
        return replace(run, learned=str(error))
