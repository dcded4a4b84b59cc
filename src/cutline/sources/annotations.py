"""What every reader of captions produces."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cutline.errors import CutlineError
from cutline.sources.markup import convert_html_to_text, remove_special_tokens
from cutline.sources.omissions import Omission, shorten_absolute_path

MAX_CAPTION_CHARACTERS = 10_000
NO_CAPTION = "it has no caption"
UNSUPPORTED_FORMAT = "its format is not supported"
SPLIT_NAMES = {
    "train": ("train", "training", "restval"),
    "val": ("val", "valid", "validation", "dev", "eval"),
    "test": ("test", "testing"),
}
SPLITS = {name: split for split, names in SPLIT_NAMES.items() for name in names}
SPREADSHEET_ERROR = re.compile(r"#(N/A|N/D|NV|NAME\?|ERROR!|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)|Err:\d{3}")


@dataclass(slots=True)
class Entry:
    """One photo. `name` is what the caption file calls it, and `id` what predictions do."""

    id: str
    name: str
    split: str | None = None
    captions: list[str] = field(default_factory=list)
    embedded: bool = False  # Taken out of the caption file, and written to `name`.

    def path(self, root: Path) -> Path:
        return Path(self.name) if self.embedded else root / self.name

    @property
    def display_name(self) -> str:
        """The name without an absolute path or the directory that an embedded image was extracted to."""
        return self.id if self.embedded else shorten_absolute_path(self.name)


@dataclass
class Annotations:
    entries: dict[str, Entry] = field(default_factory=dict)
    left_out: list[Omission] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)  # Every guess, as a line for the user to check.
    adjustments: Counter[str] = field(default_factory=Counter)  # How often each change to the input was made.

    def add(self, where: str, name: str, captions: Iterable[object], split: object = None, id: object = None) -> Entry:
        """Record captions that were found at `where`, a file and a line."""
        if not (name := name.strip()):
            raise CutlineError(f"{where} names no photo. Add its file name or remove the row.")
        key = name if id is None else str(id)
        entry = self.entries.get(key) or self.entries.setdefault(key, Entry(key, name))
        if entry.name != name:
            raise CutlineError(f"{where}: {entry.name} and {name} both have the id {key}. Give each photo its own.")
        if label := as_text(split):
            if label.lower() not in SPLITS:
                raise CutlineError(
                    f"{where}: the split {label!r} is not train, val or test. "
                    "Correct it, or rename its column if that holds no splits."
                )
            if entry.split not in (None, SPLITS[label.lower()]):
                raise CutlineError(f"{where}: {name} is in both {entry.split} and {label}. Keep it in one split.")
            entry.split = SPLITS[label.lower()]
        for caption in captions:
            if isinstance(caption, dict | list | bytes):
                raise CutlineError(
                    f"{where}: the caption is not a text or a list of texts. "
                    "If another column holds the captions, name it in `caption_column`."
                )
            text = self._clean_caption(as_text(caption))
            if len(text) > MAX_CAPTION_CHARACTERS:
                raise CutlineError(f"{where}: the caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters.")
            if SPREADSHEET_ERROR.fullmatch(text):
                self.omit_caption(where, f"{text} is a spreadsheet's error")
            elif any(map(str.isalnum, text)):
                entry.captions.append(text)
            else:
                self.omit_caption(where, "the caption is empty")
        return entry

    def add_row(self, where: str, name: str, captions: Sequence[object], split: object) -> None:
        """Like `add`, but skip a row with neither an image nor a caption, such as a product variant in an export."""
        if name.strip() or any(map(as_text, captions)):
            self.add(where, name, captions, split)
        else:
            self.adjustments["Rows skipped for having neither an image nor a caption"] += 1

    def _clean_caption(self, text: str) -> str:
        # UTF-8 cannot hold the half of an emoji that is left where a caption was cut.
        text = text.encode(errors="ignore").decode().replace("\0", " ")
        without_tokens = remove_special_tokens(text)
        if without_tokens != text:
            self.adjustments["Captions with special tokens removed"] += 1
        plain_text = convert_html_to_text(without_tokens)
        if plain_text != without_tokens:
            self.adjustments["Captions converted from HTML"] += 1
        return " ".join(plain_text.split())

    def merge_messages(self, other: "Annotations") -> None:
        """Take over everything of `other` but its entries."""
        self.left_out += other.left_out
        self.decisions += other.decisions
        self.adjustments += other.adjustments

    def format_adjustments(self) -> list[str]:
        return [f"{description}: {count:,}." for description, count in self.adjustments.items()]

    def omit_caption(self, where: str, reason: str) -> None:
        self.left_out.append(Omission("caption", where, reason))

    def omit_unreferenced_images(self, images: Iterable[str], reason: str) -> None:
        """List each of `images` that no entry names."""
        referenced = {entry.name for entry in self.entries.values()}
        self.left_out += (Omission("image", image, reason) for image in images if image not in referenced)


class NoCaptions(CutlineError):
    """Photos without captions, which can still be given some. `found` is any list of them that there is."""

    def __init__(self, message: str, found: Annotations | None = None) -> None:
        super().__init__(message)
        self.found = found


def as_text(cell: object) -> str:
    """NaN is an empty cell."""
    return "" if cell is None or cell != cell else str(cell).strip()
