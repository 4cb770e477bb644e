"""Installing as a user does, outside the checkout, on every Python that we support."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]
PACKAGES = ("gridrl_envs", "gridrl_agents")


def run(*command, cwd, **variables):
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def find_python(version):
    """From the PATH or from pyenv, whose shims are on the PATH even for versions that they will not run."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")):
        if python and not subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode:
            return python
    pytest.fail(f"Python {version} is needed: put python{version} on the PATH, or install it with pyenv")


def install(version, source, folder):
    """A new virtual environment that has the project and no extras."""
    venv = folder / "venv"
    run(find_python(version), "-m", "venv", venv, cwd=folder)
    run(venv / "bin/python", "-m", "pip", "install", "--no-compile", source, cwd=folder)
    return venv


def data_files():
    worlds = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("gridrl_envs/worlds/builtin/*")}
    assert "gridrl_envs/worlds/builtin/CliffWalk.toml" in worlds
    return worlds | {f"{package}/py.typed" for package in PACKAGES} | {"gridrl_agents/__init__.pyi"}


def check_demo(venv, folder, prefix=(), **variables):
    """Run the demo with no display, in an empty folder."""
    (site,) = venv.glob("lib/python*/site-packages")
    assert [name for name in data_files() if not (site / name).is_file()] == []
    folder.mkdir()
    bare = ["env", *(f"-u{name}" for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "MPLBACKEND"))]
    done = run(*prefix, *bare, venv / "bin/gridrl", "demo", cwd=folder, **variables)
    assert "Sarsa" in done.stdout
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr
    pictures = list(folder.rglob("*.png"))
    assert pictures
    for picture in pictures:
        with Image.open(picture) as image:
            darkest, lightest = image.convert("L").getextrema()
        assert darkest < lightest


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def folder(tmp_path):
    """Emptied afterwards, since a virtual environment is too large for pytest to keep."""
    yield tmp_path
    run("chmod", "-R", "u+w", tmp_path, cwd=ROOT)
    shutil.rmtree(tmp_path)


def test_the_demo_runs_from_a_wheel_when_the_install_and_the_home_are_read_only(wheel, folder):
    venv, home = install("3.15", wheel, folder), folder / "home"
    home.mkdir()
    run("chmod", "-R", "a-w", venv, home, cwd=folder)
    # Root ignores permissions unless it gives up the right to.
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    assert subprocess.run([*prefix, "touch", venv / "probe"], capture_output=True).returncode
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), str(home))
    check_demo(venv, folder / "work", prefix, **homes)
    assert not [*venv.rglob("*.nbc"), *home.iterdir()]


def test_the_demo_runs_from_a_git_url(folder):
    check_demo(install("3.14", f"git+{ROOT.as_uri()}", folder), folder / "work")


def test_the_demo_runs_from_a_wheel_and_the_install_is_light(wheel, folder):
    venv = install("3.15", wheel, folder)
    check_demo(venv, folder / "work")
    listed = run(venv / "bin/python", "-m", "pip", "freeze", cwd=folder, PIP_QUIET="0").stdout
    names = {line.partition("==")[0].lower() for line in listed.splitlines()}
    assert "pygame-ce" in names
    assert not names & {"torch", "ray", "dask", "jax", "pygame", "pytest"}


def test_the_wheel_holds_the_two_packages_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name.partition("/")[0] for name in names} == set(PACKAGES)
    assert data_files() <= names
    assert not [name for name in names if "__pycache__" in name]
