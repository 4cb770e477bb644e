"""A compiled rule gives what Python gives, or raises at its own line. It never gives other numbers."""

import math
import random
import traceback
import warnings

import gymnasium as gym
import numpy as np
import pytest

import gridrl_agents as rl
import gridrl_envs  # noqa: F401
from gridrl_agents.compiler import NotCompilableError, Store, compiled, interpreted

FAILURES = (ArithmeticError, ValueError, TypeError, IndexError, UnboundLocalError)
BODY = """
out = rl.table(1)
ints = rl.table(2, dtype=int)
reals = rl.table(2)
small = rl.table(2, dtype=np.int8)
x = rl.table(3, fill=1)
y = rl.table(3, fill=2)
count = rl.variable(0)
flag = rl.variable(False)
def replace_x(self):
    self.x = self.y * 3
def learn(self, case, i, j, u, v, b):
    self.ints[0], self.reals[0] = i, u
    self.small[0] = j % 100
    n, r = self.ints[0], self.reals[0]
"""


def evaluate(agent, case: int, i: int, j: int, u: float, v: float, b: bool):
    agent.learn(case, i, j, u, v, b)


class Cases:
    """Lines of a rule, of which `case` picks one, so that all are compiled together."""

    def __init__(self, rule, lines):
        text = BODY + "".join(
            f"    if case == {k}:\n" + "".join(f"        {part}\n" for part in line.split("\n"))
            for k, line in enumerate(lines)
        )
        self.agent, self.text = rule(text)(), text.split("\n")

    def outcome(self, way, *arguments):
        store = Store(self.agent, 1, n_states=1, n_actions=1, gamma=1.0)
        program = way(evaluate, store)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                program(*arguments)
        except FAILURES as error:
            return error
        return store["out"].item()

    def both(self, case, i=0, j=0, u=0.0, v=0.0, b=False):
        return [self.outcome(way, case, i, j, u, v, b) for way in (compiled, interpreted)]

    def line_of(self, error):
        frame = next(f for f in traceback.extract_tb(error.__traceback__) if f.filename == "<cell>")
        return self.text[frame.lineno - 1].strip()


def result(expression):
    return f"self.out[0] = {expression}"


KNOWN = [  # a line, its arguments, and what both ways give
    (result("(i + 1) ** -1"), {"i": 3}, 0.25),
    (result("i ** -2"), {"i": 0}, ZeroDivisionError),
    (result("1 / (2**i + 1)"), {"i": 70}, 1 / (2**70 + 1)),
    (result("1 / 2**i"), {"i": 5000}, 0.0),
    (result("u * 2**i"), {"i": 5000, "u": 1.0}, OverflowError),
    (result("2**i % 7"), {"i": 62}, 4),
    (result("i % j"), {"i": 3}, ZeroDivisionError),
    (result("u / v"), {"u": 3.0}, ZeroDivisionError),
    (result("1 / n"), {}, math.inf),
    (result("1 / np.sqrt(u)"), {}, math.inf),
    (result("math.log(i)"), {}, ValueError),
    (result("math.exp(u)"), {"u": 1e3}, OverflowError),
    (result("int(u)"), {"u": math.nan}, ValueError),
    (result("math.log(u, 2) + float(b)"), {"u": 8.0, "b": True}, 4),
    (result("~(r > 0)"), {}, 1),
    ("if b:\n    target = u\n" + result("target"), {}, UnboundLocalError),
    ("if b:\n    later = u\n" + result("later"), {"b": True, "u": 2.0}, 2),
    ("if k := abs(i):\n    " + result("k + 1"), {"i": -3}, 4),
    ("if k2 := abs(i):\n    " + result("k2 + 1"), {"i": 0}, 0),
    ("while left := i - self.count:\n    self.count += 1\n    self.out[0] += left", {"i": 3}, 6),
    ("self.flag += j", {"j": 2}, TypeError),
    ("self.ints[1] = u", {"u": math.nan}, ValueError),
    ("self.small[1] = i", {"i": 300}, OverflowError),
    ("self.x, self.y = self.y, self.x\n" + result("10 * self.x[0] + self.y[0]"), {}, 21),
    ("old = self.x[1:]\nself.x = self.y\n" + result("10 * self.x[0] + old[0]"), {}, 21),
    ("same = self.x\nself.x *= 5\n" + result("same[0]"), {}, 5),
    ("self.x[1:] += self.x[:-1]\n" + result("self.x[2]"), {}, 2),
    ("self.x[0] = 7\nself.x[1:] = self.x[:-1]\n" + result("self.x[2]"), {}, 1),
    ("self.x += self.reals", {}, ValueError),
    ("self.x[:] = self.reals", {}, ValueError),
    (result("self.x[i]"), {"i": 3}, IndexError),
]
BEYOND_COMPILED_CODE = [  # Python gives a number, and compiled code raises
    (result("2**i % 7"), {"i": 64}),
    (result("i * i"), {"i": 2**40}),
    (result("1 << i"), {"i": 64}),
    (result("self.small[0] + self.small[0]"), {"j": 99}),
    ("held = self.x\nself.replace_x()\n" + result("held[0]"), {}),
]


def test_known_differences_between_c_and_python(rule):
    cases = Cases(rule, [line for line, *_ in KNOWN + BEYOND_COMPILED_CODE])
    for case, (line, arguments, expected) in enumerate(KNOWN):
        for got in cases.both(case, **arguments):
            if isinstance(expected, type):
                assert isinstance(got, expected), line
                assert cases.line_of(got) in line
            else:
                assert got == expected, line
    for case, (line, arguments) in enumerate(BEYOND_COMPILED_CODE, len(KNOWN)):
        fast, slow = cases.both(case, **arguments)
        assert isinstance(slow, float) and isinstance(fast, OverflowError | ValueError), line
        assert cases.line_of(fast) in line


