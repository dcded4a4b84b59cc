import re
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from helpers import ROOT, tiny_smolvlm

from cutline import Captioner
from cutline.inference import ready
from cutline.models.encoders.pretrained import EncoderSettings
from cutline.serve.api import build_app
from cutline.serve.server import _listen


@pytest.fixture(scope="session")
def captioner():
    return Captioner.load(ROOT / "tests/fixtures/format1/transformer", "cpu", "float32")


@pytest.fixture
def serve(captioner):
    """Start a real server in this process, and give its address."""

    def serve(token=None, queue=64, captioner=captioner, upload_timeout=120):
        listener = stack.enter_context(_listen("127.0.0.1", 0))
        app = build_app(captioner, token, queue, upload_timeout)
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        stack.callback(thread.join, 30)
        stack.callback(setattr, server, "should_exit", True)
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    with ExitStack() as stack:
        yield serve


@pytest.fixture
def page(browser, serve):
    """At a phone's size. No tab of its context may request another host or raise a script error."""
    from playwright.sync_api import expect  # The GPU checks run without it.

    expect.set_options(timeout=90_000)
    context = browser.new_context(
        viewport={"width": 360, "height": 640},
        http_credentials={"username": "", "password": "secret"},
        permissions=["clipboard-read", "clipboard-write"],
    )
    faults = []
    context.set_default_timeout(90_000)
    context.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda r: (faults.append(r.request.url), r.abort()))
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield context.new_page()
    context.close()
    assert not faults


@pytest.fixture(scope="session")
def prompted(tmp_path_factory):
    """A miniature SmolVLM with random weights."""
    folder = tmp_path_factory.mktemp("prompted")
    settings = EncoderSettings(backbone="smolvlm", repository=str(tiny_smolvlm(folder / "published")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cutline.runtime.user_cache_path", lambda name: folder)
        patch.setitem(ready.READY, "smolvlm", settings)
        return Captioner.load("smolvlm", "cpu", "float32")
