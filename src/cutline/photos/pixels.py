"""The one path from a photo to pixels."""

import hashlib
import io
import os
import stat
import struct
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError
from pillow_heif import register_heif_opener

from cutline.errors import CutlineError
from cutline.files import digest
from cutline.photos.colours import in_srgb
from cutline.photos.jpeg_xl import decode_jpeg_xl, read_jpeg_xl_size

Photo = str | os.PathLike[str] | bytes | Image.Image
Box = tuple[float, float, float, float]
MAX_PIXELS = 250_000_000
MAX_BYTES, SMALL_BYTES = 2_000_000_000, 50_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
LARGE = 25_000_000  # Pixels. Larger pictures are decoded one at a time, and shrunk before they are handed on.
# One thread for each process. A lock would not bound memory, since the allocator keeps what each thread has freed.
LARGE_DECODERS: dict[int, ThreadPoolExecutor] = {}
# By EXIF orientation.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

register_heif_opener()
# Pillow's own limit would refuse the photos of a 200-megapixel phone.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # A colour profile can exceed the usual 1 MB.
warnings.filterwarnings("ignore", "(Possibly c|C)orrupt EXIF data|Metadata Warning")


class PhotoError(CutlineError):
    """A photo that cannot be used."""


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader]:
    try:
        status = os.stat(path)
        # Opening a named pipe blocks until it has a writer. A pipe from the shell, such as /dev/stdin, has one.
        is_shell_pipe = stat.S_ISFIFO(status.st_mode) and os.fspath(path).startswith(("/dev/", "/proc/"))
        if not (stat.S_ISREG(status.st_mode) or is_shell_pipe):
            raise PhotoError(f"{path}: it is not a regular file")
        if status.st_size > MAX_BYTES:
            raise PhotoError(f"{path}: the file is over the limit of {MAX_BYTES // 10**9} GB")
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise PhotoError(f"{path}: {error.strerror or error}") from None


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    with _opened(path) as file:
        return file.read()


def small_file(path: Path) -> bytes | Path:
    """The contents of an ordinary file, to be read once. A huge one stays on disk, since many are open at a time."""
    with _opened(path) as file:
        return file.read() if os.fstat(file.fileno()).st_size < SMALL_BYTES else path


def content_hash(photo: Path | bytes) -> str:
    """`digest` of a file's bytes."""
    if isinstance(photo, bytes):
        return digest(photo)
    with _opened(photo) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def open_photo(photo: Photo, at_least: int, name: str | None = None) -> Image.Image:
    """The picture that a person sees: upright, in sRGB, on a contrasting background where it is transparent.

    A JPEG is decoded at the smallest scale that leaves both of its sides `at_least` pixels long.
    """

    def finish(image: Image.Image, box: Box | None) -> Image.Image:
        shrink = min(image.size) // max(1024, 2 * at_least) if image.width * image.height > LARGE else 1
        return _upright(in_srgb(image, image.info.get("icc_profile")).reduce(max(1, shrink)), image)

    return _decode(photo, at_least, name, finish)


def thumbnails(photo: Photo, side: int, name: str | None = None) -> list[Image.Image]:
    """The picture squashed to a square; then the same without its colour profile, which scripts drop from a copy."""
    return _decode(photo, 3 * side, name, lambda image, box: _resize_views(image, (side, side), box))


def open_views(path: Path, max_side: int) -> list[Image.Image]:
    """The views that `thumbnails` gives, at the image's own size but with each side reduced to at most `max_side`."""

    def finish(image: Image.Image, box: Box | None) -> list[Image.Image]:
        return _resize_views(image, (min(image.width, max_side), min(image.height, max_side)), box)

    return _decode(path, max_side, None, finish)


def _resize_views(image: Image.Image, size: tuple[int, int], box: Box | None) -> list[Image.Image]:
    views = (in_srgb(image, profile) for profile in dict.fromkeys([image.info.get("icc_profile"), None]))
    return [_upright(view.resize(size, Image.Resampling.BILINEAR, box), image) for view in views]


def read_pixel_count(path: Path) -> int:
    """Width times height, from the header of a file that has been decoded before."""
    with _opened(path) as file:
        width, height = read_jpeg_xl_size(file) or Image.open(file, formats=FORMATS).size
    return width * height


def _decode[T](photo: Photo, at_least: int, name: str | None, finish: Callable[[Image.Image, Box | None], T]) -> T:
    """`finish` gets the photo as it is stored, and the box that it fills where a JPEG's scale rounds its size up."""
    file: BinaryIO
    with ExitStack() as stack:
        if isinstance(photo, str | os.PathLike):
            name, file = name or str(photo), stack.enter_context(_opened(photo))
            if not file.seekable():
                file = io.BytesIO(file.read())
        elif isinstance(photo, bytes):
            file = io.BytesIO(photo)
        try:
            if not isinstance(photo, Image.Image) and (size := read_jpeg_xl_size(file)):
                return _run_decoder(_check_pixel_count(size), lambda: finish(decode_jpeg_xl(file), None))
            image = photo if isinstance(photo, Image.Image) else Image.open(file, formats=FORMATS)
            pixel_count = _check_pixel_count(image.size)
            drafted = None if image is photo else image.draft("RGB", (at_least, at_least))

            def work() -> T:
                with nullcontext() if image is photo else closing(image):
                    image.load()
                    return finish(image, drafted[1] if drafted else None)

            # A progressive JPEG is held whole, at whatever scale it is decoded.
            return _run_decoder(pixel_count if "progressive" in image.info else image.width * image.height, work)
        except UnidentifiedImageError:
            unknown = f"it is not a picture in a known format ({', '.join(FORMATS)}, JPEG XL)"
            reason = unknown if file.seek(0, os.SEEK_END) else "the file is empty"
        except Image.DecompressionBombError:
            reason = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels"
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
            reason = " ".join(str(error).split())
    raise PhotoError(f"{name or 'the photo'}: {reason}")


def _check_pixel_count(size: tuple[int, int]) -> int:
    if (pixel_count := size[0] * size[1]) > MAX_PIXELS:
        raise Image.DecompressionBombError
    return pixel_count


def _run_decoder[T](pixel_count: int, decoder: Callable[[], T]) -> T:
    if pixel_count > LARGE:
        return LARGE_DECODERS.setdefault(os.getpid(), ThreadPoolExecutor(1)).submit(decoder).result()
    return decoder()


def _upright(image: Image.Image, original: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` would also write the other tags again, and fail on any that is malformed."""
    image.info = {}
    with suppress(KeyError, SyntaxError, ValueError, TypeError, struct.error):
        return image.transpose(TURNS[original.getexif()[ExifTags.Base.Orientation]])
    return image


def to_pixels(image: Image.Image, size: int, box: Box | None = None) -> np.ndarray:
    """The whole picture, or its `box`, squashed to uint8 (size, size, 3)."""
    return np.array(image.resize((size, size), Image.Resampling.BICUBIC, box))


def load_pixels(photo: Photo, size: int, name: str | None = None) -> np.ndarray:
    return to_pixels(open_photo(photo, size, name), size)
