"""The books' methods. Each is written once, as plain Python; start with one_step.py."""

from gridrl_agents.algorithms.dyna import DynaQ, DynaQPlus
from gridrl_agents.algorithms.monte_carlo import MonteCarlo, MonteCarloPrediction, OffPolicyMonteCarlo
from gridrl_agents.algorithms.n_step import NStepSarsa, NStepTD, TreeBackup
from gridrl_agents.algorithms.one_step import TD0, DoubleQLearning, ExpectedSarsa, QLearning, Sarsa
from gridrl_agents.algorithms.prioritized_sweeping import PrioritizedSweeping
from gridrl_agents.algorithms.traces import QLambda, SarsaLambda, TDLambda
from gridrl_agents.rules import Algorithm

# By the names that the command line and saved runs use, in the book's order.
ALGORITHMS: dict[str, type[Algorithm]] = {
    "monte-carlo-prediction": MonteCarloPrediction,
    "monte-carlo": MonteCarlo,
    "off-policy-monte-carlo": OffPolicyMonteCarlo,
    "td0": TD0,
    "sarsa": Sarsa,
    "q-learning": QLearning,
    "expected-sarsa": ExpectedSarsa,
    "double-q-learning": DoubleQLearning,
    "n-step-td": NStepTD,
    "n-step-sarsa": NStepSarsa,
    "tree-backup": TreeBackup,
    "dyna-q": DynaQ,
    "dyna-q-plus": DynaQPlus,
    "prioritized-sweeping": PrioritizedSweeping,
    "td-lambda": TDLambda,
    "sarsa-lambda": SarsaLambda,
    "q-lambda": QLambda,
}
