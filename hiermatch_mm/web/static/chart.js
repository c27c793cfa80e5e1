// The score against the number of labels, with its margin as a band.

import { count, drawn } from "./dom.js";

const LEFT = 46, RIGHT = 540, TOP = 10, BOTTOM = 170;

export function chart(scores) {
  const most = scores.at(-1).labels, fewest = scores[0].labels;
  const low = Math.max(0, 10 * Math.floor(Math.min(...scores.map((score) => score.top1 - score.margin)) / 10 - 0.01));
  const x = (labels) => LEFT + ((RIGHT - LEFT) * (labels - fewest)) / (most - fewest);
  const y = (top1) => BOTTOM - ((BOTTOM - TOP) * (Math.max(low, Math.min(top1, 100)) - low)) / (100 - low);
  const points = (side) => scores.map((score) => `${x(score.labels)},${y(score.top1 + side * score.margin)}`);
  const text = (x, y, anchor, words) => drawn("text", { x, y, "text-anchor": anchor }, words);
  return drawn(
    "svg",
    { class: "chart", viewBox: "0 0 550 200", role: "img", "aria-label": "The score against the number of labels" },
    drawn("polygon", { points: [...points(1), ...points(-1).reverse()].join(" ") }),
    [low, (low + 100) / 2, 100].flatMap((top1) => [
      drawn("line", { x1: LEFT, x2: RIGHT, y1: y(top1), y2: y(top1) }),
      text(LEFT - 6, y(top1) + 4, "end", `${top1}%`),
    ]),
    drawn("polyline", { points: points(0).join(" ") }),
    drawn("circle", { cx: RIGHT, cy: y(scores.at(-1).top1), r: 4 }),
    text(LEFT, 190, "start", count(fewest)),
    text((LEFT + RIGHT) / 2, 190, "middle", "labelled photos"),
    text(RIGHT, 190, "end", count(most)),
  );
}
