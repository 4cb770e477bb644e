"""Pictures show by themselves, once."""

import subprocess
import sys

import pytest

from gridrl_agents import plot_grid
from gridrl_agents.views.showing import MOST_KEPT
from gridrl_envs import World

START = """
import gymnasium as gym
from gridrl_agents import *
env = gym.make("CliffWalk-v0")
run = train(QLearning(), env, episodes=20)
"""
CELLS = {
    START + "plot_grid(run)": ["image/png"],
    "plot_grid(run)": ["image/png"],
    "figure = plot_curves(run)": ["image/png"],
    "for show in ('values', 'policy'): plot_grid(run, show=show)": ["image/png"] * 2,
    "figure": ["image/png"],
    "run": ["image/png"],
    "list(sweeps(env, 'value-iteration'))[3]": ["image/png"],
    "plot_grid(solve(gym.make('Gambler-v0')))": ["image/png"],
    "import matplotlib.pyplot as plt; plot_grid(run); plt.show()": ["image/png"],
    "record(run, env, 'run.gif', frames=2);": ["image/gif"],
}


def run_cells(cells, folder):
    import nbclient
    import nbformat

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in cells])
    return nbclient.execute(notebook, cwd=str(folder), timeout=180, allow_errors=True).cells


@pytest.mark.slow
def test_each_picture_shows_once_in_a_fresh_kernel(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    for cell in run_cells(CELLS, tmp_path):
        kinds = [
            kind for output in cell.outputs for kind in output.get("data", [output]) if kind != "text/plain"
        ]
        assert kinds == CELLS[cell.source], cell.source


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_a_notebook_without_the_extra_is_told_what_to_install(tmp_path, monkeypatch):
    for name in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    (cell,) = run_cells(
        [f"import sys; sys.modules['jupyter_rfb'] = None{START}watch('sarsa', env)"], tmp_path
    )
    assert "gridrl[notebook]" in cell.outputs[0].evalue


@pytest.mark.slow
def test_a_script_shows_its_pictures_with_plt_show(tmp_path):
    (tmp_path / "counting.py").write_text(
        "from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas\n"
        "def show():\n"
        "    from matplotlib import pyplot\n"
        "    print(len(pyplot.get_fignums()))\n"
    )
    code = f"import os; os.environ['MPLBACKEND'] = 'module://counting'{START}"
    code += "plot_grid(run).savefig('a.png'); plot_curves(run); run._repr_png_()\n"
    code += "import matplotlib.pyplot as plt; plt.show()"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "2\n", done.stderr


def test_a_loop_of_pictures_does_not_pile_up_in_pyplot(tmp_path):
    from matplotlib import pyplot

    pyplot.close("all")
    figures = [plot_grid(World("SG")) for _ in range(MOST_KEPT + 2)]
    assert len(pyplot.get_fignums()) == MOST_KEPT
    figures[0].savefig(tmp_path / "first.png")
    assert (tmp_path / "first.png").stat().st_size
