"""Published captioners that need no training, by name."""

from pathlib import Path

from cutline.errors import CutlineError, say
from cutline.files import digest
from cutline.models.encoders.pretrained import EncoderSettings, create_encoder
from cutline.models.folder import Model, own_tokenizer
from cutline.models.manifest import FORMAT
from cutline.models.record import Record
from cutline.runtime import Runtime
from cutline.temporary import reserve_temporary_path
from cutline.text.pretrained import Pretrained

READY = {
    "smolvlm": EncoderSettings(
        backbone="smolvlm",
        repository="HuggingFaceTB/SmolVLM-256M-Instruct",
        revision="d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    )
}
# Chosen on Flickr8k's validation photos. The reply is begun for the model, so that it goes straight to the subject.
DECODER = {"prompt": "Write alt text.", "rank": 16, "alpha": 32}
OPENING, MAX_TOKENS, DECODING = "A photo of", 60, {"length_exponent": 1.3}


def model_folder(model: str | Path) -> Path:
    """The folder that `model` names. A published captioner is made into one, in the user's cache, on first use."""
    folder = Path(model).expanduser()
    if str(model) in READY and not (folder / "model.json").exists():
        return _ready(str(model))
    if not (folder / "model.json").is_file():
        raise CutlineError(
            f"there is no model in {folder}. Train one with `dvc repro`, name another folder, "
            "or use the pretrained captioner: --model smolvlm."
        )
    if str(model) in READY:
        say(f"Using the model in the folder {folder.absolute()}, and not the published {model}.")
    return folder


def _ready(name: str) -> Path:
    settings = READY[name]
    # A directory in an earlier format still opens, so an upgrade needs no download.
    versions = (digest(repr((settings, DECODER, OPENING, MAX_TOKENS, DECODING, n)))[:12] for n in range(FORMAT, 1, -1))
    candidates = [Runtime().cache / "models" / f"{name}-{version}" for version in versions]
    folder = next(filter(Path.exists, candidates), candidates[0])
    if not folder.exists():
        say(f"Setting up {name} from huggingface.co/{settings.repository}, once, in {folder}.")
        with reserve_temporary_path(folder.parent) as scratch:
            create_encoder(settings).save(encoder := Path(scratch, "encoder"))
            tokenizer = own_tokenizer("smolvlm", DECODER, settings)
            assert isinstance(tokenizer, Pretrained)
            model = Model.create("smolvlm", DECODER, tokenizer.asking(tokenizer.question, OPENING, MAX_TOKENS), encoder)
            model.decoding = DECODING
            model.save(made := Path(scratch, "model"), Record())
            try:
                made.rename(folder)
            except OSError:
                if not folder.exists():  # Else another process was quicker.
                    raise
    return folder
