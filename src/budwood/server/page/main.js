// Starts the page, and shows the section that the address names.

import { showDocuments } from "./documents.js";
import { byId, icon } from "./dom.js";
import { setUpHeader } from "./header.js";
import { drawJobs, setUpJobs } from "./jobs.js";
import { showLibrary } from "./library.js";
import { ignoreRepeats, reporting } from "./notices.js";
import { showSavings } from "./savings.js";
import { markOpenConversation, setUpSidebar } from "./sidebar.js";
import { loadPreferences, on } from "./state.js";
import { setUpTalk, showTalk } from "./talk.js";

const SECTIONS = {
  talk: showTalk,
  library: showLibrary,
  documents: showDocuments,
  savings: showSavings,
};

// An address such as #talk/ID or #library/entries.
function place() {
  const [, name, part] = location.hash.match(/^#(\w+)(?:\/(\w+))?$/) ?? [];
  return Object.hasOwn(SECTIONS, name) ? [name, part] : ["talk"];
}

const show = reporting(() => {
  const [current, part] = place();
  for (const name of Object.keys(SECTIONS)) {
    byId(name).hidden = name !== current;
    byId(`to-${name}`).ariaCurrent = name === current ? "page" : null;
  }
  document.title = `${byId(current).ariaLabel} · Budwood`;
  markOpenConversation();
  drawJobs();
  return SECTIONS[current](part);
});

function focusContent() {
  const [current] = place();
  if (byId(current).contains(document.activeElement)) return;
  // On a phone, the focus in a text box would cover the page with a keyboard.
  if (current !== "talk") byId(current).querySelector("h1").focus();
  else if (!matchMedia("(pointer: coarse)").matches) byId("message").focus();
}

function go() {
  byId("notices").replaceChildren();
  show();
  focusContent();
}

for (const node of document.querySelectorAll("[data-icon]")) node.prepend(icon(node.dataset.icon));
ignoreRepeats();
reporting(async () => {
  await loadPreferences();
  for (const setUp of [setUpHeader, setUpTalk, setUpSidebar, setUpJobs]) setUp();
  for (const news of ["settings", "knowledge"]) on(news, () => place()[0] !== "talk" && show());
  byId("skip").onclick = focusContent;
  onhashchange = go;
  go();
})();
