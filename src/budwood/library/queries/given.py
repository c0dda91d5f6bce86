"""Calls whose arguments need no finding: given by name, or those of a taught question."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from budwood.library.entry import Entry
from budwood.library.methods.given import Given
from budwood.library.queries.calling import Call, beyond_evidence, spelt_for
from budwood.library.queries.fitting import Instance
from budwood.library.queries.mentions import NUMBER, Mention, asked, today
from budwood.library.queries.query import Slot
from budwood.library.queries.readings import fills
from budwood.library.queries.taught import Taught
from budwood.util.errors import BudwoodError, InputError


def recalled(entry: Entry, taught: Taught) -> Call:
    """With the entry's own values, except that "last month" is counted from today."""
    query = next((one for one in taught.fitted.queries if entry.id in one.entries), None)
    if query is None:
        raise BudwoodError("The library changed while the question was read. Ask it again.")
    instance, now = Instance.of(entry, taught.statement(entry)), asked(entry.problem, today())
    spelt = {use.literal: use.mention for use in instance.uses}
    arguments = {gap.parameter: spelt[gap.place] for gap in query.template.gaps}
    for name, then in arguments.items():
        anew = (
            one
            for one in (now.values if now else ())
            if one.is_relative and one.places == then.places
        )
        arguments[name] = next(anew, then) if then.is_relative else then
    for slot in query.slots:
        if now and slot.parameter.type == "choice":
            # The column may spell it otherwise by now.
            then, database = arguments[slot.name], taught.database
            span = then.first, then.end
            held = taught.reader.mentions(now, database.schema(), database.known_values, [span])
            found = next((m for m in held if m.kind == slot.kind and m.held), None)
            if found and not any(v == then.value and c in slot.columns for v, c in found.held):
                arguments[slot.name] = spelt_for(slot, replace(found, value=then.value))
    sources = {n: now.source(m.first, m.end) for n, m in arguments.items()} if now else {}
    # "In March" meant the taught year, and may now mean another.
    moved = (m for m in arguments.values() if m.doubt and m.is_relative and m not in spelt.values())
    return Call(
        query, arguments, sources, "recalled", entry.id, tuple(m.doubt or "" for m in moved)
    )


def by_name(method: str, given: Mapping[str, Given], taught: Taught) -> Call | None:
    queries = taught.fitted.queries if taught.has_any() else ()
    if not (query := next((one for one in queries if one.name == method), None)):
        return None
    signature, names = str(query.method()), [slot.name for slot in query.slots]
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"{signature} has no parameter {unknown[0]!r}.")
    if missing := [name for name in names if name not in given]:
        raise InputError(f"{signature} also needs {', '.join(missing)}. Give each as NAME=VALUE.")
    arguments, sources = {}, {}
    for slot in query.slots:
        value = given[slot.name]
        text = format(Decimal(repr(value)), "f") if isinstance(value, float) else str(value)
        if not (mention := _mention(slot, value, text, taught)) or not fills(query, slot, mention):
            raise InputError(f"{text[:80]!r} cannot be read as `{slot.parameter}`, in {signature}.")
        arguments[slot.name], sources[slot.name] = spelt_for(slot, mention), text
    call = Call(query, arguments, sources, "method", query.entries[0])
    doubts = (*(mention.doubt for mention in arguments.values()), *beyond_evidence(call))
    return replace(call, doubts=tuple(filter(None, doubts)))


def _mention(slot: Slot, value: Given, text: str, taught: Taught) -> Mention | None:
    if not (question := asked(text, today(), whole=True)):
        return None
    whole, database = (0, len(question.words)), taught.database
    found = list(question.values)
    if slot.parameter.type in ("choice", "text"):
        for look_up in (database.known_values, database.find_values)[: 1 + slot.is_key]:
            found = taught.reader.mentions(question, database.schema(), look_up, [whole])
            if any(mention.kind == slot.kind and not mention.is_free for mention in found):
                break
        found = [mention for mention in found if not mention.is_free]
        found += [Mention(*whole, slot.kind, text)] * (slot.parameter.type == "text")
    for mention in found:
        if mention.kind == slot.kind and (mention.first, mention.end) == whole:
            if slot.kind == NUMBER and not isinstance(value, str):
                mention = replace(mention, value=Fraction(text), doubt=None)
            return replace(
                mention,
                unit=mention.unit or slot.parameter.unit or "" if slot.kind == NUMBER else "",
            )
    return None
