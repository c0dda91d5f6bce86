"""Which literals of a taught query its question spells, and how."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from budwood.library.queries.mentions import TEXT, Asked, Mention, spells, today, words_of
from budwood.library.queries.statement import Literal, Statement
from budwood.library.queries.template import Form
from budwood.library.reading import vocabulary
from budwood.library.reading.periods import Period, around

_A_DATE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})([ T][0-9:.]+Z?|%)?")
_A_MONTH = re.compile(r"([0-9]{4}-[0-9]{2})(-?%)?")
_A_YEAR = re.compile(r"([0-9]{4})(-?%)?")
_A_LENGTH = re.compile(r"([-+]?)([0-9]+)( (?:second|minute|hour|day|week|month|year)s?)", re.I)
# People count "the last 7 days" with today or without.
_EDGES = {
    ">=": "first rolling_second",
    ">": "last before rolling_first",
    "<": "after first",
    "<=": "last",
}
_MOVING = re.compile(
    r"\b(?:ago|so far|recent(?:ly)?|lately|(?:last|this|next|past|previous) (?:\w+ )?"
    r"(?:\w*days?|week(?:s|end)?|fortnight|months?|quarters?|years?|night|morning))\b",
    re.IGNORECASE,
)
# A year that is further from today's is the query's own constant, and no outdated "last year".
_STALE_YEARS = 2


@dataclass(frozen=True)
class Use:
    literal: int
    mention: Mention
    form: Form


def uses_in(statement: Statement, question: Asked) -> list[Use]:
    """Literals that share a mention are one parameter. No two mentions overlap."""
    literals = list(enumerate(statement.literals))
    found = [
        Use(n, *one)
        for n, literal in literals
        for one in _spellings(literal, question, statement.dialect)
    ]
    for mention in relative if len(relative := _relative(question)) == 1 else ():
        fixed = {use.literal for use in found if use.mention != mention}
        if whole := _bounds_of(mention, [pair for pair in literals if pair[0] not in fixed]):
            found = [use for use in found if use.mention != mention] + whole
    # A day that ends one period and starts the next belongs to the one that it usually bounds.
    usual = {use.literal for use in found if _is_usual(use, statement.literals[use.literal])}
    found = [u for u in found if _is_usual(u, literals[u.literal][1]) or u.literal not in usual]
    by_value: dict[tuple[str, str], list[Use]] = defaultdict(list)
    for use in sorted(found, key=lambda use: -len(use.mention.places)):
        by_value[use.mention.kind, str(use.mention.value).casefold()].append(use)
    chosen: list[Use] = []
    for same in by_value.values():
        places = {at for use in chosen for at in use.mention.places}
        spent = {use.literal for use in chosen}
        same = [u for u in same if places.isdisjoint(u.mention.places) and u.literal not in spent]
        chosen += _shared_out(same, statement.literals)
    return sorted(chosen, key=lambda use: use.literal)


def is_frozen_in_time(statement: Statement, question: Asked, uses: Sequence[Use]) -> bool:
    """Whether it has fixed dates for a question that will mean other days tomorrow."""
    used = {use.literal for use in uses}
    year = today().year
    fixed = [one for n, one in enumerate(statement.literals) if n not in used]
    recent = {str(year + step) for step in range(-_STALE_YEARS, _STALE_YEARS + 1)}
    has_dates = any(
        _A_DATE.fullmatch(one.value)
        or _A_MONTH.fullmatch(one.value)
        or (one.unit_of_time == "year" and one.value in recent)
        or (one.unit_of_time == "month" and one.value.isdecimal())
        for one in fixed
    )
    is_moving = bool(_relative(question) or _MOVING.search(question.text))
    return has_dates and is_moving and not statement.reads_clock


def is_outdated(uses: Sequence[Use], statement: Statement) -> bool:
    """Whether the query was written for an earlier "last month" than today's."""
    moving = (use for use in uses if use.mention.is_relative)
    return any(
        str(u.form.of(u.mention.value)) != statement.literals[u.literal].value for u in moving
    )


def _relative(question: Asked) -> list[Mention]:
    return [mention for mention in question.values if mention.is_relative]


def _is_usual(use: Use, literal: Literal) -> bool:
    return use.form not in _period_forms(literal)[1:]


def _shared_out(uses: list[Use], literals: Sequence[Literal]) -> list[Use]:
    """One value, which the question may give twice and the query may hold for other reasons."""
    if uses and uses[0].mention.kind == TEXT:
        # In IN ('York', 'YORK') no one argument gives both.
        values = (use.mention.value for use in uses)
        fitting = (
            v for v in values if all(u.form.of(v) == literals[u.literal].value for u in uses)
        )
        if (value := next(fitting, None)) is None:
            return []
        uses = [replace(use, mention=replace(use.mention, value=value)) for use in uses]
    mentions = sorted(dict.fromkeys(use.mention for use in uses), key=lambda one: one.first)
    purposes = {
        use.literal: (literals[use.literal].column, literals[use.literal].role) for use in uses
    }
    distinct = list(dict.fromkeys(purposes[n] for n in sorted(purposes)))
    if len(mentions) > 1 and len(mentions) == len(distinct):
        doubt = "the taught question gives one value twice"
        return [
            replace(use, mention=replace(use.mention, doubt=doubt))
            for use in uses
            if use.mention == mentions[distinct.index(purposes[use.literal])]
        ]

    def rank(use: Use) -> tuple[bool, bool]:
        column, role = purposes[use.literal]
        return role not in ("", "limit") and bool(column), bool(role)

    best = max(map(rank, uses), default=None)
    return [use for use in uses if rank(use) == best and use.mention == mentions[0]]


