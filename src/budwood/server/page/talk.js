// The open conversation: sending, stopping, and following the reply that is being written.

import { get, lines, post, Unreachable } from "./api.js";
import { byId, fill, pause } from "./dom.js";
import { goToLatest, setUpFollowing } from "./following.js";
import { reporting, showError, whileBusy } from "./notices.js";
import { adopt, choose, on, preferences, save, saved, tell } from "./state.js";
import { TurnView } from "./turn.js";
import { showWelcome } from "./welcome.js";

const RETRY_MS = 1500;
const HINTS = {
  chat: "Write a message",
  library: "Ask what a rule or a query can answer",
  docs: "Ask about the documents",
};

// `id` is null until the first question. `writing` is the reply under way, as a promise of its end.
let open = null;

const message = byId("message");
const draftKey = () => `draft ${open.id ?? "new"}`;

export function setUpTalk() {
  const form = byId("composer");
  form.onsubmit = (event) => {
    event.preventDefault();
    whileBusy(byId("send"), sendDraft);
  };
  form.querySelector("fieldset").onchange = ({ target }) => choose({ mode: target.value });
  message.oninput = () => setDraft(message.value);
  message.onkeydown = (event) => {
    if (event.key === "Escape") stop();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) form.requestSubmit();
  };
  byId("stop").onclick = stop;
  on("settings", drawComposer);
  on(
    "chosen",
    () =>
      open?.id && save("PATCH", `api/conversations/${open.id}`, { settings: preferences.settings }),
  );
  document.addEventListener("visibilitychange", () => document.hidden || catchUp());
  setUpFollowing();
}

// Another tab or browser may have gone on with the conversation.
async function catchUp() {
  tell("conversations");
  const [opened, lastShown] = [open, open?.lastNumber];
  if (!opened?.id) return;
  const found = await get(`api/conversations/${opened.id}`).catch(() => null);
  const isAsItWas =
    open === opened &&
    opened.lastNumber === lastShown &&
    !opened.writing &&
    !byId("send").ariaDisabled;
  if (found && isAsItWas && found.turns.at(-1).number !== lastShown) showTurns(found.turns);
}

function showTurns(turns) {
  fill(byId("turns"));
  turns.forEach(addTurn);
  goToLatest();
}

export async function showTalk(id = null) {
  if (open?.id === id) return drawComposer();
  open?.leaving.abort();
  const opened = (open = { id, leaving: new AbortController(), isLoading: Boolean(id) });
  byId("to-talk").hash = id ? `talk/${id}` : "talk";
  fill(byId("turns"));
  setDraft(sessionStorage.getItem(draftKey()) ?? "");
  drawComposer();
  if (!id) return;
  await saved();
  const { settings, turns } = await get(`api/conversations/${id}`).catch((error) => {
    if (open === opened) forgetConversation(id);
    throw error;
  });
  if (open !== opened) return;
  opened.isLoading = false;
  adopt(settings);
  showTurns(turns);
}

export function forgetConversation(id) {
  if (open?.id !== id) return;
  if (location.hash === `#talk/${id}`) history.replaceState(null, "", "#talk");
  showTalk();
}

export function setDraft(text) {
  if (message.value !== text) message.value = text;
  // The frame keeps its size while the text is measured, or the conversation above would scroll.
  const frame = message.parentElement;
  frame.style.minHeight = `${frame.offsetHeight}px`;
  message.style.height = "auto";
  message.style.height = text && message.scrollHeight ? `${message.scrollHeight}px` : "";
  frame.style.minHeight = "";
  try {
    sessionStorage.setItem(draftKey(), text);
  } catch {
    // It is too long for the browser to keep, and can still be sent.
  }
}

function drawComposer() {
  const { mode } = preferences.settings;
  byId("composer").elements.mode.value = mode;
  message.placeholder = HINTS[mode];
  const hadFocus = [byId("send"), byId("stop")].includes(document.activeElement);
  byId("send").hidden = Boolean(open?.writing);
  byId("stop").hidden = !open?.writing;
  if (hadFocus) message.focus();
  showWelcome(!open?.id);
}

async function sendDraft() {
  const question = message.value;
  if (!question.trim() || (open.writing && !open.isStopping)) return;
  const key = draftKey();
  await send(question, (isStillOpen) => {
    sessionStorage.removeItem(key);
    // The box is emptied only once the server has the question, and keeps what was typed since.
    if (isStillOpen)
      setDraft(
        message.value.startsWith(question) ? message.value.slice(question.length) : message.value,
      );
  });
}

// With `replaced`, the new turn takes the place of that one, which is the last.
async function send(question, onTaken, replaced) {
  const [asked, { settings }] = [open, preferences];
  if (asked.isLoading) return;
  await asked.writing;
  const body = { question, settings, conversation: asked.id, instead_of: replaced?.number };
  const { conversation, number } = await post("api/conversations", {}, body);
  asked.id = conversation;
  onTaken?.(open === asked);
  tell("conversations");
  if (open !== asked) return;
  byId("to-talk").hash = `talk/${conversation}`;
  if (location.hash.length <= 1 || location.hash === "#talk")
    history.replaceState(null, "", `#talk/${conversation}`);
  replaced?.element.remove();
  addTurn({ number, question, settings, status: "running" });
  goToLatest();
}

function addTurn(turn) {
  const opened = Object.assign(open, { lastNumber: turn.number });
  const path = `api/conversations/${opened.id}/turns/${turn.number}`;
  const view = new TurnView(turn, path, (question) => send(question, () => message.focus(), view));
  byId("turns").append(view.element);
  if (turn.status === "running") {
    opened.writing = follow(view, path, opened.leaving.signal)
      .catch(showError)
      .finally(() => {
        opened.writing = opened.isStopping = null;
        drawComposer();
      });
    drawComposer();
  }
}

// The server goes on writing without us, so a broken connection is simply made again.
async function follow(view, path, signal) {
  for (;;) {
    try {
      let isFirst = true;
      for await (const frame of lines(path, signal)) {
        if (frame.turn) return view.finish(frame.turn);
        view.grow(frame, isFirst);
        isFirst = false;
      }
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      view.tell("The server does not answer. Waiting for it…");
      await pause(RETRY_MS);
    }
  }
}

const stop = reporting(async () => {
  if (!open.writing) return;
  open.isStopping = true;
  await post(`api/conversations/${open.id}/stop`);
});
