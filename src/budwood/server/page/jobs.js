// Long jobs. The server holds them, so they are still there after a reload.

import { call, get, Unreachable } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { acting, button, iconButton, showError, showNotice } from "./notices.js";
import { tell } from "./state.js";
import { count, forThePage, progressWords, some } from "./words.js";

const POLL_MS = 400;
const RETRY_MS = 2000;
const LOST =
  "The server restarted before this was finished. Send it again, and it goes on from where it was.";

const root = byId("jobs");
const [list, clear] = root.children;
// By id: the job as it was last seen, its row, and the promise of its end.
const known = new Map();
let timer;
let polls = 0;
let sending = 0;

const isRunning = ({ job }) => job.status === "running";
const ended = () => [...known.values()].filter((one) => !isRunning(one) && !one.row.hidden);

export function setUpJobs() {
  acting(clear, () => Promise.all(ended().map(({ job }) => forgetJob(job.id))));
  addEventListener("beforeunload", (event) => sending && event.preventDefault());
  document.addEventListener("visibilitychange", () => document.hidden || poll());
  poll();
}

export async function startJob(path, query, body) {
  const bar = el("progress", { ariaLabel: "Progress" });
  const leaving = new AbortController();
  const cancel = button("Cancel", () => leaving.abort());
  const row = el(
    "li",
    {},
    el("div.grow", {}, el("p", {}, `Sending ${query.name ?? "the job"}…`), bar),
    cancel,
  );
  list.prepend(row);
  const earlier = new Set(known.keys());
  sending += 1;
  drawJobs();
  try {
    const job = await call("POST", path, { query, body, signal: leaving.signal });
    if (earlier.has(job.id)) showNotice("That job is running already.");
    // It counts as running until a poll says otherwise, so that its end is never missed.
    if (!known.has(job.id)) note({ ...job, status: "running" });
    poll();
    return job;
  } finally {
    row.remove();
    sending -= 1;
    drawJobs();
  }
}

export const endOf = (id) => known.get(id).end.promise;

export const isBeingAdded = (collection, name) =>
  [...known.values()]
    .filter(isRunning)
    .some(({ job }) => job.kind === "upload" && job.collection === collection && job.name === name);

export async function cancelJob(id) {
  await call("DELETE", `api/jobs/${id}`);
  await poll();
}

export async function forgetJob(id) {
  await call("DELETE", `api/jobs/${id}`, { query: { forget: true } }).catch((error) => {
    if (error.status !== 404) throw error;
  });
  known.get(id)?.row.remove();
  known.delete(id);
  drawJobs();
  poll();
}

async function poll() {
  clearTimeout(timer);
  const own = ++polls;
  const jobs = await get("api/jobs", { brief: true }).catch((error) => {
    if (!(error instanceof Unreachable)) showError(error);
  });
  if (own !== polls) return;
  const running = [...known.values()].filter(isRunning);
  if (jobs) {
    const hasNews = own > 1 && jobs.some((job) => job.status !== "running" && !known.has(job.id));
    jobs.forEach(note);
    const ids = new Set(jobs.map(({ id }) => id));
    for (const { job } of running)
      if (!ids.has(job.id)) note({ ...job, status: "failed", error: LOST });
    if (hasNews || !running.every(isRunning)) tell("knowledge");
    drawJobs();
  }
  if ([...known.values()].some(isRunning)) timer = setTimeout(poll, jobs ? POLL_MS : RETRY_MS);
}

// A job that went well is shown only in its own section.
const isOutOfPlace = ({ status, kind }) =>
  status === "done" && byId(kind === "learn" ? "library" : "documents").hidden;

export function drawJobs() {
  for (const { job, row } of known.values()) row.hidden = isOutOfPlace(job);
  root.hidden = [...list.children].every((row) => row.hidden);
  clear.hidden = ended().length < 2;
}

function note(job) {
  if (!known.has(job.id)) {
    known.set(job.id, {
      row: el("li", {}, el("div.grow"), el("span")),
      end: Promise.withResolvers(),
    });
    list.prepend(known.get(job.id).row);
  }
  const one = known.get(job.id);
  if (JSON.stringify(job) === JSON.stringify(one.job)) return;
  const [words, control] = one.row.children;
  const name = job.name || TITLES[job.kind];
  if (one.job && isOutOfPlace(job)) showNotice(`${name}: ${RESULTS[job.kind](job.result)[0]}`);
  const title = el(
    "p",
    {},
    el("strong", {}, name),
    el("span.quiet", {}, ` in “${job.collection}”`),
  );
  fill(words, title, job.status === "running" ? underWay(job) : ending(job));
  // The button stays while the job runs, as a new one would lose a click or the focus.
  if (job.status !== one.job?.status) {
    const dismiss = () => iconButton("cross", "Dismiss", () => forgetJob(job.id));
    fill(control, job.status === "running" ? button("Cancel", () => cancelJob(job.id)) : dismiss());
  }
  one.job = job;
  if (job.status !== "running") one.end.resolve(job);
}

function underWay({ waiting, cancelling, progress }) {
  const words = cancelling
    ? "Cancelling…"
    : waiting
      ? "Waiting for its turn…"
      : progress
        ? progressWords(progress)
        : "Working…";
  const amounts = progress?.total > 1 && { max: progress.total, value: progress.done };
  return [el("progress", { ariaLabel: "Progress", ...amounts }), el("p.quiet", {}, words)];
}

const TITLES = { learn: "Tasks", warm: "Reading ahead" };

// What went well, and then what did not.
const RESULTS = {
  learn: ({ total, verified, superseded, tasks }) => [
    `${count(verified)} of ${some(total, "task")} verified.${superseded ? ` They replace ${some(superseded, "entry", "entries")}.` : ""}`,
    ...tasks.map(({ id, error }) => `Task ${id}: ${error}`),
    total - verified > tasks.length && `And ${count(total - verified - tasks.length)} more.`,
  ],
  upload: ({ unchanged, new_pages, warnings }) => [
    unchanged
      ? "It is here already, with the same text."
      : `Added, with ${some(new_pages, "new page")}.`,
    ...warnings,
  ],
  warm: ({ left_to_warm: { pages, cold_pages } }) => [
    `The model has read ${count(pages - cold_pages)} of ${some(pages, "page")}.`,
    cold_pages > 0 && "The store has no room for the others.",
  ],
};

function ending({ status, kind, result, error, warnings }) {
  if (status === "cancelled")
    return el("p.quiet", { role: "status" }, "Cancelled. What it had done is kept.");
  if (status === "failed") return el("p.bad", { role: "alert" }, forThePage(error));
  const [summary, ...remarks] = RESULTS[kind](result);
  const lines = [...new Set([...remarks, ...warnings])].filter(Boolean);
  return [
    el("p", { role: "status" }, summary),
    lines.map((line) => el("p.quiet.text", {}, forThePage(line))),
  ];
}
