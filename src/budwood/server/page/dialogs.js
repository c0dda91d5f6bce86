// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { el, field } from "./dom.js";
import { button, whileBusy } from "./notices.js";

// `submit` is `[label, work, kind]`. The dialog closes when that work has ended, unless it fails or
// gives `false`, so nothing typed is lost. `closed` then resolves to what it gave.
export function openDialog(title, content, { submit, more = [], close = "Cancel", wide } = {}) {
  const [label, work, kind = ".primary"] = submit ?? [];
  const main = submit && el(`button${kind}`, {}, label);
  const leave = close && button(close, () => dialog.close());
  const form = el(
    "form",
    {},
    el("h2", {}, title),
    el("div.scrolls", {}, content),
    el("p.fault", { role: "alert", hidden: true }),
    el("footer.row", {}, leave, more, main),
  );
  const dialog = el(wide ? "dialog.wide" : "dialog", { ariaLabel: title }, form);
  const { promise: closed, resolve } = Promise.withResolvers();
  const finish = (outcome) => {
    resolve(outcome);
    dialog.close();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    whileBusy(main, async () => {
      const outcome = await work();
      if (outcome !== false) finish(outcome ?? true);
    });
  };
  dialog.onclose = () => {
    dialog.remove();
    resolve();
  };
  document.body.append(dialog);
  dialog.showModal();
  return { dialog, form, main, closed, finish };
}

export function confirmed(title, text, verb, work) {
  return openDialog(title, el("p.text", {}, text), { submit: [verb, work, ".danger"] }).closed;
}

export function askForText(
  title,
  label,
  verb,
  work,
  { value = "", hint, before, most = 200 } = {},
) {
  const input = el("input", { value, required: true, pattern: ".*\\S.*", maxLength: most });
  const submit = [verb, () => work(input.value.trim())];
  const { closed } = openDialog(title, [before, field(label, input, hint)], { submit });
  input.select();
  return closed;
}
