"""Keeping the settings that follow a schedule up to date, so that a rule always reads a plain number."""

from typing import TYPE_CHECKING

from gridrl_agents.core.schedules import planned_value

if TYPE_CHECKING:
    from gridrl_agents.rules.base import Algorithm


def assign(agent: Algorithm, which: int, value: float) -> None:
    """Set one of the scheduled settings by its number. The compiler has an instruction for this."""
    setattr(agent, agent._scheduled[which], value)


def follow_time(agent: Algorithm) -> None:
    """Bring the settings that go by episodes or steps up to date."""
    if agent._any_by_time:
        for which in agent._by_time:
            plan = agent._schedule_plans[which]
            assign(agent, which, planned_value(plan, agent.steps if plan[len(plan) - 1] else agent.episodes))


def follow_visits(agent: Algorithm, visits: int) -> None:
    """Put in force the settings of a state that has been visited this often."""
    if agent._any_by_visits and visits != agent._visits_in_force and visits >= 0:
        agent._visits_in_force = visits
        for which in agent._by_visits:
            assign(agent, which, planned_value(agent._schedule_plans[which], visits))


def look_at(agent: Algorithm, s: int) -> int:
    """Put the settings of state `s` in force. Passing the result to `follow_visits` undoes that."""
    before = agent._visits_in_force
    if agent._any_by_visits:
        follow_visits(agent, state_visits(agent, s))
    return before


def alpha_at(agent: Algorithm, visits: int) -> float:
    """An alpha that goes by visits, at a count that includes the present visit."""
    return planned_value(agent._schedule_plans[0], max(visits - 1, 0))


def state_visits(agent: Algorithm, s: int) -> int:
    """How many steps have been taken from `s`."""
    count = 0
    for a in range(agent.n_actions):
        count += agent.visits[s, a]
    return count
