// The key of a server that needs one.

import { openDialog } from "./dialogs.js";
import { checkbox, el, field } from "./dom.js";

// A browser refuses to send a header with most other characters, and no key has one.
const STRAY = /[^!-~]/u;

let isAsking = false;

export function storedKey() {
  const key = sessionStorage.getItem("key") ?? localStorage.getItem("key") ?? "";
  return STRAY.test(key) ? "" : key;
}

export const headersFor = (key) => (key ? { Authorization: `Bearer ${key}` } : {});

export function forgetKey() {
  sessionStorage.clear();
  localStorage.removeItem("key");
  location.replace(location.pathname);
}

// Only a key that the server takes is kept. The page then starts anew, as another key has other data.
export function askForKey() {
  if (isAsking) return;
  isAsking = true;
  const input = el("input", { type: "password", required: true, autocomplete: "current-password" });
  const [remember, choice] = checkbox("Remember it in this browser", false);

  async function tryKey() {
    const key = input.value.trim();
    input.select();
    const [stray] = key.match(STRAY) ?? [];
    if (stray) {
      const what = /[\s\p{C}]/u.test(stray)
        ? "a space or an invisible character"
        : `the character ${stray}`;
      throw new Error(
        `This has ${what}, which no key has. It may have come with the copying. Paste the key alone.`,
      );
    }
    const response = await fetch("api/jobs?brief=true", { headers: headersFor(key) }).catch(
      () => null,
    );
    if (response?.status === 401)
      throw new Error("The server does not know this key. Check it, and try again.");
    if (!response?.ok) throw new Error("The server does not answer. Try again.");
    sessionStorage.setItem("key", key);
    if (remember.checked) localStorage.setItem("key", key);
    location.reload();
    return false;
  }

  const content = [field("Key", input, "Whoever runs the server has it."), choice];
  const { dialog } = openDialog("This server needs a key", content, {
    submit: ["Use the key", tryKey],
    close: null,
  });
  dialog.onclose = () => dialog.showModal();
}
