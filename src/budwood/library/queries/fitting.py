"""From entries to methods: those that differ only in the values that their questions spell."""

import collections
import datetime
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from budwood.library.entry import Entry
from budwood.library.methods.method import Parameter, Type, plain
from budwood.library.queries.mentions import (
    NUMBER,
    PERIOD,
    TEXT,
    Asked,
    Mention,
    Value,
    asked,
    marks_of,
)
from budwood.library.queries.query import Fitted, Query, Slot, Wording
from budwood.library.queries.spelling import Use, uses_in
from budwood.library.queries.statement import Literal, Name, Statement
from budwood.library.queries.template import Gap, Template
from budwood.library.reading import vocabulary
from budwood.library.reading.periods import Period

_WORDS_IN_A_NAME = 4
_OPEN_ENDED = frozenset(("<since", "<from", "<after", "<between"))
_BOUNDS = {">": "from_", ">=": "from_", "<": "to_", "<=": "to_"}


@dataclass(frozen=True)
class Instance:
    entry: Entry
    statement: Statement
    question: Asked | None
    uses: tuple[Use, ...]

    @classmethod
    def of(cls, entry: Entry, statement: Statement) -> "Instance":
        question = asked(entry.problem, day_of(entry))
        uses = uses_in(statement, question) if question else ()
        return cls(entry, statement, question, tuple(uses))

    @property
    def mentions(self) -> list[Mention]:
        """One for each parameter, in the order of the query."""
        return list(dict.fromkeys(use.mention for use in self.uses))

    def literals_of(self, mention: Mention) -> list[Literal]:
        return [self.statement.literals[u.literal] for u in self.uses if u.mention == mention]

    def columns_of(self, mention: Mention) -> tuple[Name, ...]:
        literals = self.literals_of(mention)
        if mention.kind == TEXT and not all(one.is_a_columns_value for one in literals):
            return ()
        return tuple(dict.fromkeys(filter(None, (one.column for one in literals))))

    @property
    def key(self) -> object:
        """The same for the instances of one method."""
        gaps = {use.literal: (self.mentions.index(use.mention), use.form) for use in self.uses}
        literals = enumerate(self.statement.literals)
        return self.statement.skeleton, *(gaps.get(n, (o.value, o.is_number)) for n, o in literals)


def day_of(entry: Entry) -> datetime.date:
    """The day that its "last month" was counted from."""
    try:
        return datetime.datetime.fromisoformat(entry.created).astimezone().date()
    except (ValueError, OverflowError):
        return datetime.date.today()


def text_columns(instances: Iterable[Instance]) -> list[tuple[Name, ...]]:
    """For each argument that is a text, the columns that it is compared with."""
    found = (one.columns_of(m) for one in instances for m in one.mentions if m.kind == TEXT)
    return list(filter(None, dict.fromkeys(found)))


def fit(
    instances: Sequence[Instance], kinds: dict[str, tuple[Name, ...]], data_words: tuple[str, ...]
) -> Fitted:
    groups: dict[object, list[Instance]] = collections.defaultdict(list)
    for instance in without_coincidences(instances):
        groups[instance.key].append(instance)
    kind_of = {column: kind for kind, columns in kinds.items() for column in columns}
    queries: list[Query] = []
    wordings: dict[object, Wording] = {}
    as_values: collections.Counter[str] = collections.Counter()
    for group, name in zip(groups.values(), _names(list(groups.values())), strict=True):
        query = _query(name, group, kind_of)
        for one in group:
            if not one.question:
                continue
            pairs = sorted(zip(one.mentions, query.slots, strict=True), key=lambda p: p[0].first)
            marks = marks_of(one.question, [replace(m, kind=slot.kind) for m, slot in pairs])
            order = tuple(slot.name for _, slot in pairs)
            doubt = next((m.doubt for m, _ in pairs if m.doubt and m.kind != PERIOD), None)
            new = Wording(len(queries), marks, order, (one.entry.id,), doubt)
            if old := wordings.get(key := (new.query, marks, order)):
                new = replace(old, entries=old.entries + new.entries, doubt=old.doubt and doubt)
            wordings[key] = new
            as_values.update(one.question.keys[at] for m, _ in pairs for at in m.places)
        queries.append(query)
    return Fitted(tuple(queries), tuple(wordings.values()), kinds, dict(as_values), data_words)


def without_coincidences(instances: Sequence[Instance]) -> list[Instance]:
    """In `credits = 1 AND student = 1`, another instance shows which 1 the question gave."""
    constants: dict[tuple[str, int, str], set[int]] = collections.defaultdict(set)
    for one in instances:
        spelt = {use.literal for use in one.uses}
        for n, literal in enumerate(one.statement.literals):
            if n not in spelt:
                constants[one.statement.skeleton, n, literal.value] |= spelt

    def is_chance(one: Instance, use: Use) -> bool:
        tied = {other.literal for other in one.uses if other.mention == use.mention}
        value = one.statement.literals[use.literal].value
        return not tied.isdisjoint(constants.get((one.statement.skeleton, use.literal, value), ()))

    return [
        replace(one, uses=tuple(use for use in one.uses if not is_chance(one, use)))
        for one in instances
    ]


def template_of(instance: Instance) -> tuple[Template, dict[str, Value]]:
    """Its query with gaps, and its own arguments."""
    names = dict(zip(instance.mentions, _parameter_names(instance), strict=True))
    literals = instance.statement.literals
    gaps = (Gap(u.literal, literals[u.literal], names[u.mention], u.form) for u in instance.uses)
    return Template(instance.statement.sql, tuple(gaps)), {n: m.value for m, n in names.items()}


