"""`train`: one run from start to finish, with callbacks, scoring curves and Ctrl-C."""

import dataclasses
from collections.abc import Callable, Iterator

import gymnasium as gym
import numpy as np

from gridrl_agents.core.budget import Budget, Progress, check_callback, supervise
from gridrl_agents.rules import Algorithm
from gridrl_agents.training.run import Run
from gridrl_agents.training.session import EndlessEpisodeError, Training
from gridrl_envs import checks

Callback = Callable[[Training], object]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the training. `run` holds the work so far, and can be saved or resumed."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"stopped after {run.steps:,} steps; this exception's .run holds them")
        self.run = run


def train(
    agent: Algorithm,
    env: gym.Env,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = 0,
    compiled: bool | None = None,
    debug: bool = False,
    masks: bool = True,
    score_every: int | None = None,
    on_step: Callback | None = None,
    on_episode: Callback | None = None,
    progress: Progress | None = None,
    resume: Run | None = None,
) -> Run:
    """Train `agent` on a Gymnasium env for `episodes` or `steps`; given both, until the first is reached.

    compiled: None takes the compiled loop where a Model describes the env exactly, False always goes
        through `reset` and `step`, and True insists on the compiled loop.
    debug: interpret the rule, so that breakpoints and tracebacks work.
    masks: honour `info["action_mask"]`.
    score_every: fill `run.scores` with exact scores, every so many episodes (steps, on a step budget).
    on_step, on_episode: called with the `Training` after each. Returning True ends the run.
    progress: called now and then with the share of the budget that is done.
    resume: go on from this run of the same algorithm, with its seed and the settings of `agent`.
    """
    budget, watch, curves = Budget.checked(episodes, steps), on_step is not None, None
    check_callback("on_step", on_step)
    check_callback("on_episode", on_episode)
    training = Training(
        agent, env, seed, compiled=compiled, debug=debug, masks=masks, watch=watch, resume=resume
    )
    engine, first_episode, first_step = training.engine, training.episodes, training.steps
    if score_every is not None:
        from gridrl_agents.training.curves import ScoreCurves

        curves = ScoreCurves(training, checks.integer("score_every", score_every, 1), budget.unit, resume)

    def share() -> float:
        return budget.share(engine.episodes - first_episode, engine.steps - first_step)

    def work() -> Iterator[float]:
        end, patient = budget.plus(first_episode, first_step), steps is not None
        while (done := share()) < 1:
            ended = engine.episodes
            if on_step:
                training.step(patient=patient)
                yield share() if progress else done  # only `progress` reads it
            else:
                pause = end.within(Budget(ended + 1)) if on_episode else end
                pause = pause.within(curves.next_due()) if curves else pause
                for _ in training.chunks(pause, patient=patient):
                    yield share()
            if curves:
                curves.score_if_due()
            stops = on_step is not None and _is_true(on_step(training))
            if (on_episode and engine.episodes > ended and _is_true(on_episode(training))) or stops:
                return

    def result() -> Run:
        run = training.snapshot(copy=False)
        scores = curves.finish() if curves else resume.scores if resume else None
        return dataclasses.replace(run, scores=scores) if scores else run

    try:
        if supervise(work(), progress, debug=debug):
            return result()
    except EndlessEpisodeError as error:
        error.run = result()
        raise
    raise Interrupted(result())


def _is_true(answer: object) -> bool:
    """A callback may return what it likes, such as the result of a `print`. Only True ends the run."""
    return answer is True or answer is np.True_
