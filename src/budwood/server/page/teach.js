// The form that teaches a rule by one worked example.

import { get, post } from "./api.js";
import { openDialog } from "./dialogs.js";
import { checkbox, el, field, fill, folded } from "./dom.js";
import { cancelJob, endOf, forgetJob, startJob } from "./jobs.js";
import { button, showNotice } from "./notices.js";
import { rowsOf } from "./solution.js";
import { tell } from "./state.js";
import { sentence, shortened, some } from "./words.js";

const KINDS = {
  formula: [
    "Formula",
    "=ROUND(trees * price * 1.19, 2)",
    "As in a spreadsheet. Give the question's values names, and a box appears for each.",
  ],
  program: [
    "Program",
    "trees = 20\nprice = 4.5\nprint(round(trees * price * 1.19, 2))",
    "In Python. It sets the question's values, and prints the answer.",
  ],
  sql: [
    "Query",
    "SELECT name, stock FROM trees WHERE kind = 'pear'",
    "In SQL, on the collection's database. Write the question's values into it.",
  ],
  model: ["Let the model try"],
};
// In a task these have a meaning of their own.
const TAKEN =
  /^(problem|question|prompt|answer|formula|program|sql|name|id|tests?|setup|group|solution|text|code|body|equation)$/i;
// A word that is in no string, is no function and is no part of a number such as 1e5.
const NAME = /"[^"]*"|(?<![\p{L}\p{N}_.])([\p{L}_][\p{L}\p{N}_]*)(?![\p{L}\p{N}_.]|\s*\()/gu;

export const REPLACE = [
  "Replace the old rule",
  "For a rule that has changed. What contradicts the new one is no longer used.",
];

function namesIn(formula) {
  const words = [...formula.matchAll(NAME)].map(([, word]) => word?.toLowerCase());
  return [...new Set(words)].filter((word) => word && !["true", "false"].includes(word));
}

// A program that was made from a formula begins with that, and then sets the values of its names.
function formulaIn(program = "") {
  const [, formula = ""] = program.match(/^# (=.*)/) ?? [];
  const set = new Map(
    [...program.matchAll(/^(\w+) = (?:(-?[\d.]+)|'([^'\\]*)')$/gm)].map(([, name, a, b]) => [
      name,
      a ?? b,
    ]),
  );
  return namesIn(formula).every((name) => set.has(name)) ? [formula, set] : ["", new Map()];
}

function tablesOf({ tables }) {
  const line = ([name, columns]) =>
    el("p.quiet", {}, el("strong", {}, name), `: ${Object.keys(columns).join(", ")}`);
  return folded("The database's tables", Object.entries(tables).map(line));
}

