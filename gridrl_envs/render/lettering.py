"""The typeface that both back ends use, how wide text is in it, and how numbers are written."""

import math
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

SMALLEST = 10  # pixels to the em; a label that would be smaller is left out
FAMILY = "DejaVu Sans"
# For Chinese, Japanese and Korean names, whichever of these the system has.
WIDE_FAMILIES = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
)
MINUS = "\N{EN DASH}"  # as clear as a minus sign, and narrower


@cache
def font_file(bold: bool) -> str:
    """DejaVu Sans, which comes with matplotlib. It is found without importing matplotlib."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return str(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / name)


def is_wide(character: str) -> bool:
    """Whether it is from the East Asian scripts, which DejaVu Sans lacks."""
    return "\u2e80" <= character <= "\ud7ff" or "\uff00" <= character <= "\uffef"


@cache
def _measuring_font(bold: bool) -> FreeTypeFont:
    from PIL import ImageFont

    return ImageFont.truetype(font_file(bold), 1000)


@cache
def _ems(character: str, bold: bool) -> float:
    return 1.0 if is_wide(character) else _measuring_font(bold).getlength(character) / 1000


@lru_cache(maxsize=8192)
def width_of(text: str, size: float = 1, bold: bool = False) -> float:
    """The width of a line of text in pixels."""
    return size * sum(_ems(character, bold) for character in text)


def shortened(text: str, size: float, room: float, bold: bool = False) -> str:
    """The text on one line, cut with an ellipsis if it is wider than `room`."""
    text = " ".join(text[:400].replace("\0", " ").split())
    if width_of(text, size, bold) <= room:
        return text
    while text and width_of(text + "…", size, bold) > room:
        text = text[:-1]
    return text + "…" if text else ""


def signed(reward: float) -> str:
    """A reward as the books print it: +1, 0, -100."""
    return f"{reward:+.4g}".replace("-", "\N{MINUS SIGN}") if reward else "0"


def decimals_for(largest: float) -> int:
    """How many decimals give about three digits to a table whose largest magnitude is this."""
    return 0 if largest >= 99.95 else 1 if largest >= 9.995 else 2 if largest >= 0.1 else 3


@lru_cache(maxsize=8192)
def short(value: float, decimals: int) -> str:
    """A number in a few characters, with fewer decimals if it is large."""
    if not math.isfinite(value):
        text = "?" if math.isnan(value) else "∞" if value > 0 else "-∞"
    elif abs(value) >= 9999.5 or (decimals == 3 and 0 < abs(value) < 0.001):
        digits, power = f"{value:.0e}".split("e")
        text = f"{value / 1000:.0f}k" if 1 < abs(value) < 999_500 else f"{digits}e{int(power)}"
    else:
        text = f"{value:z.{min(decimals, decimals_for(abs(value)))}f}"
    return text.replace("-", MINUS)
