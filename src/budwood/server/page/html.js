// The one place where text becomes HTML. It is only for what the server has rendered and sanitised.

import { post } from "./api.js";
import { el, folded, scrolling } from "./dom.js";
import { button, copy, reporting } from "./notices.js";

const rules = { createHTML: (html) => html };
const policy = globalThis.trustedTypes?.createPolicy("sanitized", rules) ?? rules;

// One element for each block, so that a streaming reply can keep those that have not changed.
export function rendered(html) {
  const { content } = Object.assign(el("template"), { innerHTML: policy.createHTML(html) });
  for (const table of content.querySelectorAll("table"))
    table.replaceWith(scrolling(table.cloneNode(true)));
  for (const pre of content.querySelectorAll("pre")) pre.replaceWith(framed(pre.cloneNode(true)));
  return content.firstElementChild ?? el("p");
}

function framed(pre) {
  const copying = button("Copy", () => copy(pre.textContent), ".plain", "copy");
  pre.tabIndex = 0;
  return el(
    "div.code",
    {},
    el("div.row.quiet", {}, el("span", {}, pre.dataset.language), copying),
    pre,
  );
}

// It gets its colours when it is first opened.
export function foldedCode(summary, code, language, open = false) {
  const plain = framed(el("pre", {}, el("code", {}, code)));
  const details = Object.assign(folded(summary, plain), { open });
  const colour = async () =>
    plain.replaceWith(rendered((await post("api/highlight", {}, { code, language })).html));
  details.addEventListener("toggle", reporting(colour), { once: true });
  return details;
}
