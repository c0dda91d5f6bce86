import { call, collection, complete } from "./api.js";
import { byId, count, el, folded, reporting, seconds } from "./dom.js";

let history = [];
let running = null;

export function setUpTalk() {
  const form = byId("talk-form");
  form.onsubmit = reporting(send);
  byId("stop").onclick = () => running?.abort();
  byId("clear").onclick = () => {
    running?.abort();
    history = [];
    byId("turns").replaceChildren();
    byId("message").focus();
  };
  byId("message").onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      form.requestSubmit();
    }
  };
}

export async function showTalk() {
  const select = byId("model");
  const chosen = select.value;
  const ids = (await call("v1/models")).data.map(({ id }) => id);
  const models = ids.filter((id) => !id.startsWith("budwood/"));
  select.replaceChildren(...models.map((id) => new Option(id, id, false, id === chosen)));
}

function requestFor(mode, question) {
  const common = { max_tokens: byId("max-tokens").valueAsNumber, budwood: { explain: true } };
  if (mode !== "chat") {
    return { ...common, model: `budwood/${mode}:${collection()}`, messages: [question] };
  }
  const system = { role: "system", content: byId("system").value };
  return { ...common, model: byId("model").value, messages: [system, ...history, question] };
}

async function send() {
  if (running) return;
  const mode = byId("talk-form").elements.mode.value;
  const question = { role: "user", content: byId("message").value };
  const body = requestFor(mode, question);
  const text = el("p", { className: "text" });
  const thinking = el("p", { className: "text quiet", hidden: true });
  const card = el("article", { className: "card answer", ariaBusy: "true" }, thinking, text);
  byId("turns").append(el("p", { className: "question text" }, question.content), card);
  byId("message").value = "";
  setRunning(new AbortController());

  function onDelta(delta) {
    text.append(delta.content ?? "");
    thinking.append(delta.reasoning_content ?? "");
    thinking.hidden = !thinking.textContent;
  }

  try {
    const answer = await complete(body, { onDelta, signal: running.signal });
    if (mode === "chat") history.push(question, { role: "assistant", content: text.textContent });
    card.append(...account(answer, body).filter(Boolean));
  } catch (error) {
    const message = running.signal.aborted ? "Stopped." : error.message;
    card.append(el("p", { className: "bad" }, message));
    if (card.isConnected) byId("message").value ||= question.content;
  } finally {
    card.ariaBusy = "false";
    setRunning(null);
  }
}

function setRunning(controller) {
  running = controller;
  byId("send").disabled = Boolean(controller);
  byId("stop").hidden = !controller;
  byId("message").focus();
  byId("talk-form").scrollIntoView({ block: "nearest" });
}

function howItWasRead({ method, arguments: values, reading }) {
  const read = ([name, words]) => `${name} = ${values[name]} from “${words}”`;
  return `By the verified rule ${method}, with ${Object.entries(reading).map(read).join(", ")}.`;
}

function account(answer, body) {
  const badge = (word) => el("span", { className: `badge ${word}` }, word);
  const source = ({ path, location, text }) =>
    folded(`Source: ${path}, ${location}`, el("pre", {}, text));
  return [
    answer.finish === "length" && el("p", { className: "quiet" }, "Cut off at the longest reply."),
    answer.status && el("p", {}, badge(answer.status), badge(answer.route), answer.reason),
    answer.reading && el("p", {}, howItWasRead(answer)),
    answer.program && folded("Program", el("pre", {}, answer.program)),
    ...(answer.support ?? []).map(({ quote }) => el("blockquote", {}, quote)),
    ...(answer.sources ?? []).map(source),
    ...(answer.logits_sha256
      ? [...graft(answer), comparison(answer, body)]
      : [el("p", { className: "quiet" }, "No model ran.")]),
  ];
}

function graft({ usage, timings, prompt }) {
  const span = ({ text, grafted }) => el(grafted ? "mark" : "span", {}, text);
  const share = `${count(usage.grafted_tokens)} of ${count(usage.prompt_tokens)} prompt tokens`;
  const summary = `${share} grafted · first token after ${seconds(timings.first_token_s)}`;
  const bar = { max: usage.prompt_tokens, value: usage.grafted_tokens, ariaLabel: "Share grafted" };
  const legend = el("p", { className: "quiet" }, el("mark", {}, "Marked"), " text was not computed.");
  return [el("progress", bar), folded(summary, legend, el("pre", {}, ...prompt.map(span)))];
}

function comparison(answer, body) {
  const result = el("span", { role: "status" });
  const button = el("button", { type: "button" }, "Rerun fresh");
  const digest = ({ logits_sha256 }) =>
    el("code", { title: logits_sha256 }, (logits_sha256 ?? "none").slice(0, 12));
  button.onclick = async () => {
    if (button.ariaDisabled === "true") return;
    // Not `disabled`, which would take the keyboard's focus away.
    button.ariaDisabled = "true";
    result.replaceChildren("Computing it without the store…");
    try {
      const fresh = await complete({ ...body, budwood: { fresh: true } });
      const wait = ` Fresh, the first token took ${seconds(fresh.timings.first_token_s)}.`;
      result.replaceChildren(verdict(answer, fresh), " ", digest(answer), " · ", digest(fresh), wait);
    } catch (error) {
      result.replaceChildren(el("span", { className: "bad" }, error.message));
    }
    button.ariaDisabled = "false";
  };
  return el("p", { className: "row" }, button, result);
}

function verdict(answer, fresh) {
  if (["fingerprint", "prompt_sha256"].some((key) => answer[key] !== fresh[key])) {
    return el("strong", {}, "Not comparable: the model or its sources have changed.");
  }
  return answer.logits_sha256 === fresh.logits_sha256
    ? el("strong", { className: "good" }, "Equal logits.")
    : el("strong", { className: "bad" }, "The logits differ.");
}
