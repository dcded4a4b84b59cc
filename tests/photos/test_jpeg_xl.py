import io

import numpy as np
import pillow_jxl
import pytest
from helpers import picture
from PIL import Image

from cutline.photos import pixels
from cutline.photos.jpeg_xl import read_jpeg_xl_size
from cutline.photos.pixels import PhotoError, load_pixels, open_photo


def encode_image(image, **options):
    image.save(buffer := io.BytesIO(), "JXL", effort=1, num_threads=0, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("use_container", [False, True])
@pytest.mark.parametrize("size", [(48, 32), (40, 8), (33, 33), (53, 30), (7, 600), (9000, 2)])
def test_size_and_pixels_equal_the_encoded_image(size, use_container):
    content = encode_image(image := picture(size=size), lossless=True, use_container=use_container)
    assert read_jpeg_xl_size(io.BytesIO(content)) == size
    np.testing.assert_array_equal(open_photo(content, 8), image)


def test_a_recompressed_jpeg_is_rotated_once():
    exif = Image.Exif()
    exif[0x0112] = 6
    picture().save(jpeg := io.BytesIO(), "JPEG", exif=exif)
    encoder = pillow_jxl.Encoder(mode="RGB", quality=90, num_threads=0)
    content = bytes(encoder(jpeg.getvalue(), 48, 32, jpeg_encode=True))
    np.testing.assert_array_equal(open_photo(content, 48), open_photo(jpeg.getvalue(), 48))


def test_the_pixel_limit_applies_before_decoding(monkeypatch):
    monkeypatch.setattr(pixels, "MAX_PIXELS", 1000)
    monkeypatch.setattr(pixels, "decode_jpeg_xl", None)
    with pytest.raises(PhotoError, match="megapixels"):
        load_pixels(encode_image(picture()), 8)


@pytest.mark.parametrize("use_container", [False, True])
@pytest.mark.parametrize("length", [2, 14, 45, -20])
def test_a_truncated_file_is_named(use_container, length):
    with pytest.raises(PhotoError, match=r"a\.jxl: \w+"):
        load_pixels(encode_image(picture(), use_container=use_container)[:length], 8, "a.jxl")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA"])
def test_a_lossy_image_of_any_mode_is_near_its_source(mode):
    image = picture().convert(mode)
    difference = load_pixels(encode_image(image, quality=95), 16).astype(int) - load_pixels(image, 16)
    assert np.abs(difference).mean() < 3
