// One question with its reply, while that is written and afterwards.

import { call } from "./api.js";
import { citations } from "./citations.js";
import { openDialog } from "./dialogs.js";
import { el, field, fill, folded } from "./dom.js";
import { costButton } from "./graft.js";
import { rendered } from "./html.js";
import { copy, iconButton } from "./notices.js";
import { solutionCard } from "./solution.js";
import { forThePage, progressWords } from "./words.js";

const ENDINGS = {
  stopped: "Stopped.",
  interrupted: "The server stopped before this reply was finished.",
};

export class TurnView {
  #thought = el("p.text.quiet");
  #thinking = Object.assign(folded("Thinking", this.#thought), {
    className: "thinking",
    hidden: true,
  });
  #reply = el("div.markdown");
  #rest = el("div");
  #answer = el("div.answer", {}, this.#thinking, this.#reply, this.#rest);
  #blocks = [];

  // `path` is the turn's on the server. `askAgain` puts a question in this turn's place.
  constructor(turn, path, askAgain) {
    Object.assign(this, { number: turn.number, path, askAgain });
    this.element = el(
      "article.turn",
      {},
      el("p.question.text", { dir: "auto" }, turn.question),
      this.#answer,
    );
    if (turn.status !== "running") this.finish(turn);
    else this.tell("Working…");
  }

  tell(words) {
    this.#answer.ariaBusy = "true";
    if (this.#rest.textContent !== words) fill(this.#rest, el("p.quiet.working", {}, words));
  }

  grow({ kept, blocks, thinking, progress }, isFirst) {
    if (isFirst) fill(this.#thought);
    if (thinking) {
      this.#thinking.open ||= this.#thinking.hidden;
      this.#thinking.hidden = false;
      this.#thought.append(thinking);
    }
    this.#show([...this.#blocks.slice(0, kept), ...blocks]);
    const isPreparing = progress && progress.done < progress.total;
    this.tell(
      isPreparing ? progressWords(progress) : this.#blocks.length ? "Writing…" : "Working…",
    );
  }

  finish(turn) {
    const { outcome, settings } = turn;
    fill(this.#thought, turn.thinking);
    this.#thinking.hidden = !turn.thinking;
    this.#show(turn.blocks);
    const note = (words) => words && el("p.quiet", {}, words);
    fill(
      this.#rest,
      outcome?.route && solutionCard({ ...outcome, text: turn.reply }, this.#asked(turn)),
      outcome?.sources && citations(outcome, turn.question, settings.collection),
      note(ENDINGS[turn.status]),
      note(
        outcome?.cut_off &&
          "It was cut off, at the longest reply of the settings or of the model's context.",
      ),
      outcome?.warnings.map(note),
      turn.error && el("p.fault", { role: "alert" }, forThePage(turn.error)),
      this.#actions(turn),
    );
    this.#answer.ariaBusy = "false";
  }

  // Blocks that have not changed stay, and with them what the user has selected.
  #show(blocks) {
    if (blocks.length && !this.#blocks.length) this.#thinking.open = false;
    let same = 0;
    while (same < blocks.length && blocks[same] === this.#blocks[same]) same += 1;
    while (this.#reply.children.length > same) this.#reply.lastChild.remove();
    for (const block of blocks.slice(same))
      this.#reply.append(Object.assign(rendered(block), { dir: "auto" }));
    this.#blocks = blocks;
  }

  #asked(turn) {
    const onReview = async (review) => {
      await call("PUT", `${this.path}/review`, { json: review });
      this.finish({ ...turn, review });
    };
    const settled = () => this.#rest.querySelector(".actions button").focus();
    return {
      problem: turn.question,
      collection: turn.settings.collection,
      review: turn.review,
      onReview,
      settled,
    };
  }

  #actions({ question, reply, outcome, settings }) {
    const ifLast = (control) => (control.classList.add("if-last"), control);
    const edit = () => {
      const text = el("textarea", { rows: 5, required: true, value: question });
      const content = field("Question", text, "The new reply takes the place of this one.");
      return openDialog("Change the question", content, {
        submit: ["Ask", () => this.askAgain(text.value)],
      }).closed;
    };
    return el(
      "div.row.actions",
      {},
      reply && iconButton("copy", "Copy the reply", () => copy(reply)),
      ifLast(iconButton("pen", "Change the question", edit)),
      ifLast(iconButton("again", "Ask again", () => this.askAgain(question))),
      outcome && costButton(outcome, this.path),
      outcome &&
        el(
          "span.quiet",
          {},
          settings.mode === "chat" ? outcome.model : `from “${settings.collection}”`,
        ),
    );
  }
}
