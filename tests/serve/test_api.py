import asyncio
import http.client
import io
import json
import re
import select
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from helpers import ROOT, picture
from hypothesis import given, settings
from hypothesis import strategies as st

from cutline import Caption, Captioner, CutlineError
from cutline.cli.serve import serve as serve_command
from cutline.serve.batches import Batcher

MODEL = ROOT / "tests/fixtures/format1/transformer"
CLIENT = httpx.Client(timeout=120, trust_env=False, headers={"Connection": "close"})


def photo(seed=0):
    picture(seed).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def post(address, content=None, headers=None, **fields):
    files = {"image": ("a.png", photo() if content is None else content)}
    return CLIENT.post(f"{address}/caption", files=files, data=fields, headers=headers)


def start_upload(address):
    """Send the headers and the start of a 100 kB upload, and return the connection."""
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=120)
    headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Length": 100_000}
    body = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    connection.request("POST", "/caption", body, headers)
    return connection


def test_clients_at_once_each_get_their_own_photos_answer_under_their_own_options(serve, captioner):
    address, cases = serve(), [(photo(seed), {"max_words": 3} if seed % 3 else {}) for seed in range(16)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda case: post(address, case[0], **case[1]).json(), cases))
    for (content, options), answer in zip(cases, answers, strict=True):
        (own,) = captioner.caption(content, attention=False, **options)
        scores = {"log_probability": own.log_probability, "confidence": own.confidence}
        assert answer == pytest.approx(
            {"image": "a.png", "caption": own.text, "truncated": own.truncated, **scores}, abs=2e-4
        )
    assert len({answer["log_probability"] for answer in answers}) == 16


@settings(max_examples=15)
@given(st.lists(st.sampled_from("ab!"), max_size=12), st.integers(1, 4))
def test_equal_tasks_share_full_batches_and_a_failure_stays_in_its_own(tasks, size):
    batches = []

    def run(task, batch):
        batches.append((task, len(batch)))
        if task == "!":
            raise MemoryError
        return [(task, item) for item in batch]

    async def together():
        batcher = Batcher(SimpleNamespace(run=run, batch_size=size))
        return await asyncio.gather(*map(batcher.caption, tasks, range(len(tasks))), return_exceptions=True)

    for number, (task, result) in enumerate(zip(tasks, asyncio.run(together()), strict=True)):
        assert isinstance(result, MemoryError) if task == "!" else result == (task, number)
    for task in "ab!":
        full, rest = divmod(tasks.count(task), size)
        assert [count for own, count in batches if own == task] == [size] * full + [rest] * bool(rest)


def test_a_full_queue_says_when_to_retry_and_health_still_answers(serve, monkeypatch):
    address, free, run = serve(queue=2), threading.Event(), Captioner.run
    monkeypatch.setattr(Captioner, "run", lambda *given: free.wait(120) and run(*given))
    with ThreadPoolExecutor(3) as pool:
        answers = as_completed([pool.submit(post, address) for _ in range(3)])
        refused, health = next(answers).result(), CLIENT.get(f"{address}/health")
        free.set()
        assert [answer.result().status_code for answer in answers] == [200, 200]
    assert (refused.status_code, refused.headers["Retry-After"], health.json()) == (503, "1", {"status": "ok"})
    assert post(address).status_code == 200


def test_bad_input_is_named(serve):
    address = serve(queue=1)
    url = f"{address}/caption"
    for answer, reason in [
        (post(address, b"<html>"), "a.png: it is not a picture"),
        (post(address, photo()[:100]), "the file is damaged, incomplete or not a supported image (a.png: "),
        (post(address, b""), "the file is empty"),
        (post(address, beam_size=33), "beam_size"),
        (post(address, top_p="nan"), "top_p"),
        (post(address, beams=2), "beams: there is no such field"),
        (post(address, prompt="Why?"), "takes no prompt"),
        (CLIENT.post(url), "send the photo itself"),
        (CLIENT.post(url, data={"image": str(MODEL.parent / "0.png")}), "No URL or path"),
        (CLIENT.post(url, json={"image": f"{address}/health"}), "No URL or path"),
        (CLIENT.post(url, content=photo(), headers={"Content-Type": "image/png"}), "multipart"),
        (CLIENT.post(url, files=[("image", photo())] * 2), "Too many files"),
        (CLIENT.post(url, content=b"x", headers={"Content-Type": "multipart/form-data; boundary=b"}), "multipart"),
    ]:
        assert (answer.is_client_error, reason in answer.json()["detail"]) == (True, True), answer.text


