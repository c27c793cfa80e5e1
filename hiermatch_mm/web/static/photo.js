// One photo, with its likeliest classes.

import { alone, call, done } from "./calls.js";
import { Proposal, classButton } from "./classes.js";
import { button, byId, counted, element, empty, isAsking, photoUrl, say, show } from "./dom.js";
import { add, pick } from "./picker.js";
import { Frame } from "./zoom.js";

let view, frame, proposal, after;

/** Shows the next photo, or a given one. `then` leads on from it, in place of the queue. */
export async function open({ photo, picked, then } = {}) {
  const next = await call("photo", { photo, picked });
  const nextFrame = next.photo && new Frame(next.photo);
  await nextFrame?.loaded;
  [view, frame, after] = [next, nextFrame, then ?? open];
  if (!view.photo) return show(finished());
  show(element("div", { class: "one", "data-photo": view.photo.id }, frame.element, panel()));
  for (const id of view.next) new Image().src = photoUrl(id, "large");
}

/** Fills in the classes once there is a model. Classes that are on show never change. */
export async function refresh() {
  const shown = view;
  if (shown.photo && (shown.candidates.length || !shown.picked)) return;
  const next = await call("photo", shown.photo ? { photo: shown.photo.id, picked: shown.picked } : {});
  if (view !== shown || isAsking || !byId("screen").querySelector(".one, .finished")) return;
  if (!shown.photo && next.photo) await alone(open);
  else if (next.candidates?.length) {
    view = { ...shown, candidates: next.candidates };
    byId("screen").querySelector("aside").replaceWith(panel());
  }
}

export function keys() {
  if (!view.photo) return {};
  const numbered = view.candidates.map((candidate, at) => [at + 1, () => label(candidate.path)]);
  return {
    ...Object.fromEntries(numbered),
    Enter: accept,
    ArrowUp: () => proposal?.move(-1),
    ArrowDown: () => proposal?.move(1),
    ArrowRight: skip,
    Delete: discard,
    "-": discard,
    "+": addClass,
    " ": () => frame.step(),
    ShiftArrowUp: () => frame.pan(0, -1),
    ShiftArrowDown: () => frame.pan(0, 1),
    ShiftArrowLeft: () => frame.pan(-1, 0),
    ShiftArrowRight: () => frame.pan(1, 0),
    search,
  };
}

function panel() {
  const main = element("button", { class: "main", id: "accept", onclick: accept });
  const { label: known, name } = view.photo;
  proposal = view.candidates.length && new Proposal(view.candidates[0].path, (step) => {
    const verb = step === proposal.steps.at(-1) ? (view.picked ? "Accept" : "Keep") : "Only sure it is";
    main.replaceChildren(`${verb} ${step.name} `, element("kbd", {}, "Enter"));
    byId("screen").focus();
  }) || null;
  proposal?.move(0);
  return element(
    "aside",
    {},
    element("p", { class: "why" }, view.why, " ", element("small", {}, known.length ? `${name} is labelled ${known.join(" › ")}.` : name)),
    proposal ? [main, proposal.crumbs] : element("p", { class: "note" }, "No class is suggested yet. Search for one, or add one."),
    element("div", { class: "classes" }, view.candidates.map((candidate, at) =>
      classButton(candidate, String(at + 1), { onclick: () => label(candidate.path) }))),
    element(
      "div",
      { class: "row" },
      button("Search", "a–z", () => search("")),
      button("Parent", "↑", () => proposal.move(-1), { disabled: !(proposal?.steps.length > 1) }),
      button("Add a class", "+", addClass),
      button("Skip", "→", skip, { class: "decides" }),
      button("Unusable", "Del", discard, { class: "decides" }),
    ),
  );
}

function finished() {
  const again = () => alone(async () => {
    done((await call("again")).action, "the photos that were passed on are back", "photo", {});
    await open();
  });
  return empty(
    element("h2", { class: "finished" }, "No photo is waiting here."),
    view.passed && [
      element("p", {}, `${counted(view.passed, "photo")} got a coarse label, or none.`),
      button("Ask about those again", null, again),
    ],
  );
}

const near = () => view.candidates[0]?.path ?? [];
const skip = () => decide({ kind: "skip" }, "skipped");
const discard = () => decide({ kind: "unusable" }, "is unusable");
const accept = () => proposal && decide({ kind: "label", ...proposal.choice }, `is ${proposal.step.name}`);
const addClass = async () => label(await add(near()));
const search = async (text) => label(await pick({ title: "This photo is…", text, photo: view.photo.id, near: near() }));

function label(path) {
  if (path) return decide({ kind: "label", ...new Proposal(path).choice }, `is ${path.at(-1).name}`);
}

function decide(decision, words) {
  const { photo, picked } = view;
  return alone(async () => {
    if (decision.kind === "skip" && !picked) return after();
    const { action, clashes } = await call("decide", { ...decision, photo, picked });
    if (clashes.length) {
      await open({ photo: photo.id, picked: "", then: after });
      return say("Another tab has just decided otherwise about this photo, and that was kept. You can still change it.", true);
    }
    done(action, `${photo.name} ${words}`, "photo", { photo: photo.id, picked });
    await after();
  });
}
