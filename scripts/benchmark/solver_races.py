"""`solve` against every method of QuantEcon's DiscreteDP and of mdpsolver that ends within a trial's time.

The peers' inputs are built beforehand. gridrl gets a Model on which nothing has been computed yet.
"""

import dataclasses
import multiprocessing
import signal
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import mdpsolver
import numpy as np
import other_models
from quantecon.markov import DiscreteDP
from race import Side, race
from scipy import sparse

import gridrl_agents as rl
from gridrl_envs import Model, maze, model_of

TOL = 1e-6
TRIAL_SECONDS = 12


def as_matrices(model: Model) -> tuple[Any, Any]:
    """Transitions and rewards by pair, with one more state for "the episode is over"."""
    states, actions, pairs = model.n_states, model.n_actions, model.n_states * model.n_actions
    pair = np.r_[np.repeat(np.arange(pairs), np.diff(model.offsets)), pairs : pairs + actions]
    next_state = np.r_[np.where(model.terminated, states, model.next_state), [states] * actions]
    matrix = sparse.csr_matrix((np.r_[model.prob, [1] * actions], (pair, next_state)))
    reward = np.r_[np.add.reduceat(model.prob * model.reward, model.offsets[:-1]), [0] * actions]
    return (matrix, reward) if model.terminated.any() else (matrix[:pairs, :states], reward[:pairs])


def peers_for(model: Model, gamma: float) -> Iterator[Side]:
    (matrix, reward), states, actions = as_matrices(model), model.n_states, model.n_actions
    forms = {"": matrix}
    if matrix.nnz > len(reward) * states / 20:  # full arrays may then be several times quicker
        forms[", dense"] = matrix.toarray()
    for form, chances in forms.items():
        dp = DiscreteDP(reward, chances, gamma, *np.divmod(np.arange(len(reward)), actions))
        solve = partial(dp.solve, epsilon=2 * TOL)  # its values are within epsilon / 2
        for method, k in (("vi", 0), ("mpi", 5), ("mpi", 20), ("mpi", 100), ("pi", 0)):
            name = f"QuantEcon {method}{f', k={k}' if k else ''}{form}"
            most = 250 if method == "pi" else 10**6  # its policy iteration can cycle between equal policies
            yield Side(name, partial(solve, method, k=k, max_iter=most), lambda out: (1, out.v[:states]))

    def nested(values: Any) -> list[Any]:
        rows = [row.tolist() for row in np.split(values, matrix.indptr[1:-1])]
        return [rows[first : first + actions] for first in range(0, len(rows), actions)]

    lists = {"tranMatProbs": nested(matrix.data), "tranMatColumns": nested(matrix.indices)}

    def load() -> Any:
        solver = mdpsolver.model()  # a new one each time, since a solved model starts from its answer
        solver.mdp(discount=gamma, rewards=reward.reshape(-1, actions).tolist(), **lists)
        return solver

    def run(solver: Any, **options: Any) -> Any:
        solver.solve(tolerance=TOL, **options)
        return solver

    def read(solver: Any) -> tuple[int, Any]:
        return 1, np.array(solver.getValueVector()[:states])

    for method in ("vi", "mpi", "pi"):
        for update, parallel in (("standard", True), ("standard", False), ("gs", False)):
            name = f"mdpsolver {method}, {'parallel' if parallel else update}"
            yield Side(name, partial(run, algorithm=method, update=update, parallel=parallel), read, load)


def finalists(peers: Iterator[Side], truth: Any) -> list[Side]:
    """The two quickest that are right. Each is tried in a process that an alarm ends."""
    times, context = {}, multiprocessing.get_context("fork")
    for peer in peers:
        result = context.Value("d", np.inf)

        def attempt(peer: Side = peer, result: Any = result) -> None:
            given = peer.prepare() if peer.prepare else None
            signal.setitimer(
                signal.ITIMER_REAL, min([TRIAL_SECONDS, *(0.1 + 1.3 * t for t in times.values())])
            )
            seconds, v = dataclasses.replace(peer, prepare=peer.prepare and (lambda: given)).measure()
            signal.alarm(0)
            result.value = seconds if np.abs(v - truth).max() <= 2 * TOL else np.inf

        process = context.Process(target=attempt)
        process.start()
        process.join()
        if result.get_obj().value < np.inf:
            times[peer] = result.get_obj().value
    return sorted(times, key=times.__getitem__)[:2]


