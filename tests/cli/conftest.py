import shlex
import sys
from types import SimpleNamespace

import pytest

from gridrl_agents.cli import main


@pytest.fixture
def gridrl(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, fails=False):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert bool(ended.value.code) == fails, out + err
        assert "Traceback" not in err
        # Spaces are squeezed, so that a test need not know how columns line up.
        return SimpleNamespace(out=" ".join(out.split()), err=" ".join(err.split()), code=ended.value.code)

    return run
