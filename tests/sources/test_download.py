import hashlib
import io
import json
import random
import shutil
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers import configure, picture, run_stages

from cutline.errors import CutlineError
from cutline.photos.table import Photos
from cutline.scoring import spice
from cutline.sources.datasets import Coco2014, CocoKarpathy, Flickr8k
from cutline.sources.download import Archive, provide
from cutline.sources.evaluation_set import guess_dataset

PAYLOAD = random.Random(0).randbytes(50_000)
CHUNKED_PAGE = b"Transfer-Encoding: chunked\r\n\r\n6\r\nLog in\r\n0\r\n\r\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, asked = self.server, self.headers.get("Range")
        habit = server.habits.pop(0) if server.habits else "good"
        server.ranges.append(asked)
        if isinstance(habit, bytes):
            self.wfile.write(habit)
            return
        start = int(asked[6:-1]) if asked and habit != "ignores range" else 0
        body = b"<html>Log in</html>" if habit == "html" else server.content[start:]
        status, retry_after = habit if isinstance(habit, tuple) else (206 if start else 200, None)
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:20_000] if habit == "drops" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    monkeypatch.setattr("cutline.sources.download.sleep", (waits := []).append)
    monkeypatch.setattr("cutline.sources.download.time", lambda: 0)
    return waits


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def offer(server, files, *habits):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    server.content, server.habits, server.ranges = buffer.getvalue(), list(habits), []
    checksum = f"sha256:{hashlib.sha256(server.content).hexdigest()}"
    return (Archive(f"http://127.0.0.1:{server.server_port}/set.zip", len(server.content), checksum),)


@pytest.mark.parametrize(
    ("habits", "ranges"),
    [
        ((), [None]),
        (("drops", "drops"), [None, "bytes=20000-", "bytes=40000-"]),
        (("drops", "ignores range"), [None, "bytes=20000-"]),
    ],
)
def test_a_download_resumes_or_restarts(server, tmp_path, habits, ranges):
    provide(offer(server, {"set/a": PAYLOAD, "__MACOSX/a": b""}, *habits), tmp_path)
    assert (tmp_path / "set/a").read_bytes() == PAYLOAD
    assert server.ranges == ranges
    assert not (tmp_path / "__MACOSX").exists()


@pytest.mark.parametrize(
    ("habit", "message"), [("html", "failed its checksum"), ((404, None), "404"), ((429, "7200"), "in 120 minutes")]
)
def test_a_wrong_answer_is_never_kept(server, tmp_path, habit, message):
    with pytest.raises(CutlineError, match=message):
        provide(offer(server, {"a": PAYLOAD}, habit), tmp_path)
    assert not list(tmp_path.glob("set.zip*"))


@pytest.mark.parametrize(
    "response",
    [
        b"HTTP/1.1 200 OK\r\n" + CHUNKED_PAGE,
        b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n" + CHUNKED_PAGE,
        b"HTTP/1.0 200 OK\r\n\r\nLog in",
        b"HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 0-5/6\r\n" + CHUNKED_PAGE,
        b"HTTP/1.0 206 Partial Content\r\n\r\n",
    ],
)
def test_a_wrong_response_leaves_a_partial_download_intact(server, tmp_path, response):
    archives = offer(server, {"a": PAYLOAD}, *[response] * 6)
    (partial := tmp_path / "set.zip.partial").write_bytes(server.content[:45_000])
    with pytest.raises(CutlineError, match="to resume"):
        provide(archives, tmp_path)
    assert partial.read_bytes() == server.content[:45_000]
    provide(archives, tmp_path)
    assert (tmp_path / "a").read_bytes() == PAYLOAD
    assert set(server.ranges) == {"bytes=45000-"}


def test_a_dropped_response_without_a_length_is_resumed(server, tmp_path):
    archives = offer(server, {"a": PAYLOAD})
    server.habits = [b"HTTP/1.0 200 OK\r\n\r\n" + server.content[:45_000]]
    provide(archives, tmp_path)
    assert server.ranges == [None, "bytes=45000-"]


