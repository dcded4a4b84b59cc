"""The page's stored state, in a real Chromium: tabs, reloads, failed requests and the migration."""

import json
from base64 import b64encode

import pytest
from helpers import ROOT, save_pictures
from playwright.sync_api import expect

from cutline.photos.folders import PHOTO_SUFFIXES
from cutline.sources.columns import FileSettings
from cutline.sources.custom import read_folder

PREVIEW = b64encode((ROOT / "tests/fixtures/format1/0.png").read_bytes()).decode()


class MockCaptionRoute:
    """Mocks POST /caption for all tabs. `mode` is "answer", "abort", or "hold" to leave requests in `held`."""

    def __init__(self, context):
        self.mode = "answer"
        self.held = []
        self.answer = {"caption": "generated", "confidence": 0.5, "preview": PREVIEW}
        context.route("**/caption", self.handle_request)

    def handle_request(self, route):
        if self.mode == "hold":
            self.held.append(route)
        elif self.mode == "abort":
            route.abort()
        else:
            route.fulfill(json=self.answer)

    def release_requests(self, page):
        while not self.held:
            page.wait_for_timeout(10)
        self.mode = "answer"
        while self.held:
            self.handle_request(self.held.pop())


@pytest.fixture
def service(page):
    page.context.on("dialog", lambda dialog: dialog.accept())
    return MockCaptionRoute(page.context)


def open_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    return tab


def add_directory(page, directory, names):
    save_pictures(directory, names)
    page.bring_to_front()  # Chromium lists a directory only for the active tab.
    page.set_input_files("#folder", directory)


def expect_status(page, status):
    expect(page.locator("#status")).to_have_text(status)


def expect_names(page, names):
    expect(page.locator("article:not([hidden]) .name")).to_have_text(names)


def download_captions(page, button="#all"):
    with page.expect_download() as download:
        page.click(button)
    records = map(json.loads, download.value.path().read_text().splitlines())
    return [(record["image"], record["caption"]) for record in records]


def test_caption_again_replaces_a_correction_only_when_the_new_caption_arrives(page, serve, service, tmp_path):
    page.goto(serve())
    add_directory(page, tmp_path / "d", ["a.png"])
    expect_status(page, "1 image")
    textarea = page.locator("textarea")
    textarea.fill("correction")
    service.mode = "abort"
    page.click(".again")
    expect_status(page, "1 image, 1 checked, 1 failed")
    page.reload()
    expect(textarea).to_have_value("correction")

    service.mode = "hold"
    page.click(".again")
    textarea.fill("typed during the request")
    service.release_requests(page)
    expect_status(page, "1 image, 1 checked")
    expect(textarea).to_have_value("typed during the request")

    service.answer |= {"caption": "A dog.", "truncated": True}
    page.click(".again")
    expect_status(page, "1 image, 1 truncated")
    expect(page.locator("article .error")).to_contain_text("token limit")
    assert download_captions(page) == [("d/a.png", "A dog.")]
    expect(page.locator("#problem")).to_have_text("Truncated at the token limit: d/a.png.")


def test_every_change_appears_in_every_tab(page, serve, service, tmp_path):
    page.goto(serve())
    other = open_tab(page)
    add_directory(page, tmp_path / "d", ["a.png"])
    expect_status(other, "1 image")
    add_directory(other, tmp_path / "e", ["b.png"])
    expect_status(page, "2 images")
    page.locator("textarea").last.fill("from the first tab")
    other.locator("textarea").first.clear()
    other.locator("textarea").first.press_sequentially("second")
    expect(page.locator("textarea").first).to_have_value("second")
    for tab in (page, other):
        assert download_captions(tab) == [("d/a.png", "second"), ("e/b.png", "from the first tab")]

    page.locator(".remove").first.click()
    expect_names(other, ["e/b.png"])
    other.click("#undo")
    expect_status(page, "2 images, 2 checked")
    expect(page.locator("textarea").first).to_have_value("second")

    # A keystroke in a tab that has not yet received another tab's Clear.
    stale_textarea = page.locator("textarea").first.element_handle()
    other.click("#clear")
    expect(page.locator("article")).to_have_count(0)
    stale_textarea.evaluate("textarea => { textarea.value = 'late'; textarea.dispatchEvent(new Event('input')); }")
    expect_names(other, ["d/a.png"])
    page.reload()
    expect(page.locator("textarea")).to_have_value("late")


def test_the_second_click_of_a_double_click_does_not_remove_the_next_row(page, serve, service, tmp_path):
    page.goto(serve())
    add_directory(page, tmp_path / "d", ["a.png", "b.png", "c.png", "d.png"])
    expect_status(page, "4 images")
    for index, click_count in [(0, 1), (1, 2), (2, 1)]:
        button = page.locator(".remove").nth(index)
        button.hover()
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(page.locator("article").first).to_be_hidden()
    expect_names(page, ["d/b.png", "d/d.png"])
    page.reload()
    page.click("#undo")
    expect_names(page, ["d/b.png", "d/c.png", "d/d.png"])


