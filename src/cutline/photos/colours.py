"""From any mode and colour profile to sRGB."""

import io
import math
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

BACKGROUNDS = (255, 0, 128)  # Grey levels, in order of preference.
MIN_CONTRAST = 48  # In levels of 255. A colour that is closer to the background in every channel is hidden by it.
MAX_HIDDEN_FRACTION = 0.2  # Of the outline.
OUTLINE_SIDE = 256  # The outline is measured at about this size.
MAX_OUTLIER_FRACTION = 0.001


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """8-bit RGB, with transparency on a contrasting background. An image that needs no change is not copied."""
    alpha = None
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
    if image.has_transparency_data:
        alpha = (image if "A" in image.mode else image.convert("RGBA")).getchannel("A")
    mode = {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if image.mode != mode:
        image = image.convert("RGBA").convert(mode) if image.mode == "P" else image.convert(mode)
    if isinstance(profile, bytes) and (transform := _transform(profile, mode)):
        image = transform.apply(image)
    elif mode != "RGB":
        image = image.convert("RGB")
    if alpha is None:
        return image
    background = Image.new("RGB", image.size, (_choose_background(image, alpha),) * 3)
    background.paste(image, mask=alpha)
    return background


def _choose_background(image: Image.Image, alpha: Image.Image) -> int:
    """The first of `BACKGROUNDS` that shows the outline of the opaque content, or else the one that hides least."""
    if alpha.getextrema() == (255, 255):
        return BACKGROUNDS[0]
    reduced = Image.merge("RGBA", (*image.split(), alpha)).reduce(math.ceil(max(image.size) / OUTLINE_SIDE))
    pixels = np.asarray(reduced, np.int16)
    # A pixel's weight in the outline is how much more opaque it is than its most transparent neighbour.
    padded = np.pad(pixels[..., 3], 1, "edge")
    neighbours = np.minimum.reduce([padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]])
    weights = (pixels[..., 3] - neighbours).clip(0)
    hidden = {}
    for level in BACKGROUNDS:
        hidden[level] = weights[np.abs(pixels[..., :3] - level).max(2) < MIN_CONTRAST].sum()
        if hidden[level] <= MAX_HIDDEN_FRACTION * weights.sum():
            return level
    return min(hidden, key=lambda level: hidden[level])


def _eight_bits(image: Image.Image) -> Image.Image:
    """Deep samples often use only part of their range, so white is the first usual one that holds the values."""
    values = np.nan_to_num(np.array(image, dtype=np.float32), copy=False)
    highest = _find_robust_maximum(values)
    white = next((white for white in (1, 255, 1023, 4095, 65535) if highest <= white), highest)
    values.clip(0, white, out=values)
    values *= 255 / white
    return Image.fromarray(values.round(out=values).astype(np.uint8))


def _find_robust_maximum(values: np.ndarray) -> float:
    """The maximum of `values` (height, width) without hot pixels, which are rare and fill no 3 x 3 block."""
    rank = max(0, values.size - 1 - math.ceil(MAX_OUTLIER_FRACTION * values.size))
    quantile = np.partition(values, rank, axis=None)[rank]
    above = values > quantile
    rows = above[:-2] & above[1:-1] & above[2:]
    block_centres = rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:]
    y, x = np.nonzero(block_centres)
    block_minima = np.minimum.reduce([values[y + dy, x + dx] for dy in range(3) for dx in range(3)])
    return float(block_minima.max(initial=quantile))


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a broken profile, which viewers ignore, and for one that is sRGB within rounding, as most are."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    probe = Image.fromarray(np.mgrid[:256:51, :256:51, :256:51].T.reshape(1, -1, 3).astype(np.uint8)).convert(mode)
    change = np.asarray(transform.apply(probe), dtype=int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None
