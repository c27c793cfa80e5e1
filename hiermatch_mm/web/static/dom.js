// Builds the page's elements. Text only ever becomes text nodes and attribute values, never markup.

export const byId = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en");
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const percent = (share) => (share === null ? "" : `${Math.min(Math.round(100 * share), 99)}%`);
export const photoUrl = (id, size) => `photos/${id}/${size}`;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const drawn = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (text, key, onclick, attributes = {}) =>
  element("button", { onclick, ...attributes }, text, key && " ", key && element("kbd", {}, key));

export const thumbnail = (id, attributes = {}) => element("img", { src: photoUrl(id, "small"), alt: "", ...attributes });

export const empty = (...children) => element("div", { class: "empty" }, ...children);

export function say(text, isBad = false) {
  byId("message").textContent = text;
  byId("message").classList.toggle("bad", isBad);
}

/** Fills the screen, and takes the focus off whichever button led here, so that Enter is the screen's own. */
export function show(...children) {
  byId("screen").replaceChildren(...children);
  byId("screen").scrollTop = 0;
  byId("screen").focus();
}

/** Until a dialog's answer has been handed on, keys are not the screen's: not even the Enter that closed it. */
export let isAsking = false;

/** Opens a dialog, and resolves to its return value. */
export async function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  isAsking = true;
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  isAsking = false;
  return dialog.returnValue;
}
