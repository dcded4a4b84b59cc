import csv

import pytest

from cutline.errors import CutlineError
from cutline.project import variants
from cutline.project.runs import Run
from cutline.project.variants import group, runs_table


def run(name, cider, seed=0, data="d", code="c", references="r", **settings):
    scores = {"val-beam3": {"CIDEr": cider, "CHAIRs": cider / 10}}
    usual = {"dataset": "shapes", "encoder": "a", "decoder": "lstm", "data_dir": "here", "seed": seed}
    return Run(name, scores, usual | settings, data, references, code)


def names(*runs):
    return [(variant.name, len(variant.runs)) for variant in group(runs)]


def test_runs_are_grouped_only_if_they_differ_by_nothing_but_the_seed():
    base = run("repro-1", 0.5)
    assert names(base, run("x", 0.6, 1), run("workspace", 0.5)) == [("repro-1,x", 2)]
    assert names(base, run("x-seed0", 0.5, data_dir="/here"), run("x-seed1", 0.6, 1, data_dir="/here")) == [("x", 2)]
    for change in ({"encoder": "b"}, {"data": "other"}, {"code": "other"}):
        assert names(base, run("x", 0.6, 1, **change)) == [("repro-1", 1), ("x", 1)]


def test_no_name_stands_for_two_variants():
    assert names(run("x-seed0", 0.5), run("x-seed1", 0.6, 1, encoder="b")) == [("x-seed0", 1), ("x-seed1", 1)]
    assert names(run("x", 0.5), run("x-seed1", 0.6, 1, encoder="b")) == [("x", 1), ("x-seed1", 1)]


@pytest.fixture
def table(monkeypatch):
    runs = [run(f"a-seed{seed}", 0.5 + seed / 10, seed) for seed in range(3)]
    runs += [run("b_1", 0.9, encoder="=b%"), run("zh", 1.9, dataset="custom", data="zh", references="zh")]
    monkeypatch.setattr(variants, "finished_runs", lambda: runs)
    return lambda format, names=(), metrics=(): runs_table(names, None, metrics, format)


def test_the_best_is_marked_among_runs_on_the_same_references(table):
    assert table("markdown").splitlines()[:5] == [
        "| Run | dataset | encoder | seeds | CIDEr | CHAIRs |",
        "| --- | --- | --- | --- | --- | --- |",
        "| a | shapes | a | 0 1 2 | 0.600 ± 0.100 | **0.060 ± 0.010** |",
        "| b\\_1 | shapes | =b% | 0 | **0.900** | 0.090 |",
        "| zh | custom | a | 0 | 1.900 | 0.190 |",
    ]
    assert r"b\_1 & =b\% & 0 & \textbf{0.900} \\" in table("latex", ["b_1", "a"], ["CIDEr"])
    first, second, _ = csv.DictReader(table("csv").splitlines())
    assert (first["CIDEr"], first["CIDEr sd"], first["best"]) == ("0.6", "0.1", "CHAIRs")
    assert (second["encoder"], second["CIDEr sd"], second["best"]) == ("'=b%", "", "CIDEr")
    with pytest.raises(CutlineError, match="Did you mean CIDEr"):
        table("table", metrics=["CIDE"])


def test_rows_that_differ_only_in_their_code_say_so(monkeypatch):
    monkeypatch.setattr(variants, "finished_runs", lambda: [run("a", 0.5), run("b", 0.6, code="new")])
    assert runs_table([], None, [], "markdown").startswith("| Run | code | CIDEr")


def test_a_setting_that_a_run_predates_has_its_default(monkeypatch):
    old, new = run("old", 0.5), run("new", 0.6, 1, train_limit=None, **{"features.int8": False})
    assert names(old, new) == [("old,new", 2)]
    monkeypatch.setattr(variants, "finished_runs", lambda: [old, run("small", 0.4, train_limit=100)])
    rows = csv.DictReader(runs_table([], None, [], "csv").splitlines())
    assert [(row["Run"], row["train_limit"]) for row in rows] == [("old", "None"), ("small", "100")]


def test_seeds_that_share_their_names_with_newer_ones_are_still_one_variant():
    older = run("x-seed0@1111111", 0.5), run("x-seed1@2222222", 0.6, 1)
    assert names(*older, run("x-seed0", 0.7, code="new")) == [("x@1111111", 2), ("x", 1)]
