"""The labelling page on the toy animals: in this process, or as the command."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from fastapi.testclient import TestClient

from hiermatch_mm.web.guard import Guard
from hiermatch_mm.web.page import open_page
from hiermatch_mm.web.routes import make_app
from tests.support.photos import TINY

ADDRESS = "http://127.0.0.1:8123/token/"
FLAGS = ["--backbone", "test_resnet", "--image-size", "32", "--cfg-options", "model.encoders.0.pretrained=False"]


class Client:
    """Makes the page's calls, and gives the learner its turns only when told to."""

    def __init__(self, page):
        self.page, self.session = page, page.session
        self.http = TestClient(Guard(make_app(page.calls, page.session.images, "token"), "token", 8123), ADDRESS)

    def __call__(self, name, tab="one", **body):
        return self.http.post(f"api/{name}", json={"tab": tab, **body}).json()

    def learn(self):
        while self.page.learner.take_turn():
            pass

    def row(self, name):
        return next(row for row, image in enumerate(self.session.images) if image.endswith(name))

    def shown(self, name):
        return {"id": self.row(name), "stamp": int(self.session.stamps[self.row(name)])}

    def node(self, *path):
        return self.session.tree.find(path)

    def decide(self, name, *names, kind="label", picked="hard", **more):
        return self("decide", photo=self.shown(name), kind=kind, picked=picked, names=names, **more)


@contextmanager
def client(labels="labels.csv", learning=True, **reading):
    with open_page([labels], Path("new.csv"), reading=reading, **TINY) as page:
        found = Client(page)
        if learning:
            page.learner.inspect()
            page.learner.load()
            found.learn()
        yield found


@contextmanager
def command(*arguments):
    """Yield the process and its address."""
    line = [sys.executable, "-m", "hiermatch_mm", "label", *arguments, "--out", "new.csv", "--no-browser", *FLAGS]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()
