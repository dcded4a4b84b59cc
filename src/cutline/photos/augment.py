"""Random changes to a training photo that keep its captions true."""

import math
import re
from typing import Annotated

import numpy as np
from PIL import Image, ImageEnhance
from pydantic import Field

from cutline.photos.pixels import open_photo, to_pixels
from cutline.settings import Settings, Share
from cutline.text.language import is_english

# What a caption can say that is false of the mirrored image. A needless match only forgoes one augmentation.
ORIENTED_CONTENT = re.compile(
    r"""
    (?i: left | right | clockwise | \b(north|south)?(east|west) )
    | ["“”„«»‘`] | (?<!\w)'(?!s\b)\w  # A quotation.
    | \d | [A-Z]{2} | [a-z,:]\s+[A-Z]  # A number, an acronym or a name, which is usually read from the image.
    | (?i: \b(
        say(ing)? | said | read(ing)? | writ(e|ten|ing) | handwrit\w+ | spell\w* | print(ed)? | inscri\w+ | engrav\w+
        | (en)?titled? | label\w* | caption(ed)? | headline | text | word | letter\w* | number(ed)? | digit | named?
        | sign | signage | signpost | logo | slogan | banner | billboard | poster | graffiti | menu | plaque
        | clock\w* | (wrist|stop)?watch | time | noon | midnight | dial | gauge | map | chart | graph | screenshot
    )s?\b )
    """,
    re.VERBOSE,
)


class Augmentation(Settings):
    crop: Annotated[float, Field(gt=0, le=1)]
    flip: bool
    jitter: Share


def may_flip(captions: list[list[str]]) -> list[bool]:
    """Whether each image can be mirrored. `ORIENTED_CONTENT` is English, so other languages allow none."""
    english = is_english(text for group in captions for text in group)
    return [english and not any(map(ORIENTED_CONTENT.search, group)) for group in captions]


def augmented_pixels(path: str, size: int, how: Augmentation, flip: bool, rng: np.random.Generator) -> np.ndarray:
    """uint8 (size, size, 3)."""
    image = open_photo(path, size)
    area = rng.uniform(how.crop, 1)
    wide = math.exp(rng.uniform(math.log(area), 0))
    width, height = wide * image.width, area / wide * image.height
    left, top = rng.uniform(0, image.width - width), rng.uniform(0, max(0, image.height - height))
    box = (left, top, min(image.width, left + width), min(image.height, top + height))
    image = Image.fromarray(to_pixels(image, size, box))
    if how.jitter:
        for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            image = enhancer(image).enhance(rng.uniform(1 - how.jitter, 1 + how.jitter))
    pixels = np.asarray(image)
    return pixels[:, ::-1] if how.flip and flip and rng.random() < 0.5 else pixels