def _query(name: str, group: list[Instance], kind_of: dict[Name, str]) -> Query:
    first, names = group[0], _parameter_names(group[0])
    slots = tuple(_slot(own, at, group, kind_of) for at, own in enumerate(names))
    statement, entries = first.statement, tuple(one.entry.id for one in group)
    template = template_of(first)[0]
    return Query(
        name, template, slots, entries, first.entry.problem, statement.needs, statement.parts
    )


def _slot(name: str, at: int, group: list[Instance], kind_of: dict[Name, str]) -> Slot:
    mentions = [one.mentions[at] for one in group]
    columns, kind = group[0].columns_of(mentions[0]), mentions[0].kind
    is_key = all(literal.role == "=" for literal in group[0].literals_of(mentions[0]))
    types: dict[str, Type] = {NUMBER: "number", PERIOD: "date"}
    parameter = Parameter(name, types.get(kind, "choice" if is_key and columns else "text"))
    units = tuple(dict.fromkeys(mention.unit for mention in mentions))
    if numbers := [m.value for m in mentions if isinstance(m.value, Fraction)]:
        low, high = plain(min(numbers)), plain(max(numbers))
        parameter = replace(parameter, unit=max(units) or None, low=low, high=high)
    elif kind == PERIOD:
        is_day = any(u.form.name == "day" for u in group[0].uses if u.mention == mentions[0])
        parameter = replace(parameter, unit=None if is_day else "period")
    elif columns:
        parameter, kind = replace(parameter, column=".".join(columns[0])), kind_of[columns[0]]
    neighbours = {
        mark.format(one.question.keys[place])
        for one, mention in zip(group, mentions, strict=True)
        for mark, place in (("<{}", mention.first - 1), ("{}>", mention.end))
        if one.question and 0 <= place < len(one.question.words)
    }
    values = tuple(dict.fromkeys(str(mention.value) for mention in mentions))
    slot = Slot(parameter, kind, columns, values, units, tuple(sorted(neighbours)), is_key)
    return _for_periods(slot, at, group) if kind == PERIOD else slot


def _for_periods(slot: Slot, at: int, group: list[Instance]) -> Slot:
    first, mention = group[0], group[0].mentions[at]
    periods = [
        (p, day_of(one.entry)) for one in group if isinstance(p := one.mentions[at].value, Period)
    ]
    roles, reach = {literal.role for literal in first.literals_of(mention)}, "one end"
    if any(literal.is_operand for literal in first.literals_of(mention)):
        reach = "computed"
    elif not (roles <= {">", ">="} or roles <= {"<", "<="}):
        reach = "both ends"
    elif roles <= {">", ">="} and _OPEN_ENDED.isdisjoint(slot.neighbours):
        # "This month" needs no end, but another month would.
        reach = "until now" if all(period.last >= day for period, day in periods) else reach
    lengths = {(period.last - period.first).days + 1 for period, _ in periods}
    numbers = {one.value.removesuffix(".0") for one in first.statement.literals if one.is_operand}
    days = min(lengths) if len(lengths) == 1 and str(min(lengths)) in numbers - {"1"} else None
    return replace(
        slot, grains=tuple(sorted({p.grain for p, _ in periods})), reach=reach, days=days
    )


def _parameter_names(instance: Instance) -> list[str]:
    names, roles = [], []
    for mention in instance.mentions:
        columns, literal = instance.columns_of(mention), instance.literals_of(mention)[0]
        table, column = (part.rpartition(".")[2] for part in (columns[0] if columns else ("", "")))
        if column.casefold() in ("name", "id", "title"):
            column = f"{re.sub('ies$', 'y', table).removesuffix('s')}_{column}"
        if mention.kind == NUMBER and literal.unit_of_time == "year":
            column = "year"
        fallback = "count" if literal.role == "limit" else mention.unit or mention.kind[1:-1]
        names.append(re.sub("[^a-z0-9]+", "_", column.casefold()).strip("_0123456789") or fallback)
        roles.append(literal.role)
    bounded = (
        _BOUNDS.get(r, "") * (names.count(n) > 1) + n for n, r in zip(names, roles, strict=True)
    )
    return _numbered(bounded, "_")


def _names(groups: list[list[Instance]]) -> list[str]:
    given = [next((o.entry.name for o in reversed(g) if o.entry.name), None) for g in groups]
    own = iter(_numbered(filter(None, given), "."))
    unnamed = (_name_from(group[0]) for group, name in zip(groups, given, strict=True) if not name)
    made = iter(_numbered(unnamed, "_", set(filter(None, given))))
    return [next(own if name else made) for name in given]


def _name_from(instance: Instance) -> str:
    if not (question := instance.question):
        return "query"
    small = vocabulary.grammar(question.language) - {"many"}
    words = [mark for mark in marks_of(question, instance.mentions) if mark.isalpha()]
    words = [{"many": "count"}.get(word, word) for word in words if word not in small]
    return "_".join(words[:_WORDS_IN_A_NAME])[:60] or "query"


def _numbered(names: Iterable[str], joint: str, taken: Collection[str] = ()) -> list[str]:
    found: dict[str, None] = {}
    counts: collections.Counter[str] = collections.Counter()
    for name in names:
        free = name
        while free in found or free in taken:
            counts[name] += 1
            free = f"{name}{joint}{counts[name] + 1}"
        found[free] = None
    return list(found)
