// The library's methods and entries. Each control keeps the collection that it was made for.

import { call, get, post } from "./api.js";
import { confirmed, openDialog } from "./dialogs.js";
import { byId, checkbox, el, field, fill, folded } from "./dom.js";
import { foldedCode } from "./html.js";
import { startJob } from "./jobs.js";
import { Listing } from "./listing.js";
import { acting, button } from "./notices.js";
import { correct, solutionCard } from "./solution.js";
import { preferences, tell } from "./state.js";
import { REPLACE, teach } from "./teach.js";
import { sentence, shortened, some, valueWords } from "./words.js";

const root = byId("library");
const listing = new Listing(root);

export async function showLibrary(list) {
  const { collection } = preferences.settings;
  const isEntries = list === "entries";
  byId("to-methods").ariaCurrent = isEntries ? null : "page";
  byId("to-entries").ariaCurrent = isEntries ? "page" : null;
  acting(byId("teach"), () => teach(collection));
  acting(byId("learn"), () => learnFile(collection));
  const [one, many, item] = isEntries
    ? ["entry", "entries", entryItem]
    : ["method", "methods", methodItem];
  const meaning = isEntries
    ? "the examples and corrections that it has kept"
    : "the rules that answer with any values";
  await Promise.all([
    showConnection(collection),
    listing.show({
      path: `api/${many}`,
      query: { collection, ...(isEntries && { first: "newest" }) },
      items: (things) => things.map((thing) => item(thing, collection)),
      heading: (total) =>
        `${some(total, one, many)} in “${collection}”${total > 1 ? `: ${meaning}` : ""}`,
      empty: "Nothing is here yet. Teach a rule to begin.",
    }),
  ]);
}

async function showConnection(collection) {
  byId("connection").hidden = true;
  const connection = await get("api/connection", { collection });
  if (!connection || collection !== preferences.settings.collection) return;
  const words = `This collection is connected to a database (${connection.kind}), so a rule can be a query.`;
  Object.assign(byId("connection"), { textContent: words, hidden: false });
}

function learnFile(collection) {
  const input = el("input", { type: "file", required: true });
  const [replace, choice] = checkbox(REPLACE[0], false, REPLACE[1]);
  const hint =
    "A spreadsheet, CSV or JSON. Each row has a question and its answer, and may have a formula, program or sql.";
  const start = async () => {
    const [file] = input.files;
    await startJob("api/entries", { collection, name: file.name, replace: replace.checked }, file);
  };
  return openDialog(`Teach “${collection}” from a file`, [field("File", input, hint), choice], {
    submit: ["Learn", start],
  }).closed;
}

const codeOf = ({ sql, program }) =>
  sql
    ? foldedCode("The query", sql, "sql")
    : program && foldedCode("The program", program, "python");

function removing(title, text, path, query) {
  return async () => {
    if (!(await confirmed(title, text, "Remove", () => call("DELETE", path, { query })))) return;
    tell("knowledge");
    root.querySelector("h1").focus();
  };
}

function methodItem(method, collection) {
  const { name, problem, parameters, instances } = method;
  const replace = async () => {
    const [entry = method] = (await get("api/entries", { collection, containing: method.entry }))
      .data;
    const source = entry.sql ? { sql: entry.sql } : { program: entry.program };
    await teach(collection, {
      problem: entry.problem,
      name: name.replace(/\.[2-9]$/, ""),
      replace: true,
      ...source,
    });
  };
  const text = `${name} and its ${some(instances, "instance")} will be gone from “${collection}”.`;
  const remove = removing("Remove the method?", text, "api/methods", { collection, name });
  return el(
    "li.card",
    {},
    el("div.row", {}, el("h3.grow", {}, name), el("span.quiet", {}, some(instances, "instance"))),
    el("p.text", {}, shortened(problem, 600)),
    el(
      "p.row",
      {},
      parameters.map((one) => el("span.chip", {}, `${one.name}: ${takes(one)}`)),
    ),
    codeOf(method),
    el(
      "p.row",
      {},
      button("Try", () => tryMethod(method, collection)),
      button("Replace", replace),
      button("Remove", remove),
    ),
  );
}

function takes({ type, unit, low, high, options, column }) {
  if (column) return `a value of ${column}`;
  if (options.length) return shortened(options.join(", "));
  return `${unit ?? type}${valueWords(low) === valueWords(high) ? "" : `, taught from ${valueWords(low)} to ${valueWords(high)}`}`;
}

function tryMethod({ name, parameters }, collection) {
  const control = ({ type, options, column }) =>
    options.length && !column
      ? el(
          "select",
          {},
          options.map((option) => new Option(option, option)),
        )
      : el("input", { required: true, type: type === "date" ? "date" : "text" });
  const controls = parameters.map(control);
  const result = el("div", { role: "status" });
  const run = async () => {
    fill(result);
    const values = Object.fromEntries(parameters.map((one, at) => [one.name, controls[at].value]));
    fill(
      result,
      solutionCard(await post("api/calls", { collection }, { method: name, arguments: values })),
    );
    result.scrollIntoView({ block: "nearest" });
    return false;
  };
  const fields = el(
    "div.fields",
    {},
    parameters.map((one, at) => field(one.name, controls[at], takes(one))),
  );
  return openDialog(`Try ${name}`, [fields, result], { submit: ["Run", run], close: "Close" })
    .closed;
}

function entryItem(entry, collection) {
  const { id, problem, answer, program, solution, sql, evidence, created } = entry;
  const isCorrection = !(program || solution || sql);
  const text = `“${shortened(problem, 300)}” will be gone from “${collection}”.`;
  return el(
    "li.card",
    {},
    el("p.text", {}, shortened(problem, 2000)),
    answer !== null &&
      el(
        "p.row",
        {},
        el("strong.text", {}, answer),
        isCorrection && el("span.chip", {}, "correction"),
      ),
    codeOf(entry),
    solution && folded("The written solution", el("p.text", {}, solution)),
    el(
      "p.quiet",
      {},
      `${sentence(evidence)} Kept on ${new Date(created).toLocaleDateString()}, as entry ${id}.`,
    ),
    el(
      "p.row",
      {},
      answer !== null && button("Correct", () => correct(collection, problem)),
      button("Remove", removing("Remove the entry?", text, `api/entries/${id}`, { collection })),
    ),
  );
}
