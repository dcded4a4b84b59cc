"""The data sets: where each is downloaded from, how it is laid out and how it is split."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from cutline.errors import CutlineError, say
from cutline.files import digest
from cutline.photos.folders import is_photo, list_files
from cutline.settings import Count, Settings, Size, parse, unknown
from cutline.sources.annotations import NO_CAPTION, Annotations
from cutline.sources.caption_files import read_captions
from cutline.sources.columns import FileSettings
from cutline.sources.custom import read_folder
from cutline.sources.download import Archive
from cutline.sources.names import PhotoIndex
from cutline.sources.objects import read_objects
from cutline.sources.splits import SplitHere
from cutline.sources.text_files import read_text

COCO = "https://s3.amazonaws.com/images.cocodataset.org"
FLICKR8K = "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"
COCO2014_ANNOTATIONS = Archive(
    f"{COCO}/annotations/annotations_trainval2014.zip",
    252872794,
    "sha256:031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009",
)
COCO2014_PHOTOS = (
    Archive(
        f"{COCO}/zips/train2014.zip",
        13510573713,
        "sha256:ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775",
    ),
    Archive(
        f"{COCO}/zips/val2014.zip",
        6645013297,
        "sha256:fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0",
    ),
)


class Dataset(Settings):
    """An entry of `datasets` in params.yaml."""

    archives: ClassVar[tuple[Archive, ...]] = ()
    folder: ClassVar[str] = ""  # In the download cache.
    photos: ClassVar[int] = 0  # In the published set.
    official: ClassVar[bool] = True  # Whether its evaluation splits are ones that scores are published on.
    instances: ClassVar[str] = ""  # The file of the objects in its evaluation photos.

    def read(self, root: Path, embedded: Path | None = None) -> Annotations:
        """The captions, with each entry named by its path below `root`. Embedded pictures go to `embedded`."""
        raise NotImplementedError

    def read_for(self, split: str | None, root: Path, embedded: Path) -> Annotations:
        """As much as it takes to evaluate on one split; for None, on the usual one."""
        return self.read(root, embedded)

    def objects(self, root: Path, ids: Sequence[str]) -> list[list[str]]:
        """Those in each of these photos; none where the folder does not have them all."""
        try:
            return read_objects(root / self.instances, ids) if (root / self.instances).is_file() else []
        except CutlineError as error:
            say(f"CHAIR is left out: {error}")
            return []


class Coco(Dataset):
    year: ClassVar[int]
    holdout: Size

    def read(self, root: Path, embedded: Path | None = None) -> Annotations:
        found = Annotations()
        for split in ("train", "val"):
            read = self._read_split(split, root)
            if shared := found.entries.keys() & read.entries.keys():
                raise CutlineError(f"the photo with the id {min(shared)} is in both train and val. Keep it in one.")
            found.entries |= read.entries
            found.merge_messages(read)
        training = sorted(
            (entry for entry in found.entries.values() if entry.split == "train"), key=lambda e: digest(e.id)
        )
        for entry in training[: max(2, min(self.holdout, len(training) // 10))]:
            entry.split = "holdout"
        found.decisions.append("Splits: the official ones, with `holdout` drawn from train.")
        return found

    def read_for(self, split: str | None, root: Path, embedded: Path) -> Annotations:
        """The test server's splits have no captions."""
        split = split or ("val" if (root / f"annotations/captions_val{self.year}.json").exists() else "test")
        if split.startswith("test"):
            return read_captions(_expected(root, f"annotations/image_info_{split}{self.year}.json"))
        return self._read_split(split, root) if split == "val" else self.read(root)

    def _read_split(self, split: str, root: Path) -> Annotations:
        read = read_captions(_expected(root, f"annotations/captions_{split}{self.year}.json"))
        folder = _expected(root, f"{split}{self.year}", f"images/{split}{self.year}")
        prefix = folder.relative_to(root).as_posix()
        for entry in read.entries.values():
            entry.name, entry.split = f"{prefix}/{entry.name}", split
        read.omit_unreferenced_images((f"{prefix}/{file}" for file in list_files(folder) if is_photo(file)), NO_CAPTION)
        return read


class Coco2017(Coco):
    year, folder, photos = 2017, "coco2017", 123_287
    instances = "annotations/instances_val2017.json"
    archives = (
        Archive(
            f"{COCO}/annotations/annotations_trainval2017.zip",
            252907541,
            "sha256:113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
        ),
        Archive(
            f"{COCO}/zips/val2017.zip",
            815585330,
            "sha256:4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05",
        ),
        Archive(
            f"{COCO}/zips/train2017.zip",
            19336861798,
            "sha256:69a8bb58ea5f8f99d24875f21416de2e9ded3178e903f1f7603e283b9e06d929",
        ),
    )


