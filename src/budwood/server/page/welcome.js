// What an empty conversation shows: what the chosen mode does, and a way to begin.

import { get } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { button, reporting } from "./notices.js";
import { preferences } from "./state.js";
import { setDraft } from "./talk.js";
import { shortened, some } from "./words.js";

const EXAMPLES = 3;

const link = (href, words) => el("a.button", { href }, words);

const MODES = {
  chat: async () => [
    "What would you like to ask?",
    "Chat talks to the model. Solve answers by rules that you have taught, and Ask documents from your files.",
  ],
  async library(collection) {
    const { total, data } = await get("api/methods", { collection, limit: EXAMPLES });
    const example = ({ problem }) =>
      button(shortened(problem, 140), () => {
        setDraft(problem);
        byId("message").focus();
      });
    const words = total
      ? `“${collection}” has ${some(total, "method")}. Ask in your own words, or take a question below and change its values.`
      : `“${collection}” has no methods yet, so the model can only guess.`;
    return [
      "Solve by a verified rule",
      words,
      total ? data.map(example) : link("#library", "Teach one"),
    ];
  },
  async docs(collection) {
    const { total } = await get("api/documents", { collection, limit: 1 });
    const words = total
      ? `“${collection}” has ${some(total, "document")}. Each answer shows the sentence that it rests on.`
      : `“${collection}” has no documents yet.`;
    return ["Ask your documents", words, !total && link("#documents", "Add some")];
  },
};

export const showWelcome = reporting(async (isWanted) => {
  const [root, { settings }] = [byId("welcome"), preferences];
  root.hidden = !isWanted;
  if (!isWanted || byId("talk").hidden) return;
  const parts = await MODES[settings.mode](settings.collection);
  if (settings === preferences.settings)
    ["h1", "p", "div"].forEach((part, at) => fill(root.querySelector(part), parts[at]));
});
