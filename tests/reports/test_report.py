import json
import re
from pathlib import Path

import numpy as np
import pytest

import hiermatch_mm
from hiermatch_mm.artifacts.history import append_entry, read_history
from hiermatch_mm.evaluation import Predictions
from hiermatch_mm.reports.classes import Weak, class_tree, confusions, weakest_classes
from tests.support.parts import tree
from tests.support.photos import hiermatch, write_animals
from tests.support.runs import load

LINEAGES = tree(2, 2).lineages()
GUESSES = Predictions(
    np.arange(6), LINEAGES[[0, 1, 1, 3, 2, 0]], np.ones((6, 2)), np.array([*LINEAGES[[0, 0, 0, 1, 2]], [0, -1]])
)


def test_the_tree_counts_each_level_on_its_own_labels_worst_first():
    first, second = class_tree(tree(2, 2), [[9, 8], [4, 3, 2, 1]], GUESSES)
    found = [(node.labels, node.images, node.right) for node in (first, *first.children, second)]
    assert found == [(9, 5, 4), (3, 1, 0), (4, 3, 1), (8, 1, 1)]


def test_the_weakest_classes_have_the_surest_mistakes():
    first, second = weakest_classes(tree(2, 2), GUESSES, 5)
    assert (first, second.name) == (Weak("c0000", 3, 1, "c0001"), "c0001")


def test_confusions_are_grouped_by_parent():
    (group,) = confusions(tree(2, 2), GUESSES)
    assert (group.parent, group.images, group.among_siblings, group.elsewhere) == ("c00", 4, 2, 1)
    assert group.pairs == [("c0000", "c0001", 2), ("c0001", "c01 > c0101", 1)]


def test_history_drops_what_a_resume_went_back_on():
    path = Path("history.jsonl")
    for step in (1, 2, 3):
        append_entry(path, "train", step, {"try": 1})
    path.write_text(path.read_text() + '{"kind": "tr')
    append_entry(path, "start", 1, {})
    append_entry(path, "train", 2, {"try": 2})
    assert [(entry["step"], entry["try"]) for entry in read_history(path)] == [(1, 1), (2, 2)]


def test_pseudo_labels_are_scored_against_the_hidden_truth(run):
    def last_record(folder):
        return [entry for entry in read_history(Path(folder, "history.jsonl")) if "levels" in entry][-1]["levels"][
            "level1"
        ]

    options = {"train_cfg.max_iters": 75, "train_cfg.val_interval": 75}
    run("true", options)
    assert last_record("true")["accuracy"] > 90 and sum(last_record("true")["histogram"]) == 3 * 8
    split = json.loads(Path("true/split.json").read_text())
    hidden = sorted(set(range(120)) - {*split["val"], *split["labelled"][0], *split["labelled"][1]})
    run("scrambled", options | {"split.file": "true/split.json", "dataset.scramble": hidden})
    assert last_record("scrambled")["accuracy"] < 60


@pytest.mark.parametrize("validate", [True, False])
def test_it_says_when_nothing_passes(run, validate):
    run(options={"model.algorithm.threshold": 1}, validate=validate)
    hiermatch("report", "run", "--out", "page.html")
    page = Path("page.html").read_text()
    assert "No pseudo-label ever passed at level0, level1" in page and ("accuracy is unknown" in page) != validate
    assert not re.search(r'(src|href)="(?!data:)', page)


@pytest.fixture
def browser(chromium):
    page = chromium.new_context(offline=True).new_page()
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    yield page
    assert complaints == []


@pytest.mark.extra
def test_in_a_browser_names_stay_text_and_the_tree_opens(tmp_path, browser):
    write_animals(tmp_path)
    hiermatch_mm.fit(
        "labels.csv",
        "model",
        recipe="scratch",
        steps=2,
        image_size=8,
        options={"split.val_size": 0.5, "dataset.find_groups": False},
    )
    hiermatch("report", "model", "--photos", "photos", "--out", "page.html")
    browser.goto(Path("page.html").resolve().as_uri())
    assert f"{load('model/model.pth')['meta']['val']['top1']:.1f}%" in browser.inner_text("#summary")
    leaf = browser.locator("#tree").get_by_text("<b>x</b>", exact=True)
    assert not leaf.is_visible()
    for name in ("Canidae", "=1+1"):
        browser.locator("#tree").get_by_text(name, exact=True).click()
    assert leaf.is_visible()
    assert browser.locator(".mistakes img").count() > 0
    assert all(browser.evaluate("[...document.images].map(image => image.naturalWidth)"))


@pytest.mark.extra
def test_in_a_browser_10000_classes_open_a_hundred_at_a_time(run, browser):
    options = {"dataset.branches": (10_000,), "dataset.per_class": 2, "dataset.test_per_class": 0}
    options |= {"split": dict(budget=None, val_size=2000), "val_dataloader.batch_size": 500, "train_cfg.max_iters": 1}
    run(options=options)
    hiermatch("report", "run", "--out", "page.html")
    assert Path("page.html").stat().st_size < 3e6
    browser.goto(Path("page.html").resolve().as_uri())
    assert (browser.locator("#tree .row").count(), browser.locator("#tree .row:visible").count()) == (10_101, 101)
    browser.locator("#tree summary").last.click()
    assert browser.locator("#tree").get_by_text("c9999", exact=True).is_visible()
