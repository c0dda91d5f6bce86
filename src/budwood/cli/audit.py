"""`audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from budwood import InputError, verify_receipts
from budwood.audit.audit import DEFAULT_POSITION_SAMPLES, DEFAULT_SAMPLES
from budwood.audit.chart import chart, label
from budwood.audit.samples import MAX_SAMPLES
from budwood.cli.options import ChartFile, EngineFlags, Json, check_chart_file, with_groups
from budwood.cli.output import note, one_line, print_json, print_table

app = Typer(help="Prove the claims on your own model and machine.")

Samples = Annotated[int, Option(min=1, max=MAX_SAMPLES, help="How many to test.")]
Seed = Annotated[int, Option(help="Draws other samples.")]
Registration = Annotated[Path, Argument(readable=False, help="The registration's file.")]
_DEFAULT_FILE = Path("registration.json")


@app.command()
@with_groups
def exact(
    *, samples: Samples = DEFAULT_SAMPLES, seed: Seed = 0, model: EngineFlags, json: Json = False
) -> None:
    """Check that grafts from disk, in another process, equal fresh runs."""
    with model.open() as budwood:
        report = budwood.audit().exact(samples, seed=seed)
    if json:
        print_json(report)
    else:
        chains = f"in chains of up to {report.longest_chain} blocks"
        control = "differs, as it must" if report.control_differs else "DOES NOT DIFFER"
        print_table(
            [
                ("Equal digests", f"{report.equal} of {report.samples}"),
                ("Greatest KL divergence", f"{report.max_kl:.3g}"),
                ("Argmax agreement", f"{report.argmax_agreement:.1%} of {report.steps:,} steps"),
                ("Grafted", f"{report.grafted_tokens:,} tokens, {chains}"),
                ("Control, altered state", f"{control} (KL {report.control_kl:.2g})"),
                ("Fingerprint", report.fingerprint),
            ]
        )
    _end(report.faults)


@app.command()
@with_groups
def positions(
    *,
    samples: Samples = DEFAULT_POSITION_SAMPLES,
    seed: Seed = 0,
    chart_file: ChartFile = None,
    model: EngineFlags,
    json: Json = False,
) -> None:
    """Show why a block is grafted only at its own position."""
    check_chart_file(chart_file)
    with model.open() as budwood:
        report = budwood.audit().positions(samples, seed=seed)
    rows = [("case", "against", "equal", "mean KL", "greatest KL", "argmax agreement")]
    for row in report.rows:
        figures = (f"{row.mean_kl:.2g}", f"{row.max_kl:.2g}", f"{row.argmax_agreement:.1%}")
        rows.append((label(row), row.reference, f"{row.equal} of {row.samples}", *figures))
    print_json(report) if json else print_table(rows)
    if not any(row.distance for row in report.rows):
        note("This model's state cannot be moved or stitched at all.")
    if chart_file:
        chart_file.write_text(chart(report), encoding="utf-8")
    _end([] if report.ok else ["a block at its own position gave other logits"])


@app.command()
@with_groups
def register(
    file: Registration = _DEFAULT_FILE,
    *,
    samples: Samples = DEFAULT_SAMPLES,
    seed: Seed = 0,
    model: EngineFlags,
    json: Json = False,
) -> None:
    """Write down what the logits must be, under one hash to publish."""
    with model.open() as budwood:
        registered = budwood.audit().register(file, samples, seed=seed)
    print_json(registered) if json else print(registered.sha256)
    note(f"{samples} samples are registered in {file}. `budwood audit replay` runs them.")


@app.command()
@with_groups
def replay(
    file: Registration = _DEFAULT_FILE,
    *,
    anyway: Annotated[
        bool, Option("--anyway", help="Run the samples under another configuration too.")
    ] = False,
    model: EngineFlags,
    json: Json = False,
) -> None:
    """Run a registration, with its own model and options but for those given."""
    with EngineFlags().open() as budwood:
        report = budwood.audit().replay(file, anyway=anyway, **model.given())
    if json:
        print_json(report)
    else:
        counted = "" if report.equal is None else f": {report.equal} of {report.samples} equal"
        print(f"{report.verdict}{counted}")
    note(f"Registration {report.sha256}, made {report.made}.")
    if report.changes:
        raise InputError(
            f"This is another configuration, so it is not comparable: {', '.join(report.changes)}. "
            "Match those, or register anew."
        )
    _end(report.faults)


@app.command()
def verify(
    file: Annotated[Path, Argument(readable=False, help="A file of receipts.")],
    last: Annotated[
        str | None, Option(metavar="HASH", help="The last hash, as the run printed it.")
    ] = None,
    json: Json = False,
) -> None:
    """Check receipts and score them again. It needs no model and no engine."""
    report = verify_receipts(file, last=last)
    if json:
        print_json(vars(report) | {"ok": report.ok})
    elif report.fault:
        print(one_line(f"{file}: {report.fault}."))
    else:
        print(f"The chain of {report.receipts:,} is whole. The last hash is {report.last_sha256}.")
        if report.scored:
            print(f"{report.correct:,} of {report.scored:,} are right", end="; ")
            print(f"{report.rescored:,} were scored again.")
        if not last:
            note("Only that hash shows a cut end or a rewritten chain. Check it with --last.")
    _end([report.fault] if report.fault and json else [])
    if report.fault:
        raise Exit(1)


def _end(faults: list[str]) -> None:
    for fault in faults:
        note(f"fault: {fault}")
    if faults:
        raise Exit(1)
