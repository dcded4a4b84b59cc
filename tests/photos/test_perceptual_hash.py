import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from cutline.photos.perceptual_hash import cluster_thumbnails, find_matches, has_texture, hash_thumbnails


def generate_thumbnails(count, seed):
    """Thumbnails with the 1/f spectrum of natural images."""
    rng, frequencies = np.random.default_rng(seed), np.arange(8)
    cosines = np.cos(np.pi * np.outer(frequencies + 0.5, frequencies) / 8).astype(np.float32)
    amplitudes = (30 / (1 + np.add.outer(frequencies, frequencies))).astype(np.float32)
    planes = cosines @ (rng.standard_normal((count, 3, 8, 8), np.float32) * amplitudes) @ cosines.T
    return (128 + planes.transpose(0, 2, 3, 1) * np.float32([1, 0.2, 0.2])).clip(0, 255).astype(np.uint8)


def add_noise(thumbnails, amplitude, seed):
    noise = np.random.default_rng(seed).integers(-amplitude, amplitude + 1, thumbnails.shape)
    return (thumbnails + noise).clip(0, 255).astype(np.uint8)


def test_the_hash_that_models_store_never_changes():
    thumbnail = (np.arange(192) ** 2 % 251).astype(np.uint8).reshape(1, 8, 8, 3)
    assert (
        hash_thumbnails(thumbnail).tobytes().hex() == "8bf1190d48dc715042ff5e4ed0f23cef8e9edffc94761d42a717acafcbb7ad85"
    )


def test_only_duplicates_match_at_the_size_of_coco():
    training = generate_thumbnails(110_000, 0)
    queries = np.concatenate([add_noise(training[:100], 1, 1), generate_thumbnails(5000, 2)])
    matches = find_matches(hash_thumbnails(queries), hash_thumbnails(training))
    assert np.flatnonzero(matches).tolist() == list(range(100))


def test_a_regression_from_the_bits_recovers_nothing_of_a_thumbnail():
    thumbnails = generate_thumbnails(3000, 0)
    bits = np.unpackbits(hash_thumbnails(thumbnails).view(np.uint8), axis=1) - 0.5
    pixels = thumbnails.reshape(3000, -1) - thumbnails.mean(0).ravel()
    weights = np.linalg.lstsq(bits[:2500], pixels[:2500])[0]
    assert np.square(bits[2500:] @ weights - pixels[2500:]).mean() > np.square(pixels[2500:]).mean()


def test_a_gradient_has_no_texture():
    gradient = np.broadcast_to(np.arange(60, 220, 20, dtype=np.uint8)[:, None, None], (1, 8, 8, 3))
    assert has_texture(np.concatenate([gradient, generate_thumbnails(1, 0)])).tolist() == [False, True]


@pytest.mark.parametrize("seed", range(3))
def test_clustering_equals_comparing_every_pair(seed):
    thumbnails = add_noise(generate_thumbnails(50, seed)[np.random.default_rng(seed).integers(50, size=150)], 2, seed)
    hashes = hash_thumbnails(thumbnails)
    count, labels = connected_components(np.stack([find_matches(hashes, row[None]) for row in hashes]))
    components = [np.flatnonzero(labels == label).tolist() for label in range(count)]
    assert 50 < count < 150
    assert cluster_thumbnails(thumbnails, range(150)) == [rows for rows in components if len(rows) > 1]
