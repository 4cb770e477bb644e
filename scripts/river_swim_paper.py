"""Three ways to explore RiverSwim, compared by regret. Writes a PDF one column wide and a LaTeX table."""

from pathlib import Path

import matplotlib as mpl
import numpy as np

import gridrl_envs
from gridrl_agents import ACTIONS, STATES, Agent, QLearning, study, table


class PosteriorSampling(Agent):
    """Every `period` steps it draws a model from its posterior, and then acts by that model's values."""

    epsilon = 0.0
    period: int = 50
    counts = table(STATES, ACTIONS, STATES, fill=0.1)  # a Dirichlet prior on the next state
    earned = table(STATES, ACTIONS, fill=10_000.0)  # as if each action had once paid the largest reward

    def learn(self, s, a, reward, next_s, terminated):  # noqa: ANN001, ANN201
        self.counts[s, a, next_s] += 1
        self.earned[s, a] += reward
        if self.steps % self.period == 0:
            P, n = self.rng.gamma(self.counts), self.visits + 1
            P /= P.sum(axis=2, keepdims=True)
            R = self.rng.normal(self.earned / n, 1000 / np.sqrt(n))
            for _ in range(30):
                self.q = R + self.gamma * P @ self.q.max(axis=1)


out, env = Path("river-swim"), gridrl_envs.make("RiverSwim-v0")
agents = {"Q-learning": QLearning(), "Optimistic": QLearning(epsilon=0), "PSRL": PosteriorSampling()}
grid = {
    "Q-learning": {"epsilon": [0.01, 0.1, 0.5, 1.0]},
    "Optimistic": {"q0": [300, 1000, 3000, 10_000], "alpha": [0.03, 0.1, 0.3, 0.6]},
    "PSRL": {"period": [3, 10, 30, 100]},
}
tuning = study(agents, env, runs=30, steps=5000, grid=grid, folder=out / "tuning")
print(tuning)

for runs in (50, 200):  # fresh seeds; the second call does only the 150 that are new
    final = tuning.rescore("regret", runs=runs, folder=out / "final")
print(*final.differences("regret"), sep="\n")

columns = {"Regret": "regret", "IQM of regret": lambda results: results.iqm("regret")}
(out / "table.tex").write_text(final.to_latex(columns), encoding="utf-8")
dashes = mpl.cycler(linestyle=[":", "--", "-"])  # for readers who print in grey
with mpl.rc_context({"font.family": "serif", "pdf.fonttype": 42, "axes.prop_cycle": dashes}):
    figure = final.plot("regret", figsize=(3.3, 2.2), title="", caption=False)
    figure.savefig(out / "regret.pdf")
