import { call, runJob } from "./api.js";
import { byId, count, el, folded, reporting } from "./dom.js";

export const library = {
  id: "library",
  path: "api/entries",
  heading: (total) => `${count(total)} verified ${total === 1 ? "entry" : "entries"}`,
  describe: (entry) => [
    el("p", { className: "text" }, entry.problem),
    folded(
      entry.answer === null ? "Code" : `Answer: ${entry.answer}`,
      entry.program && el("pre", {}, entry.program),
      el("p", { className: "quiet" }, `${entry.id} · ${entry.author} · ${entry.evidence}`),
    ),
  ],
  verb: "Revoke",
  name: (entry) => entry.problem.slice(0, 80),
  remove: (entry) => call(`api/entries/${entry.id}`, {}, { method: "DELETE" }),
  outcome({ verified, tasks }) {
    const faults = tasks.flatMap(({ id, error }, at) => (error ? `${id ?? at + 1}: ${error}` : []));
    return [`${verified} of ${tasks.length} tasks verified.`, ...faults.slice(0, 10)].join("\n");
  },
};

export const documents = {
  id: "documents",
  path: "api/documents",
  heading: (total) => `${count(total)} ${total === 1 ? "document" : "documents"}`,
  describe: ({ path, pages, characters }) => [
    el("p", { className: "text" }, path),
    el("p", { className: "quiet" }, `Pages: ${count(pages)} · characters: ${count(characters)}`),
  ],
  verb: "Remove",
  name: ({ path }) => path,
  remove: ({ path }) => call("api/documents", { path }, { method: "DELETE" }),
  // A browser tells no folder, so two files may well have one name.
  query: { replace: false },
  outcome: ({ new_pages, warnings }) =>
    [`${count(new_pages)} new ${new_pages === 1 ? "page" : "pages"}.`, ...warnings].join("\n"),
};

// Wires up one kind's section, and returns the function that shows it.
export function listing(kind) {
  const part = (selector) => byId(kind.id).querySelector(selector);
  const [form, status, list, more] = ["form", "[role=status]", "ul", ".more"].map(part);

  function item(thing) {
    const name = `${kind.verb} ${kind.name(thing)}`;
    const button = el("button", { ariaLabel: name }, kind.verb);
    button.onclick = reporting(async () => {
      if (!confirm(`${name}?`)) return;
      await kind.remove(thing);
      await show();
      part("input").focus();
    });
    const description = el("div", { className: "grow" }, ...kind.describe(thing));
    return el("li", { className: "card row" }, description, button);
  }

  async function show(offset = 0) {
    const { total, data } = await call(kind.path, { offset });
    list.replaceChildren(...[...list.children].slice(0, offset), ...data.map(item));
    part("h2").textContent = kind.heading(total);
    more.hidden = list.children.length >= total;
  }

  more.onclick = reporting(() => show(list.children.length));
  form.onsubmit = reporting(async () => {
    const lines = [];
    const tell = (...now) => (status.textContent = [...lines, ...now].join("\n"));
    for (const file of [...part("input").files]) {
      tell(`${file.name}: sending…`);
      const onProgress = ({ done, total }) => tell(`${file.name}: ${done} of ${total}…`);
      const job = runJob(kind.path, { name: file.name, ...kind.query }, file, onProgress);
      lines.push(`${file.name}: ${await job.then(kind.outcome, (error) => error.message)}`);
    }
    form.reset();
    await show();
    tell();
  });
  return () => show();
}
