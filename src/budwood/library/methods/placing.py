"""Sorting new entries into wordings, and wordings into the families that methods are fitted to.

Entries share a wording if they differ only in their values, or also in names while their programs
agree. Wordings share a family only by a name that the user gave.
"""

import datetime
import re
import sqlite3
from fractions import Fraction

from budwood.home.tables import PLACES
from budwood.library.catalog import Catalog
from budwood.library.entry import Entry
from budwood.library.methods.alignment import align, in_units_of, is_name
from budwood.library.methods.instances import program_of
from budwood.library.methods.rule import as_number
from budwood.library.reading import Text, read
from budwood.library.wording import digest, shape_of
from budwood.util.progress import OnProgress, Progress, ignore_progress

LONGEST_PROBLEM = 20_000
_CORRECTIONS = 0
_AT_ONCE = 200
_WORDINGS_COMPARED = 64
_WORDS_IN_A_NAME = 3
_SHORTEST_NAME = 7


def place_entries(catalog: Catalog, on_progress: OnProgress = ignore_progress) -> None:
    """Each few are committed, so that a large library from an earlier release resumes."""
    # As a checked set, since a method must not outlive a correction that an index has lost.
    total = 0 if catalog.is_frozen else len(catalog.data.group(PLACES, catalog.collection, None))
    for done in range(0, total, _AT_ONCE):
        with catalog.changing(derived=True) as data:
            waiting = "wording IS NULL ORDER BY superseded, number LIMIT ?"
            for entry in (entries := catalog.where(waiting, _AT_ONCE)):
                _place(entry, catalog, data)
            if any(entry.is_correction for entry in entries):
                _check_families(catalog, data)
            if len(entries) < _AT_ONCE and catalog.data.group(PLACES, catalog.collection, None):
                raise catalog.data.damaged("an entry cannot be found by its id")
        if total > _AT_ONCE:
            on_progress(Progress("Sorting entries", min(done + _AT_ONCE, total), total, "items"))


def form_of(text: Text) -> str:
    """The same for problems that differ only in numbers, dates, letter case and punctuation."""
    return digest([(t.key, t.units, t.text if t.kind == "text" else "") for t in text.tokens])[:24]


def _check_families(catalog: Catalog, data: sqlite3.Connection) -> None:
    """A correction outdates every family through an index, which must not have passed one over."""
    query = "SELECT number FROM families {} WHERE collection = ? ORDER BY +number"
    by_index, by_table = (
        data.execute(query.format(way), (catalog.collection,)).fetchall()
        for way in ("", "NOT INDEXED")
    )
    if by_index != by_table:
        raise catalog.data.damaged("a method cannot be found by its collection")


def _place(entry: Entry, catalog: Catalog, data: sqlite3.Connection) -> None:
    def placed_with(column: str, key: str) -> tuple[int | None, str | None]:
        condition = f"collection = ? AND {column} = ? AND +wording > 0 LIMIT 1"
        for _, _, form, wording in catalog.data.rows(PLACES, condition, catalog.collection, key):
            return wording, form
        return None, None

    wording, form = placed_with("shape", shape_of(entry.problem).key)
    if entry.is_correction:
        wording, form = _CORRECTIONS, form_of(read(entry.problem[:LONGEST_PROBLEM]))
    if wording is None:
        text = read(entry.problem[:LONGEST_PROBLEM])
        form, skeleton = form_of(text), _skeleton(entry, text)
        wording = placed_with("form", form)[0] or _renamed(entry, text, skeleton, catalog, data)
        if wording is None:
            family = _family(entry.name or _free_name(entry, text, catalog, data), catalog, data)
            query = "INSERT INTO wordings VALUES (NULL, ?, ?, ?)"
            wording = data.execute(query, (catalog.collection, family, skeleton)).lastrowid
    query = "UPDATE entries SET form = ?, wording = ?"
    catalog.change_one(entry, query, form, wording)
    if entry.name and wording and not entry.superseded:
        query = "UPDATE wordings SET family = :to WHERE number = :wording AND family != :to"
        data.execute(query, {"to": _family(entry.name, catalog, data), "wording": wording})


def _skeleton(entry: Entry, text: Text) -> str | None:
    program = program_of(entry)
    if not (program and program.computes):
        return None
    return digest([program.source, [t.kind for t in text.tokens if t.kind in ("number", "date")]])[
        :24
    ]


def _renamed(
    entry: Entry, text: Text, skeleton: str | None, catalog: Catalog, data: sqlite3.Connection
) -> int | None:
    query = """SELECT number FROM wordings WHERE collection = ? AND skeleton = ?
        ORDER BY number DESC LIMIT ?"""
    for (wording,) in data.execute(query, (catalog.collection, skeleton, _WORDINGS_COMPARED)):
        for other in catalog.where("wording = ? AND superseded = 0 LIMIT 1", wording):
            is_apart = entry.name and other.name and entry.name != other.name
            if is_apart or not _same_constants(entry, other):
                continue
            if align(taught := read(other.problem), in_units_of(taught, text) or text):
                return int(wording)
    return None


def _same_constants(entry: Entry, other: Entry) -> bool:
    ours, theirs = program_of(entry), program_of(other)
    if not (ours and theirs and ours.source == theirs.source):
        return False
    differing = [
        pair for pair in zip(ours.literals, theirs.literals, strict=True) if pair[0] != pair[1]
    ]
    return all(_is_given(a, entry.problem) and _is_given(b, other.problem) for a, b in differing)


def _is_given(literal: int | float | str, problem: str) -> bool:
    if (number := as_number(literal)) is None:
        return True  # A text, which the alignment has to account for.
    for token in read(problem).tokens:
        for value, _ in token.readings:
            if isinstance(value, Fraction) and abs(value) in (
                abs(number) * n for n in (1, 100, 1000, token.scale)
            ):
                return True
            if isinstance(value, datetime.date) and number in (value.year, value.month, value.day):
                return True
    return False


def _family(name: str, catalog: Catalog, data: sqlite3.Connection) -> int:
    query = """INSERT INTO families (collection, name) VALUES (?, ?)
        ON CONFLICT DO UPDATE SET name = name RETURNING number"""
    return int(data.execute(query, (catalog.collection, name)).fetchall()[0][0])


def _free_name(entry: Entry, text: Text, catalog: Catalog, data: sqlite3.Connection) -> str:
    """From what the problem asks, which is most often in its last sentence."""
    is_plain = [
        token
        for token in text.tokens
        if text.is_topic(token) and token.text.isalpha() and len(token.text) > 1
        if not re.search(f"[\"']{token.text}[\"']", entry.program or "")
        if token.opens_sentence
        or text.language == "de"
        or not is_name(token)
        or token.text.isupper()
    ]
    asked = [t.word for t in is_plain if t.sentence == is_plain[-1].sentence][:_WORDS_IN_A_NAME]
    earlier = [t.word for t in is_plain if t.word not in asked and not t.opens_sentence]
    earlier.sort(key=lambda word: word.endswith(("s", "ed")))  # Those are likely verbs.
    name = (
        re.sub(r"\W", "", "_".join([*earlier[: len("_".join(asked)) < _SHORTEST_NAME], *asked]))[
            :60
        ]
        or "method"
    )
    query = "SELECT 1 FROM families WHERE collection = ? AND name = ?"
    for suffix in ("", *(f"_{n}" for n in range(2, 10))):
        if not data.execute(query, (catalog.collection, name + suffix)).fetchone():
            return name + suffix
    return f"{name}_{form_of(text)[:8]}"