def test_an_existing_karpathy_cache_downloads_only_the_object_annotations(server, tmp_path):
    instances = {
        "images": [{"id": 1}, {"id": 2}],
        "categories": [{"id": 7, "name": "dog"}],
        "annotations": [{"image_id": 1, "category_id": 7}],
    }
    files = {Coco2014.instances: json.dumps(instances), "annotations/captions_val2014.json": "{}"}
    (served,) = offer(server, files)
    images = [
        {"filepath": "val2014", "filename": f"{id}.jpg", "cocoid": id, "split": split, "sentences": [{"raw": "a"}]}
        for id, split in [(1, "val"), (2, "test")]
    ]
    archives = []
    for archive in CocoKarpathy.archives:
        url = served.url.replace(served.name, archive.name)
        archives.append(replace(archive, url=url, size=served.size, checksum=served.checksum))
        if archive.name != "annotations_trainval2014.zip":
            with zipfile.ZipFile(tmp_path / archive.name, "w") as cached:
                cached.writestr("dataset_coco.json", json.dumps({"images": images}))
    provide(tuple(archives), tmp_path)
    dataset = CocoKarpathy(captions="dataset_coco.json")
    assert len(server.ranges) == 1
    assert dataset.objects(tmp_path, [*dataset.read(tmp_path).entries]) == [["dog"], []]
    assert guess_dataset(tmp_path) == "coco_karpathy"


def test_retries_wait_longer_each_time_and_then_give_up(server, tmp_path, waits):
    with pytest.raises(CutlineError, match="503"):
        provide(offer(server, {"a": PAYLOAD}, *[(503, None)] * 9), tmp_path)
    assert waits == [2, 4, 8, 16, 32]


@pytest.mark.parametrize(("asked", "wait"), [("30", 30), ("Thu, 01 Jan 1970 00:01:00 GMT", 60), ("soon", 2)])
def test_retry_after_is_honoured(server, tmp_path, waits, asked, wait):
    provide(offer(server, {"a": PAYLOAD}, (429, asked)), tmp_path)
    assert (waits, (tmp_path / "a").read_bytes()) == ([wait], PAYLOAD)


def test_a_half_unpacked_file_is_mended_without_a_download(server, tmp_path):
    provide(archives := offer(server, {"a": PAYLOAD}), tmp_path)
    (tmp_path / "a").write_bytes(PAYLOAD[:9])
    provide(archives, tmp_path)
    assert ((tmp_path / "a").read_bytes(), len(server.ranges)) == (PAYLOAD, 1)


@pytest.mark.parametrize("name", ["../out", "/out", "C:/out", "a\\..\\..\\out"])
def test_an_archive_cannot_write_outside_its_folder(server, tmp_path, name):
    with pytest.raises(CutlineError, match="outside its folder"):
        provide(offer(server, {name: b"x"}), tmp_path / "cache")


def test_too_little_disk_is_refused_before_any_request(server, tmp_path):
    (archive,) = offer(server, {})
    with pytest.raises(CutlineError, match=r"too little disk .* GB is needed"):
        provide((Archive(archive.url, 10**16, archive.checksum),), tmp_path)
    assert not server.ranges


def test_the_pipeline_reads_a_download_and_notices_when_it_has_gone(server, tmp_path, monkeypatch):
    names = [f"{number}.jpg" for number in range(6)]
    files = {"Flickr8k.token.txt": "".join(f"{name}#0\ta dog\n" for name in names)}
    for number, split in enumerate(("train", "dev", "test")):
        files[f"Flickr_8k.{split}Images.txt"] = "\n".join(names[number::3])
    for number, name in enumerate(names):
        picture(number).save(buffer := io.BytesIO(), "JPEG")
        files[f"Flicker8k_Dataset/{name}"] = buffer.getvalue()
    monkeypatch.setattr(Flickr8k, "archives", offer(server, files))
    project = configure(tmp_path / "project", "dataset=flickr8k", f"runtime.downloads={tmp_path / 'cache'}")
    run_stages(project, last="vocab")
    assert {*Photos.read(project / "data/images.parquet").paths} == {f"Flicker8k_Dataset/{name}" for name in names}
    shutil.rmtree(tmp_path / "cache/flickr8k/Flicker8k_Dataset")
    with pytest.raises(SystemExit, match="6 photos have gone"):
        run_stages(project, "features", "features")


def test_corenlp_is_fetched_into_the_cache_once(server, tmp_path, monkeypatch):
    offer(server, {"Main.class": b""})
    monkeypatch.setattr(spice, "CORENLP", *offer(server, {f"set/{name}": server.content for name in spice.JARS}))
    for _ in range(2):
        assert [jar.exists() for jar in spice.corenlp_jars(tmp_path)] == [True, True]
    assert len(server.ranges) == 1
