import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.frameworks

PAGE = Path(__file__).parents[2] / "docs" / "frameworks.md"


def test_the_page_runs_from_top_to_bottom():
    text, names = PAGE.read_text(encoding="utf-8"), {"__name__": "recipes"}
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        lines_above = text.count("\n", 0, block.start(1))
        exec(compile("\n" * lines_above + block[1], PAGE, "exec"), names)
    assert names["model"].num_timesteps == 1024
    assert names["dataset"].total_episodes == 20
