"""Reading JPEG XL.

pillow-jxl-plugin's `Decoder` cannot read a header alone, so the size is parsed here (ISO/IEC 18181). The plugin's
`Image.open` hook is not used, since it fails on Pillow 13.
"""

import io
import os
from typing import Any, BinaryIO

from PIL import Image

CODESTREAM_SIGNATURE = b"\xff\x0a"
CONTAINER_SIGNATURE = b"\0\0\0\x0cJXL \r\n\x87\n"
ASPECT_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
HEADER_BYTES = 11  # The signature and the longest size header.


def read_jpeg_xl_size(file: BinaryIO) -> tuple[int, int] | None:
    """The stored (width, height), or None if `file` is in another format."""
    header = file.read(len(CONTAINER_SIGNATURE))
    if header == CONTAINER_SIGNATURE:
        header = _read_codestream_header(file)
    file.seek(0)
    if not header.startswith(CODESTREAM_SIGNATURE):
        return None
    bits = int.from_bytes(header[len(CODESTREAM_SIGNATURE) :], "little")

    def read_bits(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def read_dimension(is_small: int) -> int:
        return 8 * (1 + read_bits(5)) if is_small else 1 + read_bits((9, 13, 18, 30)[read_bits(2)])

    is_small = read_bits(1)
    height = read_dimension(is_small)
    if ratio := ASPECT_RATIOS.get(read_bits(3)):
        return height * ratio[0] // ratio[1], height
    return read_dimension(is_small), height


def _read_codestream_header(file: BinaryIO) -> bytes:
    """The start of the codestream, which a container holds in one `jxlc` box or in several `jxlp` boxes."""
    header = b""
    file_size = file.seek(0, os.SEEK_END)
    end = len(CONTAINER_SIGNATURE)
    while len(header) < HEADER_BYTES and end < file_size:
        start = file.seek(end)
        box_size, box_type = int.from_bytes(file.read(4)), file.read(4)
        if box_size == 1:
            box_size = int.from_bytes(file.read(8))
        end = start + box_size if box_size else file_size
        if box_type == b"jxlp":
            file.read(4)  # The index of this part.
        if box_type in (b"jxlc", b"jxlp"):
            header += file.read(max(0, min(HEADER_BYTES, end - file.tell())))
    return header


def decode_jpeg_xl(file: BinaryIO) -> Image.Image:
    """A losslessly recompressed JPEG keeps its EXIF orientation. libjxl returns any other image upright."""
    import pillow_jxl  # Deferred, so that other formats do not load libjxl.

    decoder: Any = pillow_jxl.Decoder(num_threads=0)  # Callers decode one image per thread.
    is_jpeg, header, content, profile, *_ = decoder(file.read())
    if is_jpeg:
        return Image.open(io.BytesIO(content), formats=["JPEG"])
    mode = "F" if header.mode == "F;16" else header.mode  # The decoder widens half floats.
    image = Image.frombytes(mode, (header.width, header.height), content)
    if profile:
        image.info["icc_profile"] = bytes(profile)
    return image
