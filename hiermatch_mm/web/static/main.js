// The header, the keys, and the way from one screen to another.

import { alone, call, remember, state } from "./calls.js";
import { ask, byId, count, counted, isAsking, say } from "./dom.js";
import * as grid from "./grid.js";
import * as photo from "./photo.js";
import { pick } from "./picker.js";
import * as progress from "./progress.js";
import * as review from "./review.js";

const screens = { photo, grid, review, progress };
const ACTIVITIES = { loading: "Loading the model…", learning: "Learning…", writing: "Writing the model…", idle: "" };
const tabs = [...document.querySelectorAll("nav button")];

async function go(name, wanted) {
  await screens[name].open(wanted);
  state.screen = name;
  for (const tab of tabs) tab.ariaCurrent = tab.dataset.screen === (wanted?.then ? "review" : name) ? "page" : null;
}

const turn = (by) => () => alone(() => {
  const names = Object.keys(screens);
  return go(names.at((names.indexOf(state.screen) + by) % names.length));
});

const keepTo = (branch, screen) => alone(async () => {
  state.branch = branch;
  await readStatus();
  await go(screen);
});

async function chooseBranch() {
  const path = await pick({ title: "Keep to the branch…", everything: "The whole tree" });
  if (path) await keepTo(path.at(-1)?.id ?? 0, state.screen);
}

const undo = () => alone(async () => {
  const last = state.undo.at(-1);
  if (!last) return;
  const { kept } = await call("undo", { action: last.action });
  state.undo.pop();
  say(`Undone: ${last.text}.${kept ? ` The later decisions on ${counted(kept, "photo")} were kept.` : ""}`);
  await go(last.screen, last.reopen);
});

async function readStatus() {
  const status = (state.status = await call("status"));
  const isEmbedding = status.embedded < status.photos && !status.failure && status.activity !== "loading";
  const activity = isEmbedding ? `Embedded ${count(status.embedded)} of ${count(status.photos)}` : ACTIVITIES[status.activity];
  const parts = [status.failure ? `No model: ${status.failure}` : activity, `${counted(status.decided, "label")} in ${status.file}`];
  byId("status").textContent = parts.filter(Boolean).join(" · ");
  Object.assign(byId("embedding"), { hidden: !isEmbedding, max: status.photos, value: status.embedded });
  byId("branch").textContent = `Branch: ${status.branch.path.at(-1)?.name ?? "all"}`;
  byId("branch").classList.toggle("on", status.branch.id !== 0);
}

async function watch() {
  try {
    if (!document.hidden) await readStatus();
    if (!document.hidden && document.body.ariaBusy !== "true" && !isAsking) await screens[state.screen].refresh();
    setTimeout(watch, 1000);
  } catch (error) {
    say(error.message, true);
    setTimeout(watch, 5000);
  }
}

function onKey(event) {
  if (isAsking || event.target.matches("select") || !state.status) return;
  const isControl = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isControl && !(event.key === "z" && !event.altKey && !event.shiftKey)) return;
  // Enter and Space press a button that has the focus, but on a tile of the grid they are the screen's.
  if (["Enter", " "].includes(event.key) && event.target.matches("button:not([role=checkbox])")) return;
  const { search, ...own } = screens[state.screen].keys();
  const keys = { ",": turn(-1), ".": turn(1), "*": chooseBranch, "?": () => ask(byId("keys")), Backspace: undo, ...own };
  const isTyping = search && /^[\p{L}/]$/u.test(event.key);
  const named = event.shiftKey && /^(Arrow| )/.test(event.key) ? `Shift${event.key}` : event.key;
  const action = isControl ? undo : isTyping ? () => search(event.key.replace("/", "")) : keys[named];
  if (!action) return;
  event.preventDefault();
  // A key that is held down would decide about photos that nobody has seen.
  const mayRepeat = state.screen !== "photo" && !event.shiftKey && event.key.startsWith("Arrow");
  if ((!event.repeat || mayRepeat) && document.body.ariaBusy !== "true") action();
}

review.leadTo(go);
progress.leadTo((branch) => keepTo(branch, "photo"));
for (const tab of tabs) tab.onclick = () => alone(() => go(tab.dataset.screen));
byId("branch").onclick = chooseBranch;
byId("undo").onclick = undo;
byId("help").onclick = () => ask(byId("keys"));
document.addEventListener("keydown", onKey);
// A click while a decision is being saved, or the second of a double click, would fall on the next photo.
document.addEventListener("click", (event) => {
  const isRepeat = event.detail > 1 && event.target.closest(".main, .classes, .decides");
  if (isRepeat || (document.body.ariaBusy === "true" && event.target.closest("main"))) event.stopPropagation();
}, true);
remember();
await keepTo(state.branch, state.screen);
watch();
