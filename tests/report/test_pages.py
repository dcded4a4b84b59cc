"""The report and the comparison, in a real Chromium."""

import shlex
import shutil

import numpy as np
import pytest
from helpers import configure, run_stages, save_pictures
from PIL import Image
from playwright.sync_api import expect

from cutline.files import read_json, write_json
from cutline.project.recipes import compose
from cutline.report import html
from cutline.settings import Params

HOSTILE = "</script><script>document.title='run'</script> <img src=x onerror=alert(1)> $x^$"
A4_WIDTH = 680  # In CSS pixels, inside margins of 15 mm.


@pytest.fixture
def page(browser):
    """At a phone's size, in the dark. It must ask for no other file, and no script may fail."""
    context = browser.new_context(viewport={"width": 360, "height": 640}, color_scheme="dark")
    page, faults = context.new_page(), []
    page.on("request", lambda request: request.url.endswith(".html") or faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    context.close()
    assert faults == []


def shown(page, selector):
    return page.locator(f"#gallery {selector}").all_text_contents()


def list_clipped_cells(page):
    return page.locator("th, td").evaluate_all(
        """cells => cells
            .filter(cell => cell.getBoundingClientRect().right > innerWidth || cell.scrollWidth > cell.clientWidth + 1)
            .map(cell => cell.textContent)"""
    )


def test_every_photo_can_be_searched_filtered_and_sorted(page, project):
    page.goto((project / "data/report.html").as_uri())
    results = read_json(project / "data/evaluation.json")
    ciders = results["val-beam3"]["CIDEr"]
    assert [ciders[id] for id in shown(page, "bdi")] == sorted(ciders.values())
    page.select_option("[name=split]", "test")
    page.select_option("[name=view]", "greedy")
    page.select_option("[name=order]", "name")
    predictions = read_json(project / "data/predictions/test-greedy.json")
    assert shown(page, ".caption") == [item["caption"] for item in predictions]
    page.select_option("[name=tag]", "copied")
    assert shown(page, "bdi") == results["test-greedy"]["copied"]

    word, share, _ = results["val-beam3"]["usage"]["overused"][0]
    page.locator("[data-within=captions]").first.click()
    assert len(shown(page, "bdi")) == round(share * len(ciders))
    assert all(word in text.split() for text in shown(page, ".caption"))
    page.fill("[name=query]", "(no such*")
    expect(page.locator("#count")).to_have_text("Showing 0 of 0 images (filter: (no such*; 17 without it).")


def test_a_file_name_is_found_in_any_split_without_choosing_a_field(page, project):
    page.goto((project / "data/report.html").as_uri())
    image = read_json(project / "data/references/test.json")["images"][3]
    page.fill("[name=query]", image["file_name"])
    assert shown(page, "bdi") == [str(image["id"])]
    page.fill("[name=query]", "")
    expect(page.locator("#count")).to_contain_text("Showing 10 of 10 images.")
    page.select_option("[name=split]", "val")
    page.fill("[name=query]", image["file_name"])
    expect(page.locator("#count")).to_contain_text("Matches in other splits: 1.")


def test_the_scores_of_many_decodings_fit_a_phone_and_a_printed_page(page, project, tmp_path):
    copy = configure(shutil.copytree(project, tmp_path / "copy"), "decode.beam_sizes=[1,2,3,10]", "decode.sample=true")
    page.goto((run_stages(copy, "package") / "data/report.html").as_uri())
    expected = [f"{read_json(path)['CIDEr']:.3f}" for path in (copy / "metrics/scores").iterdir()]
    cells = page.locator(".scores tr", has_text="CIDEr").locator("td")
    assert sorted(text[:5] for text in cells.all_text_contents()) == sorted(expected)
    for media, width in (("print", A4_WIDTH), ("screen", 360)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 640})
        assert list_clipped_cells(page) == []


def test_it_is_dark_on_a_dark_screen_and_light_in_print(page, project):
    page.goto((project / "data/report.html").as_uri())
    ink = "getComputedStyle(document.querySelector('svg text')).fill"
    assert page.evaluate(ink) == "rgb(228, 232, 238)"
    page.emulate_media(media="print")
    assert page.evaluate(ink) == "rgb(28, 36, 48)"
    expect(page.locator("#controls")).to_be_hidden()
    page.emulate_media(media="screen")