def test_clear_in_any_tab_stops_a_directory_that_is_being_added(page, serve, service, tmp_path):
    page.goto(serve())
    page.evaluate("""() => {
        const read = Blob.prototype.arrayBuffer;
        const resumed = new Promise((resolve) => (window.resumeReads = resolve));
        let readCount = 0;
        Blob.prototype.arrayBuffer = async function () {
            if (++readCount > 32) await resumed;
            return read.call(this);
        };
    }""")
    service.mode = "hold"
    add_directory(page, tmp_path / "d", [f"{index}.png" for index in range(70)])
    expect_status(page, "32 images, 38 being added, 32 waiting, 32 without a caption")
    other = open_tab(page)
    expect(other.locator("article")).to_have_count(32)
    other.click("#clear")
    expect_status(page, "0 images, 38 being added")
    service.release_requests(page)
    page.evaluate("resumeReads()")
    expect_status(page, "0 images")
    page.reload()
    expect_status(page, "0 images")


def test_a_download_says_what_it_leaves_out_and_retry_all_completes_it(page, serve, service, tmp_path):
    page.goto(serve())
    service.mode = "abort"
    add_directory(page, tmp_path / "d", ["a.png"])
    expect_status(page, "1 image, 1 failed, 1 without a caption")
    page.reload()
    add_directory(page, tmp_path / "e", ["b.png", "c.png", "d.png", "e.png"])
    expect_status(page, "5 images, 5 failed, 5 without a caption")
    page.locator("textarea").last.fill("correction")
    assert download_captions(page) == [("e/e.png", "correction")]
    problem = page.locator("#problem")
    expect(problem).to_have_text(
        "Downloaded 1 of 5 images. Left out: 4 without a caption (d/a.png, e/b.png, e/c.png and 1 more)."
    )
    for fraction in (0, 0.5, 1):
        page.evaluate("fraction => scrollTo(0, fraction * document.body.scrollHeight)", fraction)
        for element in (problem, page.locator("#status")):
            expect(element).to_be_in_viewport(ratio=0.99)

    service.mode = "answer"
    page.click("#retry")
    expect_status(page, "5 images, 1 checked, 1 failed, 1 without a caption")
    expect(problem).to_contain_text("Add 1 image again, since this tab has no file to send: d/a.png")
    assert download_captions(page, "#checked") == [("e/e.png", "correction")]
    expect(problem).to_have_text("Downloaded 1 of 5 images. Left out: 4 not checked.")
    page.set_input_files("#folder", tmp_path / "d")
    expect_status(page, "5 images, 1 checked")
    assert len(download_captions(page)) == 5
    expect(page.locator("#warning")).to_be_hidden()


def test_a_file_has_one_row_however_it_is_added(page, serve, service, tmp_path):
    directory, names = tmp_path / "d", ["a.png", "sub/a.png", "sub/b.png", "sub/c.png"]
    save_pictures(directory, names)
    (directory / "sub/a.png").write_bytes((directory / "a.png").read_bytes())  # A duplicate is a file of its own.
    page.goto(serve())
    page.set_input_files("#files", directory / "sub/b.png")
    expect_status(page, "1 image")
    page.locator("textarea").fill("correction")
    page.set_input_files("#folder", directory / "sub")
    expect_names(page, ["sub/b.png", "sub/a.png", "sub/c.png"])
    page.set_input_files("#folder", directory)
    expect_status(page, "4 images, 1 checked")
    page.locator(".remove").nth(2).click()
    expect_status(page, "3 images, 1 checked")
    page.set_input_files("#files", directory / "sub/c.png")
    expect_status(page, "4 images, 1 checked")

    with page.expect_download() as download:
        page.click("#all")
    download.value.save_as(directory / "captions.jsonl")
    entries = read_folder(directory, [], FileSettings()).entries.values()
    expected = {name: ["generated"] for name in names} | {"sub/b.png": ["correction"]}
    assert {entry.name: entry.captions for entry in entries} == expected


def test_a_directory_adds_every_supported_suffix_and_names_other_images(page, serve, service, tmp_path):
    for suffix in (*PHOTO_SUFFIXES, ".svg", ".txt"):
        (tmp_path / f"a{suffix}").write_text("content")
    service.mode = "hold"
    page.goto(serve())
    page.set_input_files("#folder", tmp_path)
    expect(page.locator("article")).to_have_count(len(PHOTO_SUFFIXES))
    expected = f"Skipped 1 image, unreadable or in an unsupported format: {tmp_path.name}/a.svg."
    expect(page.locator("#problem")).to_have_text(expected)


DENY_PERSISTENCE = "if (navigator.storage) navigator.storage.persist = async () => { window.persistCalled = true; }"


