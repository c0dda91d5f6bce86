// The list of conversations, and the menu that holds it on a narrow screen.

import { call } from "./api.js";
import { askForText, confirmed } from "./dialogs.js";
import { byId, el } from "./dom.js";
import { Listing } from "./listing.js";
import { iconButton, reporting } from "./notices.js";
import { on, tell } from "./state.js";
import { forgetConversation } from "./talk.js";

const DAY_MS = 86_400_000;

export function setUpSidebar() {
  const listing = new Listing(byId("conversations"));
  const load = reporting(async () => {
    await listing.show({
      path: "api/conversations",
      items,
      empty: "Your conversations will be here.",
    });
  });
  on("conversations", load);
  load();
  byId("menu").onclick = () => showMenu(true);
  byId("shade").onclick = () => showMenu(false);
  byId("sidebar").addEventListener("click", ({ target }) => target.closest("a") && showMenu(false));
  byId("sidebar").addEventListener("keydown", ({ key }) => key === "Escape" && showMenu(false));
  matchMedia("(max-width: 48rem)").onchange = () => showMenu(false);
}

function showMenu(open) {
  if (open === document.body.classList.contains("menu-open")) return;
  document.body.classList.toggle("menu-open", open);
  document.querySelector("main").inert = open;
  byId("menu").ariaExpanded = open;
  byId(open ? "new" : "menu").focus();
}

export function markOpenConversation() {
  for (const link of byId("conversations").querySelectorAll("a")) mark(link);
}

function mark(link) {
  link.ariaCurrent = link.hash === location.hash ? "page" : null;
  return link;
}

function items(conversations) {
  const groups = Map.groupBy(conversations, ({ updated }) => period(new Date(updated * 1000)));
  return [...groups].flatMap(([name, some]) => [el("li.quiet", {}, name), ...some.map(item)]);
}

function period(time) {
  const days = (new Date().setHours(24, 0, 0, 0) - time) / DAY_MS;
  if (days <= 7) return days <= 1 ? "Today" : days <= 2 ? "Yesterday" : "The last seven days";
  return time.toLocaleDateString("en", { month: "long", year: "numeric" });
}

function item({ id, title }) {
  const path = `api/conversations/${id}`;

  async function rename() {
    const keep = (words) => call("PATCH", path, { json: { title: words } });
    if (await askForText("Rename the conversation", "Title", "Rename", keep, { value: title }))
      tell("conversations");
  }

  async function remove() {
    const text = `“${title}” will be gone for good.`;
    if (!(await confirmed("Delete the conversation?", text, "Delete", () => call("DELETE", path))))
      return;
    forgetConversation(id);
    tell("conversations");
    byId("new").focus();
  }

  const link = mark(el("a", { href: `#talk/${id}`, title }, title));
  return el(
    "li",
    {},
    link,
    iconButton("pen", "Rename", rename),
    iconButton("bin", "Delete", remove),
  );
}
