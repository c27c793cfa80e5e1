"""Each screen in Chromium, against the real command."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from hiermatch_mm import Predictor
from tests.support.page import command
from tests.support.photos import ANIMALS, photo, table, write_animals

pytestmark = pytest.mark.extra
LION, JAGUAR, LYNX, WOLF, ODD = ANIMALS
expect.set_options(timeout=60_000)


class Tab:
    def __init__(self, chromium, address, **settings):
        self.page, self.faults = chromium.new_context(**settings).new_page(), []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("request", lambda sent: sent.url.startswith(address) or self.faults.append(sent.url))
        self.page.goto(address)
        self.settle()

    def __call__(self, selector):
        return self.page.locator(selector)

    def settle(self):
        expect(self("body")).to_have_attribute("aria-busy", "false")
        assert self.faults == []

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def type(self, text, then):
        """Type into a dialog, and wait for what Enter then leads to."""
        self.page.keyboard.type(text + "\n")
        expect(self(then[0])).to_contain_text(then[1])
        self.settle()

    def tap(self, selector):
        self(selector).first.tap()
        self.settle()

    @property
    def name(self):
        return self(".frame img").get_attribute("alt")


def saved():
    rows = table("new.csv")
    return {Path(row["image"]).name: (row["family"], row["genus"], row["species"], row["decision"]) for row in rows}


def test_one_photo_by_keyboard_and_after_a_kill(tmp_path, chromium):
    truth = {Path(name).name: path for name, path in write_animals(tmp_path).items()}
    with command("labels.csv") as (process, address):
        tab, expected = Tab(chromium, address), {}
        expect(tab("#status")).to_have_text("0 labels in new.csv")

        def decide(outcome, *keys):
            expect(tab("#accept")).to_be_visible()
            path = tuple(f"'{name}" if name[0] == "=" else name for name in truth[tab.name])
            expected[tab.name] = outcome(path)
            tab.press(*keys)
            assert saved() == expected

        tab.page.reload()
        tab.settle()
        decide(lambda path: (*path, "labelled"), "Enter")
        decide(lambda path: (*path, "labelled"), "1")
        decide(lambda path: (*path[:2], "", "labelled"), "ArrowUp", "ArrowUp", "ArrowDown", "Enter")
        decide(lambda _: ("", "", "", "skipped"), "ArrowRight")
        decide(lambda _: ("", "", "", "unusable"), "Delete")
        tab.press("Backspace")
        assert expected.popitem()[0] == tab.name and saved() == expected

        tab.press("Space")
        assert tab(".frame").evaluate("frame => frame.scrollWidth > 1.9 * frame.clientWidth")
        name = tab.name
        tab.type("b>x", ("#message", "is <b>x</b>"))
        assert saved()[name][:3] == ("Canidae", "'=1+1", "<b>x</b>")
        name, other = tab.name, JAGUAR if truth[tab.name] == LYNX else LYNX
        tab.page.keyboard.type(other[-1])
        expect(tab("#results button")).to_have_count(2)  # this time, Enter comes after the results
        tab.type("", ("#message", name))
        assert saved()[name][:3] == other
        name = tab.name
        tab.press("+")
        tab.type("<img src=x>", ("#message", "is <img src=x>"))
        assert saved()[name][2] == "<img src=x>"

        before = saved()
        process.kill()
        process.wait()
        tab.press("Enter")
        expect(tab("#message")).to_contain_text("has stopped")
    assert saved() == before

    with command("labels.csv") as (_, address):
        tab = Tab(chromium, address)
        expect(tab("#status")).to_contain_text("6 labels in new.csv")
        while tab(".frame").count():
            assert tab.name not in before
            tab.press("ArrowRight")
    assert len(saved()) == 30 and before.items() <= saved().items()


def test_a_grid_and_a_branch_by_touch_in_a_narrow_window(tmp_path, chromium):
    write_animals(tmp_path)
    with command("labels.csv") as (_, address):
        tab = Tab(chromium, address, viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True)
        tab.tap("#branch")
        tab.tap("#results button:has(b:text-is('Canis'))")
        expect(tab("#branch")).to_have_text("Branch: Canis")
        tab.settle()
        tab.tap("text=Grid")
        expect(tab("#confirm")).to_contain_text("Confirm 6 as lupus")
        unticked = tab("[role=checkbox]").first.get_attribute("aria-label")
        tab.tap("[role=checkbox]")
        tab.tap(".crumbs button:has-text('Canis')")
        tab.tap("#confirm")
        assert saved().pop(unticked)[0] == "" and {name[0] for name in saved()} == {"3"}
        assert {label[1:3] for label in saved().values()} == {("", ""), ("Canis", "")}
        for screen in ("Review", "Progress", "Grid", "One photo"):
            tab.tap(f"nav button:text('{screen}')")
            assert tab("main").evaluate("main => Math.max(main.scrollWidth, document.body.scrollWidth)") <= 360
        name = tab.name
        tab.tap("#accept")
        assert saved()[name] == (*WOLF, "labelled")


def test_review_and_progress_by_keyboard(tmp_path, chromium):
    write_animals(tmp_path)
    text = Path("labels.csv").read_text()
    Path("labels.csv").write_text(text.replace("0_4.png," + ",".join(LION), "0_4.png," + ",".join(WOLF)))
    for number in range(8):
        photo(f"photos/new_{number}.png", (30, 200, 30), seed=900 + number)
    with command("labels.csv", "--images", ".") as (_, address):
        tab = Tab(chromium, address)
        tab.press(",")
        expect(tab("#score")).to_contain_text("give or take")
        tab.press(",")
        expect(tab("#doubts button")).to_contain_text("Looks like leo")
        tab.press("ArrowRight", "ArrowRight", "Enter")
        expect(tab("#accept")).to_contain_text("Keep lupus")
        tab.press("2")
        assert saved() == {"0_4.png": (*LION, "corrected")}

        tab.press("ArrowRight", "Enter", "ArrowRight", "Space")
        expect(tab("#confirm")).to_contain_text("Name 7 photos")
        tab.page.keyboard.type("Ranidae > Rana > viridis\n")
        expect(tab("#names input").last).to_have_value("viridis")
        tab.type("", ("#confirm", "Confirm 7 as viridis"))
        tab.press("Enter")
        assert [label[2] for label in saved().values()].count("viridis") == 7

        tab.press(".")
        expect(tab("#levels")).to_contain_text("37 of 68")
        tab.press("Tab", "Enter")
        expect(tab("#outcome")).to_contain_text("The model is written")
        expect(tab(".chart")).to_be_visible()
    assert next(Predictor("new_model").predict("photos/new_3.png")).names[-1] == "viridis"
