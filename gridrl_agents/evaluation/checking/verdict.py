"""`check`, and the report that it gives."""

import traceback
from dataclasses import dataclass

import numpy as np

from gridrl_agents.algorithms import ALGORITHMS
from gridrl_agents.evaluation.checking.following import Mismatch, Move, differing, follow, play
from gridrl_agents.evaluation.checking.mistakes import likely_mistake, wrong_exploration
from gridrl_agents.evaluation.checking.trials import STEPS, Trial, masked_trial, trials
from gridrl_agents.rules import Agent, Algorithm, Predictor
from gridrl_agents.rules.memory import WholeEpisode
from gridrl_agents.rules.settings import defines, is_built_in
from gridrl_agents.training.engine.reading import learned_by
from gridrl_envs import checks


@dataclass(frozen=True, repr=False)
class CheckReport:
    """What `check` found. Print it."""

    rule: str
    against: str
    passed: bool
    reason: str = ""  # for failing: the likely mistake where one is known, or the error that was raised
    evidence: str = ""  # the first update that differs
    honours_masks: bool | None = None  # no part of the verdict, and tried only if the rule passed

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [f"{self.rule} {'agrees with' if self.passed else 'differs from'} {self.against}."]
        lines += [self.evidence, self.reason]
        if self.honours_masks is False:
            lines.append("It ignores action masks, which matters only where some actions are illegal.")
        return "\n".join(filter(None, lines))


def check(rule: Algorithm | type[Algorithm], against: Algorithm | type[Algorithm] | str) -> CheckReport:
    """Run a rule beside a known one on the same transitions, and compare their values after every step.

    The check chooses alpha, gamma, epsilon and the starting values. Another setting that both have, such as
    `n`, is the rule's own, unless `against` was given one that is not its default. An error in the rule is
    reported, not raised.
    """
    if isinstance(against, str):
        against = ALGORITHMS[checks.choice("against", against, ALGORITHMS)]
    rule, reference = _instance("rule", rule), _instance("against", against)
    if not _learns(reference):
        raise ValueError(f"check compares values, and {type(reference).__name__} learns a policy")
    if reference.average_reward or reference.settings.get("features") is not None:
        raise ValueError("check is for tables of discounted values, not for features or the average reward")
    names = type(rule).__name__, type(reference).__name__
    if _learns(rule) != _learns(reference):
        return CheckReport(*names, False, f"It does not learn {_learns(reference)}, as {names[1]} does.")
    rule, reference = _agreed(rule, reference)
    for trial in trials():
        if trial.time_limit and isinstance(reference, WholeEpisode):
            continue  # the book does not say what Monte Carlo makes of an episode that is cut short
        if fault := _fault(rule, reference, trial):
            return CheckReport(*names, False, *fault)
    return CheckReport(*names, True, honours_masks=not _fault(rule, reference, masked_trial()))


def _instance(name: str, given: object) -> Algorithm:
    made = given() if isinstance(given, type) and issubclass(given, Algorithm) else given
    if not isinstance(made, Algorithm):
        raise TypeError(f"{name} must be an Agent or a Predictor, or its class, not {given!r:.60}")
    return made


def _learns(rule: Algorithm) -> str:
    if isinstance(rule, Predictor):
        return "state values"
    return "" if "probabilities" in learned_by(type(rule)) else "action values"


def _agreed(rule: Algorithm, reference: Algorithm) -> tuple[Algorithm, Algorithm]:
    """Both, with one value for each setting that they share and that the trials leave open."""
    defaults, given = type(reference)().settings, reference.settings
    shared = {
        name: own if np.array_equal(given[name], defaults[name]) else given[name]
        for name, own in rule.settings.items()
        if name in given and name not in (*trials()[0].settings, "features", "w0")
    }
    return rule.replace(**shared), reference.replace(**shared)


def _fault(rule: Algorithm, reference: Algorithm, trial: Trial) -> tuple[str, str] | None:
    """The reason and the evidence, if the rule fails this trial."""
    reference = _set_for(reference, trial)
    try:
        moves = play(_set_for(rule, trial), trial)
    except Exception as error:
        return f"It raised {type(error).__name__}: {error}", _where(error, rule)
    if difference := follow(reference, trial, moves):
        mistake = likely_mistake(reference, trial, moves, difference.number)
        return mistake, _evidence(reference, trial, moves[difference.number], difference)
    chooses = defines(type(rule), "act") or defines(type(rule), "probabilities")
    explores_by_epsilon = isinstance(reference, Agent) and reference._is_epsilon_greedy
    must_explore = chooses and explores_by_epsilon and trial.model.mask is None
    if must_explore and (amiss := wrong_exploration(trial, moves)):
        return amiss, "Its updates agree, but its own way of choosing actions does not."
    return None


def _set_for(rule: Algorithm, trial: Trial) -> Algorithm:
    own = rule.settings
    settings = {name: value for name, value in trial.settings.items() if name in own}
    if own["alpha"] is None:  # it takes means
        del settings["alpha"]
    if own.get("temperature") is not None:
        del settings["epsilon"]
    return rule.replace(**settings)


def _where(error: Exception, rule: Algorithm) -> str:
    """The last line of the rule's own code on the way to the error."""
    modules = {base.__module__ for base in type(rule).__mro__ if not is_built_in(base)}
    frames = [
        pair
        for pair in traceback.walk_tb(error.__traceback__)
        if pair[0].f_globals.get("__name__") in modules
    ]
    return "".join(traceback.StackSummary.extract(iter(frames[-1:])).format()).rstrip()


def _evidence(reference: Algorithm, trial: Trial, move: Move, difference: Mismatch) -> str:
    step, places = move.step, np.argwhere(differing(trial, difference.expected, move.after))
    at = tuple(places[0].tolist())
    used = {name: reference.settings.get(name) for name in ("alpha", "gamma", "epsilon", "n")}
    settings = ", ".join(f"{name}={value}" for name, value in used.items() if value is not None)
    transition = ", ".join(f"{name}={value}" for name, value in step._asdict().items())
    next_values = np.round(move.before[step.next_s], 6).tolist()
    needs_next = reference.on_policy and move.next_a is not None
    taken = f", and the action taken next was {move.next_a}" if needs_next else ""
    others = f"; {len(places)} values differ in all" if len(places) > 1 else ""
    letter = "Q" if len(at) == 2 else "V"
    return (
        f"At step {difference.number + 1} of {STEPS}, on a problem with {trial.name} ({settings}):\n"
        f"  {transition}\n"
        f"  {letter}({step.next_s}) was {next_values}{taken}\n"
        f"  {letter}({', '.join(map(str, at))}) was {move.before[at]:.7g} and should be "
        f"{difference.expected[at]:.7g}, but is {move.after[at]:.7g}{others}"
    )
