"""Several pictures as one, such as the layers of a world."""

from collections.abc import Sequence

from gridrl_envs.render import palette
from gridrl_envs.render.layout import TEXT, Picture
from gridrl_envs.render.lettering import shortened
from gridrl_envs.render.shapes import Box, Label, Line, Raster, Shape

HEADING = 28  # pixels above each picture


def side_by_side(pictures: Sequence[Picture], titles: Sequence[str], columns: int) -> Picture:
    """Pictures of one size in rows of `columns`, each under its title."""
    width, height = pictures[0].size[0], pictures[0].size[1] + HEADING
    shapes: list[Shape] = []
    for number, (picture, title) in enumerate(zip(pictures, titles, strict=True)):
        x, y = number % columns * width, number // columns * height + HEADING
        text = shortened(title, TEXT, width, bold=True)
        shapes.append(Label(x + width / 2, y + picture.grid.y - TEXT, text, TEXT, palette.INK, bold=True))
        shapes += (_moved(shape, x, y) for shape in picture.shapes)
    return pictures[0]._replace(size=(width * columns, height * -(-len(pictures) // columns)), shapes=shapes)


def _moved(shape: Shape, dx: int, dy: int) -> Shape:
    if isinstance(shape, Box | Label | Raster):
        return shape._replace(x=shape.x + dx, y=shape.y + dy)  # type: ignore[arg-type]
    if isinstance(shape, Line):
        return shape._replace(points=[(x + dx, y + dy) for x, y in shape.points])
    return shape._replace(places=[(x + dx, y + dy) for x, y in shape.places])
