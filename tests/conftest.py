import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
from helpers import configure, run_stages
from hypothesis import settings

from cutline.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# The models here are tiny, and threads would only wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# A shell's background job ignores Ctrl-C, and so would the commands that the tests stop with it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CUTLINE_TEST_DATA"):
        pytest.skip("needs real photos and captions: set CUTLINE_TEST_DATA (see docs/development.md)")
    return Path(os.environ["CUTLINE_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A tiny project that has run every stage. Tests that change it work on a copy."""
    return run_stages(configure(tmp_path_factory.mktemp("project")))


@pytest.fixture(scope="session")
def scenes(project):
    return sorted((project / "data/source/images").glob("val-*.png"))


@pytest.fixture
def cutline(monkeypatch, capsys):
    """Run the command in this process. Gives its exit status or error, and what it printed."""

    def cutline(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["cutline", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return cutline


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright  # The GPU checks run without it.

    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)
