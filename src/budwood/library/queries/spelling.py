"""Which literals of a taught query its question spells, and how."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from budwood.library.queries.mentions import TEXT, Asked, Mention, words_of
from budwood.library.queries.statement import Literal, Statement
from budwood.library.queries.template import Form
from budwood.library.reading import vocabulary
from budwood.library.reading.periods import Period, around

_A_DATE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})([ T][0-9:.]+Z?|%)?")
_A_MONTH = re.compile(r"([0-9]{4}-[0-9]{2})(-?%)?")
_A_YEAR = re.compile(r"([0-9]{4})(-?%)?")
_A_LENGTH = re.compile(r"([-+]?)([0-9]+)( (?:second|minute|hour|day|week|month|year)s?)", re.I)
_A_PATTERN = re.compile("(%?)([^%]+)(%?)")
_EDGES = {">=": "first", "<": "after first", "<=": "last", ">": "last before"}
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
    found = [Use(n, *one) for n, literal in literals for one in _spellings(literal, question)]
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
    fixed = (one.value for n, one in enumerate(statement.literals) if n not in used)
    has_dates = any(_A_DATE.fullmatch(value) or _A_MONTH.fullmatch(value) for value in fixed)
    return has_dates and bool(_relative(question)) and not statement.reads_clock


def _relative(question: Asked) -> list[Mention]:
    return [mention for mention in question.values if mention.is_relative]


def _is_usual(use: Use, literal: Literal) -> bool:
    return use.form not in _period_forms(literal)[1:]


def _shared_out(uses: list[Use], literals: Sequence[Literal]) -> list[Use]:
    """One value, which the question may give twice and the query may hold for other reasons."""
    mentions = sorted({use.mention for use in uses}, key=lambda one: one.first)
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


def _spellings(literal: Literal, question: Asked) -> Iterator[tuple[Mention, Form]]:
    if literal.role == "place":
        return
    found = [
        (mention, form)
        for mention in question.values
        if question.source(mention.first, mention.end).casefold() != "one"
        if (form := _form(literal, mention))
    ]
    is_text = literal.role and not (literal.is_number or literal.cast)
    yield from found or (_as_text(literal, question) if is_text else ())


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
        return Form("number") if number == value else None
    if (length := _A_LENGTH.fullmatch(text)) and int(length[2]) == value:
        is_same_unit = mention.unit in ("", length[3].strip().casefold().rstrip("s"))
        return Form("digits", length[1], length[3]) if is_same_unit else None
    return Form("digits") if literal.is_year and text == str(value) else None


def _period_forms(literal: Literal) -> list[Form]:
    if found := _A_DATE.fullmatch(literal.value):
        return [Form(edge, "", found[2] or "") for edge in _EDGES.get(literal.role, "day").split()]
    if found := _A_MONTH.fullmatch(literal.value):
        return [Form("month", "", found[2] or "")]
    if (found := _A_YEAR.fullmatch(literal.value)) and (literal.is_year or found[2]):
        return [Form("year_number" if literal.is_number else "year", "", found[2] or "")]
    return []


def _bounds_of(mention: Mention, literals: list[tuple[int, Literal]]) -> list[Use]:
    """If they bound any one month: a file that says "last month" may have been written earlier."""
    now = mention.value
    assert isinstance(now, Period)
    dated = [(n, one) for n, one in literals if one.role and _period_forms(one)]
    for anchor in (one for _, one in dated if one.role in ("=", "like", ">=")):
        try:
            day = datetime.date.fromisoformat(f"{anchor.value.rstrip('%-')}-01-01"[:10])
            then = around(day, now.grain)
            if now.grain == "days":
                then = Period(day, day + (now.last - now.first), "days")
        except (ValueError, OverflowError):
            continue
        uses = [
            Use(n, mention, form)
            for n, literal in dated
            for form in _period_forms(literal)[:1]
            if str(form.of(then)) == literal.value
        ]
        is_far = abs(then.first.year - now.first.year) > _STALE_YEARS
        if len(uses) == len(dated) and not (is_far and uses[0].form.name.startswith("year")):
            return uses
    return []


def _as_text(literal: Literal, question: Asked) -> Iterator[tuple[Mention, Form]]:
    value, form = literal.value, Form(literal.case or "text")
    if literal.role == "like":
        if not (pattern := _A_PATTERN.fullmatch(value)):
            return
        value, form = pattern[2], Form(form.name, pattern[1], pattern[3])
    wanted, keys = words_of(value), question.keys
    # The grade A is not the article.
    is_small = len(wanted) == 1 and wanted[0].key in vocabulary.grammar(question.language)
    for at in range(len(keys) - len(wanted) + 1) if wanted else ():
        is_there = keys[at : at + len(wanted)] == tuple(word.key for word in wanted)
        if is_there and not (is_small and question.words[at].text != wanted[0].text):
            yield Mention(at, at + len(wanted), TEXT, value), form


def _number(text: str) -> Fraction | None:
    return Fraction(text) if re.fullmatch(r"-?[0-9]{1,40}(?:\.[0-9]{0,40})?", text) else None
