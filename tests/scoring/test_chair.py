import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from helpers import OBJECT_WORDS, coco_folder, configure, run_stages

from cutline.errors import CutlineError
from cutline.files import read_json, write_json
from cutline.scoring import chair
from cutline.scoring.chair import Chair, word_list
from cutline.sources.download import Archive


@pytest.fixture
def words(tmp_path):
    (path := tmp_path / "words.txt").write_text(OBJECT_WORDS)
    return path


@pytest.mark.parametrize(
    ("caption", "objects"),
    [
        ("Two Men and their puppies.", ["person", "dog"]),
        ("a man's dog, and another dog", ["person", "dog", "dog"]),
        ("hot dogs on two buses", ["hot dog", "bus"]),
        ("a baby dog and a baby", ["dog", "person"]),
        ("the seat of a toilet", ["toilet"]),
        ("a seat by the train tracks", ["chair"]),
        ("blue skies over a dog-eared book", []),
    ],
)
def test_mentions(words, caption, objects):
    assert Chair(words).named_in(caption) == objects


def test_an_object_is_there_if_the_annotations_or_a_reference_say_so(cutline, words, tmp_path):
    texts = ["a man and a dog on a bus", "a dog", "a blur"]
    write_json(tmp_path / "p.json", [{"image_id": id, "caption": text} for id, text in enumerate(texts)])
    write_json(tmp_path / "r.json", {"annotations": [{"image_id": id, "caption": "the puppy"} for id in range(3)]})
    objects = {"categories": [{"id": 7, "name": "person"}], "annotations": [{"image_id": 0, "category_id": 7}]}
    write_json(tmp_path / "o.json", objects | {"images": [{"id": id} for id in range(3)]})
    score = partial(cutline, "score", tmp_path / "p.json", tmp_path / "r.json", "--json", "--no-meteor")
    scores = json.loads(score("--chair", tmp_path / "o.json", "--chair-words", words)[1])
    assert (scores["CHAIRs"], scores["CHAIRi"]) == pytest.approx((1 / 3, 1 / 4), abs=1e-6)

    assert "holds no objects" in score("--chair", tmp_path / "r.json", "--chair-words", words)[0]
    assert "it lacks person" in score("--chair", tmp_path / "o.json", "--chair-words", tmp_path / "p.json")[0]
    write_json(tmp_path / "o.json", objects)
    assert "lacks the photos with the ids 1, 2" in score("--chair", tmp_path / "o.json", "--chair-words", words)[0]


def test_the_word_list_is_fetched_once_and_checked(words, tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url, content = f"http://127.0.0.1:{server.server_port}/words.txt", words.read_bytes()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(chair, "WORDS", Archive(url, len(content), "sha256:00"))
    with pytest.raises(CutlineError, match="checksum"):
        word_list(None, tmp_path)
    monkeypatch.setattr(chair, "WORDS", Archive(url, len(content), f"sha256:{hashlib.sha256(content).hexdigest()}"))
    word_list(None, tmp_path)
    server.shutdown()
    assert word_list(None, tmp_path).read_bytes() == content


def test_the_pipeline_scores_chair_where_the_data_has_objects(words, tmp_path, monkeypatch, capsys):
    settings = "dataset=coco2017", f"data_dir={coco_folder(tmp_path / 'coco')}", "finetune.epochs=0"
    project = run_stages(configure(tmp_path / "p", *settings, f"score.chair_words={words}"))
    scores = read_json(project / "metrics/scores/val-beam3.json")
    assert (scores["CHAIRs"], scores["CHAIRi"]) == (0.5, 0.5)

    def offline(*_, **__):
        raise CutlineError("cannot download")

    monkeypatch.setattr(chair, "fetch", offline)
    run_stages(configure(project, *settings, f"runtime.downloads={tmp_path}"), "score", "score")
    assert "CHAIRs" not in read_json(project / "metrics/scores/val-beam3.json")
    assert "CHAIR is left out" in capsys.readouterr().err


def test_the_real_list_is_the_one_that_is_fetched_and_knows_cocos_objects(real_data):
    folder = real_data / "coco2017-val/annotations"
    assert f"sha256:{hashlib.sha256((folder / 'chair_synonyms.txt').read_bytes()).hexdigest()}" == chair.WORDS.checksum
    names = [category["name"] for category in read_json(folder / "instances_val2017.json")["categories"]]
    assert [Chair(folder / "chair_synonyms.txt").named_in(f"a {name}") for name in names] == [[name] for name in names]