def open_grid(slip: float) -> Model:
    layout = ["S" + "." * 299, *["." * 300] * 298, "." * 299 + "G"]
    return model_of(gym.make("GridWorld-v0", layout=layout, slip=slip))


def scattered(letter: str, share: float, **rules: Any) -> Model:
    cells = np.where(np.random.default_rng(0).random((260, 260)) < share, letter, ".")
    cells[0, 0], cells[-1, -1] = "S", "G"
    return model_of(gym.make("GridWorld-v0", layout=list(map("".join, cells)), **rules))


def shuffled(model: Model) -> Model:
    """The same model with its states in no order, as when they are listed from a set."""
    transitions, rewards = model.to_arrays(sparse=True)
    old = np.random.default_rng(0).permutation(model.n_states)
    rows = (model.n_actions * old[:, None] + np.arange(model.n_actions)).ravel()
    moves, terminal = transitions[rows][:, old], model.terminal[old]
    return Model.from_arrays(moves, rewards[old], model.start[old], terminal=terminal)


def uneven_maps() -> Iterator[tuple[str, Model, float, float]]:
    """Families of maps whose steps differ in cost, or whose paths wind."""
    free_steps = {"step": 0, "bump": -1, "forbidden": -1, "goal": 1}
    for slip, target in ((0, 20), (0.2, 5)):
        families = {
            "a fifth forbidden": scattered("X", 0.2, slip=slip),
            "the same, shuffled": shuffled(scattered("X", 0.2, slip=slip)),
            "a fifth forbidden, free steps": scattered("X", 0.2, slip=slip, rewards=free_steps),
            "the same, continuing": scattered("X", 0.2, slip=slip, rewards=free_steps, continuing=True),
            "a tenth cliff": scattered("C", 0.1, slip=slip),
            "maze": maze(259, seed=0, slip=slip).model,
        }
        for name, model in families.items():
            yield f"{'slippery ' * bool(slip)}260x260, {name}, gamma 0.999", model, 0.999, target


def ours(model: Model, gamma: float) -> Side:
    solve = partial(rl.solve, gamma=gamma, tol=TOL)
    return Side("gridrl", solve, lambda best: (1, best.v), partial(dataclasses.replace, model))


if __name__ == "__main__":
    taxi = model_of(gym.make(next(name for name in gym.registry if name.startswith("Taxi"))), masks=False)
    for side in peers_for(taxi, 0.9):
        if side.name.startswith("QuantEcon"):
            side.run()  # compiles it, before the trials fork
    problems = [
        ("300x300, gamma 0.999", open_grid(0), 0.999, 20),
        ("slippery 300x300, gamma 0.999", open_grid(0.2), 0.999, 3),
        ("Taxi, gamma 0.99", taxi, 0.99, 2),
        *((f"{name}, gamma 0.99", model, 0.99, 2) for name, model in other_models.by_name().items()),
        *uneven_maps(),
    ]
    # Every trial comes before any race, since mdpsolver's threads do not survive a fork.
    truths = [rl.solve(model, gamma=gamma, tol=1e-9).v for _, model, gamma, _ in problems]
    chosen = [finalists(peers_for(*problem[1:3]), v) for problem, v in zip(problems, truths, strict=True)]
    for (work, model, gamma, target), v, peers in zip(problems, truths, chosen, strict=True):
        race(f"`solve`, {work}", ours(model, gamma), peers, target, truth=v, atol=2 * TOL)
