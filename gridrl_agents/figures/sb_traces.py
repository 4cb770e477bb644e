"""Sutton & Barto, chapter 12: eligibility traces on the random walk of 19 states."""

from typing import Unpack

import numpy as np

from gridrl_agents import Predictor, TDLambda, TrueOnlineTD, setting
from gridrl_agents.figures.drawing import Drawn, Options, caption, panels
from gridrl_agents.figures.numbers import joined, rows, where
from gridrl_agents.figures.sb_prediction import by_step_size, early_errors
from gridrl_agents.rules.memory import WholeEpisode
from gridrl_envs import make

LAMBDAS = (0, 0.4, 0.8, 0.9, 0.95, 0.975, 0.99, 1)


class OfflineLambdaReturn(WholeEpisode, Predictor):
    """After the episode, each state in turn moves towards its lambda-return (section 12.1)."""

    lam: float = setting(0.9, "lambda", low=0, high=1)

    def end_episode(self, last_s: int, terminated: bool) -> None:
        for t in range(self.t):
            G = self.R[self.t] + (0.0 if terminated else self.gamma * self.v[last_s])
            for k in range(self.t - 1, t, -1):
                G = self.R[k] + self.gamma * (1 - self.lam) * self.v[self.S[k]] + self.gamma * self.lam * G
            self.update(self.S[t], G)


def figure_12_6(**options: Unpack[Options]) -> Drawn:
    """TD(lambda) matches the lambda-return up to the best step size, and is much worse beyond it."""
    return beside_the_lambda_return(
        TDLambda(trace="accumulating"), "TD(lambda), accumulating traces", **options
    )


def figure_12_8(**options: Unpack[Options]) -> Drawn:
    """True online TD(lambda) does a little better than the lambda-return, and stays stable."""
    return beside_the_lambda_return(TrueOnlineTD(), "True online TD(lambda)", **options)


def beside_the_lambda_return(online: Predictor, title: str, **options: Unpack[Options]) -> Drawn:
    methods = {"online": online, "off-line": OfflineLambdaReturn()}
    agents = {f"{name} {lam}": agent.replace(lam=lam) for name, agent in methods.items() for lam in LAMBDAS}
    errors = early_errors(agents, make("RandomWalk-v0", length=19, left_reward=-1), **options)

    figure, axes = panels("ab", 12, 5.4)
    tables = []
    for ax, name, heading in zip(axes, methods, (title, "Off-line lambda-return"), strict=True):
        table = where(errors, np.char.startswith(errors["line"], name))
        tables.append(rows(panel=name, **table | {"line": np.char.replace(table["line"], name, "lambda")}))
        by_step_size(ax, tables[-1], heading)
    axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1))
    caption(figure, "All values start at 0, and every setting sees the same walks.", options["runs"])
    return figure, joined(tables)
