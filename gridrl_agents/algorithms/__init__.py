"""The books' methods. Each is written once, as plain Python; start with one_step.py."""

from gridrl_agents.algorithms.average_reward import DifferentialQLearning, DifferentialSarsa
from gridrl_agents.algorithms.bandits import UCB, GradientBandit
from gridrl_agents.algorithms.dyna import DynaQ, DynaQPlus
from gridrl_agents.algorithms.monte_carlo import MonteCarlo, MonteCarloPrediction, OffPolicyMonteCarlo
from gridrl_agents.algorithms.n_step import NStepSarsa, NStepTD, TreeBackup
from gridrl_agents.algorithms.off_policy import TDC, OffPolicyMonteCarloPrediction, OffPolicyTD
from gridrl_agents.algorithms.one_step import TD0, DoubleQLearning, ExpectedSarsa, QLearning, Sarsa
from gridrl_agents.algorithms.policy_gradient import ActorCritic, Reinforce
from gridrl_agents.algorithms.prioritized_sweeping import PrioritizedSweeping
from gridrl_agents.algorithms.traces import QLambda, SarsaLambda, TDLambda, TrueOnlineTD
from gridrl_agents.rules import Algorithm

# By the names that the command line and saved runs use, in the book's order.
ALGORITHMS: dict[str, type[Algorithm]] = {
    "ucb": UCB,
    "gradient-bandit": GradientBandit,
    "monte-carlo-prediction": MonteCarloPrediction,
    "monte-carlo": MonteCarlo,
    "off-policy-monte-carlo-prediction": OffPolicyMonteCarloPrediction,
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
    "differential-sarsa": DifferentialSarsa,
    "differential-q-learning": DifferentialQLearning,
    "off-policy-td": OffPolicyTD,
    "tdc": TDC,
    "td-lambda": TDLambda,
    "true-online-td": TrueOnlineTD,
    "sarsa-lambda": SarsaLambda,
    "q-lambda": QLambda,
    "reinforce": Reinforce,
    "actor-critic": ActorCritic,
}
