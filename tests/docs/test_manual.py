"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.name != "frameworks.md"],  # tests/frameworks runs that
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path):
    assert_runs("\n".join(examples(page)), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", sorted(ROOT.glob("tests/docs/first_release/*.txt")), ids=lambda page: page.stem
)
def test_the_examples_of_the_first_release_still_run(page, tmp_path):
    assert_runs(page.read_text(encoding="utf-8"), tmp_path)


def assert_runs(code, tmp_path):
    (tmp_path / "examples.py").write_text(code, encoding="utf-8")
    done = subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "NotCompiledWarning" not in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_links_to_sections_lead_to_headings():
    known = {page.name: anchors(page) for page in PAGES}
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([\w/-]+\.md)?#([^)]+)\)", page.read_text(encoding="utf-8")):
            assert anchor in known[Path(target or page).name], f"{page.name} links to {target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_reference_is_current():
    script = runpy.run_path(ROOT / "scripts" / "make_reference.py")
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/make_reference.py"
