// Running what the user asked for once, and telling the outcome where the user is looking.

import { byId, el, icon } from "./dom.js";
import { forThePage } from "./words.js";

const NOTICE_MS = 4000;

// In the dialog if one is open, and otherwise over the page, however far that has scrolled.
export function showError(error) {
  if (error.name === "AbortError") return;
  const text = forThePage(error.message);
  const inDialog = [...document.querySelectorAll("dialog[open] > form > .fault")].at(-1);
  if (inDialog) {
    Object.assign(inDialog, { textContent: text, hidden: false });
    return;
  }
  const close = el("button.icon", { ariaLabel: "Close the message" }, icon("cross"));
  const notice = el("div", { role: "alert" }, el("p.text", {}, text), close);
  close.onclick = () => notice.remove();
  byId("notices").replaceChildren(notice);
}

export function showNotice(text) {
  const notice = el("div", { role: "status" }, el("p", {}, text));
  byId("notices").replaceChildren(notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

export const reporting =
  (work) =>
  async (...given) => {
    try {
      await work(...given);
    } catch (error) {
      showError(error);
    }
  };

// The control does nothing more until the work has ended. Not `disabled`, which loses the focus.
export async function whileBusy(control, work) {
  if (control.ariaDisabled === "true") return;
  control.ariaDisabled = "true";
  for (const old of document.querySelectorAll("dialog > form > .fault")) old.hidden = true;
  byId("notices").querySelector("[role=alert]")?.remove();
  await reporting(work)();
  control.ariaDisabled = null;
}

export function acting(control, work) {
  control.onclick = () => whileBusy(control, () => work(control));
  return control;
}

// `kind` is its classes, such as ".primary".
export const button = (label, work, kind = "", glyph = "") =>
  acting(el(`button${kind}`, { type: "button" }, glyph && icon(glyph), label), work);

export const iconButton = (glyph, label, work) =>
  Object.assign(button("", work, ".icon", glyph), { ariaLabel: label, title: label });

export async function copy(text) {
  if (!navigator.clipboard)
    throw new Error("The browser allows copying only over HTTPS. Select the text instead.");
  await navigator.clipboard.writeText(text);
  showNotice("Copied.");
}

// A first click often puts another control under the pointer, as Stop gives way to Send. So the
// second click of a double one does nothing, and nor does a key that is held down.
export function ignoreRepeats() {
  const ignore = (event, isRepeat) => {
    if (isRepeat && event.target.closest?.("button:not(.repeats), a")) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  for (const type of ["mousedown", "click"]) {
    addEventListener(type, (event) => ignore(event, event.detail > 1), true);
  }
  addEventListener(
    "keydown",
    (event) => ignore(event, event.repeat && event.key === "Enter"),
    true,
  );
}
