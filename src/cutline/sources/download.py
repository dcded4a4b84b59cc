"""Fetching, verifying and unpacking archives, in a cache that all projects share."""

import hashlib
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PureWindowsPath
from time import sleep, time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock

from cutline.errors import CutlineError, say
from cutline.files import require_space
from cutline.progress import progress_bar

ATTEMPTS = 6  # In a row that bring no new bytes.
LONGEST_WAIT = 900  # Seconds.
WORTH_RETRYING = (408, 425, 429)  # And every 5xx.


@dataclass(frozen=True)
class Archive:
    url: str
    size: int
    checksum: str | None  # The algorithm, a colon and the hex digest. Without one, only the size is checked.
    members: tuple[str, ...] | None = None  # The files to unpack; None for all.

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def space_needed(archives: tuple[Archive, ...], folder: Path) -> int:
    """Bytes still to download and to unpack. Photos hardly compress, and annotations are small."""
    missing = [archive for archive in archives if not (folder / archive.name).exists()]
    return sum(int(2.1 * archive.size) - _size(folder / f"{archive.name}.partial") for archive in missing)


def provide(archives: tuple[Archive, ...], folder: Path) -> None:
    """Make the archives' contents whole in `folder`, doing only what is not yet done."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        require_space(folder, space_needed(archives, folder), "the download (runtime.downloads moves it)")
        for archive in archives:
            unpack(fetch(archive, folder), folder, archive.members)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def fetch(
    archive: Archive, folder: Path, way_out: str = "set data_dir to a copy of the data", attempts: int = ATTEMPTS
) -> Path:
    path, partial = folder / archive.name, folder / f"{archive.name}.partial"
    if path.exists():
        return path
    failures, furthest = 0, _size(partial)
    while _size(partial) < archive.size:
        try:
            _continue(archive, partial)
            break
        except (OSError, HTTPException) as error:
            failures = 0 if _size(partial) > furthest else failures + 1
            furthest = max(furthest, _size(partial))
            wait = max(2**failures, _retry_after(error))
            refused = isinstance(error, HTTPError) and error.code < 500 and error.code not in WORTH_RETRYING
            if refused or failures == attempts or wait > LONGEST_WAIT:
                when = f" in {wait / 60:.0f} minutes, as the server asks," if wait > LONGEST_WAIT else ""
                raise CutlineError(
                    f"cannot download {archive.url}: {error}. Run the same command again{when} to resume, or {way_out}."
                ) from None
            say(f"{archive.name}: {error}. Trying again in {wait:.0f} s.")
            sleep(wait)
    if _size(partial) != archive.size or (archive.checksum and not _has_checksum(partial, archive.checksum)):
        partial.unlink(missing_ok=True)
        raise CutlineError(f"{archive.url} failed its checksum and was deleted. Is a proxy or a login page in the way?")
    return partial.replace(path)


def _retry_after(error: Exception) -> float:
    """The seconds that the server asks to be left alone, as a number or as a date."""
    asked = error.headers.get("Retry-After", "").strip() if isinstance(error, HTTPError) else ""
    with suppress(ValueError):
        return int(asked) if asked.isdigit() else parsedate_to_datetime(asked).timestamp() - time()
    return 0


def _has_checksum(path: Path, checksum: str) -> bool:
    algorithm, expected = checksum.split(":")
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected


def _continue(archive: Archive, partial: Path) -> None:
    """Append to `partial`. No response truncates it, and none extends it unless it continues the same bytes."""
    offset = _size(partial)
    request = Request(archive.url, headers={"Range": f"bytes={offset}-"} if offset else {})
    with urlopen(request, timeout=60) as response:
        if response.headers.get_content_type() == "text/html":
            raise HTTPException("the server sent an HTML page, such as a login page")
        if response.status != 206:
            _skip_downloaded_bytes(response, partial)
        elif not response.headers.get("Content-Range", f"bytes {offset}-").startswith(f"bytes {offset}-"):
            raise HTTPException(f"the server sent a range that does not start at byte {offset}")
        size = offset
        bar = progress_bar(desc=archive.name, total=archive.size, initial=size, unit="B", unit_scale=True)
        with bar, partial.open("ab") as file:
            while size <= archive.size and (chunk := response.read1(1 << 20)):
                size += file.write(chunk)
                bar.update(len(chunk))
        # A short body that is complete and starts at byte 0 is another file, which `fetch` deletes.
        is_complete = response.length == 0 or response.chunked
        if size < archive.size and (offset or not is_complete):
            raise HTTPException("the connection dropped")


def _skip_downloaded_bytes(response: HTTPResponse, partial: Path) -> None:
    """Read a response that ignores `Range` up to the end of `partial`, and require that the two are equal."""
    if not partial.exists():
        return
    with partial.open("rb") as file:
        while expected := file.read(1 << 20):
            if response.read(len(expected)) != expected:
                raise HTTPException(
                    f"the response does not continue {partial} (if no proxy or login page sent it, delete that file)"
                )


def unpack(path: Path, folder: Path, member_names: tuple[str, ...] | None = None) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX")]
            members = [m for m in members if member_names is None or m.filename in member_names]
            for member in members:
                # Windows paths know both kinds of slash, and drives.
                if (name := PureWindowsPath(member.filename)).anchor or ".." in name.parts:
                    raise CutlineError(f"{path} would write outside its folder, to {member.filename}. Delete it.")
            missing = [
                m for m in members if not (file := folder / m.filename).exists() or file.stat().st_size != m.file_size
            ]
            require_space(folder, sum(member.file_size for member in missing), f"unpacking {path.name}")
            for member in progress_bar(missing, desc=f"unpack {path.name}", unit="file", disable=not missing):
                archive.extract(member, folder)
    except zipfile.BadZipFile as error:
        raise CutlineError(f"{path} is damaged ({error}). Delete it and run the same command again.") from None
