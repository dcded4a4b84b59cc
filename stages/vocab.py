"""Build the tokenizer from the training captions alone, unless the decoder brings its own."""

from pathlib import Path

from cutline.errors import say
from cutline.models.encoders.pretrained import EncoderSettings
from cutline.models.folder import own_tokenizer
from cutline.project.paths import CAPTIONS, read_photos
from cutline.project.stage import run
from cutline.runtime import Runtime
from cutline.settings import Params
from cutline.sources.captions import captions_of
from cutline.text.tokenizer import Tokenizer
from cutline.text.vocabulary import VocabSettings, build_tokenizer, load_tokenizer


def main(params: Params, runtime: Runtime) -> None:
    training = read_photos().split("train")
    captions = [text for group in captions_of(CAPTIONS, training.ids) for text in group]
    known: Tokenizer | None
    if (start := Path(params.get("train.init_from", str))).is_dir():
        known = load_tokenizer(start / "vocab.json")
    else:
        known = own_tokenizer(*params.choice("decoder"), EncoderSettings.of(*params.choice("encoder")))
    own_data = params.get("dataset", str) == "custom"
    tokenizer, statistics = build_tokenizer(captions, params.get("vocab", VocabSettings), known, own_data)
    tokenizer.save(Path("data/vocab.json"), statistics=statistics)
    say(f"Vocabulary: {tokenizer.kind}. Its {len(tokenizer):,} tokens cover {statistics['coverage']:.1%} of the text.")
    if cut := statistics["captions_cut"]:
        say(f"{cut:,} captions are cut to {statistics['max_words']} words for training. vocab.max_words sets that.")


if __name__ == "__main__":
    run(main)