def test_the_report_marks_what_was_kept_and_its_command_repeats_the_run(page, project):
    page.goto((project / "data/report.html").as_uri())
    kept = read_json(project / "data/model/training.json")["kept"]
    assert page.locator("[id^=kept-val_CIDEr]").count() == len(kept) == 3
    expect(page.locator("tr", has_text="Training").filter(has_text="epoch")).to_contain_text(f"epoch {kept['train']}")
    assert page.locator("#phases small").all_text_contents().count("the highest CIDEr (keep: cider)") == 3
    assert "data_dir" not in page.locator("#command").text_content()
    scored = {item["image_id"]: item["caption"] for item in read_json(project / "data/predictions/val-beam3.json")}
    ids, captions = (page.locator(f".heatmaps {part}").all_text_contents() for part in ("bdi", "b"))
    assert (len(ids), captions) == (2, [scored[id] for id in ids])

    words = shlex.split(page.locator("#command").text_content().replace("\\\n", ""))
    again = Params(compose("default", [word for word in words if "=" in word]))
    used = Params.read(project / "params.yaml")
    for key in ("vocab", "train", "finetune", "reinforce", "decode", "seed"):
        assert again.get(key, object) == used.get(key, object)
    for key in ("dataset", "encoder", "decoder"):
        assert again.choice(key) == used.choice(key)


def test_users_text_stays_text_and_all_that_was_left_out_is_said(page, tmp_path):
    names = [f"=1+1 & <b>{number}.png" for number in range(20)]
    save_pictures(tmp_path / "photos", [*names, *(f"uncaptioned-{number}.png" for number in range(13))])
    rows = [*(f"{name},a {HOSTILE}\n" for name in names), f"{names[0]},\n"]
    (tmp_path / "photos/captions.csv").write_text("image,caption\n" + "".join(rows))
    settings = "dataset=custom", f"data_dir={tmp_path / 'photos'}", "train.epochs=1", "finetune.epochs=0"
    project = run_stages(configure(tmp_path / "project", *settings, "limit=8", "vocab.max_words=2"))
    page.goto((project / "data/report.html").as_uri())
    assert page.title().startswith("Cutline")
    assert set(shown(page, "li")) == {f"a {HOSTILE}"}
    for text in ("as limit is 8.", "Truncated to 2 words", "13 images and 1 caption."):
        expect(page.locator("#left-out")).to_contain_text(text)
    expect(page.locator("#scores-note")).to_contain_text("13 images and 1 caption.")
    expect(page.locator("#left-out li")).to_have_count(14)
    details = read_json(project / "metrics/details.json")[0]
    assert (details["photos_left_out"], details["captions_left_out"]) == (13, 1)
    expect(page.locator("#command")).to_contain_text("data_dir=PATH_TO/DATA")
    expect(page.locator("#command-note")).to_contain_text("data_dir must hold the same files")
    assert str(tmp_path) not in page.content()


def test_a_comparison_puts_the_largest_differences_first(page, cutline, project, tmp_path):
    references, a = project / "data/references/val.json", project / "data/predictions/val-beam3.json"
    b, truths = read_json(a), read_json(references)["annotations"]
    b[4]["caption"], b[7]["caption"] = truths[20]["caption"], b[7]["caption"] + " " + HOSTILE[:9]
    write_json(tmp_path / "b.json", b)
    options = references, "--no-meteor", "--photos", project / "data/source", "--html"
    assert cutline("compare", f"{a},{a}", tmp_path / "b.json", *options, tmp_path / "page.html")[0] == 0
    page.goto((tmp_path / "page.html").as_uri())
    assert shown(page, "bdi")[:2] == [b[4]["image_id"], b[7]["image_id"]]
    assert shown(page, ".caption")[2::3][:2] == [b[4]["caption"], b[7]["caption"]]
    assert page.evaluate("document.querySelector('#gallery img').naturalWidth") > 0
    page.select_option("[name=tag]", "same")
    assert len(shown(page, "bdi")) == 8
    assert "Choose another name" in cutline("compare", a, a, *options, tmp_path / "b.json")[0]


def test_a_printed_comparison_says_how_many_of_its_images_it_holds(page, cutline, tmp_path):
    images = [{"id": id, "file_name": f"scene_{id:03}.jpg"} for id in range(150)]
    captions = [{"image_id": id, "caption": f"scene {id}"} for id in range(150)]
    write_json(references := tmp_path / "references.json", {"images": images, "annotations": captions})
    write_json(predictions := tmp_path / "predictions.json", captions)
    cutline("compare", predictions, predictions, references, "--no-meteor", "--html", tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert list_clipped_cells(page) == []
    page.emulate_media(media="print")
    expect(page.locator("#context")).to_have_text("Scored against references.json.")
    expect(page.locator("#count")).to_contain_text("Showing 24 of 150 images. Most different first.")
    expect(page.locator("#gallery .card")).to_have_count(24)
    page.emulate_media(media="screen")
    page.click("#more")
    expect(page.locator("#count")).to_contain_text("Showing 48 of 150 images.")
    page.fill("[name=query]", "scene_077.jpg")
    assert shown(page, "bdi") == ["77"]


def test_thumbnails_shrink_to_fit_the_page(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(256, size=(240, 320, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.png")
    monkeypatch.setattr(html, "PICTURE_BYTES", html.PICTURE_BYTES // 1000)
    assert 0 < 1000 * sum(map(len, html.thumbnails([str(tmp_path / "a.png")] * 5))) < 27_000_000
