// The bar on top: the model, the collection and the other settings.

import { get } from "./api.js";
import { askForText, openDialog } from "./dialogs.js";
import { byId, checkbox, el, field, fill } from "./dom.js";
import { forgetKey, storedKey } from "./key.js";
import { acting, button, reporting } from "./notices.js";
import { choose, on, prefer, preferences } from "./state.js";

const THEMES = { system: "As the system has it", light: "Light", dark: "Dark" };

let models = [];
let collections = [];

export function setUpHeader() {
  // The server's own model is kept as "", so that a conversation outlasts a change of it.
  byId("model").onchange = ({ target }) =>
    choose({ model: target.selectedIndex ? target.value : "" });
  byId("collection").onchange = ({ target }) => choose({ collection: target.value });
  acting(byId("new-collection"), newCollection);
  acting(byId("open-settings"), editSettings);
  on("settings", draw);
  on("knowledge", loadCollections);
  draw();
  loadModels();
  loadCollections();
}

const loadModels = reporting(async () => {
  models = (await get("v1/models")).data
    .map(({ id }) => id)
    .filter((id) => !id.startsWith("budwood/"));
  draw();
});

const loadCollections = reporting(async () => {
  collections = (await get("api/collections")).map(({ name }) => name);
  draw();
});

function draw() {
  const { model, collection, mode } = preferences.settings;
  const names = [...new Set(["default", ...collections, ...preferences.collections, collection])];
  offer(
    byId("collection"),
    names.sort((a, b) => a.localeCompare(b)),
    collection,
  );
  const chosen = (mode === "chat" && model) || models[0];
  const ids = [...new Set([...models, chosen])].filter(Boolean);
  const withoutMaker = (id) => id.split("/").at(-1);
  const areDistinct = new Set(ids.map(withoutMaker)).size === ids.length;
  offer(byId("model"), ids, chosen, areDistinct ? withoutMaker : String);
  byId("model").disabled = mode !== "chat";
  byId("model").title =
    mode === "chat" ? "" : "Solve and Ask documents use the server's own model.";
}

// The options stay if they are the same, since new ones would close a list that is open.
function offer(select, values, chosen, label = String) {
  if (values.join("\n") !== [...select.options].map(({ value }) => value).join("\n")) {
    fill(
      select,
      values.map((value) => new Option(label(value), value)),
    );
  }
  select.value = chosen;
}

function newCollection() {
  const hint =
    "A collection has its own rules and documents, such as those of one team or project.";
  const make = async (collection) => {
    await get("api/documents", { collection, limit: 1 }); // which refuses a name that cannot be used
    prefer({ collections: [...new Set([...preferences.collections, collection])] });
    choose({ collection });
  };
  return askForText("New collection", "Name", "Create", make, { hint });
}

function editSettings() {
  const { settings } = preferences;
  const number = (value, min, max, step) =>
    el("input", { type: "number", required: true, min, max, step, value });
  const system = el("textarea", { rows: 4, value: settings.system });
  const temperature = number(settings.temperature, 0, 2, "any");
  const longest = number(settings.max_tokens, 1, 1_000_000, 1);
  const [think, thinkChoice] = checkbox(
    "Think before answering",
    settings.think,
    "For models that can. It takes longer.",
  );
  const [guess, guessChoice] = checkbox(
    "Let the model guess",
    settings.guess,
    "In Solve, when no verified rule fits the question.",
  );
  const themes = Object.entries(THEMES).map(
    ([id, words]) => new Option(words, id, false, id === preferences.theme),
  );
  const theme = el("select", {}, themes);
  const content = [
    el("p.quiet", {}, "They are kept with this conversation, and the next one begins with them."),
    field("System prompt", system, "Instructions for the model in Chat. It reads them only once."),
    el(
      "div.fields",
      {},
      field("Temperature", temperature, "0 always gives the same reply."),
      field("Longest reply", longest, "In tokens, which are parts of words."),
    ),
    thinkChoice,
    guessChoice,
    field("Colours", theme),
  ];
  const keep = () => {
    prefer({ theme: theme.value });
    const numbers = { temperature: temperature.valueAsNumber, max_tokens: longest.valueAsNumber };
    choose({ system: system.value, ...numbers, think: think.checked, guess: guess.checked });
  };
  const more = storedKey() && button("Forget the key", forgetKey);
  return openDialog("Settings", content, { submit: ["Save", keep], more }).closed;
}
