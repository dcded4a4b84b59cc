"""Generated scenes of coloured shapes, whose right captions and right heatmaps are known."""

import random
from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from cutline.files import write_json

SIZE = 192
CELL = SIZE // 3
COLOURS = {
    "red": (220, 45, 45),
    "green": (40, 165, 70),
    "blue": (45, 85, 225),
    "yellow": (240, 205, 30),
    "purple": (150, 60, 190),
    "black": (25, 25, 25),
}
SHAPES = ("circle", "square", "triangle", "cross")
PLACES = (
    *("at the top left", "at the top", "at the top right"),
    *("on the left", "in the middle", "on the right"),
    *("at the bottom left", "at the bottom", "at the bottom right"),
)


@dataclass(frozen=True)
class Thing:
    colour: str
    shape: str
    place: str
    box: tuple[int, int, int, int]


def make_scene(rng: random.Random) -> list[Thing]:
    """Two or three things in reading order. No colour or shape repeats, so each such word means one thing."""
    count = rng.randint(2, 3)
    cells, things = sorted(rng.sample(range(9), count)), []
    for cell, colour, shape in zip(cells, rng.sample(list(COLOURS), count), rng.sample(SHAPES, count), strict=True):
        side = rng.randint(42, 56)
        left, top = (CELL * index + rng.randint(2, CELL - side - 2) for index in (cell % 3, cell // 3))
        things.append(Thing(colour, shape, PLACES[cell], (left, top, left + side, top + side)))
    return things


def draw(things: list[Thing], rng: random.Random) -> Image.Image:
    image = Image.new("RGB", (SIZE, SIZE), tuple(rng.randint(215, 245) for _ in range(3)))
    pen = ImageDraw.Draw(image)
    for thing in things:
        left, top, right, bottom = thing.box
        colour, third = COLOURS[thing.colour], (right - left) // 3
        if thing.shape == "circle":
            pen.ellipse(thing.box, colour)
        elif thing.shape == "square":
            pen.rectangle(thing.box, colour)
        elif thing.shape == "triangle":
            pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], colour)
        else:
            pen.rectangle((left + third, top, right - third, bottom), colour)
            pen.rectangle((left, top + third, right, bottom - third), colour)
    return image


def describe(things: list[Thing]) -> list[str]:
    def listed(wording: str) -> str:
        *first, last = (wording.format(**asdict(thing)) for thing in things)
        return f"{', '.join(first)} and {last}"

    return [
        listed("a {colour} {shape} {place}").capitalize() + ".",
        f"There is {listed('a {colour} {shape} {place}')}.",
        f"A picture of {listed('a {colour} {shape}')}.",
        f"The scene shows {listed('one {colour} {shape} {place}')}.",
        listed("the {colour} {shape} is {place}").capitalize() + ".",
    ]


def write_scenes(folder: Path, counts: dict[str, int]) -> None:
    """The pictures, and `scenes.json`: Karpathy JSON that also lists each picture's `things`."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images = []
    for split, count in counts.items():
        for number in range(count):
            name = f"images/{split}-{number:05}.png"
            rng = random.Random(name)
            things = make_scene(rng)
            draw(things, rng).save(folder / name, compress_level=1)
            sentences = [{"raw": caption} for caption in describe(things)]
            images.append({"filename": name, "split": split, "sentences": sentences, "things": [*map(asdict, things)]})
    write_json(folder / "scenes.json", {"images": images}, indent=None)
