import os

import pytest
import yaml
from helpers import ROOT, configure, run_stages

from cutline.cli.recipe import recipe
from cutline.errors import CutlineError
from cutline.models.decoders.lstm import LSTM
from cutline.models.encoders.encoder import Encoder
from cutline.project.checks import check_settings
from cutline.project.recipes import add_new_settings, apply_recipe, compose, leaves, recipe_names, recipe_text
from cutline.settings import Params, dump_yaml, load_yaml
from cutline.training.stepping import Stepping


def params_of(*assignments, recipe="default"):
    return Params(load_yaml(dump_yaml(compose(recipe, assignments)), recipe))


@pytest.mark.skipif(not os.environ.get("CI"), reason="a working copy's params.yaml may hold a variant")
def test_the_committed_params_are_the_defaults():
    assert (ROOT / "params.yaml").read_text() == recipe_text("default")


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_is_sound_and_forgets_the_one_before(tmp_path, name):
    check_settings(params_of(recipe=name))
    own = ["data_dir=/photos", "runtime.workers=3", "encoders.mine.backbone=resnet18", "datasets.custom.encoding=gbk"]
    path = configure(tmp_path, *own, "seed=7", recipe="show_attend_tell", base=[]) / "params.yaml"
    apply_recipe(name, path)
    assert Params.read(path).values == params_of(*own, recipe=name).values
    assert "# At most this many photos" in path.read_text()


def test_the_params_of_the_first_release_still_work():
    plan = check_settings(Params.read(ROOT / "tests/fixtures/format1/params.yaml"))
    assert plan.encoder.repository == "google/siglip-base-patch16-224"


def test_applying_keeps_the_users_files_and_prints_what_changed(tmp_path, monkeypatch, capsys):
    own = ["train.init_from=/models/mine", "dataset=custom", f"encoders.clip.repository={tmp_path}"]
    monkeypatch.chdir(configure(tmp_path, *own, "datasets.coco_karpathy.captions=my.json", "seed=7", base=[]))
    recipe("demo", apply=True)
    assert [line.split() for line in capsys.readouterr().out.splitlines()[1:]] == [["seed", "7", "0"]]


def test_a_user_section_survives_a_recipe_and_passes_check(tmp_path, capsys):
    path = configure(tmp_path) / "params.yaml"
    path.write_text(path.read_text() + "publish:\n  bucket: models  # Of the team\n  options: {}\nretries: 3\n")
    changed_keys = [key for key, *_ in apply_recipe("flickr8k_cpu", path)]
    params = Params.read(path)
    assert (params.values["publish"], params.values["retries"]) == ({"bucket": "models", "options": {}}, 3)
    assert "# Of the team" in path.read_text()
    assert not [key for key in changed_keys if key.startswith(("publish", "retries"))]
    check_settings(params)
    assert "ignore these keys of params.yaml: publish, retries" in capsys.readouterr().err


def test_check_finds_a_decoder_that_trains_but_cannot_generate(tmp_path, monkeypatch):
    monkeypatch.setattr(LSTM, "step", lambda self, tokens, memory, state: None)
    with pytest.raises(SystemExit, match=r"lstm decoder cannot generate a caption \(TypeError"):
        run_stages(configure(tmp_path, "decoder=lstm", "reinforce.epochs=0"), last="check")


def test_updating_adds_new_settings_and_entries_and_changes_none(tmp_path, monkeypatch):
    newer = compose("default", ["encoders.new.backbone=resnet18", "encoders.clip.added=1", "decoders.new.width=8"])
    newer["vocab"]["kind"] = "auto"
    monkeypatch.setattr("cutline.project.recipes.compose", lambda: newer)
    old = (ROOT / "tests/fixtures/format1/params.yaml").read_text().replace("seed: 0 ", "seed: 7 ")
    (path := tmp_path / "params.yaml").write_text(old)
    assert {"vocab.kind", "encoders.new", "decoders.new"} <= set(add_new_settings(path))
    values = Params.read(path).values
    assert (values["vocab"]["kind"], values["decoders"]["new"]) == ("words", {"width": 8})
    assert dict(leaves(yaml.safe_load(old))).items() <= dict(leaves(values)).items()
    assert "added" not in values["encoders"]["clip"]
    assert "# Start a new decoder's word embeddings" in path.read_text()
    assert add_new_settings(path) == []


