// How a class is shown, and a class that can be moved up to its ancestors.

import { element, percent, thumbnail } from "./dom.js";

const named = (path) => path.filter((step) => !step.isPlaceholder);

export const example = (view) =>
  view.example === null ? element("span", { class: "example" }, "no label yet") : thumbnail(view.example, { class: "example" });

export function classButton(view, key, attributes) {
  const own = view.path.at(-1);
  const above = named(view.path.slice(0, -1)).map((step) => step.name).join(" › ") || own.level;
  const name = view.commonName ? `${own.name} (${view.commonName})` : own.name;
  return element(
    "button",
    attributes,
    example(view),
    element("span", {}, element("b", {}, name), element("small", {}, above)),
    element("span", { class: "chance" }, percent(own.chance)),
    key && element("kbd", {}, key),
  );
}

/** The class that Enter would give: some step of a path. A step with no id is a class that is yet to be made. */
export class Proposal {
  constructor(path, onMove) {
    this.path = path;
    this.steps = named(path);
    this.at = this.steps.length - 1;
    this.onMove = onMove;
    this.crumbs = element("div", { class: "crumbs", role: "group", "aria-label": "How far you are sure" });
    this.crumbs.append(...this.steps.map((step, at) => {
      const level = [step.level, percent(step.chance ?? null)].join(" ");
      return element("button", { onclick: () => this.move(at - this.at) }, element("small", {}, level), step.name);
    }));
  }

  get step() {
    return this.steps[this.at];
  }

  get choice() {
    if (this.step.id !== undefined) return { node: this.step.id };
    return { names: this.path.slice(0, this.path.indexOf(this.step) + 1).map((step) => step.name) };
  }

  move(by) {
    this.at = Math.max(0, Math.min(this.at + by, this.steps.length - 1));
    [...this.crumbs.children].forEach((crumb, at) => crumb.setAttribute("aria-pressed", at === this.at));
    this.onMove(this.step);
  }
}