// `given` may have a `problem`, an `answer`, a `name`, `replace`, and a `program` or `sql`.
export async function teach(collection, given = {}) {
  const connection = await get("api/connection", { collection });
  const kinds = Object.keys(KINDS).filter((kind) => kind !== "sql" || connection);
  const [formula, givenValues] = formulaIn(given.program);
  const sources = { formula, program: given.program ?? "", sql: given.sql ?? "", model: "" };
  let kind = kinds.find((one) => sources[one]) ?? "formula";
  let shownQuery = null;
  let job = null;

  const example = "What do 20 trees cost at 4.50 each, with VAT?";
  const problem = el("textarea", {
    rows: 2,
    required: true,
    value: given.problem ?? "",
    placeholder: example,
  });
  const answer = el("input", { value: given.answer ?? "" });
  const name = el("input", { value: given.name ?? "", maxLength: 200 });
  const source = el("textarea.source", {
    required: true,
    spellcheck: false,
    autocapitalize: "off",
  });
  const [replace, replaceChoice] = checkbox(REPLACE[0], Boolean(given.replace), REPLACE[1]);
  const [working, values, outcome] = [el("div"), el("div.fields"), el("div", { role: "status" })];
  const valueBoxes = new Map();

  function valueBox(word) {
    const input = el("input", { required: true, value: givenValues.get(word) ?? "" });
    if (!valueBoxes.has(word)) valueBoxes.set(word, field(`Value of ${word}`, input));
    return valueBoxes.get(word);
  }

  const names = () => (kind === "formula" ? namesIn(source.value) : []);

  function drawKind() {
    const [label, placeholder, hint] = KINDS[kind];
    Object.assign(source, { value: sources[kind], placeholder, rows: kind === "formula" ? 2 : 5 });
    const trying =
      "The model writes a program, which is kept only if it gives your answer. A small model often fails.";
    fill(
      working,
      hint ? field(label, source, hint) : el("p.quiet", {}, trying),
      kind === "sql" && tablesOf(connection),
    );
    Object.assign(answer, {
      required: kind !== "sql",
      placeholder: kind === "sql" ? "Optional" : given.problem ? "" : "107.10",
    });
    drawValues();
  }

  function drawValues() {
    sources[kind] = source.value;
    fill(values, names().map(valueBox));
    const isLooking = kind === "sql" && !answer.value.trim();
    if (shownQuery !== source.value || !isLooking) shownQuery = null;
    if (!shownQuery && !job) fill(outcome);
    main.textContent = shownQuery ? "These rows are right" : isLooking ? "Show the rows" : "Teach";
  }

  function task() {
    const taken = names().find((word) => TAKEN.test(word));
    if (taken)
      throw new Error(
        `“${taken}” cannot name a value. Call it something else, such as my_${taken}.`,
      );
    const text = kind === "formula" ? source.value.trim().replace(/^=?/, "=") : source.value;
    return {
      ...Object.fromEntries(
        names().map((word) => [word, valueBox(word).querySelector("input").value]),
      ),
      ...{ problem: problem.value, answer: answer.value, name: name.value },
      ...(kind !== "model" && { [kind]: text }),
    };
  }

  async function showRows() {
    const sql = source.value;
    fill(outcome, rowsOf(await post("api/queries", { collection }, { sql })));
    outcome.scrollIntoView({ block: "nearest" });
    shownQuery = sql;
    drawValues();
    return false;
  }

  async function approveRows() {
    const approval = {
      problem: problem.value,
      sql: shownQuery,
      name: name.value,
      replace: replace.checked,
    };
    await post("api/approvals", { collection }, approval);
    tell("knowledge");
    showNotice("The query is kept.");
  }

  async function learn() {
    const query = { collection, name: shortened(problem.value), replace: replace.checked };
    job = await startJob("api/entries", query, JSON.stringify(task()));
    const cancel = button("Cancel the check", () => cancelJob(job.id), ".plain");
    fill(outcome, el("p.row", {}, el("span.quiet.working", {}, "Checking it…"), cancel));
    outcome.scrollIntoView({ block: "nearest" });
    const ended = await endOf(job.id).finally(() => fill(outcome, (job = null)));
    // If the form was closed meanwhile, the list of jobs tells the outcome.
    if (!dialog.open) return false;
    await forgetJob(ended.id);
    if (ended.status === "cancelled") return false;
    const fault = ended.error ?? ended.result.tasks[0]?.error?.replace(/^line \d+: /, "");
    if (fault) throw new Error(`It was not kept. ${sentence(fault)}`);
    if (ended.warnings.length) throw new Error(`It is kept. ${ended.warnings.join(" ")}`);
    const { superseded, new: added } = ended.result;
    const instead = superseded ? ` It replaces ${some(superseded, "entry", "entries")}.` : "";
    showNotice(
      `${added || superseded ? "It is verified and kept." : "The library has it already."}${instead}`,
    );
  }

  const radio = (one) => {
    const onchange = () => drawKind((kind = one));
    return el(
      "label",
      {},
      el("input", { type: "radio", name: "kind", checked: one === kind, onchange }),
      KINDS[one][0],
    );
  };
  const content = [
    field("Question", problem, "One real case, with its values in it."),
    el(
      "div.fields",
      {},
      field("Its right answer", answer),
      field("Name of the rule", Object.assign(name, { placeholder: "Optional" })),
    ),
    el("p", {}, el("fieldset.segments", { ariaLabel: "How it is worked out" }, kinds.map(radio))),
    working,
    values,
    replaceChoice,
    outcome,
  ];
  const submit = () =>
    shownQuery ? approveRows() : kind === "sql" && !answer.value.trim() ? showRows() : learn();
  const { dialog, main, closed } = openDialog(`Teach a rule to “${collection}”`, content, {
    submit: ["Teach", submit],
  });
  source.oninput = answer.oninput = drawValues;
  drawKind();
  return closed;
}
