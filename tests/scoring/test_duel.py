import json

import pytest

from cutline.files import write_json

REFERENCES = {"1": "a dog runs on grass", "2": "two cats sleep inside", "3": "the red bus stops here"}


@pytest.fixture
def compare(cutline, tmp_path):
    """Runs `cutline compare` on two lists of runs, each a mapping of ids to captions."""

    def run_compare(a, b, *options, references=REFERENCES):
        write_json(tmp_path / "references.json", references)
        systems = []
        for side, runs in {"a": a, "b": b}.items():
            paths = [tmp_path / f"{side}{seed}.json" for seed in range(len(runs))]
            for path, captions in zip(paths, runs, strict=True):
                write_json(path, captions)
            systems.append(",".join(map(str, paths)))
        return cutline("compare", *systems, tmp_path / "references.json", "--no-meteor", *options)[1]

    return run_compare


def test_two_seeds_against_one_give_intervals_within_each_metrics_range(compare):
    runs = [REFERENCES, dict.fromkeys(REFERENCES, "a cat")], [REFERENCES | {"1": "a dog"}]
    for name, row in json.loads(compare(*runs, "--json"))["metrics"].items():
        max_score = 10 if name == "CIDEr" else 1
        assert all(0 <= row[side]["low"] <= row[side]["score"] <= row[side]["high"] <= max_score for side in "ab")
        assert -max_score <= row["difference"]["low"] < 0 < row["difference"]["high"] <= max_score
    assert "run a third" in compare(*runs, "--format", "latex")


def test_an_image_that_lost_shows_the_caption_of_every_run(compare):
    runs = [REFERENCES] * 3, [REFERENCES, REFERENCES | {"2": "a bird"}]
    result = json.loads(compare(*runs, "--json"))
    assert result["gained"] == []
    assert [(item["image_id"], item["b"]) for item in result["lost"]] == [("2", "two cats sleep inside\na bird")]
    assert "B: a bird" in compare(*runs).partition("Lost most")[2]


@pytest.mark.parametrize("run_count", [1, 2])
def test_two_scores_that_print_as_zero_are_a_tie(compare, run_count):
    references = {str(index): f"w{index} x y z v" for index in range(40)}
    a, b = ({id: f"w{id} {ending}" for id in references} for ending in ("p q r s", "x q r s"))
    row = json.loads(compare([a] * run_count, [b] * run_count, "--json", references=references))["metrics"]["BLEU-3"]
    assert 0 <= row["a"]["score"] < row["b"]["score"] < 0.0005
    assert row["p_value"] == 1
