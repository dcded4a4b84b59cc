import json
import shutil
import sys

import numpy as np
import pytest
from helpers import command
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from cutline.errors import CutlineError
from cutline.runtime import Runtime
from cutline.scoring.bootstrap import compare, intervals
from cutline.scoring.diversity import Diversity
from cutline.scoring.metrics import Metric, ScoreSettings, System, evaluate, values
from cutline.scoring.references import References, bleu

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
unix_only = pytest.mark.skipif(sys.platform == "win32", reason="fakes Java with a shell script")
WORDS = st.sampled_from(["a", "dog", "cat", "runs", "the"])
PHOTOS = st.lists(
    st.tuples(
        st.lists(WORDS, max_size=9).map(" ".join),
        st.lists(st.lists(WORDS, min_size=1, max_size=9).map(" ".join), min_size=1, max_size=4),
    ),
    min_size=2,
    max_size=6,
)
CAPTIONS = ["a dog runs on the grass", "two cats are sleeping", "a man rides a bike", ""]
REFERENCES = [["a dog runs on the grass", "a puppy"], ["the cat sleeps"], ["a guy on a bicycle", "he rides"], ["a bus"]]


def scored(captions=CAPTIONS, references=REFERENCES, **settings):
    system = System([*map(str, range(len(captions)))], list(captions), list(references))
    return evaluate([system], ScoreSettings(**{"meteor": False, **settings}), Runtime())[0]


def for_peer(captions, references):
    return dict(enumerate(references)), {number: [caption] for number, caption in enumerate(captions)}


@given(PHOTOS)
def test_bleu_rouge_and_cider_equal_pycocoevalcaps(photos):
    captions, references = zip(*photos, strict=True)
    ours, given = scored(captions, references), for_peer(captions, references)
    assert [ours[f"BLEU-{n}"].value for n in (1, 2, 3, 4)] == pytest.approx(Bleu().compute_score(*given, verbose=0)[0])
    assert ours["ROUGE-L"].by_photo == pytest.approx(Rouge().compute_score(*given)[1])
    assert ours["CIDEr"].by_photo == pytest.approx(Cider().compute_score(*given)[1])


@given(PHOTOS, st.randoms(use_true_random=False))
def test_a_reward_is_the_score_that_the_caption_would_get_in_the_whole_set(photos, rng):
    captions, references = zip(*photos, strict=True)
    rows = np.array(rng.choices(range(len(photos)), k=7))
    prepared = References([[*map(str.split, group)] for group in references])
    rewards = prepared.cider([captions[row].split() for row in rows], rows)
    assert rewards == pytest.approx(Cider().compute_score(*for_peer(captions, references))[1][rows])
    statistics = prepared.bleu_statistics([captions[row].split() for row in rows], rows)
    assert bleu(statistics, 4) == pytest.approx(
        np.array(Bleu().compute_score(*for_peer(captions, references), verbose=0)[1][3])[rows]
    )


@needs_java
def test_meteor_equals_pycocoevalcaps_even_in_a_german_locale(monkeypatch):
    from pycocoevalcap.meteor.meteor import Meteor

    total, each = Meteor().compute_score(*for_peer(CAPTIONS, REFERENCES))
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    ours = scored([caption.replace(" ", " ||| ", 1) for caption in CAPTIONS], meteor=True)["METEOR"]
    assert [ours.value, *ours.by_photo] == pytest.approx([total, *each], abs=1e-6)


@pytest.mark.parametrize("gap", ["\r", "\n", "\v", "\f", "\u2028", "|||"])
def test_line_breaks_score_as_spaces(gap):
    references = [[text.replace(" ", gap) for text in group] for group in REFERENCES]
    assert values(scored([text.replace(" ", gap) for text in CAPTIONS], references)) == values(scored())


def test_without_java_meteor_is_absent_and_spice_says_what_it_needs(monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    assert values(scored(meteor=True)) == values(scored())
    assert "needs Java" in capsys.readouterr().err
    with pytest.raises(CutlineError, match="Java 8 or 11, and none is installed"):
        scored(spice=True)


@unix_only
def test_a_dying_java_gives_its_message(tmp_path, monkeypatch):
    (java := tmp_path / "bin/java").parent.mkdir()
    java.write_text("""#!/bin/sh\n[ $1 = -version ] && echo 'version "17.0"' >&2 && exit\necho No heap >&2; exit 3""")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(CutlineError, match="status 3: No heap"):
        scored(meteor=True)
    with pytest.raises(CutlineError, match="this is Java 17"):
        scored(spice=True)


def test_other_languages_get_no_english_metrics(capsys):
    captions = ["一只狗在草地上跑", "两个男人骑自行车"]
    scores = values(scored(captions, [[caption] for caption in captions], meteor=True, spice=True))
    assert scores == pytest.approx(
        {**dict.fromkeys(["BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE-L"], 1), "CIDEr": 10}
    )
    assert "not English" in capsys.readouterr().err


def test_a_single_photo_is_refused():
    with pytest.raises(CutlineError, match="at least two photos"):
        scored(CAPTIONS[:1], REFERENCES[:1])


def test_the_bootstrap_agrees_with_the_normal_approximation():
    rng = np.random.default_rng(0)
    scores, noise = rng.normal(1, 0.5, 900), rng.normal(0, 0.1, 900)
    noise = noise - noise.mean() + 1.96 * noise.std() / 30  # Just significant, and only when paired.
    a, b = {"CIDEr": Metric.mean_of(scores)}, {"CIDEr": Metric.mean_of(scores + noise)}
    estimate = intervals(a)["CIDEr"]
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * scores.std() / 30, rel=0.1)
    assert compare(a, b)["CIDEr"].p_value == pytest.approx(0.05, abs=0.015)
    assert compare(a, a)["CIDEr"].p_value == 1


def test_diversity():
    shares = Diversity([["A dog."]]).of(["a dog", "a dog", "a cat", "a cat with a"])
    assert shares == {"distinct": 0.75, "new": 0.5, "dangling": 0.25, "words": 2.5}


@needs_java
def test_a_published_system_gets_its_published_scores_and_nothing_is_written(real_data):
    from cutline.scoring.java import packaged

    before = set(packaged("meteor").rglob("*.*"))
    files = real_data / "scored/predictions.json", real_data / "scored/references.json"
    scores = json.loads(command("cutline", "score", *files, "--json").stdout)
    expected = [0.568203, 0.357640, 0.214166, 0.128778, 0.173621, 0.398795, 0.492887]
    assert list(scores.values()) == pytest.approx(expected, abs=2e-6)
    assert set(packaged("meteor").rglob("*.*")) == before
