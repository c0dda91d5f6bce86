// What a reply cost, which part of its prompt was grafted, and the proof that this changed nothing.

import { call } from "./api.js";
import { openDialog } from "./dialogs.js";
import { el, fill, folded } from "./dom.js";
import { button } from "./notices.js";
import { count, seconds } from "./words.js";

export function costButton(outcome, path) {
  if (!outcome.logits_sha256) return el("span.quiet", {}, "No model ran.");
  const { usage, timings } = outcome;
  const share = `${count(usage.grafted_tokens)} of ${count(usage.prompt_tokens)} tokens grafted`;
  return button(
    `${share} · ${seconds(timings.first_token_s)}`,
    () => showCost(outcome, path),
    ".plain",
    "bolt",
  );
}

function showCost(outcome, path) {
  const { usage, timings, prompt } = outcome;
  const span = ({ text, grafted }) => el(grafted ? "mark" : "span", {}, text);
  const result = el("p", { role: "status" });
  const leaving = new AbortController();

  async function rerun() {
    fill(result, el("span.quiet.working", {}, "Computing it again with nothing grafted…"));
    const { budwood: fresh } = await call("POST", `${path}/fresh`, {
      signal: leaving.signal,
    }).finally(() => fill(result));
    const digest = ({ logits_sha256 }) =>
      el("code", { title: logits_sha256 }, (logits_sha256 ?? "none").slice(0, 12));
    const wait = ` Fresh, the first token took ${seconds(fresh.timings.first_token_s)}.`;
    fill(result, verdict(outcome, fresh), " ", digest(outcome), " · ", digest(fresh), wait);
    result.scrollIntoView({ block: "nearest" });
  }

  const content = [
    el("progress", {
      max: usage.prompt_tokens,
      value: usage.grafted_tokens,
      ariaLabel: "Share grafted",
    }),
    el(
      "p",
      {},
      `Of the ${count(usage.prompt_tokens)} tokens of the prompt, ${count(usage.grafted_tokens)} had been read before, `,
      `and were grafted instead of being read again. The first token came after ${seconds(timings.first_token_s)}, `,
      `and all ${count(usage.completion_tokens)} of the reply after ${seconds(timings.total_s)}.`,
    ),
    prompt &&
      folded("The prompt, with the grafted text marked", el("p.prompt.text", {}, prompt.map(span))),
    el(
      "p.quiet",
      {},
      "A graft never changes a reply. To check that, rerun it fresh: the model's raw outputs, its logits, must be equal.",
    ),
    result,
  ];
  const { closed } = openDialog("What this reply cost", content, {
    more: button("Rerun fresh", rerun),
    close: "Close",
  });
  return closed.then(() => leaving.abort());
}

function verdict(answer, fresh) {
  if (["fingerprint", "prompt_sha256"].some((key) => answer[key] !== fresh[key])) {
    return el("strong", {}, "Not comparable: the model or its sources have changed.");
  }
  return answer.logits_sha256 === fresh.logits_sha256
    ? el("strong.good", {}, "Equal logits.")
    : el("strong.bad", {}, "The logits differ.");
}
