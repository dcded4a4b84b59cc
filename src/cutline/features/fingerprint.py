"""What stored features depend on: the encoder's files, and what the loader makes of a photo."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

from cutline.files import digest
from cutline.models.encoders.encoder import ENCODER_FILES, EncoderSpec
from cutline.photos.pixels import load_pixels


def fingerprint(encoder: Path, int8: bool = False) -> str:
    """Equal while the weights, their quantization, the preprocessing settings and the probe images' pixels are."""
    size = EncoderSpec.read(encoder).size
    pixels = (load_pixels(picture, size).tobytes() for picture in probe_pictures(size).values())
    return digest(*(encoder / name for name in ENCODER_FILES), *pixels, "int8" if int8 else "")


def probe_pictures(size: int) -> dict[str, bytes]:
    """A generated file for each way through the loader."""
    # The JPEG is large enough to be decoded at a reduced scale.
    y, x = np.ogrid[: 2 * size + 5, : 3 * size + 7]
    large = Image.fromarray(np.dstack([3 * x + y, x ^ y, x * y // 16, x + 5 * y]).astype(np.uint8))
    small = large.crop((0, 0, 61, 43))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    # sRGB with its red and green primaries exchanged.
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = b"gXYZ".join(part.replace(b"gXYZ", b"rXYZ") for part in srgb.split(b"rXYZ"))
    white_logo = Image.new("RGBA", small.size, "white")
    white_logo.putalpha(small.getchannel("A"))
    hot_pixel = np.asarray(small, np.uint16)[..., 0] * 16
    hot_pixel[0, 0] = 65535
    return {
        "orientation": _encoded(large.convert("RGB"), "JPEG", exif=exif),
        "profile": _encoded(small.convert("RGB"), "PNG", icc_profile=profile),
        "transparency": _encoded(small, "PNG"),
        "white logo": _encoded(white_logo, "PNG"),
        "hot pixel": _encoded(Image.fromarray(hot_pixel), "PNG"),
        "cmyk": _encoded(small.convert("CMYK"), "JPEG"),
        "16-bit": _encoded(Image.fromarray(np.asarray(small, np.uint16)[..., 0] * 251), "PNG"),
    }


def _encoded(image: Image.Image, format: str, **options: Any) -> bytes:
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()