def test_options_outlast_a_reload_and_persistent_storage_is_requested(page, serve, tmp_path):
    page.context.add_init_script(DENY_PERSISTENCE)
    page.context.route("**/model", lambda route: route.fulfill(json={"prompt": "Describe.", "beam_size": 3}))
    page.goto(serve())
    other = open_tab(page)
    expect(page.locator("#count-value")).to_have_text("3")
    page.get_by_text("Options").click()
    page.get_by_role("slider", name="Beams or samples", exact=True).fill("5")
    page.get_by_role("combobox").select_option("Sampling")
    page.get_by_label("Fewest words").fill("3")
    page.get_by_label("Most words").fill("2")
    page.get_by_label("Prompt").fill("Why?")
    page.reload()
    expected = {"prompt": "Why?", "search": "Sampling", "count": "5", "min_words": "3", "max_words": "2"}
    for tab in (page, other):
        for name, value in expected.items():
            expect(tab.locator(f"[name={name}]")).to_have_value(value)
        expect(tab.locator("#count-value")).to_have_text("5")

    page.context.unroute("**/model")  # The real model takes no prompt.
    page.reload()
    add_directory(page, tmp_path / "d", ["a.png"])
    expect(page.locator("article .error")).to_contain_text("“Fewest words” (3) is more than “Most words” (2)")
    page.get_by_label("Fewest words").fill("1")
    page.keyboard.press("Tab")
    expect(page.locator(".state")).to_contain_text("confidence")
    assert page.evaluate("window.persistCalled")
    expect(page.locator("#eviction")).to_be_visible()


WRITE_VERSION_1 = """async ({ photos, corrections, png }) => {
    const request = indexedDB.open("cutline");
    request.onupgradeneeded = () => request.result.createObjectStore("photos", { keyPath: "id" });
    await new Promise((resolve) => (request.onsuccess = resolve));
    window.database = request.result;
    const transaction = database.transaction("photos", "readwrite");
    const preview = new Blob([Uint8Array.from(atob(png), (character) => character.charCodeAt(0))]);
    for (const photo of photos) transaction.objectStore("photos").put(photo.answer ? { ...photo, preview } : photo);
    await new Promise((resolve) => (transaction.oncomplete = resolve));
    for (const [id, value] of Object.entries(corrections)) localStorage.setItem(`cutline:${id}`, JSON.stringify(value));
}"""


def compute_version_1_fingerprint(content):
    """The size and FNV-1a hash of a file under 64 KiB."""
    value = 2166136261
    for byte in content:
        value = (value ^ byte) * 16777619 % 2**32
    return f"{len(content)}-{value}"


def test_a_version_1_store_is_migrated_with_every_correction(page, serve, service, tmp_path):
    save_pictures(tmp_path / "d", ["z.png"])
    real_id = f"{compute_version_1_fingerprint((tmp_path / 'd/z.png').read_bytes())}/d/z.png"
    ids = [real_id, "1-1/d/a.png", "2-2/b.png", "2-2/d/b.png", "3-3/c.png", "3-3/d/c.png", "4-4/d/waiting.png"]
    photos = [{"id": id, "name": id.partition("/")[2], "place": index + 0.5} for index, id in enumerate(ids)]
    for photo in photos[:-1]:
        photo["answer"] = {"caption": "stored", "confidence": 0.25}
    corrections = {
        real_id: {"text": 'Zoë, "z"', "checked": False},
        "2-2/b.png": {"text": "b alone", "checked": True},
        "3-3/c.png": {"text": "c alone", "checked": True},
        "3-3/d/c.png": {"text": "c in d", "checked": True},
        "5-5/d/orphan.png": {"text": "typed after another tab's Remove", "checked": True},
    }
    address = serve()
    old_tab = page.context.new_page()
    old_tab.goto(f"{address}/docs")
    old_tab.evaluate(WRITE_VERSION_1, {"photos": photos, "corrections": corrections, "png": PREVIEW})
    page.goto(address)
    expect(page.locator("#problem")).to_contain_text("other tabs")
    old_tab.close()
    expect_status(page, "7 images, 4 checked, 1 without a caption")
    expect(page.locator("#warning")).to_be_hidden()
    assert page.evaluate("localStorage.length") == 0

    page.reload()
    add_directory(page, tmp_path / "d", ["z.png", "zz.png"])
    expect_status(page, "8 images, 4 checked, 1 without a caption")
    expect(page.locator(".state").first).to_have_text("confidence 0.25")
    assert page.locator("img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    assert download_captions(page) == [
        ("d/z.png", 'Zoë, "z"'),
        ("d/a.png", "stored"),
        ("d/b.png", "b alone"),
        ("d/c.png", "c alone"),
        ("d/c.png", "c in d"),
        ("d/orphan.png", "typed after another tab's Remove"),
        ("d/zz.png", "generated"),
    ]
