// The settings in force, which the server keeps, and the news that parts of the page tell each other.

import { call, get } from "./api.js";
import { showError } from "./notices.js";

const news = new EventTarget();
let saving = Promise.resolve();

export const preferences = { settings: null, collections: [], theme: "system" };

// "settings": other ones are in force. "chosen": by the user's choice. "knowledge": a collection's
// entries or documents have changed. "conversations": their list has.
export const tell = (name) => news.dispatchEvent(new Event(name));
export const on = (name, listener) => news.addEventListener(name, () => listener());

export async function loadPreferences() {
  Object.assign(preferences, await get("api/preferences"));
  document.documentElement.dataset.theme = preferences.theme;
}

// One after another, so that the last choice is the one that stays.
export function save(method, path, json) {
  saving = saving.then(() => call(method, path, { json })).catch(showError);
}

export const saved = () => saving;

export function prefer(changes) {
  Object.assign(preferences, changes);
  document.documentElement.dataset.theme = preferences.theme;
  save("PUT", "api/preferences", preferences);
}

export function adopt(settings) {
  if (JSON.stringify(settings) === JSON.stringify(preferences.settings)) return;
  prefer({ settings });
  tell("settings");
}

export function choose(changes) {
  adopt({ ...preferences.settings, ...changes });
  tell("chosen");
}
