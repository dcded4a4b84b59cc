"""A 256-bit hash that is similar for an image and its resized copy, and from which the image cannot be rendered.

Each bit is the parity of a quantized random projection of the image's thumbnail (Boufounos and Rane, 2011, "Secure
binary embeddings for privacy preserving nearest neighbors"). The Hamming distance of two hashes grows with the
distance of their thumbnails up to about `STEP`. Beyond it the bits are independent, so a hash can confirm a guess of
the image but does not lead to one. Models store these hashes: changing `hash_thumbnails` changes the model format.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

SIDE = 8  # Of a thumbnail, in pixels.
HASH_BITS = 256
HASH_WORDS = HASH_BITS // 64
MAX_DISTANCE = 64  # Unrelated hashes are this close with a probability below 1e-15.
STEP = 0.25  # The quantization step. Thumbnails that are a third of it apart differ in `MAX_DISTANCE` bits.
CHANNEL_WEIGHTS = np.array([1, 0.5, 0.5])  # Y, Cb, Cr: JPEG distorts chroma more.
MIN_CONTRAST = 16  # In levels of 255. It keeps normalization from amplifying rounding errors.
MEAN_WEIGHT = 0.02  # Per level of a channel's mean.
MAX_MEAN_DIFFERENCE = 8  # Of luma. Thumbnails that differ by more have unrelated hashes.
MIN_TEXTURE = STEP / 2
BATCH_SIZE, QUERY_BATCH_SIZE = 4096, 8


def hash_thumbnails(thumbnails: np.ndarray) -> np.ndarray:
    """uint8 YCbCr (images, SIDE, SIDE, 3) to uint64 (images, HASH_WORDS)."""
    # SHAKE, unlike NumPy's generators, gives the same stream in every version.
    stream = hashlib.shake_128(b"cutline perceptual hash").digest((3 * SIDE**2 + 4) * HASH_BITS)
    uniform = (np.frombuffer(stream, np.uint8).reshape(-1, HASH_BITS) + 0.5) / 256
    dither, projection = 2 * uniform[0], (uniform[1:] - 0.5) * 12**0.5 / STEP
    hashes = np.empty((len(thumbnails), HASH_WORDS), "<u8")
    for start in range(0, len(thumbnails), BATCH_SIZE):
        pattern, means = _normalize_thumbnails(thumbnails[start : start + BATCH_SIZE])
        descriptors = np.hstack([pattern.reshape(len(pattern), -1), MEAN_WEIGHT * means])
        bits = np.floor(descriptors @ projection + dither).astype(np.int16) & 1
        hashes[start : start + BATCH_SIZE] = np.packbits(bits, axis=1).view("<u8")
    return hashes


def has_texture(thumbnails: np.ndarray) -> np.ndarray:
    """Whether each thumbnail is far from every smooth gradient, which unrelated images such as skies share."""
    y, x = np.mgrid[:SIDE, :SIDE].reshape(2, -1)
    basis, _ = np.linalg.qr(np.stack([x, y, x * x, x * y, y * y, np.ones_like(x)], axis=1))
    textured = np.empty(len(thumbnails), bool)
    for start in range(0, len(thumbnails), BATCH_SIZE):
        pattern, _ = _normalize_thumbnails(thumbnails[start : start + BATCH_SIZE])
        residual = pattern - basis @ (basis.T @ pattern)
        textured[start : start + BATCH_SIZE] = np.linalg.norm(residual, axis=(1, 2)) >= MIN_TEXTURE
    return textured


def find_matches(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Whether each hash in `queries` is within `MAX_DISTANCE` of a hash in `references`."""
    matches = np.zeros(len(queries), bool)
    for start in range(0, len(references), BATCH_SIZE):  # Blocks that fit the CPU's cache.
        words = np.ascontiguousarray(references[start : start + BATCH_SIZE].T)
        for row in range(0, len(queries), QUERY_BATCH_SIZE):
            rows = slice(row, row + QUERY_BATCH_SIZE)
            matches[rows] |= _is_similar(queries[rows].T[..., None], words).any(1)
    return matches


def cluster_thumbnails(thumbnails: np.ndarray, image_indices: Sequence[int]) -> list[list[int]]:
    """The connected components of two or more images under `find_matches`' relation, as sorted image indices.

    `image_indices` gives the image of each thumbnail, since an image can have several.
    """
    luma = thumbnails[..., 0].mean((1, 2))
    order = luma.argsort()
    window_ends = np.searchsorted(luma[order], luma[order] + MAX_MEAN_DIFFERENCE, "right")
    words = np.ascontiguousarray(hash_thumbnails(thumbnails)[order].T)
    labels = np.array(image_indices, np.int32)[order]
    parents = {index: index for index in image_indices}

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for row, end in enumerate(window_ends):
        window = labels[row + 1 : end]
        # Relabelling keeps the unions of a large cluster from being repeated for each of its members.
        similar = _is_similar(words[:, row], words[:, row + 1 : end]) & (window != labels[row])
        if similar.any():
            root = find_root(int(labels[row]))
            for label in np.unique(window[similar]).tolist():
                parents[find_root(label)] = root
            window[similar] = root
    clusters = defaultdict(list)
    for index in sorted(parents):
        clusters[find_root(index)].append(index)
    return [cluster for cluster in clusters.values() if len(cluster) > 1]


def _normalize_thumbnails(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The zero-mean pattern (images, pixels, 3), whose norm is below 1, and the channels' means (images, 3)."""
    values = thumbnails.reshape(-1, SIDE**2, 3).astype(np.float64)
    means = values.mean(1, keepdims=True)
    pattern = (values - means) * CHANNEL_WEIGHTS
    scale = np.hypot(np.linalg.norm(pattern, axis=(1, 2), keepdims=True), SIDE * MIN_CONTRAST)
    return pattern / scale, means[:, 0]


def _is_similar(query: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Compare two arrays (HASH_WORDS, ...) of hashes, whose other axes broadcast."""
    counts = [np.bitwise_count(column ^ word) for word, column in zip(query, words, strict=True)]
    return np.add(counts[0] + counts[1], counts[2] + counts[3], dtype=np.uint16) <= MAX_DISTANCE