class Coco2014(Coco):
    year, folder, photos = 2014, "coco2014", 123_287
    instances = "annotations/instances_val2014.json"
    archives = (COCO2014_ANNOTATIONS, *COCO2014_PHOTOS)


class CocoKarpathy(Dataset):
    """COCO 2014 as Karpathy and Fei-Fei (2015) split it, with `restval` as training."""

    folder, photos, instances = "coco2014", 123_287, Coco2014.instances
    archives = (
        Archive(
            "https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip",
            36745453,
            "sha256:4cfd70132527b80933105e5829dc9034eaab9573482e2e680abbab6130244817",
        ),
        # For CHAIR: val and test both lie in val2014. With COCO's captions too, the layout would be ambiguous.
        replace(COCO2014_ANNOTATIONS, members=(Coco2014.instances,)),
        *COCO2014_PHOTOS,
    )
    captions: str

    def read(self, root: Path, embedded: Path | None = None) -> Annotations:
        return read_captions(_expected(root, self.captions, f"annotations/{self.captions}"))


class Flickr8k(Dataset, SplitHere):
    """The two official archives, unpacked anywhere in the folder, or Kaggle's copy, which has no split."""

    folder, photos = "flickr8k", 8_091
    archives = (
        Archive(f"{FLICKR8K}/Flickr8k_text.zip", 2340801, "md5:bf6c1abcb8e4a833b7f922104de18627"),
        Archive(f"{FLICKR8K}/Flickr8k_Dataset.zip", 1115419746, "md5:f18a1e2920de5bd84dae7cf08ec78978"),
    )

    def read(self, root: Path, embedded: Path | None = None) -> Annotations:
        files = list_files(root)
        texts = {Path(file).name: file for file in files if not is_photo(file)}
        if "Flickr8k.token.txt" not in texts:
            if "captions.txt" not in texts:
                raise CutlineError(f"{root} has neither Flickr8k.token.txt nor Kaggle's captions.txt. Check data_dir.")
            return read_folder(root, [texts["captions.txt"]], FileSettings())
        read = read_captions(root / texts["Flickr8k.token.txt"])
        index, found = PhotoIndex(filter(is_photo, files)), Annotations()
        found.merge_messages(read)
        found.decisions.append("Splits: the official lists, Flickr_8k.*Images.txt.")
        for split in ("train", "dev", "test"):
            file = f"Flickr_8k.{split}Images.txt"
            names = read_text(_expected(root, texts.get(file, file))).split()
            for name, path in zip(names, index.locate(names), strict=True):
                entry = found.add(file, path or name, (), split, name)
                entry.captions = read.entries[name].captions if name in read.entries else []
        found.omit_unreferenced_images(filter(is_photo, files), "it is in no official split")
        for name, entry in read.entries.items():
            if name not in found.entries and name not in index:
                for number in range(len(entry.captions)):
                    found.omit_caption(f"{texts['Flickr8k.token.txt']}, {name}#{number}", "no image has this name")
        return found


class Custom(Dataset, SplitHere, FileSettings):
    official = False
    captions: str | list[str] | None = None
    find_copies: bool = True  # False knows identical files only.

    def read(self, root: Path, embedded: Path | None = None) -> Annotations:
        named = [self.captions] if isinstance(self.captions, str) else self.captions or []
        return read_folder(root, named, self, embedded)


class Shapes(Dataset):
    train: Size
    val: Size
    test: Count

    def read(self, root: Path, embedded: Path | None = None) -> Annotations:
        return read_captions(_expected(root, "scenes.json"))


DATASETS: dict[str, type[Dataset]] = {
    "coco2017": Coco2017,
    "coco2014": Coco2014,
    "coco_karpathy": CocoKarpathy,
    "flickr8k": Flickr8k,
    "custom": Custom,
    "shapes": Shapes,
}


def choose_dataset(name: str, entry: object) -> Dataset:
    if name not in DATASETS:
        raise unknown("dataset", name, DATASETS)
    return parse(DATASETS[name], entry, f"datasets.{name}")


def _expected(root: Path, *names: str) -> Path:
    for name in names:
        if (root / name).exists():
            return root / name
    raise CutlineError(f"{root} lacks {names[0]}. Check the settings data_dir and dataset.")
