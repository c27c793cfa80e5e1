// Labels that are in doubt, and clusters of photos that fit no class.

import { alone, call, state } from "./calls.js";
import { byId, count, counted, element, percent, show, thumbnail } from "./dom.js";

let view, go;

export const leadTo = (goTo) => (go = goTo);

export async function open() {
  view = await call("review");
  const clusters = view.clusters.map((tiles) => element(
    "button",
    { onclick: () => alone(() => go("grid", { photos: tiles.map((tile) => tile.id), then: back })) },
    element("span", { class: "four" }, tiles.slice(0, 4).map((tile) => thumbnail(tile.id))),
    counted(tiles.length, "photo"),
  ));
  const doubts = view.doubts.map(({ photo, rival, chance }, at) => element(
    "button",
    { onclick: () => alone(() => lookAt(view.doubts.slice(at))) },
    thumbnail(photo.id),
    element("span", {}, "Labelled ", element("b", {}, photo.label.at(-1))),
    element("span", { class: "note" }, `Looks like ${rival.path.at(-1).name} (${percent(chance)})`),
  ));
  show(
    section("clusters", `Photos that fit no labelled class (${count(clusters.length)})`, clusters,
      "Each cluster's photos are like each other, and unlike every labelled one. Open one to name it.", "No such cluster has been found."),
    section("doubts", `Labels in doubt (${count(view.doubted)})`, doubts,
      "A model that never saw these labels prefers another class. The worst come first.", "No label is in doubt. A class needs two labels before one can be."),
  );
}

/** A list that is on show keeps its order. */
export async function refresh() {
  if (view.doubts.length || view.clusters.length) return;
  const next = await call("review");
  if ((next.doubts.length || next.clusters.length) && state.screen === "review") await alone(open);
}

export function keys() {
  const cards = [...byId("screen").querySelectorAll("button")];
  const move = (by) => () => cards.at((cards.indexOf(document.activeElement) + by) % cards.length)?.focus();
  return { ArrowRight: move(1), ArrowDown: move(1), ArrowLeft: move(-1), ArrowUp: move(-1) };
}

const back = () => go("review");

const lookAt = ([first, ...rest]) => (first ? go("photo", { photo: first.photo.id, picked: "", then: () => lookAt(rest) }) : back());

const section = (id, title, cards, about, none) => element(
  "section",
  { id },
  element("h2", {}, title),
  element("p", { class: "note" }, cards.length ? about : none),
  element("div", { class: "cards" }, cards),
);
