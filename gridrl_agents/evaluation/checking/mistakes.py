"""Naming a rule's mistake, by making each of the usual ones on purpose and seeing which gives its numbers."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gridrl_agents.algorithms import ExpectedSarsa, QLearning, Sarsa
from gridrl_agents.evaluation.checking.following import Move, differing, follow
from gridrl_agents.evaluation.checking.trials import Trial
from gridrl_agents.rules import Algorithm

TARGETS: dict[type[Algorithm], str] = {
    QLearning: "the maximum of the next values",
    ExpectedSarsa: "the mean of the next values under the policy",
    Sarsa: "a sample, the value of the action taken next",
}
FAR_OUT = 4.5  # standard deviations

Guess = tuple[str, Algorithm, Sequence[Move]]  # a mistake, and the rule and the moves that would make it


def likely_mistake(reference: Algorithm, trial: Trial, moves: Sequence[Move], first: int) -> str:
    """The mistake that explains the most moves, the one numbered `first` among them."""
    if not any(differing(trial, move.before, move.after).any() for move in moves):
        return "No value ever changes. Call self.update(...) with the target, or assign to the table."
    best, furthest = "Its update differs.", first
    if moves[first].step.truncated and not moves[first].step.terminated:
        best = "Its update differs where a time limit ends an episode. Only `terminated` stops bootstrapping."
    for mistake, rule, changed in _guesses(reference, trial, moves):
        difference = follow(rule, trial, changed)
        if difference is None:
            return mistake
        if difference.number > furthest:
            best, furthest = mistake, difference.number
    return best


def _guesses(reference: Algorithm, trial: Trial, moves: Sequence[Move]) -> Iterator[Guess]:
    def with_endings(terminated: bool) -> list[Move]:
        """The moves, with every episode ending in the same way."""
        ending = {"terminated": terminated, "truncated": not terminated}
        return [m if m.next_a is not None else m._replace(step=m.step._replace(**ending)) for m in moves]

    settings = reference.settings
    yield (
        "It ignores `terminated`: after an episode's last step there is no future value.",
        reference,
        with_endings(False),
    )
    yield (
        "It takes a time limit for an ending: only `terminated` stops bootstrapping.",
        reference,
        with_endings(True),
    )
    yield "It leaves out the discount, self.gamma.", reference.replace(gamma=1), moves
    if settings["alpha"] is not None:
        yield "It leaves out the step size, self.alpha.", reference.replace(alpha=1), moves
    if right := TARGETS.get(type(reference)):
        for cls, wrong in TARGETS.items():
            shared = {name: value for name, value in settings.items() if name in cls().settings}
            yield f"Its target uses {wrong}, where it should use {right}.", cls(**shared), moves
    if reference.on_policy:
        twice = (
            "The action in its target is not the one that it takes next, as when that action is drawn twice. "
            "self.choose_next(next_s) draws it once, for both."
        )
        yield twice, reference, [move._replace(next_a=None) for move in moves]
    if isinstance(n := settings.get("n"), int):
        for other in {max(n - 1, 1), n + 1, 1} - {n}:
            yield (
                f"It looks {other} step{'s' * (other > 1)} ahead, not n = {n}.",
                reference.replace(n=other),
                moves,
            )
    if "first_visit" in settings:
        other = not settings["first_visit"]
        kind = "only the first visit" if other else "every visit"
        meant = f"If that is meant, check against first_visit={other}."
        yield f"It uses {kind} of an episode. {meant}", reference.replace(first_visit=other), moves
        if settings["alpha"] is None:
            constant = "It takes steps of alpha, not the mean of the returns. If that is meant, check against"
            yield f"{constant} any alpha, such as alpha=0.1.", reference.replace(alpha=trial.alpha), moves
        else:
            yield (
                "It takes the mean of the returns, not steps of alpha.",
                reference.replace(alpha=None),
                moves,
            )


def wrong_exploration(trial: Trial, moves: Sequence[Move]) -> str:
    """What is amiss with a rule that should act epsilon-greedily. Empty if it may well do so."""
    best = [move.before == move.before.max(axis=1, keepdims=True) for move in moves]
    taken, chances = 0, []
    for move, earlier, now in zip(moves[1:], best, best[1:], strict=False):
        s, a = move.step[:2]
        if np.array_equal(earlier[s], now[s]):  # otherwise it matters whether it chose before it learned
            taken += not now[s, a]
            chances.append(trial.epsilon * (1 - now[s].mean()))
    expected, spread = sum(chances), math.sqrt(sum(chance * (1 - chance) for chance in chances))
    if abs(taken - expected) <= FAR_OUT * spread:
        return ""
    return (
        f"It explores too {'much' if taken > expected else 'little'}: {taken} of {len(chances)} actions were "
        f"not greedy, where epsilon = {trial.epsilon} gives about {expected:.0f}."
    )
