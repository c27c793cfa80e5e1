// How far the labels and the model have come.

import { alone, call, state } from "./calls.js";
import { chart } from "./chart.js";
import { count, counted, element, show } from "./dom.js";

const parts = Object.fromEntries(["score", "levels", "unseen"].map((id) => [id, element("section", { id })]));
const write = element("button", { class: "main", id: "write", onclick: () => alone(() => call("model").then(refresh)) });
const outcome = element("div", { id: "outcome", role: "status" });
let shown, choose;

export const leadTo = (chooseBranch) => (choose = chooseBranch);
export const keys = () => ({});

export async function open() {
  await refresh();
  show(parts.score, parts.levels, element("section", {}, element("h2", {}, "The model"), element("p", {}, write), outcome), parts.unseen);
}

export async function refresh() {
  const view = await call("progress");
  const contents = {
    score: [score, view.score, view.noScore, view.history],
    levels: [levels, view.levels, view.photos, view.unreadable],
    unseen: [unseen, view.unseen, view.unseenCount, view.classes],
  };
  for (const [id, [make, ...given]] of Object.entries(contents)) {
    if (JSON.stringify(given) !== JSON.stringify(shown?.[id].slice(1))) parts[id].replaceChildren(...make(...given).filter(Boolean));
  }
  shown = contents;
  const isWanted = view.model.state === "wanted";
  write.textContent = `${view.folder.exists ? "Replace" : "Write"} the model in ${view.folder.path}`;
  write.disabled = isWanted;
  const waiting = state.status.activity === "writing" ? "Fitting and scoring the model…" : "It will be written once all photos are embedded.";
  const first = { wanted: waiting, written: "The model is written. Open report.html in its folder.", failed: "The model was not written." };
  const lines = [first[view.model.state], ...view.model.lines].filter(Boolean);
  if (outcome.textContent !== lines.join("")) outcome.replaceChildren(...lines.map((line) => element("p", {}, line)));
}

function score(now, noScore, history) {
  const sentence = now && `On new photos like these, expect the right ${now.level} for ${now.top1.toFixed(1)}%, give or take ${now.margin.toFixed(1)} points.`;
  return [
    element("h2", {}, "The score"),
    now && element("p", { class: "score" }, sentence),
    noScore && element("p", {}, `There is no ${now ? "finer " : ""}score yet: ${noScore}. Labels from One photo bring it nearer.`),
    now && element("p", { class: "note" }, `That is from ${counted(now.held_out, "held-out label")}. Photos that the model was sure of in a grid do not count.`),
    history.length > 1 && chart(history),
  ];
}

function levels(rows, photos, unreadable) {
  const row = ({ name, labels }) => element(
    "tr",
    {},
    element("th", { scope: "row" }, name),
    element("td", {}, element("progress", { max: photos, value: labels })),
    element("td", {}, `${count(labels)} of ${count(photos)}`),
  );
  return [
    element("h2", {}, "Labelled photos"),
    element("table", {}, rows.map(row)),
    unreadable && element("p", {}, `${counted(unreadable, "photo")} cannot be read. The terminal names the first of them.`),
  ];
}

function unseen(listed, total, classes) {
  const chip = ({ id, path }) => element("button", { title: path.join(" › "), onclick: () => choose(id) }, path.at(-1));
  return [
    element("h2", {}, `Classes without a label (${count(total)} of ${count(classes)})`),
    total && element("p", { class: "note" }, "Choose one to be asked about the photos that are taken for it."),
    element("div", { class: "row" }, listed.map(chip), total > listed.length && `and ${count(total - listed.length)} more`),
  ];
}
