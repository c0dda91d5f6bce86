// A list that the server gives in parts, with a box to filter it.

import { get } from "./api.js";
import { el, fill } from "./dom.js";
import { acting, reporting } from "./notices.js";

const TYPING_MS = 200;
const AT_A_TIME = 50;
const MOST_AT_A_TIME = 1000;

export class Listing {
  #kind;
  #things = [];
  #loads = 0;

  constructor(root) {
    [this.list, this.filter, this.more, this.heading] = ["ul", "[type=search]", ".more", "h2"].map(
      (part) => root.querySelector(part),
    );
    let timer;
    this.filter.oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(
        reporting(() => this.#load(0)),
        TYPING_MS,
      );
    };
    acting(this.more, () => this.#load(this.#things.length));
  }

  // `kind` has a `path` and `query`, `items` to make the elements, a `heading`, and words for `empty`.
  // Another list is taken away at once, so that what is shown is never that of another collection.
  async show(kind) {
    const source = (one) => JSON.stringify([one?.path, one?.query]);
    if (source(kind) !== source(this.#kind)) {
      this.#things = [];
      this.filter.value = "";
      this.more.hidden = true;
      for (const part of [this.list, this.heading]) part?.replaceChildren();
    }
    this.#kind = kind;
    await this.#load(0, Math.min(Math.max(this.#things.length, AT_A_TIME), MOST_AT_A_TIME));
  }

  async #load(offset, limit = AT_A_TIME) {
    const [kind, load, containing] = [this.#kind, ++this.#loads, this.filter.value.trim()];
    const { total, data } = await get(kind.path, { ...kind.query, containing, offset, limit });
    if (load !== this.#loads) return;
    const things = [...this.#things.slice(0, offset), ...data];
    // The same items stay as they are, with what is unfolded and focused in them.
    if (!things.length || JSON.stringify(things) !== JSON.stringify(this.#things)) {
      const empty = el("li.empty.quiet", {}, containing ? "Nothing has these words." : kind.empty);
      const controls = () => [...this.list.querySelectorAll("a, button, summary")];
      const focused = controls().indexOf(document.activeElement);
      fill(this.list, things.length ? kind.items(things) : empty);
      controls()[focused]?.focus({ preventScroll: true });
    }
    this.#things = things;
    this.more.hidden = things.length >= total;
    if (this.heading) this.heading.textContent = kind.heading(total);
  }
}
