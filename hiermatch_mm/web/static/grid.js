// Many photos that are taken for one class.

import { alone, call, done, state } from "./calls.js";
import { Proposal, example } from "./classes.js";
import { ask, button, byId, counted, element, empty, say, show, thumbnail } from "./dom.js";
import { add, pick } from "./picker.js";
import { Frame } from "./zoom.js";

let view, proposal, after, boxes = [], at = 0, depth = null;
const main = element("button", { class: "main", id: "confirm", onclick: () => confirm() });
const crumbs = element("div");

/** Shows the next class, a given `node`, or given `photos`. `then` leads on from them. */
export async function open({ then, ...wanted } = {}) {
  depth ??= state.status.levels.length;
  view = await call("grid", { depth, ...wanted });
  if (wanted.node && !wanted.photos) depth = view.class?.path.length ?? depth;
  after = then ?? (wanted.node && !wanted.photos && view.more ? () => open(wanted) : open);
  boxes = view.tiles.map((tile, number) =>
    element("button", { role: "checkbox", "aria-checked": "true", "aria-label": tile.name, tabindex: -1, onclick: () => toggle(number) }, thumbnail(tile.id)));
  const tiles = view.tiles.map((tile, number) => element(
    "div",
    { class: "tile", "data-photo": tile.id },
    boxes[number],
    element("button", { class: "enlarge", "aria-label": "Enlarge", tabindex: -1, onclick: () => enlarge(number) }, "⤢"),
    tile.label.length && element("small", {}, `Labelled ${tile.label.at(-1)}`),
  ));
  await Promise.race([Promise.allSettled(boxes.map((box) => box.firstChild.decode())), new Promise((go) => setTimeout(go, 300))]);
  show(bar(), tiles.length ? element("div", { class: "tiles" }, tiles) : nothing());
  if (!tiles.length) return;
  at = 0;
  propose(view.class?.path);
}

export async function refresh() {
  if (!view.hasModel && (await call("grid", { depth })).hasModel && state.screen === "grid") await alone(open);
}

export function keys() {
  if (!boxes.length) return { search: chooseClass };
  const columns = boxes.filter((box) => box.parentNode.offsetTop === boxes[0].parentNode.offsetTop).length;
  return {
    Enter: confirm,
    ArrowLeft: () => focus(at - 1),
    ArrowRight: () => focus(at + 1),
    ArrowUp: () => focus(at - columns),
    ArrowDown: () => focus(at + columns),
    " ": () => toggle(at),
    "Shift ": () => enlarge(at),
    ShiftArrowUp: () => proposal?.move(-1),
    ShiftArrowDown: () => proposal?.move(1),
    ShiftArrowRight: leave,
    0: toggleAll,
    "+": async () => repropose(await add(near())),
    search,
  };
}

function bar() {
  const onchange = (event) => alone(() => ((depth = event.target.selectedIndex + 1), open()));
  const levels = state.status.levels.map((name, level) => element("option", { selected: level + 1 === depth }, name));
  const own = boxes.length && [
    button("They are another class", "a–z", () => search("")),
    button("Untick all", "0", toggleAll),
    button("Next class", "Shift →", leave),
  ];
  const more = view.more && element("span", { class: "note" }, `${counted(view.more, "more photo")} after these`);
  return element(
    "div",
    { class: "bar" },
    boxes.length && element("div", { class: "row" }, view.class && example(view.class), crumbs, main, more),
    element(
      "div",
      { class: "row" },
      own,
      button("Show a class", null, () => chooseClass("")),
      element("label", {}, "Level ", element("select", { onchange }, levels)),
    ),
  );
}

function nothing() {
  if (view.hasModel) return empty(element("h2", {}, "No photo is left to confirm here."), "Choose another level or class.");
  return empty(element("h2", {}, "There is no model yet."), "It needs some embedded photos, and class names or a few labels.");
}

const near = () => proposal?.path ?? [];
const isTicked = (box) => box.getAttribute("aria-checked") === "true";
const leave = () => alone(() => (view.class ? open({ after: view.class.id }) : after()));
const repropose = (path) => (path ? propose(path) : focus(at));
const search = async (text) => repropose(await pick({ title: "The ticked photos are…", text, photo: view.tiles[0].id, near: near() }));

async function chooseClass(text) {
  const path = await pick({ title: "Show the photos that are taken for…", text });
  if (path) await alone(() => open({ node: path.at(-1).id }));
}

function propose(path) {
  proposal = path ? new Proposal(path, () => focus(at)) : null;
  crumbs.replaceChildren(proposal?.crumbs ?? "");
  proposal ? proposal.move(0) : focus(at);
}

function focus(number) {
  at = Math.max(0, Math.min(number, boxes.length - 1));
  boxes[at].focus();
  const ticked = boxes.filter(isTicked).length;
  const name = proposal?.step.name;
  const text = !name ? `Name ${counted(ticked, "photo")}…` : ticked ? `Confirm ${ticked} as ${name}` : `None is ${name}`;
  main.replaceChildren(`${text} `, element("kbd", {}, "Enter"));
}

function toggle(number) {
  boxes[number].setAttribute("aria-checked", !isTicked(boxes[number]));
  focus(number);
}

function toggleAll() {
  const any = boxes.some(isTicked);
  for (const box of boxes) box.setAttribute("aria-checked", !any);
  focus(at);
}

async function enlarge(number) {
  byId("enlarged").replaceChildren(new Frame(view.tiles[number]).element);
  await ask(byId("viewer"));
  focus(number);
}

function confirm() {
  if (!proposal) return search("");
  const [ticked, unticked] = [true, false].map((wanted) => view.tiles.filter((_, number) => isTicked(boxes[number]) === wanted));
  const { choice, step } = proposal;
  return alone(async () => {
    const { action, clashes } = await call("confirm", { ...choice, ticked, unticked });
    const text = `${counted(ticked.length - clashes.length, "photo")} as ${step.name}`;
    done(action, text, "grid", { photos: view.tiles.map((tile) => tile.id), node: view.class?.id });
    if (clashes.length) say(`Saved: ${text}. Another tab had just decided otherwise about ${clashes.length}, and that was kept.`, true);
    await after();
  });
}
