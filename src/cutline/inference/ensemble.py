"""Joining trained models into one model folder."""

from collections.abc import Sequence
from pathlib import Path

from cutline.errors import CutlineError, say
from cutline.files import digest, new_folder
from cutline.models.decoders.ensemble import Ensemble, EnsembleSettings, Member
from cutline.models.encoders.encoder import ENCODER_FILES, Encoder
from cutline.models.encoders.joined import Joined
from cutline.models.folder import Model, shapes_for
from cutline.models.record import Record
from cutline.models.weights import Uninitialised
from cutline.search.decoding import Decoding


def write_ensemble(out: Path, folders: Sequence[Path]) -> None:
    if len(folders) < 2:
        raise CutlineError("an ensemble needs at least two models.")
    with new_folder(out) as made:
        models = [Model.load(folder) for folder in folders]
        first = models[0]
        for folder, model in zip(folders, models, strict=True):
            if model.tokenizer.stored() != first.tokenizer.stored():
                raise CutlineError(
                    f"{folder} has another tokenizer than {folders[0]}, so their probabilities cannot be averaged. "
                    "Train the members on the same captions, with the same `vocab` settings and prompt."
                )
        if len({Decoding.model_validate(model.decoding | {"seed": 0}) for model in models}) > 1:
            say(f"The members decode in different ways. The ensemble decodes as {folders[0]} does.")

        keys = [digest(*(folder / name for name in ENCODER_FILES)) for folder in folders]
        encoders = {key: Encoder.load(folders[keys.index(key)]) for key in dict.fromkeys(keys)}
        encoder = Joined.of([*encoders.values()]) if len(encoders) > 1 else encoders[keys[0]]
        members = [
            Member(
                decoder=model.decoder.name,
                settings=model.decoder.settings.model_dump(),
                regions=model.decoder.shapes.regions,
                first_channel=sum(other.spec.channels for other in [*encoders.values()][: [*encoders].index(key)]),
                channels=model.decoder.shapes.channels,
            )
            for model, key in zip(models, keys, strict=True)
        ]
        with Uninitialised():
            decoder = Ensemble(EnsembleSettings(members=members), shapes_for(encoder.spec, first.tokenizer))
        for member, model in zip(decoder.members, models, strict=True):
            member.load_state_dict(model.decoder.state_dict())
        record = Record.merge_images([Record.read(folder) for folder in folders])
        Model(decoder, first.tokenizer, made, first.decoding).save(made, record, encoder)
    say(f"Wrote {out}: {len(models)} decoders on {len(encoders)} encoder{'s' * (len(encoders) > 1)}.")
