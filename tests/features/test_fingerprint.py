import io
import shutil
import sys

import pytest
from helpers import ROOT, command
from PIL import Image, ImageCms

from cutline.features.fingerprint import fingerprint, probe_pictures
from cutline.models.encoders.encoder import Encoder
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.photos.pixels import load_pixels


@pytest.fixture
def folder(tmp_path):
    create_encoder(EncoderSettings(backbone="scratch", size=64)).save(tmp_path)
    return tmp_path


def test_a_comment_in_every_source_file_changes_nothing(folder):
    for path in shutil.copytree(ROOT / "src/cutline", folder / "src/cutline").rglob("*.py"):
        path.write_bytes(path.read_bytes() + b"# A comment.\n")
    script = "import cutline.features.fingerprint as f; print(f.__file__, f.fingerprint(f.Path()))"
    printed = command(sys.executable, "-c", script, cwd=folder, PYTHONPATH=str(folder / "src")).stdout
    assert printed == f"{folder / 'src/cutline/features/fingerprint.py'} {fingerprint(folder)}\n"


def test_another_weight_or_normalisation_is_noticed(folder):
    seen, encoder = {fingerprint(folder)}, Encoder.load(folder)
    next(encoder.parameters()).data[0, 0, 0, 0] += 1
    for mean in (encoder.spec.mean, (0.4, 0.5, 0.5)):
        encoder.spec = encoder.spec.model_copy(update={"mean": mean})
        encoder.save(folder / "other")
        seen.add(fingerprint(folder / "other"))
    assert len(seen) == 3


def with_profile(image):
    profile = image.info.pop("icc_profile", None)
    return ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB")) if profile else image


def stripped(image):
    return Image.frombytes(image.mode, image.size, image.tobytes())


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (with_profile, lambda image: stripped(image) if "icc_profile" in image.info else image),
        (lambda image: image, lambda image: stripped(image) if image.getexif() else image),
        (lambda image: image, lambda image: image.convert("RGB") if image.mode == "RGBA" else image),
        (lambda image: image, lambda image: image.convert("RGB") if image.mode == "I;16" else image),
    ],
    ids=["profile", "orientation", "transparency", "16-bit"],
)
def test_loaders_that_differ_in_one_thing_are_told_apart(folder, monkeypatch, one, other):
    def through(change):
        def load(content, size):
            return load_pixels(change(Image.open(io.BytesIO(content))), size)

        monkeypatch.setattr("cutline.features.fingerprint.load_pixels", load)
        return fingerprint(folder)

    assert through(one) == through(one) != through(other)


def test_the_probes_profile_exchanges_red_and_green():
    image = Image.open(io.BytesIO(probe_pictures(64)["profile"]))
    red, green, blue = image.getpixel((50, 40))
    assert with_profile(image).getpixel((50, 40)) == pytest.approx((green, red, blue), abs=1)