def test_settings_are_read_as_dvc_reads_them(tmp_path):
    (path := tmp_path / "params.yaml").write_text("data_dir: no\nseed: 010\nrate: 1e-4\n")
    assert Params.read(path).values == {"data_dir": "no", "seed": 10, "rate": 0.0001}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("encoder=siglp", "Did you mean siglip.*resnet50"),
        ("decoder=gru", "choices are: transformer, attention_lstm, lstm"),
        ("dataset=coco", "choices are: coco2017"),
        ("train.epoch=3", "Did you mean epochs"),
        ("train.epochs=-1", "train.epochs: .* greater than or equal to 0"),
        ("train.epochs=yes", "train.epochs: .* integer"),
        ("train.schedule=linear", "'cosine', 'constant' or 'plateau'"),
        ("decode.beam_sizes=[]", "decode.beam_sizes"),
        ("decoders.transformer.heads=7", "multiple of heads"),
        ("encoders.siglip2.gird=7", "encoders.siglip2.gird.*choices are: backbone"),
        ("seed", "key=value"),
    ],
)
def test_a_mistyped_name_or_value_is_refused_with_the_choices(assignment, message):
    with pytest.raises(CutlineError, match=message):
        check_settings(params_of(assignment))


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["data_dir=~/photos"], "does not expand the ~"),
        (["data_dir=nowhere"], "not a folder"),
        (["dataset=custom"], "set data_dir"),
        (["train.init_from=nowhere"], "no model in nowhere"),
        (["train.init_from=data/model"], "Copy it elsewhere"),
        (["train.epochs=0", "finetune.epochs=0"], "learn nothing"),
        (["datasets.shapes.train=100000000000"], r"too little disk for the whole run: [\d.]+ GB is needed"),
    ],
)
def test_check_refuses_what_would_fail_later(tmp_path, assignments, message):
    with pytest.raises(SystemExit, match=message):
        run_stages(configure(tmp_path, *assignments), last="check")


def test_check_writes_nothing_through_a_link_at_the_default_data_dir(tmp_path):
    for name in ("mine", "data"):
        (tmp_path / name).mkdir()
    (tmp_path / "data/download").symlink_to(tmp_path / "mine")
    run_stages(configure(tmp_path), last="check")
    assert not list((tmp_path / "mine").iterdir())


def test_check_says_at_once_that_java_is_missing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("cutline.scoring.java.find_java", lambda: None)
    run_stages(configure(tmp_path, "score.meteor=true"), last="check")
    assert "METEOR is left out" in capsys.readouterr().err


@pytest.mark.parametrize("phases", [("train", "finetune", "reinforce"), ("train",), ("finetune", "reinforce")])
def test_check_takes_a_step_of_each_phase_that_will_run(tmp_path, monkeypatch, phases):
    step, moved = Stepping.step, []

    def recording(self, *arguments):
        moved.append((self.settings.phase, any(name.startswith("encoder.") for name in self.weights)))
        return step(self, *arguments)

    monkeypatch.setattr(Stepping, "step", recording)
    epochs = [f"{phase}.epochs={int(phase in phases)}" for phase in ("train", "finetune", "reinforce")]
    run_stages(configure(tmp_path, *epochs), last="check")
    assert moved == [(phase, phase == "finetune") for phase in phases]


def test_check_finds_a_backbone_that_cannot_be_tuned_before_it_fetches_anything(tmp_path, monkeypatch):
    def failing(self, blocks):
        assert self.spec.pretrained
        raise AttributeError("no blocks")

    monkeypatch.setattr(Encoder, "unfreeze", failing)
    entry = f"encoders.small={{backbone: resnet10t, size: 64, repository: {tmp_path}}}"
    with pytest.raises(SystemExit, match=r"finetune cannot take a step.*no blocks.*set finetune.epochs to 0"):
        run_stages(configure(tmp_path, entry, "encoder=small"), last="download")
    assert not (tmp_path / "data").exists()
