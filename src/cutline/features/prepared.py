"""Reading a photo that `prepare` has paired with its captions."""

from cutline.files import digest
from cutline.photos.pixels import PhotoError, read_bytes


def read_prepared(path: str, content_hash: str) -> bytes:
    """The file's contents, if they are still those that `prepare` saw."""
    if digest(content := read_bytes(path)) != content_hash:
        raise PhotoError(
            f"{path} has changed since `prepare` ran. Put the old photo back, "
            "or check its captions and run `dvc repro --force --single-item prepare`."
        )
    return content
