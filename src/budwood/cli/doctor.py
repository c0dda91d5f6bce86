"""`doctor`."""

from typer import Exit

from budwood.cli.options import Json, without_model
from budwood.cli.output import print_json, print_table
from budwood.doctor import examine


def doctor(json: Json = False) -> None:
    """Check the installation, and name the command that mends each fault."""
    with without_model() as budwood:
        findings = examine(budwood.store)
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
