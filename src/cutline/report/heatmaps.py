"""Pictures of where a model looked: one panel a word."""

import os
import re
import unicodedata
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from cutline.files import digest, replacing
from cutline.photos.folders import is_photo
from cutline.photos.pixels import Photo, open_photo
from cutline.report.fonts import font_for
from cutline.search.captions import Caption

PANEL, GAP, LABEL, COLUMNS = 192, 8, 30, 6
MARK = "Cutline heatmaps"  # A PNG text chunk that holds the hash of the pixels.
GLOW = (255, 190, 40)  # Brightness alone would not show on a black object.


def thumbnail(photo: Photo, size: int) -> Image.Image:
    """The photo with its longer side at `size`."""
    image = open_photo(photo, size)
    scale = size / max(image.size)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))


def highlight(image: Image.Image, weights: np.ndarray) -> Image.Image:
    """The picture, lit where the (grid, grid) weights are high. The grid is stretched as the photo was squashed."""
    grid = Image.fromarray((weights / weights.max()).astype(np.float32))
    strength = np.asarray(grid.resize(image.size, Image.Resampling.BICUBIC)).clip(0, 1)[..., None]
    dimmed, lit = 0.35 * np.asarray(image), 0.55 * np.asarray(image) + 0.45 * np.array(GLOW)
    return Image.fromarray((dimmed + strength * (lit - dimmed)).round().astype(np.uint8))


def save_heatmaps(path: Path, photo: Photo, caption: Caption, by_gradient: bool) -> None:
    """The photo, and then a panel for each word, running right to left for a script that does."""
    image, words, maps = thumbnail(photo, PANEL), caption.words, caption.attention
    assert maps is not None
    shares = [] if caption.pooled is None else caption.pooled.tolist()
    panels = [image, *(highlight(image, weights) for weights in maps)]
    labels = ["by gradient" if by_gradient else "by attention", *words]
    backwards = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in "".join(words))
    columns, rows = min(COLUMNS, len(panels)), -(-len(panels) // COLUMNS)
    cell_width, cell_height = max(image.width, 120) + GAP, image.height + LABEL + GAP
    width, height = columns * cell_width + GAP, rows * cell_height
    sheet, figure = Image.new("RGB", (width, height), "white"), Figure((width / 100, height / 100), dpi=100)
    for number, (panel, label) in enumerate(zip(panels, labels, strict=True)):
        row, column = divmod(number, COLUMNS)
        left, top = GAP + (columns - 1 - column if backwards else column) * cell_width, row * cell_height + LABEL
        sheet.paste(panel, (left, top))
        if number and shares:
            note, box = f"{shares[number - 1]:.0%} on the pooled vector", {"color": "black", "pad": 2}
            place = (left + 4) / width, 1 - (top + image.height - 7) / height
            figure.text(*place, note, color="white", size=7.5, bbox=box)
        font = font_for(label)
        figure.text(
            (left + image.width / 2) / width,
            1 - (top - 9) / height,
            label if font else f"word {number}",
            ha="center",
            color="black" if number else "grey",
            fontproperties=FontProperties(fname=font, size=12),
            parse_math=False,
        )
    figure.figimage(np.asarray(sheet), zorder=-1)
    (canvas := FigureCanvasAgg(figure)).draw()
    drawn, info = Image.fromarray(np.asarray(canvas.buffer_rgba())), PngInfo()
    info.add_text(MARK, digest(drawn.tobytes()))
    with replacing(path) as scratch:
        drawn.save(scratch, "PNG", pnginfo=info, compress_level=3)


def _may_write(path: Path) -> bool:
    """Whether nothing is there, or heatmaps that Cutline drew and nobody has edited."""
    if path.is_symlink() or not path.is_file():
        return not os.path.lexists(path)
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return MARK in image.info and image.info[MARK] == digest(image.tobytes())
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False


def file_name(photo: str, taken: set[str], folder: Path | None = None) -> str:
    """A safe name for a photo's heatmaps that is no user's file in `folder`, and joins `taken` as a new one."""
    name = PurePosixPath(photo.replace("\\", "/"))
    stem = re.sub(r"[^\w.-]+", "_", name.stem if is_photo(photo) else name.name).strip(".")[:60] or "photo"
    candidates = (f"{stem}{f'-{number}' if number > 1 else ''}.png" for number in count(1))
    chosen = next(
        file for file in candidates if file.lower() not in taken and (not folder or _may_write(folder / file))
    )
    taken.add(chosen.lower())
    return chosen
