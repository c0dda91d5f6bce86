// An answer of the library: how far it can be trusted, how it was read, and what the user says to it.

import { post, request } from "./api.js";
import { askForText } from "./dialogs.js";
import { download, el, icon, table } from "./dom.js";
import { foldedCode } from "./html.js";
import { button } from "./notices.js";
import { tell } from "./state.js";
import { teach } from "./teach.js";
import { count, forThePage, sentence, some, valueWords } from "./words.js";

const LONGEST_IN_LARGE = 60;
const MOST_ROWS_SHOWN = 1000;

function standing({ route, status, method }, review) {
  if (review) return ["trusted", "check", `You ${review.verdict} this`];
  if (route === "declined") return ["declined", "cross", "No answer"];
  if (status !== "unverified")
    return ["trusted", "check", method ? `By the verified rule ${method}` : "A verified answer"];
  if (["grafted", "solved"].includes(route))
    return ["guess", "doubt", "The model's guess, which nothing has checked"];
  return [
    "to-check",
    "eye",
    method
      ? `By the rule ${method}. Check how it was read`
      : "By a verified program. Check the result",
  ];
}

// `asked` is there if it answers a question, which can then be approved or corrected.
export function solutionCard(solution, asked) {
  const review = asked?.review;
  const [kind, glyph, title] = standing(solution, review);
  const chip = !review && kind !== "declined" && el("span.chip", {}, solution.status);
  const header = el("header.row", {}, icon(glyph), el("strong.grow", {}, title), chip);
  const isQuery = Boolean(solution.columns ?? solution.sql);
  const details =
    review?.verdict === "corrected"
      ? [
          result(review.answer),
          el(
            "p.quiet",
            {},
            solution.answer
              ? `The answer had been ${solution.answer}.`
              : "There had been no answer.",
          ),
        ]
      : [
          solution.columns
            ? rowsOf(solution)
            : kind !== "declined" &&
              result(solution.answer ?? (solution.program ? "" : solution.text)),
          !review &&
            el("p.quiet", {}, forThePage(sentence(solution.reason.replace(/`(.*?)`/g, "“$1”")))),
          asked && reading(solution),
          solution.program &&
            foldedCode(
              isQuery ? "The query" : "The program",
              solution.program,
              isQuery ? "sql" : "python",
              kind === "guess",
            ),
        ];
  const buttons = asked && !review && el("div.row", {}, choices(solution, kind, isQuery, asked));
  return el(`div.solution.${kind}`, {}, header, el("div", {}, details, buttons));
}

const result = (text) =>
  text && el(text.length > LONGEST_IN_LARGE ? "p.result.long.text" : "p.result.text", {}, text);

export function rowsOf({ columns, rows, more_rows, answer }) {
  if (rows.length === 1 && columns.length === 1 && answer) return result(answer);
  const save = async () =>
    download(
      "rows.csv",
      await (await request("POST", "api/csv", { json: { columns, rows } })).blob(),
    );
  const words = [
    some(rows.length, "row"),
    rows.length > MOST_ROWS_SHOWN && `, of which ${count(MOST_ROWS_SHOWN)} are shown`,
    more_rows ? ". There are more, past the limit on rows." : ".",
  ];
  return [
    table(columns, rows.slice(0, MOST_ROWS_SHOWN)),
    el("p.row.quiet", {}, el("span", {}, words), button("Save as CSV", save, ".plain", "down")),
  ];
}

function reading({ arguments: values, reading: words }) {
  const rows = Object.entries(words ?? {}).map(([name, source]) => [
    `“${source}”`,
    name,
    valueWords(values[name]),
  ]);
  return rows.length > 0 && table(["Your words", "Read as", "Value"], rows);
}

function choices(solution, kind, isQuery, { problem, collection, onReview, settled }) {
  const { answer, program, method, missing } = solution;
  if (missing.length) return []; // The question needs mending, and not the library.

  async function approve() {
    await post(
      "api/approvals",
      { collection },
      isQuery ? { problem, sql: program } : { problem, answer },
    );
    tell("knowledge");
    await onReview({ verdict: "approved" });
    settled();
  }

  async function correctIt() {
    const right = await correct(collection, problem);
    if (!right) return;
    await onReview({ verdict: "corrected", answer: right });
    settled();
  }

  const teaching = (label, given) => button(label, () => teach(collection, { problem, ...given }));
  const canApprove = isQuery
    ? solution.columns && kind !== "trusted"
    : kind === "to-check" && method;
  return [
    canApprove && button("Approve", approve, ".primary", "check"),
    !isQuery && button(kind === "declined" ? "Give the answer" : "Correct", correctIt, "", "pen"),
    isQuery && teaching("Mend the query", { sql: program, replace: kind === "trusted" }),
    !isQuery &&
      kind === "guess" &&
      answer &&
      program &&
      teaching("Keep as a rule", { answer, program }),
    !isQuery && ["guess", "declined"].includes(kind) && teaching("Teach the rule", {}),
  ];
}

// Resolves to the answer that was kept, if one was.
export function correct(collection, problem) {
  const keep = async (answer) => {
    await post("api/corrections", { collection }, { problem, answer });
    tell("knowledge");
    return answer;
  };
  const hint =
    "This question will get your answer from now on. A method that gives another is set aside, " +
    "until you replace its rule or remove this correction from the library's entries.";
  const before = el("p.text", {}, problem);
  return askForText("Correct the answer", "The right answer", "Keep it", keep, {
    hint,
    before,
    most: 10_000,
  });
}
