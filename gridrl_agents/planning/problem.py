"""What is to be solved: a model, a discount and a rate of exploration."""

from functools import cached_property

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.core.policies import as_probabilities, legal_actions
from gridrl_agents.planning._numerics.afterstates import Afterstates, find_afterstates
from gridrl_agents.planning._numerics.chain import Chain, GainAndBias
from gridrl_agents.planning._numerics.dynamics import WINDOW, Dynamics
from gridrl_agents.planning._numerics.kernels import ROUNDING, Backup, Flags, Floats, PolicyTable
from gridrl_agents.planning._numerics.routes import Routes
from gridrl_agents.planning._numerics.visits import anchor_where_often_visited
from gridrl_envs import Model, World, checks, model_of, world_of

type Solvable = gym.Env | World | Model


class Problem:
    """One phase of an env's model, checked. With `epsilon`, that share of all actions is random."""

    def __init__(
        self,
        env: Solvable,
        gamma: float | None = None,
        phase: int = 0,
        masks: bool = True,
        epsilon: float = 0.0,
    ) -> None:
        masks = checks.flag("masks", masks)
        whole = model_of(env, masks=masks)
        self.phase = checks.integer("phase", phase, 0, len(whole.phases) - 1)
        self.model = model = whole.phase(self.phase)
        world = world_of(env)
        self.world = world and world.phase(self.phase)
        self.gamma = checks.number("gamma", whole.gamma if gamma is None else gamma, 0, 1)
        self.epsilon = checks.number("epsilon", epsilon, 0, 1)
        self.shape = self.n_states, self.n_actions = model.n_states, model.n_actions
        self.mask = model.mask
        self.legal: Flags = legal_actions(self.mask, self.shape)
        self.dynamics = Dynamics.of(model, None if self.mask is None else self.legal)
        self.reward = self.dynamics.reward.reshape(self.shape)
        self.ending_pairs = np.flatnonzero(self.dynamics.ending > 0)
        self.can_end = len(self.ending_pairs) > 0
        self.has_chance = bool(self.epsilon) or len(model.prob) > self.reward.size
        rewards = self.reward if self.mask is None else self.reward[self.legal]
        self.least_reward = float(rewards.min())
        self.largest_reward = max(-self.least_reward, float(rewards.max()))  # in size

    @cached_property
    def routes(self) -> Routes:
        """The moves, followed backwards."""
        return Routes(self.dynamics, self.n_states, self.ending_pairs)

    @cached_property
    def lookahead(self) -> Dynamics | Afterstates:
        """The form of the dynamics in which a backup is quickest."""
        return find_afterstates(self.dynamics, self.n_states) or self.dynamics.noting_gaps()

    @property
    def has_afterstates(self) -> bool:
        """Whether most pairs of state and action share their moves with others."""
        return isinstance(self.lookahead, Afterstates)

    @cached_property
    def uniform(self) -> Floats:
        """The policy that picks any legal action."""
        return self.legal / self.legal.sum(axis=1, keepdims=True)

    def checked(self, policy: ArrayLike) -> PolicyTable:
        """A caller's policy, as a table of actions if it leaves nothing to chance."""
        table = as_probabilities(policy, *self.shape, self.mask)
        return table.argmax(axis=1) if np.count_nonzero(table) == len(table) else table

    @cached_property
    def can_finish(self) -> bool:
        """`can_end`, leaving out states such as walls, where every action ends the episode and pays 0."""
        pairs, reward, ending = self.ending_pairs, self.dynamics.reward, self.dynamics.ending
        if reward.take(pairs).any() or (ending.take(pairs) != 1).any():
            return True
        return bool((np.bincount(pairs // self.n_actions) % self.n_actions).any())

    @cached_property
    def best_step(self) -> float:
        """The best expected reward of an action that cannot end the episode, or -inf if there is none."""
        reward = self.dynamics.reward.copy()
        reward[self.ending_pairs] = -np.inf
        return float(reward.max())

    @cached_property
    def episodic(self) -> bool:
        """Whether any policy can finish."""
        return self.can_end and bool(self.dynamics.ending.reshape(self.shape)[self.model.reachable].any())

    @property
    def is_large(self) -> bool:
        """Whether the states are more than a window holds."""
        return self.n_states > WINDOW**2

    @cached_property
    def is_large_map(self) -> bool:
        """Whether it is large, and most moves are short."""
        return self.is_large and not self.dynamics.is_tangled(self.n_states)

    def require_continuing(self) -> None:
        """Refuse a task that has no reward per step in the long run."""
        if self.episodic:
            raise ValueError(
                "the average reward is for a task that never ends, and an episode of this one can. "
                "Make a grid world with continuing=True, or use a gamma"
            )

    def back_up(self, v: Floats) -> Backup:
        """The Bellman optimality backup: action values, new state values and greedy actions."""
        q, best, action = self.lookahead.back_up(v, self.gamma)
        if self.mask is not None and self.gamma == 1:  # where all are worth -inf, take a legal one
            action = np.where(best > -np.inf, action, self.legal.argmax(axis=1)).astype(np.int32)
        return q, average(q, self.probabilities(action)) if self.epsilon else best, action

    def probabilities(self, policy: PolicyTable) -> Floats:
        """How often each action is taken under a table of actions or of probabilities, exploring included."""
        if policy.ndim == 1:
            policy = policy[:, None] == np.arange(self.n_actions)
        return (1 - self.epsilon) * policy + self.epsilon * self.uniform

    def chain(self, policy: PolicyTable) -> Chain:
        """The Markov chain of a table of actions or of probabilities. Its nodes are all the states."""
        mixed = policy.ndim == 2 or self.epsilon
        followed = self.probabilities(policy) if mixed else policy
        chain = Chain(self.dynamics, followed[None], np.arange(self.n_states), self.gamma)
        anchor_where_often_visited(chain)
        return chain

    def evaluate(self, policy: PolicyTable, guess: Floats | None = None) -> GainAndBias:
        """The exact value of a policy. A `guess` that is already right saves solving a large system."""
        chain = self.chain(policy)
        found = chain.evaluate(chain.reward, None if guess is None else guess[chain.state])
        return GainAndBias(found.gain[chain.node[0]], found.bias[chain.node[0]])

    def residual_for(self, tol: float) -> float:
        """The change in one sweep at which values are within `tol`. At gamma 1 none promises that."""
        return tol * (1 - self.gamma) if self.gamma < 1 else tol

    def settled(self, v: Floats, residual: float, tol: float) -> bool:
        """Whether the residual is small enough for `tol`, or as small as rounding lets it be."""
        return residual <= self.residual_for(tol) or residual <= ROUNDING * magnitude(v)


def average(q: Floats, probabilities: Floats) -> Floats:
    """The sum over a of pi(a | s) q(s, a). An action that is never taken adds 0, whatever it is worth."""
    with np.errstate(invalid="ignore"):
        v = (np.where(probabilities > 0, q, 0.0) * probabilities).sum(axis=1)
    return np.where(np.isnan(v), -np.inf, v)


def magnitude(v: Floats) -> float:
    """The size of the largest finite value."""
    return float(np.abs(v).max(initial=0.0, where=np.isfinite(v)))


def distance(v: Floats, other: Floats) -> float:
    """The largest difference between two tables. Equal infinities do not differ."""
    with np.errstate(invalid="ignore"):
        return float(np.fmax.reduce(np.abs(v - other), initial=0.0))
