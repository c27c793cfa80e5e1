"""Time the page of `hiermatch label` in Chromium: from a key to the next photo, and a refit.

The photos are links to a set's training photos, as many as asked for, so the set is embedded only once.
"""

import argparse
import os
import queue
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from hiermatch_mm.cli.command import Parser, count, run_safely
from hiermatch_mm.errors import require
from hiermatch_mm.labels import read_catalogue
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.spreadsheet import write_csv
from hiermatch_mm.web.page import Page, open_page
from hiermatch_mm.web.server import serve

# Resolves in the frame that shows the next photo, which has been decoded by then.
_NEXT_PHOTO = """() => new Promise((resolve) => {
  const start = performance.now();
  const done = () => requestAnimationFrame(() => resolve(performance.now() - start));
  new MutationObserver(done).observe(document.getElementById("screen"), { childList: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
})"""


def write_photos(file: str, folder: Path, size: int, labelled: int) -> Path:
    catalogue = read_catalogue([file])
    train = catalogue.take(catalogue.rows("train"))
    rows = []
    for number in range(size):
        source = train.images[number % len(train.images)]
        os.symlink(source, link := folder / f"{number}{Path(source).suffix}")
        rows.append([link.name, *train.labels.path(number % len(train.images)) * (number < labelled)])
    write_csv(Output(folder / "labels.csv", "study"), ["image", *train.labels.hierarchy.levels], rows)
    return folder / "labels.csv"


def measure(page: Page, address: str, args: argparse.Namespace) -> None:
    while page.learner.activity != "idle":
        time.sleep(0.5)
    require(not page.learner.failure, page.learner.failure)
    waits, refits = [], set()
    with sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(address)
        tab.wait_for_selector("#accept")
        for _ in range(args.decisions):
            time.sleep(args.pause)
            waits.append(tab.evaluate(_NEXT_PHOTO))
            refits.add(page.learner.refit_seconds)
    median, most, longest = np.percentile(waits, [50, 95, 100])
    print(f"The next photo: median {median:.0f} ms, 95% within {most:.0f} ms, longest {longest:.0f} ms.")
    print(f"{len(refits)} refits: median {np.median(list(refits)):.2f} s, longest {max(refits):.2f} s.")


def run(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        labels = write_photos(args.labels, Path(folder), args.photos, args.labelled)
        with open_page([labels], Path(folder, "new.csv")) as page:
            addresses: queue.Queue[str] = queue.Queue()
            threading.Thread(target=serve, args=(page, 0, addresses.put), daemon=True).start()
            measure(page, addresses.get(), args)
            page.learner.stop()


def parser() -> Parser:
    parser = Parser(description=__doc__)
    parser.add_argument("labels", help="a label file with finest labels")
    parser.add_argument("--photos", type=count, default=20_000, help="default: 20,000")
    parser.add_argument("--labelled", type=count, default=2000, help="how many start with a label (default: 2,000)")
    parser.add_argument("--decisions", type=count, default=60, help="default: 60")
    parser.add_argument("--pause", type=float, default=0.7, help="seconds between them (default: 0.7)")
    return parser


if __name__ == "__main__":
    arguments = parser().parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
