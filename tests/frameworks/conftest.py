"""The tests here import their framework when they run, so that collecting them needs none."""

import runpy
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts" / "frameworks"


@pytest.fixture(autouse=True)
def confined(monkeypatch, tmp_path):
    """One thread, an empty folder and no Ray cluster, whichever framework imports Ray first."""
    monkeypatch.setenv("RAY_ENABLE_AUTO_CONNECT", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.chdir(tmp_path)
    yield
    assert "ray" not in sys.modules or not sys.modules["ray"].is_initialized()


@pytest.fixture
def run_script():
    """The exact score of what a script learns."""
    return lambda name, **options: runpy.run_path(str(SCRIPTS / name))["main"](**options)
