import { byId, reporting } from "./dom.js";
import { documents, library, listing } from "./knowledge.js";
import { showSavings } from "./savings.js";
import { setUpTalk, showTalk } from "./talk.js";

const sections = new Map([
  ["talk", showTalk],
  ["library", listing(library)],
  ["documents", listing(documents)],
  ["savings", showSavings],
]);

const show = reporting(async () => {
  const current = sections.has(location.hash.slice(1)) ? location.hash.slice(1) : "talk";
  for (const link of document.querySelectorAll("nav a")) {
    const id = link.hash.slice(1);
    byId(id).hidden = id !== current;
    link.ariaCurrent = id === current ? "page" : null;
  }
  await sections.get(current)();
});

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  byId("key-form").hidden = true;
  show();
};
window.onhashchange = byId("collection").onchange = show;
setUpTalk();
show();
