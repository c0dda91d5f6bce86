"""`doctor`."""

from typer import Exit

from budwood.audit.doctor import examine
from budwood.cli.options import EmbedderName, EngineFlags, Json, with_groups, without_model
from budwood.cli.output import print_json, print_table
from budwood.engine import EngineSettings


@with_groups
def doctor(model: EngineFlags, embedder: EmbedderName = None, json: Json = False) -> None:
    """Check the installation and the models, and name the command that mends each fault."""
    settings = model.given()
    name = settings.pop("model", None)
    with without_model(embedder) as budwood:
        chosen = EngineSettings(**settings)
        own = budwood._embedder
        embedders = budwood.embedder, own.for_documents.name if own else None
        findings = examine(budwood.store, name or budwood.model, chosen, *embedders)
    healthy = all(finding.status != "fault" for finding in findings)
    if json:
        print_json({"ok": healthy, "checks": findings})
    else:
        rows: list[tuple[str, str, str]] = []
        for finding in findings:
            rows.append((finding.status, finding.name, finding.detail))
            rows += [("", "", f"fix: {finding.fix}")] if finding.fix else []
        print_table(rows)
    if not healthy:
        raise Exit(1)
