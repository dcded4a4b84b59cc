"""Finding duplicates: images that were resized, recompressed or saved in another format.

An image's signature is its 8 x 8 thumbnail, which stays inside the project. Images whose signatures have similar
perceptual hashes are decoded again and compared in detail.
"""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cutline.cpus import count_available_cpus
from cutline.photos.confirmation import find_originals
from cutline.photos.perceptual_hash import SIDE, cluster_thumbnails
from cutline.photos.pixels import content_hash, small_file, thumbnails

MAX_PLAIN_RANGE = 4  # In levels of 255.
THUMBNAIL_BYTES = 3 * SIDE**2


class Identity(NamedTuple):
    hash: str  # Of the file's bytes.
    signature: str  # Empty where only identical files count as copies.


def identify(path: Path) -> Identity:
    photo = small_file(path)
    return Identity(content_hash(photo), signature(photo, name=str(path)))


def match_copies(paths: Sequence[Path], identities: Sequence[Identity]) -> tuple[list[list[int]], list[Identity]]:
    """The indices of each different photo's copies, and the identities that can be relied on without the files.

    A signature that two different photos share is emptied, so that it never passes one of them for the other.
    """
    files = defaultdict(list)
    for index, identity in enumerate(identities):
        files[identity.hash].append(index)
    # One index per file content. An image with a colour profile has a longer signature, and matches more copies.
    distinct = sorted(
        (indices[0] for indices in files.values()),
        key=lambda index: (-len(identities[index].signature), identities[index].hash),
    )
    components = cluster_thumbnails(*decode_signatures([identities[index].signature for index in distinct]))
    clusters = [[paths[distinct[row]] for row in component] for component in components]
    with ThreadPoolExecutor(min(16, count_available_cpus())) as pool:
        originals = find_originals(clusters, pool)
    ambiguous = {path for cluster in clusters if len({*map(originals.get, cluster)}) > 1 for path in cluster}

    groups: defaultdict[Path | str, list[int]] = defaultdict(list)
    reliable = list(identities)
    for file_hash, indices in files.items():
        path = paths[indices[0]]
        groups[originals.get(path, file_hash)] += indices
        if path in ambiguous:
            for index in indices:
                reliable[index] = identities[index]._replace(signature="")
    return list(groups.values()), reliable


def signature(photo: Path | bytes, name: str | None = None) -> str:
    """Empty for a plain picture, which has nothing to be recognised by."""
    views = [view.convert("YCbCr") for view in thumbnails(photo, SIDE, name)]
    if all(high - low <= MAX_PLAIN_RANGE for low, high in views[0].getextrema()):  # type: ignore[misc]
        return ""
    return b64encode(b"".join(dict.fromkeys(view.tobytes() for view in views))).decode()


def decode_signatures(signatures: Sequence[str]) -> tuple[np.ndarray, list[int]]:
    """uint8 YCbCr (thumbnails, SIDE, SIDE, 3), and the index of the signature that holds each thumbnail."""
    contents = [b64decode(text, validate=True) for text in signatures]
    indices = [index for index, content in enumerate(contents) for _ in range(len(content) // THUMBNAIL_BYTES)]
    return np.frombuffer(b"".join(contents), np.uint8).reshape(len(indices), SIDE, SIDE, 3), indices
