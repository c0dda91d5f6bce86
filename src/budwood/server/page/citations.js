// The sources of an answer, and a reader that shows a document's pages.

import { get } from "./api.js";
import { openDialog } from "./dialogs.js";
import { el, fill } from "./dom.js";
import { button } from "./notices.js";
import { count, documentName } from "./words.js";

// A line that a text file broke only because it was full.
const WRAPPED = /(?<=[^\n]{60}[\p{L},.;:])\n(?=\p{Ll})/gu;

export function citations({ sources, support, declined, read_as, advice }, question, collection) {
  function citation({ path, location, digest }, at) {
    const own = support.filter((one) => one.path === path && one.location === location);
    const quotes = [...new Set(own.map(({ quote }) => quote))];
    const number = sources.length > 1 && !declined ? `[${at + 1}] ` : "";
    const name = el("strong", {}, `${number}${documentName(path)}, ${location}`);
    const words = el(
      "span",
      {},
      name,
      quotes.map((quote) => el("q", {}, quote)),
    );
    return button(
      words,
      () => openDocument(collection, path, { digest, quotes }),
      ".citation",
      "file",
    );
  }

  const note = (words) => el("p.quiet", {}, words);
  return [
    read_as && read_as !== question.trim() && note(`It was read as “${read_as}”`),
    declined &&
      note(
        sources.length
          ? "These pages were looked in:"
          : `No page in “${collection}” is about this.`,
      ),
    sources.map(citation),
    advice && note(advice),
  ];
}

export async function openDocument(collection, path, { digest = "", quotes = [] } = {}) {
  const load = (query) => get("api/documents/page", { collection, path, ...query });
  const first = await load({ digest });
  const [place, text] = [el("p.quiet.place", { role: "status" }), el("p.text", { dir: "auto" })];
  let page;

  function show(shown) {
    page = shown;
    fill(place, `${page.location} (${count(page.offset + 1)} of ${count(page.total)})`);
    const flowing = /\.(md|txt|rst|eml)$/i.test(path) ? page.text.replace(WRAPPED, " ") : page.text;
    const spans =
      page.offset === first.offset
        ? quotes.map((quote) => [page.text.indexOf(quote), quote.length])
        : [];
    fill(
      text,
      marked(
        flowing,
        spans.filter(([at]) => at >= 0),
      ),
    );
    text.parentElement.scrollTop = 0;
    text.querySelector("mark")?.scrollIntoView({ block: "center" });
  }

  const turning = (label, step) =>
    button(
      label,
      async () => show(await load({ offset: (page.offset + step + page.total) % page.total })),
      ".repeats",
    );
  const more = first.total > 1 && [turning("Previous", -1), turning("Next", 1)];
  const { closed } = openDialog(documentName(path), [place, text], {
    more,
    close: "Close",
    wide: true,
  });
  text.parentElement.tabIndex = 0;
  show(first);
  return closed;
}

// Each span is a start and a length. They may overlap.
function marked(text, spans) {
  const parts = [];
  let done = 0;
  for (const [at, length] of spans.sort(([a], [b]) => a - b)) {
    if (at + length <= done) continue;
    parts.push(
      text.slice(done, Math.max(at, done)),
      el("mark", {}, text.slice(Math.max(at, done), at + length)),
    );
    done = at + length;
  }
  return [...parts, text.slice(done)];
}
