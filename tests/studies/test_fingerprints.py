"""Which edits make a study another one, and which do not."""

import sys
from types import ModuleType

import pytest

from gridrl_agents.studies.fingerprints import fingerprint

SOURCE = """
import argparse, functools, pathlib
args = argparse.Namespace(alpha=0.5, workers=2)
STATES, DATA = range(4), pathlib.Path("a.txt")

class Scale:
    def __init__(self, factor): self.factor = factor
    def times(self, x): return self.factor * x

times = Scale(3).times
def deepest(): return 11
def deeper(): return deepest()
def deep(): return deeper()
@functools.cache
def cached(): return deep() + 13
def unused(): return 17

def metric(run):
    pass_on = [times(args.alpha) + helpers.cached() for _ in STATES if DATA]
    return pass_on
"""


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("alpha=0.5", "alpha=0.6", True),
        ("range(4)", "range(5)", True),
        ("a.txt", "b.txt", True),
        ("Scale(3)", "Scale(4)", True),
        ("11", "12", True),
        ("13", "14", True),
        ("workers=2", "workers=8", False),
        ("17", "18", False),
        ("def deep(): ", "# a comment\ndef deep():\n    'A docstring.'\n    ", False),
        ("pass_on", "renamed", False),
    ],
)
def test_an_edit(monkeypatch, old, new, matters):
    def after(source, file):
        module = ModuleType("my_helpers")
        module.__file__, module.helpers = file, module
        monkeypatch.setitem(sys.modules, "my_helpers", module)
        exec(source, vars(module))
        return fingerprint(module.metric)

    assert old in SOURCE
    assert (after(SOURCE, "here.py") != after(SOURCE.replace(old, new), "moved.py")) == matters
