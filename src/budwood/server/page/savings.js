// What grafts and the library have saved.

import { get, post } from "./api.js";
import { byId, el, fill, svg } from "./dom.js";
import { count, seconds, size } from "./words.js";

const BARS = 40;
const HEIGHT = 100;

export async function showSavings() {
  const stats = await get("api/stats");
  const canTime = stats.untimed_tokens > 0 && stats.loaded;
  draw(stats, canTime);
  if (canTime) draw(await post("api/stats/timing"), false);
}

function draw({ store, recent, ...totals }, isTiming) {
  const shown = recent.filter((answer) => !answer.without_model).slice(-BARS);
  const disk = el("progress", {
    max: store.limit || 1,
    value: store.bytes,
    ariaLabel: "Disk used",
  });
  const untimed = `It leaves out ${count(totals.untimed_tokens)} tokens of a model that has not been timed here yet.`;
  fill(
    byId("figures"),
    el(
      "div.figures",
      {},
      figure(
        isTiming ? "Timing…" : seconds(totals.estimated_saved_s),
        "of waiting saved, by estimate",
      ),
      figure(
        count(totals.answers_without_model),
        `of ${count(totals.answers)} answers needed no model`,
      ),
      figure(
        count(totals.grafted_tokens),
        `tokens grafted, and ${count(totals.computed_tokens)} computed`,
      ),
      figure(size(store.bytes), `of ${size(store.limit)} on disk`, disk),
    ),
    chart(
      "Prompt tokens",
      shown,
      ["grafted_tokens", "computed_tokens"],
      ["grafted", "computed"],
      count,
    ),
    chart(
      "Time to the first token",
      shown,
      ["estimated_saved_s", "first_token_s"],
      ["saved", "waited"],
      seconds,
    ),
    el(
      "p.quiet",
      {},
      "The time saved is that of reading the grafted tokens, at the speed that others were read. ",
      totals.untimed_tokens > 0 && !isTiming && untimed,
    ),
  );
}

const figure = (value, label, more) =>
  el("div.card", {}, el("strong", {}, value), el("span.quiet", {}, label), more);

// One bar for each answer: what was spent, with what was saved on top.
function chart(title, answers, [saved, spent], [savedLabel, spentLabel], format) {
  const most = Math.max(...answers.map((answer) => answer[saved] + answer[spent]), 0);
  const scale = most && HEIGHT / most;
  const bars = answers.map((answer, at) => {
    const [low, high] = [answer[spent] * scale, answer[saved] * scale];
    const place = { x: at + 0.1, width: 0.8 };
    const words = `${format(answer[saved])} ${savedLabel}, ${format(answer[spent])} ${spentLabel}`;
    return svg(
      "g",
      {},
      svg("title", {}, words),
      svg("rect", { ...place, y: HEIGHT - low, height: low, class: "spent" }),
      svg("rect", { ...place, y: HEIGHT - low - high, height: high, class: "saved" }),
    );
  });
  const viewBox = `0 0 ${Math.max(answers.length, BARS / 4)} ${HEIGHT}`;
  const frame = { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": title };
  const key = (kind, label) => el(`span.key.${kind}`, {}, label);
  const scope = answers.length
    ? `for each answer, up to ${format(most)}`
    : "The model has not answered yet.";
  return el(
    "div.card.chart",
    {},
    el("h2", {}, title),
    el("p.quiet", {}, key("saved", savedLabel), key("spent", spentLabel), scope),
    svg("svg", frame, ...bars),
  );
}
