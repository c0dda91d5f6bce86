"""`add`, `docs`, `search` and `ask`."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from budwood import Budwood, BudwoodError, Cited, InputError, Message, Source, WarmPlan
from budwood.cli.options import (
    AskFlags,
    ClusterFlags,
    Collection,
    EmbedderName,
    Json,
    ModelFlags,
    ReceiptFlags,
    with_groups,
    without_model,
)
from budwood.cli.output import bars, note, one_line, print_json, print_table, savings
from budwood.documents.collection import DEFAULT_RESULTS, MAX_QUESTION
from budwood.util.sizes import format_size
from budwood.util.text import decode, read_text

app = Typer(help="List, embed and remove documents.")

Questions = Annotated[Path | None, Option(readable=False, help="A file with one on each line.")]


@with_groups
def add(
    paths: Annotated[list[str], Argument(help="Text, PDF, Office files, mail…; or folders.")],
    *,
    warm: Annotated[bool, Option("--warm", help="Make the collection's KV blocks now.")] = False,
    collection: Collection = "default",
    model: ClusterFlags,
    json: Json = False,
) -> None:
    """Keep documents to search and ask. Run it again to take in changes."""
    if model.ray and not warm:
        raise InputError("Only making blocks can be spread. Give --warm with --ray.")
    with model.open() as budwood:

        def tell(plan: WarmPlan) -> None:
            store = budwood.store.stats()
            note(
                f"{plan.cold_pages:,} of {plan.pages:,} pages are not stored: {plan.cold_tokens:,} "
                f"tokens, which need {format_size(plan.bytes_needed)}. "
                f"The store holds {format_size(store.bytes)} of {format_size(store.limit)}."
            )

        documents, cluster = budwood.documents(collection), model.cluster(budwood)
        warm_all = partial(cluster.warm, collection) if cluster else documents.warm
        added = documents.add(*paths, embed=False)
        if not json:
            print(
                f"{added.added:,} added, {added.changed:,} changed, {added.unchanged:,} unchanged, "
                f"{added.removed:,} removed, {len(added.skipped):,} skipped; "
                f"{added.new_pages:,} new pages.",
                flush=True,
            )
        if added.ignored and not json:
            note(f"Ignore rules left out {added.ignored:,} files or folders. Name one to add it.")
        documents.embed()
        left = warm_all(tell) if warm else None
    if json:
        print_json(vars(added) | {"left_to_warm": left})
    if added.skipped and not (added.added or added.changed or added.unchanged):
        raise InputError("Nothing could be read, for the reasons above.")
    if left and left.cold_pages:
        raise BudwoodError(
            f"{left.cold_pages:,} pages are not stored, and need {format_size(left.bytes_needed)} "
            "more. They can be asked all the same. Make room and run this again to store them."
        )


def search(
    query: Annotated[str | None, Argument()] = None,
    questions: Questions = None,
    results: Annotated[int, Option(help="The most pages to show.")] = DEFAULT_RESULTS,
    collection: Collection = "default",
    embedder: EmbedderName = None,
    json: Json = False,
) -> None:
    """Find pages by their words and meaning, with no chat model."""
    with without_model(embedder) as budwood:
        documents = budwood.documents(collection)
        for asked in _asked(query, questions):
            sources = documents.search(asked, results=results)
            if json:
                print_json({"question": asked, "sources": sources})
                continue
            if questions:
                print(one_line(f"? {asked}"))
            for source in sources:
                print(_citation(source), source.text, "", sep="\n")
            if not sources:
                _explain_nothing(budwood, collection)


@with_groups
def ask(
    question: Annotated[str | None, Argument()] = None,
    *,
    questions: Questions = None,
    chat: Annotated[
        bool, Option("--chat", help="Take follow-up questions: typed, piped or from --questions.")
    ] = False,
    collection: Collection = "default",
    model: ModelFlags,
    flags: AskFlags,
    receipting: ReceiptFlags,
    json: Json = False,
) -> None:
    """Answer from the documents, and quote the source."""
    with receipting.open() as receipts, model.open() as budwood:
        documents, history = budwood.documents(collection), list[Message]()
        is_open = chat and not questions
        for asked in _conversation(question) if is_open else _asked(question, questions):
            if not json and (questions or (chat and not (sys.stdin and sys.stdin.isatty()))):
                print(one_line(f"? {asked}"))
            on_text = None if json else _print_piece
            answer = documents.ask(asked, history=history, on_text=on_text, **vars(flags))
            if chat:
                history += [Message("user", answer.read_as), Message("assistant", answer.content)]
            print_json({"question": asked} | vars(answer)) if json else _print_sources(answer)
            if answer.read_as != asked.strip():
                note(f"Read as: {answer.read_as}")
            note(savings(answer)) if answer.sources else _explain_nothing(budwood, collection)
            if answer.advice:
                note(answer.advice)
            if receipts:
                receipts.add(asked, answer, vars(flags))


@app.command("list")
def list_(collection: Collection = "default", json: Json = False) -> None:
    """Show the documents."""
    with without_model() as budwood:
        found = budwood.documents(collection).list()
        if json:
            print_json(found)
        elif found:
            print_table((document.path, f"{document.pages:,} pages") for document in found)
        else:
            _explain_nothing(budwood, collection)


@app.command()
def embed(
    collection: Collection = "default",
    embedder: EmbedderName = None,
    threads: Annotated[int | None, Option(help="Default: all cores.")] = None,
    json: Json = False,
) -> None:
    """Embed the pages that lack it, so that they are found by their meaning."""
    with Budwood(remote="", embedder=embedder, threads=threads, on_progress=bars) as budwood:
        if not budwood._embedder:
            raise InputError("Embedding needs an embedder. Name one with --embedder.")
        budwood._embedder.for_documents.load(bars)
        count = budwood.documents(collection).embed()
    print_json({"embedded": count}) if json else print(f"{count:,} pages embedded.")


@app.command()
def rm(paths: list[str], collection: Collection = "default", json: Json = False) -> None:
    """Remove documents, or all under a folder, with their index and blocks. Files stay."""
    with without_model() as budwood:
        removed = budwood.documents(collection).remove(*paths)
    print_json(removed) if json else print_table(("Removed", one.path) for one in removed)


def _asked(one: str | None, file: Path | None) -> Sequence[str]:
    if (one is None) == (file is None):
        raise InputError("Give a question, or --questions FILE.")
    if file is None:
        return [one or ""]
    lines = [line.strip() for line in read_text(file).split("\n")]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_QUESTION:
            raise InputError(
                f"{file}, line {number}: over {MAX_QUESTION:,} characters. Shorten it."
            )
    if not any(lines):
        raise InputError(f"{file} is empty. Put one question on each line.")
    return list(filter(None, lines))


def _conversation(first: str | None) -> Iterator[str]:
    if first:
        yield first
    if not sys.stdin:
        return
    if is_typed := sys.stdin.isatty():
        note("Ask a question, and then follow it up. Ctrl-D ends.")
    while True:
        print("? " * is_typed, end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline()):
            return
        if asked := decode(line, "The question").strip():
            yield asked


def _print_sources(answer: Cited) -> None:
    print()
    for number, source in enumerate(answer.sources, 1):
        label = "Looked in" if answer.declined else "Source"
        label += f" [{number}]" * (len(answer.sources) > 1 and not answer.declined)
        print(f"{label}: {_citation(source)}")
        place = source.path, source.location
        own = (one.quote for one in answer.support if (one.path, one.location) == place)
        for quote in dict.fromkeys(own):
            print(f"> {one_line(' '.join(quote.split()))}")
    sys.stdout.flush()
    if answer.declined and answer.unsupported:
        note("The model gave an answer that these pages do not support. --json shows it.")


def _citation(source: Source) -> str:
    return one_line(f"{source.path}, {source.location}")


def _print_piece(text: str) -> None:
    print(text, end="", flush=True)


def _explain_nothing(budwood: Budwood, collection: str) -> None:
    if budwood.documents(collection).list():
        note("No page fits that. Try other words.")
    else:
        note(f"The collection {collection!r} is empty. Fill it with `budwood add PATH`.")
