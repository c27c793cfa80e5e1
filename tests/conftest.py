import os
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

os.environ["OMP_NUM_THREADS"] = "1"  # before torch loads: tests run side by side, and compare runs bit for bit
os.environ["HIERMATCH_DEVICE"] = "cpu"  # the tests of a GPU name it
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest
from mmengine.registry import init_default_scope

import tests.support.parts  # noqa: F401
from hiermatch_mm.apis import train
from tests.support.runs import toy_config


@pytest.fixture(autouse=True)
def _scope_and_folder(tmp_path, monkeypatch):
    init_default_scope("hiermatch_mm")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HIERMATCH_CACHE", str(tmp_path / ".cache"))


@pytest.fixture
def run(tmp_path):
    """Train the toy config in `tmp_path/name`, with dotted options. Returns the metrics."""

    def run(name="run", options=None, validate=True):
        return train(toy_config({"work_dir": str(tmp_path / name), **(options or {})}), validate)

    return run


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address at which `tmp_path` is served."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as serving:
        Thread(target=serving.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{serving.server_port}"
        serving.shutdown()


@pytest.fixture
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
        assert program, "Chromium is not on the PATH"
        yield driver.chromium.launch(executable_path=program)
