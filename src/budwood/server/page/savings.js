import { call } from "./api.js";
import { byId, count, el, seconds, size, svg } from "./dom.js";

const BARS = 40;
const HEIGHT = 100;

export async function showSavings() {
  const { store, recent, ...totals } = await call("api/stats");
  const shown = recent.slice(-BARS);
  const disk = el("progress", { max: store.limit || 1, value: store.bytes, ariaLabel: "Disk used" });
  byId("savings").replaceChildren(
    el(
      "div",
      { className: "figures" },
      figure(count(totals.grafted_tokens), "tokens grafted"),
      figure(count(totals.computed_tokens), "tokens computed"),
      figure(seconds(totals.estimated_saved_s), "of waiting saved, by estimate"),
      figure(size(store.bytes), `of ${size(store.limit)} on disk, in ${count(store.blocks)} blocks`, disk),
    ),
    chart("Prompt tokens", shown, ["grafted_tokens", "computed_tokens"], ["grafted", "computed"], count),
    chart("Time to the first token", shown, ["estimated_saved_s", "first_token_s"], ["saved", "waited"], seconds),
    el(
      "p",
      { className: "quiet" },
      "Since the server started. Time saved is the grafted tokens at the speed that others were read.",
    ),
  );
}

function figure(value, label, more) {
  return el("div", { className: "card" }, el("strong", {}, value), el("span", {}, label), more);
}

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
  const key = (kind, label) => el("span", { className: `key ${kind}` }, label);
  const scope = answers.length ? `for each answer, up to ${format(most)}` : "No answers yet.";
  return el(
    "div",
    { className: "card" },
    el("h2", {}, title),
    el("p", { className: "quiet" }, key("saved", savedLabel), key("spent", spentLabel), scope),
    svg("svg", frame, ...bars),
  );
}
