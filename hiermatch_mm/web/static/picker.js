// The dialogs that search the tree and add a class. Each resolves to a class's path, or to null.

import { call, state } from "./calls.js";
import { classButton } from "./classes.js";
import { ask, byId, element } from "./dom.js";

/**
 * `near` is a path whose ancestors a new class starts with. Without it, no class can be added.
 * `everything` is the title of a first choice, which gives the empty path.
 */
export async function pick({ title, text = "", photo = null, near, everything }) {
  const [dialog, query, results] = ["picker", "query", "results"].map(byId);
  let chosen = null, at = 0, latest;

  function choose(value) {
    chosen = value;
    dialog.close();
  }

  function highlight(next) {
    at = Math.max(0, Math.min(next, results.children.length - 1));
    [...results.children].forEach((option, number) => {
      option.id = `option-${number}`;
      option.setAttribute("aria-selected", number === at);
    });
    query.setAttribute("aria-activedescendant", `option-${at}`);
    results.children[at]?.scrollIntoView({ block: "nearest" });
  }

  function search() {
    const typed = query.value.trim();
    const option = (value) => ({ role: "option", tabindex: -1, onclick: () => choose(value) });
    const own = (latest = call("search", { text: typed, photo }).then(({ classes }) => {
      if (own !== latest) return;
      const options = classes.map((view) => classButton(view, null, option(view.path)));
      if (everything && !typed) options.unshift(element("button", option([]), everything));
      if (near) options.push(element("button", option("add"), typed ? `Add “${typed}” as a class…` : "Add a class…"));
      results.replaceChildren(...options);
      highlight(0);
    }, () => dialog.close()));
  }

  byId("picker-title").textContent = title;
  results.replaceChildren();
  query.value = text;
  query.oninput = search;
  query.onkeydown = async (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") dialog.close();
    if ((!move && event.key !== "Enter") || event.isComposing) return;
    event.preventDefault();
    await latest; // the results of all that was typed
    if (move) highlight(at + move);
    else if (dialog.open) results.children[at]?.click();
  };
  search();
  await ask(dialog);
  return chosen === "add" ? add(near, query.value.trim()) : chosen;
}

export async function add(near, text = "") {
  const { levels, mayDeepen } = state.status;
  const typed = text.split(/\s+>\s+/);
  const above = near.slice(0, Math.max(0, Math.min(near.length, levels.length) - typed.length)).map((step) => step.name);
  const start = [...above, ...typed];
  const titles = [...levels];
  while (mayDeepen && titles.length <= Math.max(levels.length, start.length)) titles.push(`level${titles.length + 1}`);
  const inputs = titles.map((_, at) => element("input", { value: start[at] ?? "", list: `known-${at}`, autocomplete: "off" }));
  const lists = inputs.map((input, at) => {
    const list = element("datalist", { id: `known-${at}` });
    input.oninput = async () => {
      const name = input.value;
      const found = (await call("search", { text: name })).classes.filter(({ path }) => path.length === at + 1);
      if (name !== input.value) return;
      list.replaceChildren(...found.map(({ path }) => element("option", { value: path[at].name })));
      const same = found.filter(({ path }) => path[at].name === name);
      if (same.length === 1 && at < inputs.length - 1) same[0].path.forEach((step, level) => (inputs[level].value = step.name));
    };
    return list;
  });
  byId("names").replaceChildren(...titles.map((title, at) => element("label", {}, title, inputs[at], lists[at])));
  const asked = ask(byId("adder"));
  inputs[Math.min(start.length, inputs.length) - 1].focus();
  if ((await asked) !== "add") return null;
  const names = inputs.map((input) => input.value.trim());
  const path = names.slice(0, names.findLastIndex(Boolean) + 1).map((name, at) => ({ name, level: titles[at] }));
  return path.length ? path : null;
}
