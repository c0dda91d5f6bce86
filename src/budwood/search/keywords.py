"""Keyword search: BM25 for a shortlist, then how closely each text holds the query's words."""

import math
import re
import sqlite3
from dataclasses import dataclass
from typing import NamedTuple, Self

from budwood.home.database import Damage
from budwood.search.words import root, words

MAX_QUERY_WORDS = 64
_NOT_IN_TERMS = re.compile(r"[^a-z0-9 \x80-\U0010ffff]")
_SHORTLIST = 24
_WINDOW = 30
_COMMON_SHARE = 0.25
_ROOT_WEIGHT = 0.6
_NAME_EMPHASIS = 2
# They ask rather than tell, so they are rare in documents and would weigh much.
_ASKING = """what which who whom whose when where why how do does did is are was were many much
    a an the of to in on at for by with and or it its this that be been has have had
    was welche welcher welches welchen welchem wer wen wem wann wo warum wie viele
    der die das den dem des ein eine einer ist sind war wurde wurden von zu im und
    什么 哪里 哪个 多少 是什 为什"""
_ASKING_FOR_A_MEASURE = re.compile(
    r"(?i)\b(?:how|wie) (?:long|often|far|old|soon|big|large|lange?|oft|weit|alt|groß|hoch)\b"
)


@dataclass(frozen=True)
class Hit:
    row: int
    relevance: float
    """Its BM25 score, over the best one."""
    closeness: float
    """The largest share of the query's weight that a few lines of the text hold."""
    matched: dict[str, float]
    """The query's words that the text holds, each with its share of the query's weight."""

    @property
    def score(self) -> float:
        return self.relevance + self.closeness

    @property
    def coverage(self) -> float:
        return sum(self.matched.values())


class Terms(NamedTuple):
    """Making them takes most of the time, so it can be done before the write lock is taken."""

    stems: str
    roots: str

    @classmethod
    def of(cls, text: str) -> Self:
        stems = words(text)
        return cls(" ".join(stems), " ".join(map(_root_term, stems)))


class KeywordIndex:
    """One FTS5 table, so that its statistics are those of its own texts alone."""

    def __init__(self, connection: sqlite3.Connection, number: int) -> None:
        self._execute = connection.execute
        self._table = f"keywords_{number:d}"

    def create(self) -> None:
        self._execute(
            f"CREATE VIRTUAL TABLE {self._table} USING fts5(stems, roots, tokenize=ascii)"
        )
        self._execute(
            f"CREATE VIRTUAL TABLE {self._table}_terms USING fts5vocab({self._table}, row)"
        )

    def add(self, row: int, text: str | Terms) -> None:
        terms = Terms.of(text) if isinstance(text, str) else text
        query = f"INSERT INTO {self._table} (rowid, stems, roots) VALUES (?, ?, ?)"
        self._execute(query, (row, *terms))

    def holds_just(self, rows: set[int]) -> bool:
        """SQLite checks the index against the terms, but not letter case or what lies between."""
        held = set()
        for row, *terms in self._execute(f"SELECT rowid, stems, roots FROM {self._table}"):
            if not all(isinstance(one, str) and not _NOT_IN_TERMS.search(one) for one in terms):
                return False
            held.add(row)
        return held == rows

    def remove(self, row: int) -> None:
        self._execute(f"DELETE FROM {self._table} WHERE rowid = ?", (row,))

    def compact(self) -> None:
        """Until then, the words of a removed text stay in the file."""
        self._execute(f"INSERT INTO {self._table} ({self._table}) VALUES ('optimize')")

    def search(self, query: str, total: int) -> list[Hit]:
        """Best first. `total` is the number of texts in the index."""
        asking, said = set(words(_ASKING)), words(_ASKING_FOR_A_MEASURE.sub("", query))
        said = [word for word in said if word not in asking] or words(query)
        wanted = list(dict.fromkeys(said))[:MAX_QUERY_WORDS]
        counts = {
            word: self._texts_with(word) or self._texts_with(_root_term(word)) for word in wanted
        }
        weights = {w: math.log(1 + (total + 0.5) / (count + 0.5)) for w, count in counts.items()}
        # A question in other words still has the same names.
        names = set(words(" ".join(word for word in query.split()[1:] if word[0].isupper())))
        emphasis = {word: _NAME_EMPHASIS if word in names else 1 for word in wanted}
        weights = {word: weight * emphasis[word] for word, weight in weights.items()}
        present = [word for word in wanted if counts[word]]
        telling = [
            word for word in present if counts[word] <= max(_COMMON_SHARE * total, 100)
        ] or present
        if not telling:
            return []
        # Terms hold only letters and digits, and quoted they are never read as operators.
        match = " OR ".join(
            f'"{term}"' for word in telling for term in (word, _root_term(word)) * emphasis[word]
        )
        rows = self._execute(
            f"""SELECT rowid, -bm25({self._table}, 1, 1) AS score FROM {self._table}
            WHERE {self._table} MATCH ? ORDER BY score DESC, rowid LIMIT ?""",
            (match, _SHORTLIST),
        ).fetchall()
        whole = sum(weights.values())
        shares = {word: weight / whole for word, weight in weights.items()}
        hits = [self._hit(row, (score or 0) / (rows[0][1] or 1), shares) for row, score in rows]
        return sorted(hits, key=lambda hit: -hit.score)

    def knows(self, word: str) -> bool:
        """Whether some text has it, in this form or one with the same stem."""
        return all(map(self._texts_with, words(word)[:1]))

    def _texts_with(self, term: str) -> int:
        row = self._execute(
            f"SELECT doc FROM {self._table}_terms WHERE term = ?", (term,)
        ).fetchone()
        return int(row[0]) if row else 0

    def _hit(self, row: int, relevance: float, shares: dict[str, float]) -> Hit:
        query = f"SELECT stems FROM {self._table} WHERE rowid = ?"
        if not isinstance(terms := (self._execute(query, (row,)).fetchone() or [None])[0], str):
            raise Damage("its index of words names a page that is not there")
        stems = terms.split()
        by_root = {root(word): word for word in shares}
        found = [
            (at, stem, shares[stem])
            if stem in shares
            else (at, by_root[root(stem)], _ROOT_WEIGHT * shares[by_root[root(stem)]])
            for at, stem in enumerate(stems)
            if root(stem) in by_root
        ]

        def matched(first: int, last: int) -> dict[str, float]:
            inside = sorted((share, word) for at, word, share in found if first <= at < last)
            return {word: share for share, word in inside}

        windows = (sum(matched(at, at + _WINDOW).values()) for at, _, _ in found)
        return Hit(row, relevance, max(windows, default=0.0), matched(0, len(stems)))


def _root_term(word: str) -> str:
    return f"·{root(word)}"