def test_what_no_check_can_settle_is_left_to_python(rule):
    lines = {
        result("~b"): "write `not`",
        result("(r > 0) + (r < 9)"): "bools add as numbers",
        "self.count += 0.5": "holds whole numbers",
        "self.ints += 0.5": "cannot take floats in place",
        result("round(u, 2)"): "np.round",
        result("self.x[u:].sum()"): "a slice takes whole numbers",
        result("i + 2**63"): "from 2**63 up",
        result("(r > 0) is True"): "use ==",
    }
    cases = Cases(rule, lines)
    with pytest.raises(NotCompilableError) as caught:
        cases.both(0)
    for line, advice in lines.items():
        number = [text.strip() for text in cases.text].index(line) + 1
        assert any(f"line {number}:" in said and advice in said for said in str(caught.value).split("\n")), (
            line
        )


def test_a_whole_variable_refuses_a_fraction(rule):
    agent = rule("total = rl.variable(0)\ndef learn(self, s, a, r, next_s, end): self.total += 0.5")()
    with pytest.warns(rl.NotCompiledWarning), pytest.raises(TypeError, match=r"variable\(0.0\)"):
        rl.train(agent, gym.make("CliffWalk-v0"), steps=3)


# ---- Generated expressions ----

WHOLE = [0, 1, -1, 2, 3, -7, 10, 63, 64, 2**31, -(2**40), 2**52]
REAL = [0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-200, 1e200, 750.0, math.inf, -math.inf, math.nan]
FORMS = {
    int: [
        *("{i} + {i}", "{i} - {i}", "{i} * {i}", "{i} // {i}", "{i} % {i}", "-{i}", "~{i}", "abs({i})"),
        *("{i} ** ({i} % 70)", "{i} << ({i} % 70)", "{i} >> {i}", "{i} & {i}", "{i} ^ {i}", "int({f})"),
        *("round({f})", "math.floor({f})", "math.ceil({f})", "min({i}, {i})", "{i} + {b}", "{b} * {i}"),
        *("{i} if {b} else {i}", "{i} or {i}", "divmod({i}, {i})[1]", "sum([{i}, {i}])", "int({b})"),
    ],
    float: [
        *("{f} + {f}", "{f} - {i}", "{f} * {f}", "{f} / {f}", "{i} / {i}", "{f} // {f}", "{f} % {f}", "-{f}"),
        *("{f} ** {f}", "{f} ** ({i} % 5)", "{i} ** -1", "1 / {i} ** ({i} % 99)", "{f} * 2 ** ({i} % 2000)"),
        *("math.sqrt({f})", "math.log({f})", "math.log({i})", "math.exp({f})", "math.pow({f}, {f})"),
        *("math.sin({f})", "math.tanh({f})", "math.log1p({f})", "np.sqrt({f})", "np.log({f})", "abs({f})"),
        *("max({f}, {f})", "min({f}, {f})", "np.maximum({f}, {f})", "{f} * {b}", "{f} if {b} else {f}"),
        *("float({i})", "np.sign({f})", "np.clip({f}, -1, 1)", "{f} and {f}"),
    ],
    bool: [
        "{f} < {f}",
        "{i} >= {i}",
        "{f} == {f}",
        "not {b}",
        "not {f}",
        "{b} and {b}",
        "{b} | {b}",
        "bool({i})",
    ],
}
LEAVES = {int: ["i", "j", "n", "2", "0", "-3"], float: ["u", "v", "r", "0.5", "0.0"], bool: ["b", "True"]}


def expression(draw, kind, depth):
    if depth == 0 or (depth < 3 and draw.random() < 0.2):
        return f"({draw.choice(LEAVES[kind])})"
    text, *rest = draw.choice(FORMS[kind]).split("{")
    for part in rest:
        text += expression(draw, {"i": int, "f": float, "b": bool}[part[0]], depth - 1) + part[2:]
    return f"({text})"


def generated(draw):
    while True:
        text = expression(draw, draw.choice([int, float, float]), draw.choice([1, 2, 3]))
        constants = compile(text, "", "eval").co_consts  # Python works out constant parts itself
        if all(isinstance(c, float) or (isinstance(c, int) and abs(c) < 2**62) for c in constants):
            return result(text)


@pytest.mark.slow
def test_generated_expressions_give_what_python_gives(rule, seed=1):
    draw = random.Random(seed)
    lines = [generated(draw) for _ in range(80)]
    cases, agreed, refused = Cases(rule, lines), 0, 0
    for case, line in enumerate(lines):
        for _ in range(30):
            arguments = *draw.choices(WHOLE, k=2), *draw.choices(REAL, k=2), draw.random() < 0.5
            fast, slow = cases.both(case, *arguments)
            if isinstance(fast, Exception):
                assert cases.line_of(fast) == line
                refused += not isinstance(slow, Exception)
            else:
                assert not isinstance(slow, Exception), (line, arguments, fast, slow)
                np.testing.assert_allclose(fast, slow, rtol=1e-12, atol=1e-280, err_msg=f"{line} {arguments}")
                agreed += 1
    assert refused < agreed / 10


class Doubling:
    def learn(self, s, a, reward, next_s, terminated):
        super().learn(s, a, 2 * reward, next_s, terminated)


class Mixed(Doubling, rl.Sarsa):
    def learn(self, s, a, reward, next_s, terminated):
        super(Mixed, self).learn(s, a, reward + 3, next_s, terminated)  # noqa: UP008


@pytest.mark.slow
def test_super_follows_the_order_of_the_bases():
    assert rl.train(Mixed(alpha=1), gym.make("CliffWalk-v0"), steps=1, compiled=True).q.max() == 4
