"""Writing a GIF frame by frame, so that memory does not grow with its length."""

from collections.abc import Iterable
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

CLEAR = 255  # the palette entry that lets the previous frame show through


def write_gif(file: IO[bytes], frames: Iterable[tuple[NDArray[np.uint8], float]]) -> None:
    """Write (image, seconds) pairs as a looping animation. Each frame stores only the pixels that changed."""
    shown = None
    for frame, seconds in frames:
        packed = frame[..., 0].astype(np.int32) << 16 | frame[..., 1].astype(np.int32) << 8 | frame[..., 2]
        changed = packed != (-1 if shown is None else shown)
        changed[0, 0] |= not changed.any()  # a frame cannot be empty
        rows, columns = np.flatnonzero(changed.any(axis=1)), np.flatnonzero(changed.any(axis=0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        indexes = np.full(changed[box].shape, CLEAR, np.uint8)
        colours, indexes[changed[box]] = _quantise(packed[changed])
        image = Image.fromarray(indexes)
        image.putpalette(colours.tobytes())
        if shown is None:
            file.writelines(GifImagePlugin.getheader(image, info={"loop": 0, "optimize": False})[0])
        corner = int(columns[0]), int(rows[0])
        timing = {"duration": 10 * max(2, round(100 * seconds)), "disposal": 1}  # a GIF counts hundredths
        file.writelines(
            GifImagePlugin.getdata(image, corner, transparency=CLEAR, include_color_table=True, **timing)
        )
        shown = packed
    file.write(b";")


def _quantise(packed: NDArray[np.int32]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """A palette, and each pixel's place in it.

    Pillow's quantisers average colours, so a patch would not match the flat colour around it. Here each
    entry is a colour of the picture: the one that is worst served so far, weighed by its area.
    """
    distinct, inverse, area = np.unique(packed, return_inverse=True, return_counts=True)
    channels = np.stack([distinct >> 16, distinct >> 8 & 255, distinct & 255])
    colours, nearest = np.zeros((256, 3), np.uint8), np.zeros(len(distinct), np.uint8)
    distance = np.full(len(distinct), 1 << 20)
    for entry in range(min(CLEAR, len(distinct))):
        chosen = channels[:, np.argmax(distance * area)]
        to_chosen = np.abs(channels - chosen[:, None]).sum(axis=0)
        colours[entry], nearest[to_chosen < distance] = chosen, entry
        np.minimum(distance, to_chosen, out=distance)
    return colours, nearest[inverse]
