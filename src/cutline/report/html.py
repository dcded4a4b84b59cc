"""Pages that are one file and need no network."""

import base64
import hashlib
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from cutline.features.prepared import read_prepared
from cutline.files import replacing
from cutline.photos.pixels import PhotoError
from cutline.report.heatmaps import thumbnail

TEMPLATES = Path(__file__).with_name("templates")
PICTURE_BYTES = 16_000_000  # Of all a page's thumbnails, before base64 adds a third.
SIDES = (320, 240, 192, 160, 128, 96, 64, 48)


def write_page(path: Path, template: str, **values: Any) -> None:
    """The page's policy lets only its own script run, whatever a caption holds."""
    environment = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    script = (TEMPLATES / "gallery.js").read_text("utf-8")
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).render(values, script=script, script_checksum=checksum)
    with replacing(path) as scratch:
        scratch.write_bytes(page.encode(errors="replace"))


def as_uri(image: Image.Image, quality: int = 80) -> str:
    image.convert("RGB").save(buffer := io.BytesIO(), "WEBP", quality=quality, method=2)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()


def thumbnails(paths: Sequence[str], hashes: Sequence[str] = ()) -> list[str]:
    """At the largest size at which they fit the page. Without `hashes` to check, a photo that has gone gets none."""
    share = PICTURE_BYTES / max(1, len(paths))
    start = next((n for n, side in enumerate(SIDES) if side**2 / 9 <= share), len(SIDES) - 1)  # A usual photo's bytes.

    def small(row: int) -> str:
        try:
            image = thumbnail(read_prepared(paths[row], hashes[row]) if hashes else paths[row], SIDES[start])
        except PhotoError:
            if hashes:
                raise
            return ""
        for side in SIDES[start:]:
            image.thumbnail((side, side))
            if len(uri := as_uri(image, 50)) * 3 / 4 <= 1.1 * share:
                break
        return uri

    with ThreadPoolExecutor() as pool:
        return list(pool.map(small, range(len(paths))))
