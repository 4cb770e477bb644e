from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[2] / "docs" / "tutorial.ipynb"


@pytest.mark.slow
def test_the_tutorial_runs_and_shows_its_pictures(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=180)
    outputs = {
        cell.source.splitlines()[-1]: cell.outputs for cell in notebook.cells if cell.cell_type == "code"
    }
    for shown in (
        "env.unwrapped.world",
        "best",
        "q_run",
        "sarsa_run",
        "plot_grid(",
        "study(",
        "train(Cautious",
        "solve(",
    ):
        (picture,) = next(own for line, own in outputs.items() if line.startswith(shown))
        assert "image/png" in picture.data, shown
    assert any("image/gif" in output.data for own in outputs.values() for output in own if "data" in output)
    assert (
        "application/vnd.jupyter.widget-view+json"
        in outputs["viewer = watch(agents, env, paused=True)"][-1].data
    )
    printed = "".join(output.text for output in outputs['print("optimal", best.v[36])'])
    assert printed.splitlines() == ["QLearning -13.0", "Sarsa -17.0", "optimal -13.0"]
