"""Reading a redrawn figure's numbers, and holding them against a published entry."""

import functools

import numpy as np
from published import PUBLISHED

from gridrl_agents.figures import make_figure

made = functools.cache(make_figure)


def column(figure, name="value", **where):
    chosen = np.ones(len(figure.numbers[name]), bool)
    for key, wanted in where.items():
        chosen &= figure.numbers[key] == wanted
    assert chosen.any()
    return figure.numbers[name][chosen]


def assert_matches(name, values, key=None, tolerance=None):
    entry = PUBLISHED[name]
    expected = np.ravel(entry["table"] if key is None else entry["table"][key])
    allowed = entry["tolerance"] if tolerance is None else tolerance
    assert np.size(values) == expected.size
    assert (np.abs(values - expected) <= allowed).all(), (name, key, values, expected)
