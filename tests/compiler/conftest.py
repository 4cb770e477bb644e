import math
import textwrap

import numpy as np
import pytest
import scipy.special

import gridrl_agents as rl


@pytest.fixture
def rule():
    """Makes a class from the lines of its body, as a notebook cell would."""

    def make(body, base="QLearning", **names):
        cell = {"rl": rl, "np": np, "math": math, "special": scipy.special, "__name__": "__main__", **names}
        text = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        exec(compile(f"class Rule(rl.{base}):\n{text}", "<cell>", "exec"), cell)
        return cell["Rule"]

    return make
