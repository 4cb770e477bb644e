"""Ordinary Python and NumPy in a rule: each line compiles, and gives what NumPy and SciPy themselves give."""

import numpy as np
import pytest

from gridrl_agents.compiler import Store, compiled, interpreted

DRAW = np.random.default_rng(0)
ARRAYS = {
    "V": DRAW.normal(size=4),
    "M": DRAW.normal(size=(3, 4)),
    "T": DRAW.normal(size=(2, 3, 4)),
    "LONG": DRAW.normal(size=(3, 700)),
    "N": DRAW.integers(4, size=(3, 4)),
    "GAPS": np.array([[1, np.nan, 3], [2, 2, -np.inf]]),
}
START = """
out = rl.table(2, 2200)
rows = rl.table(2, 3)
def keep(self, value):
    flat = np.asarray(value).ravel()
    self.out[0, : len(flat)] = flat
    for axis, size in enumerate((0,) + np.asarray(value).shape):
        self.out[1, axis] = size
def future(self, ended):
    if ended:
        return 0.0
    return V * 2
def learn(self, case, yes, one):
"""
EVERYDAY = [
    "M.min(axis=0)",
    "np.mean(T, axis=-1, keepdims=True)",
    "T @ V",
    "m = np.zeros(4); np.add.at(m, N[0], V); m",
    "1 + (0.0 if yes else V) + (V if yes else 1)",
    "self.rows[1] = (one, 0.5, yes); self.rows",
    "sum(k * x * y for k, (x, y) in enumerate(zip(V, reversed(M[0]))))",
    "max(sum(M[i, j] for j in range(4) if j != i) for i in reversed(range(3)))",
    "special.softmax(V) + special.logsumexp(V)",
]
REDUCTIONS = [
    *(f"M.{name}(axis=one)" for name in ("prod", "var", "max", "argmax")),
    *(f"np.{name}(M, 0)" for name in ("ptp", "count_nonzero", "cumsum", "sort", "argsort")),
    "(N > 1).any(axis=0)", "np.all(N, axis=1)", "(N > 1).sum(1)", "(N > 1).mean()", "M.max(keepdims=True)",
    "M.std(axis=0, ddof=1)", "M.T.argmax()", "T.sum(axis=(-1, 0), keepdims=True)", "M.cumprod()",
    "GAPS.max(1)", "GAPS.argmin(1)", "np.median(GAPS, axis=1)", "np.linalg.norm(M, axis=1, keepdims=True)",
    "special.softmax(M, axis=0)", "special.softmax(M)", "special.log_softmax(V)", "special.expit(V)",
    "special.logsumexp(GAPS * 1e3, axis=1)", "np.mean([1.0, one])",
]  # fmt: skip
PRODUCTS = [
    "V @ V", "M @ V", "M[:, 0] @ M", "M @ M.T", "N @ V", "N @ N.T", "T @ M.T", "M[:, 0] @ T", "M.T @ T",
    "T @ T.transpose(0, 2, 1)", "LONG @ LONG[0]", "LONG[0].dot(LONG[1])", "np.dot(one, V)",
    "np.einsum('sat,t->as', T, V)", "np.einsum('ij,ij', M, N)", "np.einsum('ii', M[:, :3])",
    "m = np.zeros((3, 4)); np.add.at(m, (N[0] % 3, N[1]), 1); np.maximum.at(m, (one, N[2]), V); m",
]  # fmt: skip
LINEAR_METHODS = [
    "np.vdot(M, N)", "np.vdot(M.T, M)", "np.tensordot(T, V, axes=1)", "np.tensordot(T, N)",
    "np.tensordot(M.T, M, 1)", "np.tensordot(M, N)", "np.linalg.lstsq(M.T, V, rcond=None)[0]",
    "np.linalg.lstsq(N, M)[0]", "np.linalg.lstsq(np.diag(np.array([1, 1, 1, 5e-16])), V)[0]",
    "np.ravel_multi_index((one, 2, 3), T.shape)", "np.unravel_index(T.argmax(), T.shape)",
    "np.logaddexp.reduce(V * 1e3)", "np.maximum.reduce([V, M[0]])", "np.add.reduce(N, axis=1)",
]  # fmt: skip
PYTHON = [
    "self.future(yes) + V", "self.future(not yes)", "total = 0\nfor row in M:\n    total += row\ntotal",
    "sum(row * 2 for row in M)", "min(x for x in V if x > 0)", "sum(x * y for x in V for y in M[0])",
    "max(range(4), key=lambda a: M[one, a])", "min([2, 0, 1], key=lambda a: V[a] * one)",
    "any(x > 9 for x in V)", "all(V < 9)", "list(reversed(range(one, 9, 3)))", "list(reversed([1, 2]))",
    "np.clip(V[0], 0, None) + np.clip(V, -0.1, 0.1)", "np.exp([1.0, 2.0])", "V[[0, 2]]", "M[one, [0, 2]]",
    "np.zeros(2, dtype=bool) + N[0, :2].astype(float)", "np.array([row * 2 for row in M])",
    "np.roll(M, -one, axis=1)", "np.stack([V, V * 2])", "x, *y, z = (1, 2.0, 3.0, yes); sum(y) + x + z",
    "m = M.copy(); m[m < 0] = 0; m[N > 1] *= 2; m", "M[N > 1]",
    "V * [1, 2, 3, 4]", "np.eye(4)[one]", "np.eye(4)[-one] + np.eye(4)[N[0]]", "float('inf')",
    "float(np.where(yes, 1.0, 2.0))", "self.rows[:] = V[:3]; self.rows[:, one] = V[:1]; self.rows",
]  # fmt: skip


def evaluate(agent, case: int, yes: bool, one: int):
    agent.learn(case, yes, one)


def agent_for(rule, lines):
    text = START
    for case, line in enumerate(lines):
        *steps, last = line.replace("; ", "\n").split("\n")
        text += f"    if case == {case}:\n" + "".join(
            f"        {s}\n" for s in [*steps, f"self.keep({last})"]
        )
    return rule(text, **ARRAYS)()


def outcome(agent, way, case):
    store = Store(agent, 1, n_states=1, n_actions=1, gamma=1.0)
    way(evaluate, store)(case, True, 1)
    return store["out"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "lines", [EVERYDAY, REDUCTIONS, PRODUCTS, LINEAR_METHODS, PYTHON], ids=lambda lines: lines[0]
)
def test_each_line_gives_the_values_and_the_shape_that_numpy_gives(rule, lines):
    agent = agent_for(rule, lines)
    for case, line in enumerate(lines):
        fast, slow = (outcome(agent, way, case) for way in (compiled, interpreted))
        np.testing.assert_allclose(fast, slow, rtol=1e-13, atol=1e-13, err_msg=line)


@pytest.mark.slow
def test_long_sums_round_as_numpy_does_and_bad_arguments_raise(rule):
    wrong = ["M.sum(axis=2)", "V[:0].max()", "M @ M[:, 0]", "m = np.zeros(2); np.add.at(m, N[0] + 2, 1); m"]
    wrong += ["np.tensordot(M, M.T)", "np.ravel_multi_index((0, 4), M.shape)"]
    wrong += ["np.unravel_index(12, M.shape)", "np.unravel_index(-one, M.shape)"]
    agent = agent_for(rule, [*wrong, "LONG.sum(axis=1)"])
    for way in (compiled, interpreted):
        for case in range(len(wrong)):
            with pytest.raises((ValueError, IndexError)):
                outcome(agent, way, case)
    assert outcome(agent, compiled, len(wrong))[0, :3].tolist() == ARRAYS["LONG"].sum(axis=1).tolist()