def _spellings(literal: Literal, question: Asked, dialect: str) -> Iterator[tuple[Mention, Form]]:
    if literal.role == "place":
        return
    found = [
        (mention, form)
        for mention in question.values
        if question.source(mention.first, mention.end).casefold() != "one"
        if (form := _form(literal, mention))
    ]
    is_text = literal.role and not (literal.is_number or literal.cast)
    yield from found or (_as_text(literal, question, dialect) if is_text else ())


def _form(literal: Literal, mention: Mention) -> Form | None:
    value, text = mention.value, literal.value
    if isinstance(value, Period):
        forms = _period_forms(literal) if literal.role else ()
        # A bare year is a number too, and stays one unless it bounds dates.
        is_number = value.grain == "year" and not mention.is_relative and text.isdecimal()
        return next((f for f in forms if not is_number and str(f.of(value)) == text), None)
    assert isinstance(value, Fraction)
    if literal.is_number:
        number = _number(text)
        if mention.unit == "percent" and number == value / 100 != 0:
            return Form("share")
        name = "count" if literal.role == "limit" else "number"
        is_decimal = literal.is_operand and "." in text
        return Form("decimal" if is_decimal else name) if number == value else None
    if (length := _A_LENGTH.fullmatch(text)) and int(length[2]) == value:
        is_same_unit = mention.unit in ("", length[3].strip().casefold().rstrip("s"))
        return Form("digits", length[1], length[3]) if is_same_unit else None
    return Form("digits") if literal.unit_of_time == "year" and text == str(value) else None


def _period_forms(literal: Literal) -> list[Form]:
    if found := _A_DATE.fullmatch(literal.value):
        return [Form(edge, "", found[2] or "") for edge in _EDGES.get(literal.role, "day").split()]
    if found := _A_MONTH.fullmatch(literal.value):
        return [Form("month", "", found[2] or "")]
    if (found := _A_YEAR.fullmatch(literal.value)) and (literal.unit_of_time == "year" or found[2]):
        return [Form("year_number" if literal.is_number else "year", "", found[2] or "")]
    return []


def _bounds_of(mention: Mention, literals: list[tuple[int, Literal]]) -> list[Use]:
    """If they bound any one month: a file that says "last month" may have been written earlier."""
    now = mention.value
    assert isinstance(now, Period)
    dated = [(n, one) for n, one in literals if one.role and _period_forms(one)]
    roles = {one.role for _, one in dated}
    # A single day, or one bound alone, may be any other date that the query needs.
    is_whole = roles <= {"=", "like"} or bool(roles & {"<", "<="})
    anchors = [one for _, one in dated if one.role in ("=", "like", ">=")]
    for anchor in anchors if is_whole and now.grain not in ("day", "days") else ():
        try:
            day = datetime.date.fromisoformat(f"{anchor.value.rstrip('%-')}-01-01"[:10])
            then = around(day, now.grain)
        except (ValueError, OverflowError):
            continue
        uses = [
            Use(n, mention, form)
            for n, literal in dated
            for form in _period_forms(literal)[:1]
            if str(form.of(then)) == literal.value
        ]
        is_far = abs(then.first.year - now.first.year) > _STALE_YEARS
        is_constant = is_far and any(use.form.name.startswith("year") for use in uses)
        if len(uses) == len(dated) and then.first <= now.first and not is_constant:
            return uses
    return []


def _as_text(literal: Literal, question: Asked, dialect: str) -> Iterator[tuple[Mention, Form]]:
    value, wanted, keys = literal.value, words_of(literal.value), question.keys
    name = next((one for one in ("lower", "upper", "trim") if one in literal.wrappers), "text")
    form = Form("ascii_" * (dialect == "sqlite" and name in ("lower", "upper")) + name)
    if literal.role == "like" or not (literal.column and literal.is_a_columns_value):
        # What stands around the words, as in '%,red,%', belongs to the query.
        if not (wanted := tuple(word for word in wanted if word.key != "%")):
            return
        start, end = wanted[0].start, wanted[-1].end
        value, form = value[start:end], Form(form.name, value[:start], value[end:])
        if "%" in value:
            return
    # The grade A is not the article.
    is_small = len(wanted) == 1 and wanted[0].key in vocabulary.grammar(question.language)
    for at in range(len(keys) - len(wanted) + 1) if wanted else ():
        is_there = spells(keys[at : at + len(wanted)], [word.key for word in wanted])
        if is_there and not (is_small and question.words[at].text != wanted[0].text):
            yield Mention(at, at + len(wanted), TEXT, value), form


def _number(text: str) -> Fraction | None:
    return Fraction(text) if re.fullmatch(r"-?[0-9]{1,40}(?:\.[0-9]{0,40})?", text) else None
