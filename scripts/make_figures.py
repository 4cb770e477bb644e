"""Redraw the pictures of docs/figures.md: all of them, or those that are named."""

import argparse
import tempfile
from pathlib import Path

from PIL import Image

from gridrl_agents.figures import FIGURES, make_figure

FOLDER = Path(__file__).parent.parent / "docs" / "images" / "figures"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FIGURES))
    parser.add_argument("--runs", type=int, help="fewer than the book's")
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as scratch:
            large, _ = make_figure(name, arguments.runs).save(Path(scratch, "large.png"), dpi=240)
            with Image.open(large) as image:  # shrinking keeps thin lines that a low dpi would drop
                small = image.convert("RGB").reduce(3).quantize(256, Image.Quantize.MAXCOVERAGE)
        small.save(FOLDER / f"{name}.png", optimize=True)
        print(FOLDER / f"{name}.png")


if __name__ == "__main__":
    main()