def test_uploads_that_are_too_large_or_that_stall_are_refused(serve, monkeypatch):
    address, kind = serve(upload_timeout=0.05), {"Content-Type": "multipart/form-data; boundary=b"}
    for size, status, reason in [(100_000_001, 413, "limit of 100 MB"), (1000, 408, "within 0.05 seconds")]:
        connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=120)
        connection.request("POST", "/caption", headers=kind | {"Content-Length": size})  # No body follows.
        answer = connection.getresponse()
        assert (answer.status, reason in json.load(answer)["detail"]) == (status, True)
        connection.close()
    address = serve()
    monkeypatch.setattr("cutline.serve.gate.MAX_UPLOAD", 1000)
    assert post(address, bytes(5_000_000)).status_code == 413
    unsized = iter([b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n' + bytes(2000)])
    answer = CLIENT.post(f"{address}/caption", content=unsized, headers=kind | {"Connection": "keep-alive"})
    assert answer.status_code == 413


def test_a_slow_upload_times_out_while_it_still_sends_and_frees_its_queue_slot(serve):
    address = serve(queue=1, upload_timeout=1)
    with closing(start_upload(address)) as connection:
        for _ in range(600):
            connection.send(b"x")
            if select.select([connection.sock], [], [], 0.05)[0]:
                break
        else:
            pytest.fail("no response while the upload was sending")
        assert connection.getresponse().status == 408
        assert post(address).status_code == 200


SHUTDOWN_SCRIPT = """
import asyncio, time
from cutline.serve import server

async def app(scope, receive, send):
    print("request started", flush=True)
    await asyncio.gather(asyncio.to_thread(time.sleep, 600), receive())  # A long batch and an incomplete upload.

server.SHUTDOWN_TIMEOUT_SECONDS = 0.1
listener = server._listen("127.0.0.1", 0)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
server.run_server(app, listener)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_open_requests_do_not_outlast_the_shutdown_timeout(signal_number):
    command = [sys.executable, "-c", SHUTDOWN_SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            with closing(start_upload(server.stdout.readline().strip())):
                assert server.stdout.readline() == "request started\n"
                server.send_signal(signal_number)
                assert server.wait(60) == -signal_number
            assert "Traceback" not in server.stderr.read()
        finally:
            server.kill()


def test_truncation_is_reported_and_an_empty_caption_is_an_error(serve, monkeypatch):
    address = serve()
    truncated, empty = Caption("A dog.", [], -1.0, truncated=True), Caption(" ", [], -1.0)
    captions = iter([replace(caption, candidates=[caption]) for caption in (truncated, empty)])
    monkeypatch.setattr(Captioner, "run", lambda *arguments: [next(captions)])
    answer = post(address, candidates=2).json()
    assert (answer["truncated"], answer["candidates"][0]["truncated"]) == (True, True)
    response = post(address)
    assert (response.status_code, "empty caption" in response.json()["detail"]) == (422, True)


def test_other_sites_pages_are_refused(serve):
    address = serve()
    for headers, status in [
        ({"Origin": address}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),  # Through ssh -L.
        ({"Origin": "https://proxy.test", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "127.0.0.1.other.test", "Origin": "http://127.0.0.1.other.test"}, 403),
    ]:
        assert post(address, headers=headers).status_code == status, headers


def test_a_token_guards_all_but_health(serve):
    address = serve("sé:cret")
    for path in ("/", "/static/page.js", "/docs", "/openapi.json", "/model"):
        assert CLIENT.get(address + path).status_code == 401
        assert CLIENT.get(address + path, auth=("anyone", "sé:cret")).status_code == 200
    assert CLIENT.get(f"{address}/health").status_code == 200
    for offered in ("", "Bearer", "Bearer wrong", "Basic x", "Basic é"):
        assert post(address, headers={"Authorization": offered.encode()}).status_code == 401
    assert post(address, headers={"Authorization": "Bearer sé:cret".encode(), "Host": "gpu.test"}).status_code == 200


def test_what_stops_the_command_from_starting_is_named(monkeypatch):
    monkeypatch.setenv("CUTLINE_TOKEN", " ")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        with pytest.raises(CutlineError, match=r"in use\. Name another --port"):
            serve_command(MODEL, port=busy.getsockname()[1])
        with pytest.raises(CutlineError, match="Set CUTLINE_TOKEN"):
            serve_command(MODEL, host="0.0.0.0", port=busy.getsockname()[1])
    monkeypatch.setattr("cutline.errors.find_spec", lambda name: None)
    with pytest.raises(CutlineError, match=r'pip install "\.\[serve\]"'):
        serve_command(MODEL)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGHUP")
def test_the_command_serves_and_leaves_no_upload_when_it_is_hung_up_on(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("CUTLINE_TOKEN", raising=False)
    program = [Path(sys.executable).with_name("cutline"), "serve", "--model", MODEL, "--port", "0"]
    with subprocess.Popen(program, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://127.0.0.1:\d+", line)))
            assert post(address, photo() + bytes(3_000_000)).json()["caption"]
            server.send_signal(signal.SIGHUP)
        finally:
            server.kill()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
