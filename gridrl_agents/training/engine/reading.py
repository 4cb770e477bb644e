"""Reading what a rule has learned through its own hooks. This is the one place that makes Estimates."""

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.compiler import NotCompilableError, Store, compiled, interpreted, view_of
from gridrl_agents.compiler.native import check_out
from gridrl_agents.compiler.store import members_of
from gridrl_agents.compiler.writes import can_write
from gridrl_agents.core.estimates import NoEstimatesError
from gridrl_agents.rules import ACTIONS, STATES, Algorithm, PolicyAgent, Predictor, table
from gridrl_agents.rules.choosing import chances_in, n_legal
from gridrl_agents.rules.settings import defines, is_built_in


def learned_by(cls: type) -> tuple[str, ...]:
    """Where a class keeps what it learns: the table "q" or "v", or some hooks. Empty if it does not say."""
    if issubclass(cls, Predictor):
        name, hook = "v", "state_value"
    else:
        name, hook = "q", "action_values"
    if not issubclass(cls, PolicyAgent):
        if defines(cls, hook):
            return (hook,)
        if is_built_in(cls) or can_write(cls, name):  # type: ignore[arg-type]
            return (name,)
    if issubclass(cls, PolicyAgent) or (name == "q" and defines(cls, "probabilities")):
        return ("probabilities", "state_value") if defines(cls, "state_value") else ("probabilities",)
    return () if own_state(cls) else (name,)


def own_state(cls: type) -> list[str]:
    """The tables, variables and containers that a user's class adds."""
    members, users = members_of(cls), [base for base in cls.__mro__ if not is_built_in(base)]
    containers = [name for name in members.values if hasattr(getattr(cls, name, None), "clear")]
    declared = [*members.tables, *members.variables, *members.buffers, *containers]
    return [name for name in declared if any(name in vars(base) for base in users)]


def no_estimates(name: str, tables: list[str]) -> NoEstimatesError:
    return NoEstimatesError(
        f"{name} learns only in {', '.join(tables)}, and gridrl cannot know what that means. Define "
        "action_values(self, s), or state_value(self, s) in a Predictor, or preferences(self, s) in a "
        "PolicyAgent; or learn in the usual table with self.update(...)"
    )


class Answers:
    """What the hooks give in every state."""

    n_states = n_actions = 0
    asks_action_values = asks_state_value = asks_probabilities = False

    action_values = table(STATES, ACTIONS, when="asks_action_values")
    state_value = table(STATES, when="asks_state_value")
    probabilities = table(STATES, ACTIONS, when="asks_probabilities")


def ask(agent: Algorithm, answers: Answers) -> None:
    for s in range(agent.n_states):
        if answers.asks_action_values:
            answers.action_values[s] = agent._values_of_actions(s)
        if answers.asks_state_value:
            answers.state_value[s] = agent._value_of_state(s)
        if answers.asks_probabilities:
            if n_legal(agent, s):
                answers.probabilities[s] = chances_in(agent, s)
            else:  # the episode is over, so any action will do
                answers.probabilities[s] = 1 / agent.n_actions


def ask_all(agents: Algorithm, answers: Answers, runs: int) -> None:
    for run in range(runs):
        ask(check_out(agents, run), check_out(answers, run))


def answers_of(
    agents: Store, hooks: tuple[str, ...], *, interpret: bool, checked: bool
) -> dict[str, NDArray]:
    """Each hook's table, with the runs along the first axis. Asking uses up no random numbers."""
    view = view_of(agents)
    flags = {f"asks_{hook}": True for hook in hooks}
    answers = Store(Answers(), agents.runs, n_states=view.n_states, n_actions=view.n_actions, **flags)
    try:
        if not interpret:
            compiled(ask_all, agents, answers, checked=checked)(agents.runs)
            return answers.tables
    except NotCompilableError:
        pass
    interpreted(ask, agents, answers)  # refuses a rule that draws numbers outside the run's generator
    records = agents.records.copy()
    with np.errstate(all="ignore"):
        for run in range(agents.runs):
            ask(view_of(agents, run), view_of(answers, run))
    agents.records[:] = records
    return answers.tables
