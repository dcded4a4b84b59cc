import io
import os
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import picture
from PIL import Image, ImageDraw, ImageOps

from cutline.files import digest
from cutline.photos import pixels
from cutline.photos.pixels import PhotoError, content_hash, load_pixels, open_photo


def saved(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def distance(content, expected):
    return np.abs(load_pixels(content, 32).astype(int) - load_pixels(expected, 32)).mean()


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "HEIF", "AVIF"])
def test_a_file_is_read_by_its_content(tmp_path, format):
    (path := tmp_path / "phôto 1.JPG").write_bytes(saved(picture(size=(96, 64)), format, quality=95))
    assert distance(path, picture(size=(96, 64))) < 8


@pytest.mark.parametrize(
    ("mode", "format"), [("L", "PNG"), ("P", "PNG"), ("CMYK", "JPEG"), ("1", "PNG"), ("LA", "PNG")]
)
def test_other_modes_give_the_picture_that_a_person_sees(mode, format):
    image = picture().convert(mode)
    assert distance(saved(image, format, quality=100), image.convert("RGB")) < 2


@pytest.mark.parametrize(
    ("dtype", "white", "format"),
    [("u2", 65535, "PNG"), (">u2", 65535, "TIFF"), ("u2", 4095, "TIFF"), ("f4", 1, "TIFF")],
)
def test_deep_greys_are_scaled(dtype, white, format):
    grey = picture().convert("L")
    assert distance(saved(Image.fromarray((np.asarray(grey) / 255 * white).astype(dtype)), format), grey) < 1


@pytest.mark.parametrize(("dtype", "white", "hot"), [("u2", 1023, 65535), ("u2", 4095, 65535), ("f4", 1, np.inf)])
def test_hot_pixels_do_not_change_the_brightness(dtype, white, hot):
    grey = picture(size=(96, 64)).convert("L")
    values = (np.asarray(grey) / 255 * white).astype(dtype)
    values[0, 0] = values[30:32, 40:42] = hot
    assert distance(saved(Image.fromarray(values), "TIFF"), grey) < 1


def test_a_small_bright_object_keeps_a_16_bit_image_dark():
    values = np.full((200, 200), 1000, np.uint16)
    values[50:54, 50:54] = 60_000
    assert open_photo(saved(Image.fromarray(values)), 200).getextrema()[0] == (4, 233)


@pytest.mark.parametrize("size", [(120, 60), (1500, 700)])
@pytest.mark.parametrize(
    ("colours", "expected"),
    [
        (["white"], 0),
        (["#f0f0e8"], 0),
        (["#ffffff60"], 0),
        (["white", "red"], 0),
        (["white", "black"], 128),
        (["black"], 255),
        (["red", "black"], 255),
    ],
)
def test_the_background_contrasts_with_a_transparent_logo(size, colours, expected):
    pen = ImageDraw.Draw(logo := Image.new("RGBA", size))
    for number, colour in enumerate(colours):
        pen.ellipse((10 + 50 * number, 10, 50 + 50 * number, 50), colour)
    assert open_photo(saved(logo, compress_level=1), 32).getpixel((0, 0)) == (expected,) * 3


def test_white_inside_a_dark_outline_stays_on_white():
    ImageDraw.Draw(logo := Image.new("RGBA", (64, 64))).ellipse((4, 4, 60, 60), "white", "black", 3)
    assert open_photo(saved(logo), 32).getpixel((0, 0)) == (255, 255, 255)


def test_transparent_pixels_are_white():
    assert load_pixels(saved(Image.new("RGBA", (8, 8), (0, 0, 0, 0))), 4).min() == 255
    assert load_pixels(saved(Image.new("P", (8, 8), 0), transparency=0), 4).min() == 255


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "HEIF"])
def test_a_phone_photo_is_turned_upright(format):
    upright, exif = picture(size=(96, 64)), Image.Exif()
    exif[0x0112] = 6
    content = saved(upright.transpose(Image.Transpose.ROTATE_90), format, exif=exif.tobytes(), quality=95)
    assert distance(content, upright) < 8
    assert distance(Image.open(io.BytesIO(content)), upright) < 8


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied_once(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = saved(picture(), exif=exif)
    assert distance(open_photo(content, 32), ImageOps.exif_transpose(Image.open(io.BytesIO(content)))) == 0


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_broken_metadata_never_refuses_a_photo(format):
    turned, resolution_as_text = struct.pack("<HHII", 274, 3, 1, 6), struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + turned + resolution_as_text + bytes(4)
    assert open_photo(saved(picture(), format, exif=exif), 32).size == (32, 48)
    assert open_photo(saved(picture(), format, exif=exif.replace(b"II", b"")), 32).size == (48, 32)
    assert open_photo(saved(picture(), format, icc_profile=b"no profile"), 32).size == (48, 32)


@pytest.mark.parametrize(
    ("mode", "format", "padding"), [("RGB", "JPEG", 0), ("RGBA", "PNG", 0), ("P", "PNG", 0), ("RGB", "PNG", 2_000_000)]
)
def test_a_colour_profile_is_applied(swapped_profile, mode, format, padding):
    image = picture().convert(mode)
    content = saved(image, format, icc_profile=swapped_profile + bytes(padding), quality=100, subsampling=0)
    assert distance(content, Image.merge("RGB", image.convert("RGB").split()[::-1])) < 1


def test_large_pictures_are_decoded_one_at_a_time_and_handed_on_small(monkeypatch):
    held, most = [], []

    def watched(image, profile):
        held.append(image)
        time.sleep(0.02)
        most.append(len(held))
        held.pop()
        return image

    monkeypatch.setattr(pixels, "LARGE", 4_000_000)
    monkeypatch.setattr(pixels, "in_srgb", watched)
    with ThreadPoolExecutor(4) as pool:
        images = pool.map(open_photo, [saved(Image.new("L", (2400, 2100)), "BMP")] * 4, [224] * 4)
    assert ({image.size for image in images}, max(most)) == ({(1200, 1050)}, 1)


def test_a_files_hash_is_that_of_its_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(pixels, "SMALL_BYTES", 1000)
    (tmp_path / "a").write_bytes(content := bytes(range(256)) * 9000)
    assert pixels.small_file(tmp_path / "a") == tmp_path / "a"
    assert content_hash(tmp_path / "a") == content_hash(content) == digest(content)


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", saved(picture(size=(400, 300)), "JPEG")[:2500]])
def test_a_broken_file_is_named(tmp_path, content):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(PhotoError, match=r"bad\.jpg: \w+"):
        load_pixels(tmp_path / "bad.jpg", 8)


def test_a_hundred_megapixels_work():
    assert load_pixels(saved(Image.new("L", (12000, 8400), 200), "JPEG"), 8).mean() == pytest.approx(200, abs=1)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [17_000, 90_000])
def test_a_header_that_claims_too_many_pixels_is_refused(side):
    content = saved(picture())
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    with pytest.raises(PhotoError, match="250 megapixels"):
        load_pixels(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:], 8)


def test_a_named_pipe_is_rejected_and_a_shell_pipe_is_read(tmp_path):
    os.mkfifo(tmp_path / "m.png")
    for read in (pixels.small_file, pixels.read_bytes, lambda path: load_pixels(path, 8)):
        with pytest.raises(PhotoError, match=r"m\.png: it is not a regular file"):
            read(tmp_path / "m.png")
    reader, writer = os.pipe()
    os.write(writer, saved(picture()))
    os.close(writer)
    assert distance(f"/dev/fd/{reader}", picture()) == 0
    os.close(reader)
