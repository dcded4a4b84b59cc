"""The page, in a real Chromium."""

import re
from base64 import b64encode

import pytest
from helpers import picture, save_pictures
from playwright.sync_api import expect

from cutline.sources.columns import FileSettings
from cutline.sources.custom import read_folder


def settled(page, status):
    # The fixture model reaches its token limit on some images.
    expect(page.locator("#status")).to_have_text(re.compile(rf"^{status}(, \d+ truncated)?$"))
    return [box.input_value() for box in page.locator("textarea").all()]


def test_a_folder_is_captioned_corrected_reloaded_and_read_by_prepare(page, serve, captioner, tmp_path):
    folder, names = tmp_path / "photos", ["<b>=1+1.png", "a.HEIC", "b.tiff", "sub/b.tiff"]
    save_pictures(folder, names)
    (folder / "notes.md").write_text("No photo.")
    expected = [caption.text for caption in captioner.caption([folder / name for name in names])]
    page.goto(serve("secret", queue=2))
    expect(page.locator("#count-value")).to_have_text("3")
    session, dragged = (
        page.context.new_cdp_session(page),
        {"items": [], "files": [str(folder)], "dragOperationsMask": 1},
    )
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 20, "y": 20, "data": dragged})
    assert settled(page, "4 images") == expected
    expect(page.locator(".name")).to_have_text([f"photos/{name}" for name in names])

    page.locator("textarea").nth(3).fill(mine := '=1+1, "Zoë" <script>x</script>')
    page.reload()
    assert settled(page, "4 images, 1 checked") == [*expected[:3], mine]
    for image in page.locator("img").all():
        image.scroll_into_view_if_needed()
        expect(image).to_have_js_property("naturalWidth", 48)
    page.set_input_files("#folder", folder)
    for button, texts in [("all", [*expected[:3], mine]), ("checked", [mine])]:
        with page.expect_download() as download:
            page.get_by_text(f"Download {button}").click()
        download.value.save_as(folder / download.value.suggested_filename)
        read = {entry.name: entry.captions for entry in read_folder(folder, [], FileSettings()).entries.values()}
        assert read == {name: [text] for name, text in zip(names[-len(texts) :], texts, strict=True)}

    page.get_by_text("Doubtful first").click()
    *shown, _ = (float(text.split()[1]) for text in page.locator(".state").all_text_contents())
    assert (shown, page.locator("textarea").last.input_value()) == (sorted(shown), mine)
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("#clear").click()
    expect(page.locator("article")).to_have_count(0)


def test_a_pasted_photo_follows_the_options_until_it_is_corrected(page, serve, captioner, tmp_path):
    picture(size=(600, 900)).save(path := tmp_path / "a.png")
    page.goto(serve())
    expect(page.locator("#count-value")).to_have_text("3")
    copy = """png => navigator.clipboard.write([new ClipboardItem({
        "image/png": new Blob([Uint8Array.from(atob(png), c => c.charCodeAt(0))], {type: "image/png"})})])"""
    page.evaluate(copy, b64encode(path.read_bytes()).decode())
    page.keyboard.press("Control+V")
    (first,) = captioner.caption(path)
    assert settled(page, "1 image") == [first.text]
    page.locator("textarea").scroll_into_view_if_needed()
    for part in ("img", "textarea"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    page.get_by_text("Words and other captions").click()
    expect(page.locator(".words button")).to_have_text(first.words)
    page.locator(".words button").nth(1).click()
    reds = page.locator("canvas").evaluate("c => [...c.getContext('2d').getImageData(0, 0, 3, 3).data]")[::4]
    assert reds == pytest.approx(255 * first.attention[1].ravel() / first.attention[1].max(), abs=4)

    page.get_by_text("Options").click()
    page.locator("[name=count]").press("ArrowRight")
    others = [c.text for c in captioner.caption(path, candidates=4)[0].candidates[1:]]
    expect(page.locator(".others button")).to_have_text(others)
    page.locator(".others button").last.click()
    page.set_input_files("#files", [path])
    settled(page, "2 images, 1 checked")
    page.locator("[name=max_words]").fill("2")
    page.keyboard.press("Tab")
    expect(page.locator("textarea").last).to_have_value(captioner.caption(path, 4, max_words=2)[0].text)
    expect(page.locator("textarea").first).to_have_value(others[-1])
    expect(page.get_by_label("Prompt")).to_be_hidden()


def test_a_sample_drawn_twice_is_listed_once_and_errors_say_why(page, serve, tmp_path):
    save_pictures(tmp_path, ["a.png"])
    (tmp_path / "b.jpg").write_text("<html>")
    page.goto(serve())
    page.set_input_files("#files", sorted(tmp_path.iterdir()))
    settled(page, "2 images, 1 failed, 1 without a caption")
    expect(page.locator("article .error").last).to_contain_text("the file is damaged, incomplete or not a supported")
    drawn = {"caption": "x", "confidence": 1, "candidates": [{"caption": text} for text in "xyxy"]}
    page.route("**/caption", lambda route: route.fulfill(json=drawn), times=1)
    page.get_by_text("Caption again").first.click()
    page.get_by_text("Words and other captions").first.click()
    expect(page.locator(".others button")).to_have_text(["y"])
    page.route("**/caption", lambda route: route.abort())
    page.get_by_text("Caption again").first.click()
    expect(page.get_by_text("Is `cutline serve` still running")).to_be_visible()


def test_a_prompt_reaches_a_model_that_takes_one_from_either_page(page, serve, prompted, tmp_path):
    picture().save(path := tmp_path / "a.png")
    (expected,) = prompted.caption(path, prompt="Why?", max_words=2, attention=False)
    page.goto(serve(captioner=prompted))
    page.get_by_text("Options").click()
    page.get_by_label("Prompt").fill("Why?")
    page.get_by_label("Most words").fill("2")
    with page.expect_response("**/caption") as answer:
        page.set_input_files("#files", path)
    assert answer.value.json()["log_probability"] == round(expected.log_probability, 4)

    page.get_by_text("API").click()
    page.get_by_label("image").set_input_files(path)
    page.get_by_label("prompt").fill("Why?")
    page.get_by_label("max_words").fill("2")
    with page.expect_response("**/caption") as answer:
        page.get_by_text("Send", exact=True).first.click()
    assert answer.value.json()["log_probability"] == round(expected.log_probability, 4)
