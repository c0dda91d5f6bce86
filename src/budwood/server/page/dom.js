// Making elements. A text given here becomes a text node, so markup in it stays text.

import { valueWords } from "./words.js";

export const byId = (id) => document.getElementById(id);

// `tag` may have classes, as in "p.quiet.text". Children that are false or null are left out.
export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = Object.assign(document.createElement(name), properties);
  if (classes.length) node.classList.add(...classes);
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const ICONS = {
  again: "M19 12a7 7 0 1 1-2.5-5.4L19 9M19 4v5h-5",
  bin: "M5 7h14M10 4h4M7 7l1 13h8l1-13M10.5 11v5M13.5 11v5",
  bolt: "M13 3 5 14h6l-1 7 9-11h-6z",
  chart: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  check: "m5 13 4.5 4.5L19 7",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  cross: "m6 6 12 12M18 6 6 18",
  doubt: "M8.5 8.5a3.5 3.5 0 1 1 5 3.2c-1 .5-1.5 1.3-1.5 2.8M12 19v.1",
  down: "M12 5v14M6 13l6 6 6-6",
  eye: "M2 12q10-13 20 0-10 13-20 0M12 9.5a2.5 2.5 0 1 0 .01 0",
  file: "M6 3h8l4 4v14H6zM9.5 12h5M9.5 16h5",
  menu: "M4 7h16M4 12h16M4 17h16",
  pen: "m4 20 1-4L16 5l3 3L8 19zM14 7l3 3",
  plus: "M12 5v14M5 12h14",
  rule: "M12 6Q8 3.5 3 5v14q5-1.5 9 1 4-2.5 9-1V5q-5-1.5-9 1v14",
  sliders: "M4 8h16M4 16h16M9 5v6M15 13v6",
  stop: "M7 7h10v10H7zM9 9h6v6H9zM11 11h2v2h-2z",
  talk: "M4 5h16v11h-9l-4 4v-4H4z",
  up: "M12 19V5M6 11l6-6 6 6",
  upload: "M12 15V4M7.5 8.5 12 4l4.5 4.5M4 15v5h16v-5",
};

export function icon(name) {
  const frame = { class: "glyph", viewBox: "0 0 24 24", "aria-hidden": true };
  return svg("svg", frame, svg("path", { d: ICONS[name] }));
}

export const folded = (summary, ...children) =>
  el("details", {}, el("summary", {}, summary), ...children);

export function field(label, control, hint) {
  control.ariaLabel = label;
  return el("label.field", {}, el("span", {}, label), control, hint && el("small", {}, hint));
}

export function checkbox(label, checked, hint) {
  const input = el("input", { type: "checkbox", checked, ariaLabel: label });
  return [
    input,
    el("label.check", {}, input, el("span", {}, label, hint && el("small", {}, hint))),
  ];
}

// What scrolls must take the focus, or a keyboard cannot move it.
export const scrolling = (table) => el("div.table", { tabIndex: 0 }, table);

export function table(columns, rows) {
  const sides = columns.map((_, at) =>
    rows.some((row) => typeof row[at] === "number" || row[at]?.rawJSON),
  );
  const line = (tag, cells) =>
    el(
      "tr",
      {},
      cells.map((value, at) => {
        const cell = el(`${tag}.text`, {}, valueWords(value));
        if (sides[at]) cell.dataset.align = "right";
        return cell;
      }),
    );
  const body = el(
    "tbody",
    {},
    rows.map((row) => line("td", row)),
  );
  return scrolling(el("table", {}, el("thead", {}, line("th", columns)), body));
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
