"""Who may reach the page, and the command around it."""

import io
import re
import signal
import socket
from urllib.parse import urlsplit

import httpx
import pytest
from PIL import Image

from tests.support.page import FLAGS, client, command
from tests.support.photos import hiermatch, write_animals

pytestmark = pytest.mark.filterwarnings("ignore::hiermatch_mm.apis.Notice")


@pytest.fixture
def page(tmp_path):
    write_animals(tmp_path)
    with client(learning=False) as found:
        yield found


def test_only_its_own_host_origin_and_token_are_let_in(page):
    def status(address="api/status", **headers):
        return page.http.post(address, json={"tab": ""}, headers=headers).status_code

    assert status() == status(origin="http://127.0.0.1:8123") == status(host="localhost:8123") == 200
    for headers in (
        {"host": "example.org:8123"},
        {"host": "127.0.0.1:1"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ):
        assert status(**headers) == 403
    for address in ("api/status", "toke/api/status", "tokené/api/status", "photos/0/small", ""):
        assert status(f"http://127.0.0.1:8123/{address}") == 403
    assert page.http.post("api/status", json={"tab": "x" * 2**16}).status_code == 413
    assert "default-src 'self'" in page.http.get("").headers["content-security-policy"]


def test_only_the_catalogues_photos_are_served_and_without_their_tags(page):
    tags = Image.Exif()
    tags[274], tags[315] = 6, "a name"  # to be turned, and its artist
    Image.new("RGB", (800, 400)).save(page.session.images[0], "JPEG", exif=tags, comment="a place")
    served = page.http.get("photos/0/small").content
    assert Image.open(io.BytesIO(served)).size == (160, 320) and b"a name" not in served and b"a place" not in served
    for address in ("photos/60/small", "photos/-1/small", "photos/0_0.png/small", "labels.csv", "%2e%2e/routes.py"):
        assert page.http.get(address).status_code in (404, 422)


@pytest.mark.extra
def test_the_command_listens_on_loopback_and_ends_with_the_next_step(tmp_path):
    write_animals(tmp_path)
    with command("labels.csv") as (process, address):
        assert urlsplit(address).hostname == "127.0.0.1" and len(urlsplit(address).path) > 30
        with httpx.Client(base_url=address, trust_env=False) as http:
            shown = http.post("api/photo", json={"tab": ""}).json()["photo"]
            http.post("api/decide", json={"tab": "", "kind": "unusable", "photo": shown, "picked": "hard"})
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert re.search(r"on 1 photos.*\n  hiermatch fit labels.csv new.csv --backbone", process.stdout.read())


def test_what_cannot_start_says_why(tmp_path, capsys):
    write_animals(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        hiermatch("label", "labels.csv", "--out", "new.csv", "--port", taken.getsockname()[1], *FLAGS, code=1)
    assert "Choose another --port" in capsys.readouterr().err
    (tmp_path / "photos").rename("elsewhere")
    hiermatch("label", "labels.csv", "--out", "new.csv", *FLAGS, code=1)
    assert "Say where they are with --images" in capsys.readouterr().err
