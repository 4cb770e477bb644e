"""From the arguments of `watch`, `play` and `record` to subjects, and from subjects back to results."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import gymnasium as gym

from gridrl_agents.algorithms import ALGORITHMS
from gridrl_agents.core.budget import Budget, checked_seed
from gridrl_agents.core.task import Task, checked_env
from gridrl_agents.evaluation.outside import is_model, may_learn
from gridrl_agents.evaluation.policy import as_policy
from gridrl_agents.planning import SWEEP_METHODS, Solution
from gridrl_agents.rules import Algorithm
from gridrl_agents.training import LiveRun, Run
from gridrl_agents.viewer.learners import OutsideSubject, TrainingSubject
from gridrl_agents.viewer.subjects import PlanningSubject, Subject
from gridrl_agents.views.diagrams import has_no_map
from gridrl_envs import World, checks, make
from gridrl_envs.reflection import signature_of

PLANNERS = SWEEP_METHODS
MOST_SUBJECTS = 8


def as_env(env: gym.Env | World | None) -> gym.Env | None:
    """An env in place of a World."""
    return make(env) if isinstance(env, World) else env


def check_options(function: str, options: Mapping[str, object], window: type) -> None:
    """Refuse an option that the window does not take."""
    parameters = signature_of(window).parameters.values()
    checks.keywords(function, options, [own.name for own in parameters if own.kind is own.KEYWORD_ONLY])


def subjects_of(
    agents: object, env: gym.Env | None, seed: int | None, budget: Budget, *, learning: bool
) -> list[Subject]:
    """A subject for one agent, planner's name or finished policy, or for each in a dict or list.

    learning: outside learners are trained, and not shown as they stand.
    """
    if isinstance(agents, Mapping):
        named = [(str(name), agent) for name, agent in agents.items()]
    else:
        named = [("", agent) for agent in (agents if _is_several(agents) else [agents])]
    checks.integer("the number of agents", len(named), 1, MOST_SUBJECTS)
    checked_seed(seed)
    env = None if env is None else checked_env(env)
    return [_subject(name, agent, env, seed, budget, learning) for name, agent in named]


def budget_of(episodes: int | None, steps: int | None) -> Budget:
    return Budget() if episodes is None and steps is None else Budget.checked(episodes, steps)


def need_pictures(subjects: Sequence[Subject]) -> None:
    """Raise now, and not once the window is open, if a subject cannot be shown and replayed."""
    for subject in subjects:
        if subject.draws_itself:
            with subject.actor() as actor:
                as_policy(actor, Task.of(subject.spare_env()))
        else:
            has_no_map(subject.source, subject.env)  # a loaded run may have to ask for its env
            subject.policy()
            subject.spare_env()


def results_of(agents: object, subjects: Sequence[Subject]) -> Any:
    """What each subject has come to, in the form that `agents` had."""
    results = [subject.result() for subject in subjects]
    if isinstance(agents, Mapping):
        return dict(zip(agents, results, strict=True))
    return results if _is_several(agents) else results[0]


def _is_several(agents: object) -> TypeGuard[Sequence[object]]:
    """Whether this is a list of agents. A list of numbers is one policy."""
    return isinstance(agents, list | tuple) and any(
        isinstance(agent, str | type | Run | Solution) or may_learn(agent) for agent in agents
    )


def _subject(
    name: str, agent: object, env: gym.Env | None, seed: int | None, budget: Budget, learning: bool
) -> Subject:
    if isinstance(agent, str):
        if checks.choice("agent", agent, [*PLANNERS, *ALGORITHMS]) in PLANNERS:
            return PlanningSubject(name or agent.replace("-", " ").capitalize(), checked_env(env), agent)
        agent = ALGORITHMS[agent]()
    if isinstance(agent, type) and issubclass(agent, Algorithm):
        raise TypeError(f"pass an agent, not its class: {agent.__name__}()")
    if isinstance(agent, Algorithm):
        return TrainingSubject(name or type(agent).__name__, checked_env(env), agent, seed, budget)
    if isinstance(agent, LiveRun):
        if budget != Budget():
            raise TypeError("a run in progress is shown as it stands; to train, pass the agent itself")
    elif learning and may_learn(agent) and not (is_model(agent) and budget == Budget()):
        subject = OutsideSubject(name, checked_env(env), agent, seed, budget)
        subject.name = name or type(subject.source).__name__
        return subject
    return Subject(name or (agent.agent_name if isinstance(agent, Run) else "Policy"), env, agent)
