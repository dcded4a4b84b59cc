"""Captioning photos from Python."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cutline.cpus import count_available_cpus
from cutline.errors import CutlineError
from cutline.files import digest
from cutline.inference.exported import ExportedDecoder, Graph
from cutline.inference.ready import model_folder
from cutline.kernels.machine import Machine
from cutline.models.encoders.encoder import Encoder, EncoderSpec
from cutline.models.folder import Model, require_vocabulary
from cutline.models.manifest import Manifest
from cutline.photos.pixels import LARGE, Photo, PhotoError, content_hash, load_pixels, small_file
from cutline.runtime import Runtime
from cutline.search.captions import Caption, Searcher
from cutline.search.decoding import Decoding
from cutline.search.fastest import fastest
from cutline.settings import Size, parse
from cutline.text.pretrained import Pretrained
from cutline.text.vocabulary import load_tokenizer

READERS = min(16, count_available_cpus())  # Threads that decode photos.


class EmptyCaptionError(PhotoError):
    """The model generated no text for an image."""


@dataclass(frozen=True)
class Task:
    """How to caption. Photos whose tasks are equal can share a batch."""

    prompt: str | None
    decoding: Decoding
    attention: bool
    searcher: Searcher = field(compare=False, repr=False)


@dataclass(frozen=True)
class Loaded:
    photo: Photo
    pixels: np.ndarray
    content_hash: str


@dataclass(frozen=True)
class Captioner:
    encoder: Callable[[Tensor], Tensor] = field(repr=False)
    searcher: Searcher = field(repr=False)
    spec: EncoderSpec
    decoding: Decoding  # The model's own, which the options of a call override.
    maps_from: str | None  # "attention" or "gradient"; None for an export of a decoder without attention.

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str] = "data/model",
        device: str = "auto",
        precision: str = "auto",
        fast: bool = False,
    ) -> "Captioner":
        """Open a saved model, an ONNX export or "smolvlm". A small decoder runs in float32 at any `precision`.

        `fast` rounds further, which changes some captions: an x86 CPU runs the encoder in 8 bits, and the decoder's
        matrices have 16.
        """
        runtime = parse(Runtime, {"device": device, "precision": precision})
        folder = model_folder(Path(folder))
        manifest = Manifest.read(folder)
        spec, decoding = EncoderSpec.read(folder), parse(Decoding, manifest.decoding, str(folder / "model.json"))
        if manifest.export:
            if device in ("cuda", "mps"):
                raise CutlineError("Cutline runs an export on the CPU. On a GPU, use the original model.")
            if fast:
                raise CutlineError("an export runs as it was written, so leave out --fast. Export with --int8 instead.")
            tokenizer, decoder = load_tokenizer(folder / "vocab.json"), ExportedDecoder(folder)
            require_vocabulary(manifest.export["vocabulary"], tokenizer, folder)
            graph, machine = Graph(folder / "encoder.onnx"), Machine(Runtime(device="cpu", precision="float32"))
            maps_from = "attention" if decoder.attends else None
            return cls(
                lambda pixels: graph(pixels)[0], Searcher(decoder, tokenizer, machine), spec, decoding, maps_from
            )
        model, machine = Model.load(folder, manifest), Machine(runtime)
        encoder = Encoder.load(folder).to(machine.device).for_inference(machine.dtype, fast and machine.supports_int8)
        searcher = Searcher(fastest(model.decoder, machine, fast), model.tokenizer, machine)
        return cls(encoder, searcher, spec, decoding, "attention" if model.decoder.attends else "gradient")

    def caption(self, photos: Photo | Iterable[Photo], beam_size: int | None = None, **options: Any) -> list[Caption]:
        """One caption for each path, file contents or PIL image. Takes the options of `stream`."""
        captions = []
        for result in self.stream(photos, beam_size, **options):
            if isinstance(result, PhotoError):
                raise result
            captions.append(result)
        return captions

    def stream(
        self,
        photos: Photo | Iterable[Photo],
        beam_size: int | None = None,
        *,
        prompt: str | None = None,
        attention: bool = True,
        batch_size: int | None = None,
        **options: Any,
    ) -> Iterator[Caption | PhotoError]:
        """Results in order, batch by batch, with an error for each image that is unreadable or gets an empty caption.

        `options` are length_exponent, block_ngrams, min_words, max_words, candidates, rerank, sample, temperature,
        top_k, top_p and seed.
        """
        task = self.task(prompt, attention, **options, **({} if beam_size is None else {"beam_size": beam_size}))
        size = parse(Size, self.batch_size if batch_size is None else batch_size, "batch_size")
        remaining = iter([photos] if isinstance(photos, str | os.PathLike | bytes | Image.Image) else photos)
        with ThreadPoolExecutor(READERS) as pool:
            coming = [pool.submit(self.read, _decoded(photo)) for photo in islice(remaining, size)]
            while batch := [future.result() for future in coming]:
                coming = [pool.submit(self.read, _decoded(photo)) for photo in islice(remaining, size)]
                usable = [item for item in batch if isinstance(item, Loaded)]
                captions = iter(self.run(task, usable) if usable else ())
                for item in batch:
                    yield reject_empty_caption(next(captions), item.photo) if isinstance(item, Loaded) else item

    @property
    def batch_size(self) -> int:
        return 128 if self.searcher.machine.gpu else 32

    @property
    def prompt(self) -> str | None:
        """The model's own, if a call can give another."""
        tokenizer, exported = self.searcher.tokenizer, isinstance(self.searcher.decoder, ExportedDecoder)
        return tokenizer.question if isinstance(tokenizer, Pretrained) and not exported else None

    def task(self, prompt: str | None = None, attention: bool = True, **options: Any) -> Task:
        """The options of `stream`, checked before any photo is read."""
        decoding = parse(Decoding, self.decoding.model_dump() | options)
        if not decoding.sample and decoding.candidates > decoding.beam_size:
            decoding = decoding.model_copy(update={"beam_size": decoding.candidates})
        searcher = self.searcher if prompt is None else self.searcher.asking(parse(str, prompt, "prompt"))
        searcher.check(decoding)
        return Task(prompt, decoding, attention and bool(self.maps_from), searcher)

    def read(self, photo: Photo, name: str | None = None) -> Loaded | PhotoError:
        """Safe in any thread. `name` stands for a file's contents in an error."""
        if not isinstance(photo, str | os.PathLike | bytes | Image.Image):
            return PhotoError(f"a photo is a path, bytes or a PIL image, and not a {type(photo).__name__}")
        try:
            if isinstance(photo, Image.Image):
                pixels = load_pixels(photo, self.spec.size)
                return Loaded(photo, pixels, digest(pixels.tobytes()))
            content, name = (photo, name) if isinstance(photo, bytes) else (small_file(Path(photo)), str(photo))
            return Loaded(photo, load_pixels(content, self.spec.size, name), content_hash(content))
        except PhotoError as error:
            return error

    def run(self, task: Task, batch: Sequence[Loaded]) -> list[Caption]:
        machine = task.searcher.machine
        pixels = torch.from_numpy(np.stack([item.pixels for item in batch])).to(machine.device)
        with torch.inference_mode(), machine.autocast():
            parts = [self.encoder(part) for part in pixels.split(machine.encoder_batch)]
        features = torch.cat(parts).half()  # Like the stored features that the decoder was trained and scored on.
        hashes, photos = [item.content_hash for item in batch], [item.photo for item in batch]
        return task.searcher(features, task.decoding, hashes, photos, self.spec.grid if task.attention else None)


def reject_empty_caption(caption: Caption, image: Photo) -> Caption | EmptyCaptionError:
    """Return `caption`, or an error if it has no text. The error names `image` if that is a path."""
    if caption.text.strip():
        return caption
    location = f"{os.fspath(image)}: " if isinstance(image, str | os.PathLike) else ""
    return EmptyCaptionError(f"{location}the model generated an empty caption. Set min_words, or change the prompt.")


def _decoded(photo: Photo) -> Photo:
    """A PIL image decodes lazily, which is not safe in two threads at once. A failure shows again in `read`."""
    if isinstance(photo, Image.Image) and photo.width * photo.height <= LARGE:
        with suppress(OSError, ValueError):
            photo.load()
    return photo
