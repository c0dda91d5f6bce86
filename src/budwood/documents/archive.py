"""One collection's documents, pages and skills, in SQLite. They are never evicted."""

import hashlib
import itertools
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from budwood.documents.pages import Page
from budwood.home import Tenant
from budwood.home.home import check_name
from budwood.home.tables import COLLECTIONS, DOCUMENTS, PAGES, SKILLS, TEXT_BLOCKS, Row, Table
from budwood.search.keywords import Hit, KeywordIndex, Terms

FROM_ELSEWHERE = "elsewhere"
"""The stamp of a document whose path is another machine's."""

_OURS = "collection = (SELECT id FROM collections WHERE name = ?)"
_COUNTING = "SELECT total(pages) FROM documents WHERE collection = ?"
_NO_LONGER_WAITING = "DELETE FROM unindexed WHERE collection = ? AND page = ?"
_NO_COLLECTION = -1
_INDEXED_AT_ONCE = 500
_PAGES_AT_A_TIME = 500
_LONGEST_TITLE = 100


@dataclass(frozen=True)
class Document:
    path: str
    pages: int
    characters: int


@dataclass(frozen=True)
class Source:
    path: str
    location: str
    """Such as `lines 10-25`, `page 3` or `paragraphs 4-9`."""
    text: str


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str
    text: str


@dataclass(frozen=True)
class Change:
    new_pages: int
    removed_pages: int
    unused_blocks: list[bytes]
    """The keys of blocks whose text is now in no collection."""


