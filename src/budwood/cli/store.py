"""`store`."""

from typing import Annotated

from typer import Argument, Option, Typer

from budwood import BudwoodError, CheckReport, GcReport
from budwood.cli.options import EngineFlags, Json, with_groups, without_model
from budwood.cli.output import note, print_json, print_table
from budwood.cli.run import show_warmed
from budwood.util.sizes import format_size

app = Typer(help="Look after the home: your data and the stored KV blocks.")


@app.command()
def stats(json: Json = False) -> None:
    """Show what is stored."""
    with without_model() as budwood:
        found = budwood.store.stats()
    if json:
        print_json(found)
        return
    print_table(
        [
            ("home", found.home),
            ("blocks", f"{found.blocks:,}"),
            ("tokens", f"{found.tokens:,}"),
            ("size", f"{format_size(found.bytes)} of {format_size(found.limit)}"),
            ("pins", ", ".join(found.pins) or "none"),
        ]
    )


@app.command()
def check(
    repair: Annotated[bool, Option("--repair", help="Do as `store repair` does.")] = False,
    json: Json = False,
) -> None:
    """Read your data and every block against their digests. Exits 1 on damage."""
    with without_model() as budwood:
        report = budwood.store.check(repair=repair)
    if json:
        print_json(vars(report) | {"ok": report.ok})
    else:
        print(*report.damaged, _summary(report), sep="\n")
        for line in report.lost:
            print(f"Lost from {line}.")
        for folder in report.kept:
            print(f"The damaged files are kept in {folder}.")
    if not report.ok:
        raise BudwoodError("The home is damaged. Run `budwood store repair`.")


@app.command()
def repair(json: Json = False) -> None:
    """Mend what `store check` finds, from snapshots, and list what was lost."""
    check(True, json)


@app.command()
def gc(json: Json = False) -> None:
    """Tidy up after crashes, evict down to the limit, and clear removed text from snapshots."""
    with without_model() as budwood:
        _show_collected(budwood.store.gc(), json)


@app.command()
def limit(
    size: Annotated[str, Argument(help="Such as 500MB or 20GB.")], json: Json = False
) -> None:
    """Set the disk limit for all models' blocks, and evict down to it."""
    with without_model() as budwood:
        _show_collected(budwood.store.set_limit(size), json)


@app.command()
def unpin(name: str, json: Json = False) -> None:
    """Forget a pin and its text, so that its blocks can be evicted."""
    with without_model() as budwood:
        budwood.store.unpin(name)
    if json:
        print_json({"unpinned": name})
    else:
        print(f"Unpinned {name}.")


@app.command()
@with_groups
def rewarm(model: EngineFlags, json: Json = False) -> None:
    """Build the pins' blocks again after an upgrade. Each keeps the options not given here."""
    with without_model() as budwood:
        results = budwood.rewarm(**model.given())
    if not results:
        note("There are no pins. Make one with `budwood warm --pin NAME`.")
    show_warmed(results, results if json else None)


def _summary(report: CheckReport) -> str:
    checked = f"{report.databases:,} databases and {report.checked:,} blocks checked"
    summary = f"{checked}, {len(report.damaged):,} damaged"
    if not (report.repaired and report.damaged):
        return f"{summary}."
    return f"{summary} and repaired." + " Nothing of yours was lost." * (not report.lost)


def _show_collected(report: GcReport, json: bool) -> None:
    if json:
        print_json(report)
    else:
        print(
            f"{report.evicted_blocks:,} blocks evicted ({format_size(report.freed_bytes)}); "
            f"{format_size(report.bytes)} of {format_size(report.limit)} used."
        )
    if report.bytes > report.limit:
        note("warning: The pins alone exceed the limit. Free one with `budwood store unpin NAME`.")
