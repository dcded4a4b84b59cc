import h5py
import numpy as np
import pytest
import torch
from helpers import cpu, picture, save_pictures

from cutline.features.extraction import extract
from cutline.features.store import FeatureStore
from cutline.files import digest
from cutline.models.encoders.encoder import Encoder
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.photos.augment import Augmentation
from cutline.photos.pixels import PhotoError, load_pixels
from cutline.photos.table import Photos
from cutline.training.batches import Pixels


@pytest.fixture
def photos(tmp_path):
    save_pictures(tmp_path, names := [f"{number}.png" for number in range(21)])
    create_encoder(EncoderSettings(backbone="scratch", size=64)).save(tmp_path)
    hashes = [digest((tmp_path / name).read_bytes()) for name in names]
    return Photos(names, [str(tmp_path / name) for name in names], ["train"] * 21, hashes)


def encode(folder, photos, name="features.h5", earlier=None):
    return extract(folder, photos, folder / name, folder / f"{name}-scratch", cpu(checkpoint_seconds=0), earlier)


def test_stored_features_equal_live_ones(tmp_path, photos):
    encode(tmp_path, photos)
    live = Encoder.load(tmp_path)(torch.from_numpy(np.stack([load_pixels(path, 64) for path in photos.paths])))
    with h5py.File(tmp_path / "features.h5", locking=False) as file:
        assert (file["features"].chunks, file["features"].dtype) == (None, np.float16)
        assert file["ids"].asstr()[:].tolist() == photos.ids
        np.testing.assert_allclose(file["features"][:], live.detach(), atol=5e-3)
        assert np.array_equal(FeatureStore(tmp_path / "features.h5").read([7, 2]), file["features"][:][[7, 2]])


def test_only_new_photos_are_encoded_unless_the_encoder_changed(tmp_path, photos):
    encode(tmp_path, photos, "whole.h5")
    encode(tmp_path, photos.take(range(20, 4, -1)), "old.h5")
    assert encode(tmp_path, photos, earlier=tmp_path / "old.h5") == 5
    whole, mixed = (FeatureStore(tmp_path / name).read(range(21)) for name in ("whole.h5", "features.h5"))
    np.testing.assert_allclose(mixed, whole, atol=5e-3)
    create_encoder(EncoderSettings(backbone="scratch", size=63)).save(tmp_path)
    assert encode(tmp_path, photos, earlier=tmp_path / "old.h5") == 21


@pytest.mark.skipif(not cpu().supports_int8, reason="needs an x86 CPU")
def test_int8_features_are_close_to_float32_and_never_mixed_with_them(tmp_path, photos):
    options = {"depth": 2, "embed_dim": 64, "num_heads": 2}
    settings = EncoderSettings(backbone="vit_tiny_patch16_224", pretrained=False, size=32, options=options)
    create_encoder(settings).save(tmp_path)
    encode(tmp_path, photos)
    paths = [tmp_path / "features.h5", tmp_path / "int8.h5"]
    assert extract(tmp_path, photos, paths[1], tmp_path / "scratch", cpu(), earlier=paths[0], int8=True) == 21
    exact, quantized = (FeatureStore(path).read(range(21)).astype(np.float32) for path in paths)
    assert 0 < np.linalg.norm(exact - quantized) < 0.05 * np.linalg.norm(exact)


def test_a_stopped_extraction_keeps_its_rows_and_leaves_nothing_that_looks_whole(tmp_path, photos):
    encode(tmp_path, photos, "whole.h5")
    good = (last := tmp_path / "20.png").read_bytes()
    last.write_bytes(good[:99])
    with pytest.raises(PhotoError, match=r"20\.png"):
        encode(tmp_path, photos)
    assert not (tmp_path / "features.h5").exists()
    last.write_bytes(good)
    assert encode(tmp_path, photos) < 21
    assert (tmp_path / "features.h5").read_bytes() == (tmp_path / "whole.h5").read_bytes()


def test_a_rerun_encodes_nothing_and_takes_no_more_disk(tmp_path, photos):
    encode(tmp_path, photos, "old.h5")
    create_encoder(EncoderSettings(backbone="scratch", size=64)).save(tmp_path)
    assert encode(tmp_path, photos, earlier=tmp_path / "old.h5") == 0
    assert (tmp_path / "features.h5").samefile(tmp_path / "old.h5")


def test_a_stage_that_fails_after_its_last_photo_keeps_every_row(tmp_path, photos):
    output = tmp_path / "features.h5"
    assert extract(tmp_path, photos, output, tmp_path / "scratch", cpu()) == 21
    whole = output.read_bytes()
    output.unlink()
    assert extract(tmp_path, photos, output, tmp_path / "scratch", cpu()) == 0
    assert output.read_bytes() == whole


def test_a_replaced_photo_is_not_encoded(tmp_path, photos):
    picture(99).save(tmp_path / "9.png")
    with pytest.raises(PhotoError, match=r"9\.png has changed since `prepare`"):
        encode(tmp_path, photos)
    assert not (tmp_path / "features.h5").exists()


@pytest.mark.parametrize("augmentation", [None, Augmentation(crop=0.7, flip=True, jitter=0.2)])
def test_a_photo_replaced_between_epochs_is_not_trained_on(tmp_path, photos, augmentation):
    source, rows = Pixels(photos.paths, 8, augmentation, [True] * 21, photos.hashes), np.array([3, 9])
    assert source(rows, (0, 1)).shape == (2, 8, 8, 3)
    picture(99).save(tmp_path / "9.png")
    with pytest.raises(PhotoError, match=r"9\.png has changed since `prepare`"):
        source(rows, (0, 2))
