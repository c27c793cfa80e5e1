// Talks to the server, and keeps what all screens share.

import { byId, say } from "./dom.js";

const saved = JSON.parse(sessionStorage.getItem(location.pathname) ?? "{}");
export const state = { branch: 0, screen: "photo", undo: [], ...saved, status: null };
const tab = crypto.randomUUID();
let isBusy = false;

export function remember() {
  const { branch, screen, undo } = state;
  sessionStorage.setItem(location.pathname, JSON.stringify({ branch, screen, undo: undo.slice(-200) }));
  byId("undo").disabled = !undo.length;
}

export async function call(name, body = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(`api/${name}`, { ...request, body: JSON.stringify({ tab, branch: state.branch, ...body }) })
    .catch(() => null);
  if (response?.ok) return response.json();
  if (response?.status === 409) throw new Error((await response.json()).error);
  if (response && response.status !== 403) throw new Error(`That failed (${response.status}). The terminal may say why.`);
  throw new Error("The program has stopped, so nothing more is saved. Run the same command, and open its new address.");
}

/** Does one thing at a time. What is pressed meanwhile is dropped: it would fall on a photo that nobody has seen. */
export async function alone(work) {
  if (isBusy) return;
  document.body.ariaBusy = isBusy = true;
  try {
    await work();
  } catch (error) {
    say(error.message, true);
  } finally {
    document.body.ariaBusy = isBusy = false;
    remember();
  }
}

/** Notes a saved decision, with the screen and arguments that show it again after an undo. */
export function done(action, text, screen, reopen) {
  state.undo.push({ action, text, screen, reopen });
  say(`Saved: ${text}.`);
}