class Archive:
    def __init__(self, tenant: Tenant, collection: str) -> None:
        self.collection = check_name("collection", collection)
        self.data = tenant.database("documents")

    def collections(self) -> list[str]:
        return [name for _, name in self.data.rows(COLLECTIONS)]

    def pages(self, path: str) -> list[Page]:
        return list(map(_page, self._pages_of(path)))

    def skill(self, name: str) -> Skill | None:
        rows = self._texts(SKILLS, "collection = ? AND name = ?", self._found_number(), name)
        return Skill(*rows[0][2:6]) if rows else None

    def documents(self) -> list[Document]:
        rows = self.data.rows(DOCUMENTS, "collection = ? ORDER BY path", self._found_number())
        return [Document(path, pages, characters) for _, _, path, _, pages, characters in rows]

    def stamp(self, path: str) -> str | None:
        return next((str(row[3]) for row in self._document(path)), None)

    def put(self, path: str, stamp: str, pages: list[Page]) -> Change:
        """Make the document these pages, touching only those that differ. No pages removes it."""
        change = self.store(path, stamp, pages)
        if change.new_pages > _INDEXED_AT_ONCE:
            self.index_waiting(path)
        return change

    def store(self, path: str, stamp: str, pages: list[Page]) -> Change:
        """As `put`, but many new pages are left to `index_waiting`."""
        with self.data.changing() as data:
            number = self._number(data)
            index = KeywordIndex(data, number)
            old: dict[tuple[bytes, str], list[int]] = {}
            for row, _, _, digest, _, heading, _ in self._pages_of(path):
                old.setdefault((digest, heading), []).append(row)
            ((document,),) = data.execute(
                """INSERT INTO documents VALUES (NULL, ?1, ?2, ?3, ?4, ?5)
                ON CONFLICT (collection, path) DO UPDATE SET stamp = ?3, pages = ?4, characters = ?5
                RETURNING id""",
                (number, path, stamp, len(pages), sum(len(page.text) for page in pages)),
            ).fetchall()
            new: dict[int, Page] = {}
            for position, page in enumerate(pages):
                digest = text_digest(page.text)
                if same := old.get((digest, page.heading)):
                    query = "UPDATE pages SET position = ?, location = ? WHERE id = ?"
                    data.execute(query, (position, page.location, same.pop()))
                    continue
                values = (document, position, digest, page.location, page.heading, page.text)
                added = data.execute("INSERT INTO pages VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
                new[added.lastrowid or 0] = page
            for row, page in new.items():
                if len(new) > _INDEXED_AT_ONCE:
                    data.execute("INSERT INTO unindexed VALUES (?, ?)", (number, row))
                else:
                    index.add(row, terms_of(path, page))
            gone = [(row, digest) for (digest, _), rows in old.items() for row in rows]
            for row, _ in gone:
                data.execute("DELETE FROM pages WHERE id = ?", (row,))
                data.execute(_NO_LONGER_WAITING, (number, row))
                index.remove(row)
            if not pages:
                data.execute("DELETE FROM documents WHERE id = ?", (document,))
            return Change(len(new), len(gone), _release(data, (digest for _, digest in gone)))

    def index_waiting(self, path: str | None = None) -> None:
        """Of one document or all, a few pages to each commit, so that other writers get a turn."""
        query = """SELECT page FROM unindexed WHERE collection = ?1 AND (?3 IS NULL OR page IN
            (SELECT pages.id FROM documents JOIN pages ON document = documents.id
            WHERE collection = ?1 AND path = ?3)) ORDER BY page LIMIT ?2"""
        while True:
            with self.data.snapshot() as data:
                number = self._found_number()
                items = [item for (item,) in data.execute(query, (number, _INDEXED_AT_ONCE, path))]
                if not items:
                    return
                pages, sources = self._numbered(PAGES, items), self.sources(items)
            terms = [terms_of(s.path, _page(pages[n])) for n, s in zip(items, sources, strict=True)]
            with self.data.changing(derived=True) as data:
                # Another process may have indexed or removed some meanwhile.
                left = [data.execute(_NO_LONGER_WAITING, (number, item)).rowcount for item in items]
                for item, own in itertools.compress(zip(items, terms, strict=True), left):
                    KeywordIndex(data, number).add(item, own)
                if not any(left) and data.execute(query, (number, 1, path)).fetchall() == [
                    (items[0],)
                ]:
                    raise self.data.damaged("a page that waits for its index cannot be found")

    def paths_waiting(self) -> list[str]:
        query = """SELECT DISTINCT path FROM unindexed JOIN pages ON pages.id = page
            JOIN documents ON documents.id = document WHERE unindexed.collection = ?"""
        with self.data.reading() as data:
            return [path for (path,) in data.execute(query, (self._found_number(),))]

    def compact(self) -> None:
        with self.data.changing() as data:
            KeywordIndex(data, self._number(data)).compact()

    def page_texts(self) -> Iterator[str]:
        """A few at a time, so that memory does not grow with the collection."""
        last = 0
        while items := self.pages_after(last, _PAGES_AT_A_TIME):
            last = items[-1]
            yield from (page.text for page in map(self.page, items) if page)

    def pages_after(self, last: int, count: int) -> list[int]:
        query = f"""SELECT pages.id FROM pages CROSS JOIN documents ON documents.id = document
            WHERE {_OURS} AND pages.id > ? ORDER BY pages.id LIMIT ?"""
        with self.data.reading() as data:
            return [item for (item,) in data.execute(query, (self.collection, last, count))]

    def pages_of(self, path: str) -> list[int]:
        return [row[0] for row in self._pages_of(path)]

    def title(self, path: str) -> str:
        """Its first line."""
        for document, *_ in self._document(path):
            for row in self._texts(PAGES, "document = ? ORDER BY position LIMIT 1", document):
                return _page(row).text[:_LONGEST_TITLE].partition("\n")[0]
        return ""

    def page(self, item: int) -> Page | None:
        return next(map(_page, self._texts(PAGES, "id = ?", item)), None)

    def source(self, item: int) -> Source:
        return self.sources([item])[0]

    def sources(self, items: list[int]) -> list[Source]:
        """Only within the snapshot that gave their numbers."""
        pages = self._numbered(PAGES, items)
        documents = self._numbered(DOCUMENTS, {row[1] for row in pages.values()})
        number, found = self._found_number(), []
        for page in map(pages.get, items):
            if not (page and (document := documents.get(page[1])) and document[1] == number):
                raise self.data.damaged("an index names a page that the collection does not have")
            found.append(Source(document[2], page[4], self._own(PAGES, page)[-1]))
        return found

    def hits(self, query: str) -> list[Hit]:
        with self.data.snapshot() as data:
            total = data.execute(_COUNTING, (number := self._found_number(),)).fetchone()[0]
            return KeywordIndex(data, number).search(query, max(int(total), 1)) if total else []

    def unknown(self, words: list[str]) -> list[str]:
        """Those that no page has."""
        if not words:
            return []
        with self.data.snapshot() as data:
            if not data.execute(_COUNTING, (number := self._found_number(),)).fetchone()[0]:
                return words
            index = KeywordIndex(data, number)
            return [word for word in words if not index.knows(word)]

    def skills(self) -> list[Skill]:
        rows = (self._own(SKILLS, row) for row in self.data.group(SKILLS, self._found_number()))
        return sorted((Skill(*row[2:6]) for row in rows), key=lambda skill: skill.name)

    def skills_after(self, last: int, count: int) -> list[int]:
        query = f"SELECT id FROM skills WHERE {_OURS} AND id > ? ORDER BY id LIMIT ?"
        with self.data.reading() as data:
            return [item for (item,) in data.execute(query, (self.collection, last, count))]

    def numbered_skill(self, item: int) -> Skill | None:
        rows = self._texts(SKILLS, "id = ? AND collection = ?", item, self._found_number())
        return Skill(*rows[0][2:6]) if rows else None

    def put_skill(self, name: str, skill: Skill | None) -> list[bytes]:
        """Replace or remove a skill. Returns the keys of blocks that are no longer needed."""
        with self.data.changing() as data:
            number = self._number(data)
            query = "DELETE FROM skills WHERE collection = ? AND name = ? RETURNING digest"
            gone = [digest for (digest,) in data.execute(query, (number, name)).fetchall()]
            if skill:
                row = (
                    number,
                    name,
                    skill.description,
                    skill.path,
                    skill.text,
                    text_digest(skill.text),
                )
                data.execute("INSERT INTO skills VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
            return _release(data, gone)

    def blocks(self, text: str) -> list[bytes]:
        return [key for _, key in self.data.group(TEXT_BLOCKS, text_digest(text))]

    def note_blocks(self, text: str, keys: list[bytes]) -> None:
        if (unknown := set(keys) - set(self.blocks(text))) and self.data.can_write:
            with self.data.changing() as data:
                query, digest = "INSERT OR IGNORE INTO text_blocks VALUES (?, ?)", text_digest(text)
                data.executemany(query, ((digest, key) for key in unknown))

    def blocks_if_removed(self, text: str, keys: list[bytes]) -> list[bytes]:
        """Those of a page's blocks that nothing needs, if it was removed while they were made."""
        digest = text_digest(text)
        with self.data.reading() as data:
            if data.execute("SELECT 1 FROM pages WHERE digest = ?", (digest,)).fetchone():
                return []
        with self.data.changing() as data:
            self.note_blocks(text, keys)
            return _release(data, [digest])

    def _number(self, data: sqlite3.Connection) -> int:
        if (number := self._found_number()) == _NO_COLLECTION:
            query = "INSERT INTO collections VALUES (NULL, ?) RETURNING id"
            ((number,),) = data.execute(query, (self.collection,)).fetchall()
            KeywordIndex(data, number).create()
        return number

    def _found_number(self) -> int:
        rows = self.data.group(COLLECTIONS, self.collection)
        return int(rows[0][0]) if rows else _NO_COLLECTION

    def _document(self, path: str) -> list[Row]:
        return self.data.group(DOCUMENTS, self._found_number(), path)

    def _pages_of(self, path: str) -> list[Row]:
        with self.data.snapshot():
            rows = [row for one in self._document(path) for row in self.data.group(PAGES, one[0])]
        return sorted((self._own(PAGES, row) for row in rows), key=lambda row: row[2])

    def _numbered(self, table: Table, items: Collection[int]) -> dict[int, Row]:
        rows = self.data.rows(table, f"id IN ({', '.join('?' * len(items))})", *items)
        return {row[0]: row for row in rows}

    def _texts(self, table: Table, condition: str, *values: object) -> list[Row]:
        return [self._own(table, row) for row in self.data.rows(table, condition, *values)]

    def _own(self, table: Table, row: Row) -> Row:
        if not is_own_text(table, row):
            raise self.data.damaged(f"{table.describe(row)} fails its digest")
        return row


def is_own_text(table: Table, row: Row) -> bool:
    """The text's own digest shows damage that is older than the row's seal."""
    text, digest = table.pick(("text", "digest"), row)
    return isinstance(text, str) and text_digest(text) == digest


def terms_of(path: str, page: Page) -> Terms:
    return Terms.of(f"{PurePath(path).name}\n{page.heading}\n{page.text}")


def _page(row: Row) -> Page:
    *_, location, heading, text = row
    return Page(text, location, heading)


def _release(data: sqlite3.Connection, digests: Iterable[bytes]) -> list[bytes]:
    query = """DELETE FROM text_blocks WHERE digest = ?1
        AND NOT EXISTS (SELECT 1 FROM pages WHERE digest = ?1)
        AND NOT EXISTS (SELECT 1 FROM skills WHERE digest = ?1) RETURNING key"""
    keys = [key for digest in digests for (key,) in data.execute(query, (digest,)).fetchall()]
    # Texts that begin alike share their first blocks.
    needed = "SELECT 1 FROM text_blocks WHERE key = ?"
    return [key for key in keys if not data.execute(needed, (key,)).fetchone()]


def text_digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
