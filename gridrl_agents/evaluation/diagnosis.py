"""What went wrong in a run, in words."""

import numpy as np

from gridrl_agents.evaluation.scoring import Score
from gridrl_agents.planning import Truth
from gridrl_agents.training import Run
from gridrl_agents.training.engine import Engine


def diagnose(run: Run, exact: Score | None = None) -> list[str]:
    """What went wrong in a run, in plain words. Empty if nothing did."""
    if not (isinstance(run, Run) and isinstance(exact, Score | None)):
        raise TypeError(f"call diagnose(run, score(run)), not diagnose({run!r:.40}, {exact!r:.40})")
    if isinstance(run.learned, str):
        return [f"{run.learned}."]
    notes, is_greedy = [], run.learned.probabilities is None
    if run.steps and not run.returns.any() and not run.total_reward:
        notes.append("No reward was ever seen.")
        if is_greedy:
            notes[0] += " Train for longer, or explore more: a higher epsilon or q0."
        elif not run.learned.predicts:
            notes[0] += " Train for longer."
    elif run.episodes and _is_as_it_began(run):
        notes.append("No value ever changed. A rule must call self.update(...), with an alpha above 0.")
    if run.cut_off.sum() > run.episodes / 2 and _can_end(run):
        notes.append(f"Most episodes ({run.cut_off.sum():,} of {run.episodes:,}) hit the time limit.")
    if exact is None or exact.is_optimal or run.learned.predicts:
        return notes
    if exact.loops and is_greedy:
        notes.append(
            "The greedy policy loops: from the start it may never end the episode. While it learns, "
            "exploration gets it out of such loops. Train for longer, or let alpha and epsilon fall."
        )
    elif is_greedy:
        notes.append("The greedy policy is not optimal from the start.")
    elif not np.isclose(exact.value, exact.optimal_value, rtol=0.01):  # a softmax never quite gets there
        notes.append("The learned policy is not optimal from the start.")
    return notes


def _can_end(run: Run) -> bool:
    """On a task that never ends, it is no fault that only the time limit ends an episode."""
    if model := run.task.described.model:
        return Truth(model).episodic
    return not (run.estimates.average_reward or (run.world and run.world.continuing))


def _is_as_it_began(run: Run) -> bool:
    if run.agent is None:
        return False
    engine = Engine(run.agent, run.task.described, [run.seed])
    if run.estimates.mask is not None:
        engine.use_mask(run.estimates.mask)
    first = engine.estimates()[0].tables
    return all(np.array_equal(table, first[name]) for name, table in run.estimates.tables.items())
