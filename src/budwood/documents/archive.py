"""One collection's documents, pages and skills, in SQLite. They are never evicted."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from budwood.documents.pages import Page
from budwood.home import Tenant
from budwood.home.home import check_name
from budwood.search.keywords import Hit, KeywordIndex

FROM_ELSEWHERE = "elsewhere"
"""The stamp of a document whose path is another machine's."""

_OURS = "collection = (SELECT id FROM collections WHERE name = ?)"
_COUNTING = f"SELECT collection, total(pages) FROM documents WHERE {_OURS}"
_OF_A_DOCUMENT = f"""FROM pages
    WHERE document = (SELECT id FROM documents WHERE {_OURS} AND path = ?) ORDER BY position"""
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
        with self.data.reading() as data:
            return [name for (name,) in data.execute("SELECT name FROM collections")]

    def pages(self, path: str) -> list[Page]:
        query = f"SELECT text, location, heading {_OF_A_DOCUMENT}"
        with self.data.reading() as data:
            return [Page(*row) for row in data.execute(query, (self.collection, path))]

    def skill(self, name: str) -> Skill | None:
        query = f"SELECT name, description, path, text FROM skills WHERE {_OURS} AND name = ?"
        with self.data.reading() as data:
            row = data.execute(query, (self.collection, name)).fetchone()
        return Skill(*row) if row else None

    def documents(self) -> list[Document]:
        query = f"SELECT path, pages, characters FROM documents WHERE {_OURS} ORDER BY path"
        with self.data.reading() as data:
            return [Document(*row) for row in data.execute(query, (self.collection,))]

    def stamp(self, path: str) -> str | None:
        query = f"SELECT stamp FROM documents WHERE {_OURS} AND path = ?"
        with self.data.reading() as data:
            row = data.execute(query, (self.collection, path)).fetchone()
        return str(row[0]) if row else None

    def put(self, path: str, stamp: str, pages: list[Page]) -> Change:
        """Make the document these pages, touching only those that differ. No pages removes it."""
        with self.data.changing() as data:
            number = self._number(data)
            index = KeywordIndex(data, number)
            ((document,),) = data.execute(
                """INSERT INTO documents VALUES (NULL, ?1, ?2, ?3, ?4, ?5)
                ON CONFLICT (collection, path) DO UPDATE SET stamp = ?3, pages = ?4, characters = ?5
                RETURNING id""",
                (number, path, stamp, len(pages), sum(len(page.text) for page in pages)),
            ).fetchall()
            old: dict[tuple[bytes, str], list[int]] = {}
            query = "SELECT id, digest, heading FROM pages WHERE document = ?"
            for row, digest, heading in data.execute(query, (document,)):
                old.setdefault((digest, heading), []).append(row)
            new_pages = 0
            for position, page in enumerate(pages):
                digest = text_digest(page.text)
                if same := old.get((digest, page.heading)):
                    query = "UPDATE pages SET position = ?, location = ? WHERE id = ?"
                    data.execute(query, (position, page.location, same.pop()))
                    continue
                values = (document, position, digest, page.location, page.heading, page.text)
                added = data.execute("INSERT INTO pages VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)
                index.add(
                    added.lastrowid or 0, f"{PurePath(path).name}\n{page.heading}\n{page.text}"
                )
                new_pages += 1
            gone = [(row, digest) for (digest, _), rows in old.items() for row in rows]
            for row, _ in gone:
                data.execute("DELETE FROM pages WHERE id = ?", (row,))
                index.remove(row)
            if not pages:
                data.execute("DELETE FROM documents WHERE id = ?", (document,))
            return Change(new_pages, len(gone), _release(data, (digest for _, digest in gone)))

    def compact(self) -> None:
        with self.data.changing() as data:
            KeywordIndex(data, self._number(data)).compact()

    def page_texts(self) -> Iterator[str]:
        """A few at a time, so that memory does not grow with the collection."""
        query = f"""SELECT pages.id, text FROM pages CROSS JOIN documents ON documents.id = document
            WHERE {_OURS} AND pages.id > ? ORDER BY pages.id LIMIT {_PAGES_AT_A_TIME}"""
        last = 0
        while True:
            with self.data.reading() as data:
                rows = data.execute(query, (self.collection, last)).fetchall()
            if not rows:
                return
            last = rows[-1][0]
            yield from (text for _, text in rows)

    def pages_after(self, last: int, count: int) -> list[int]:
        query = f"""SELECT pages.id FROM pages CROSS JOIN documents ON documents.id = document
            WHERE {_OURS} AND pages.id > ? ORDER BY pages.id LIMIT ?"""
        with self.data.reading() as data:
            return [item for (item,) in data.execute(query, (self.collection, last, count))]

    def pages_of(self, path: str) -> list[int]:
        with self.data.reading() as data:
            rows = data.execute(f"SELECT id {_OF_A_DOCUMENT}", (self.collection, path))
            return [item for (item,) in rows]

    def title(self, path: str) -> str:
        """Its first line."""
        query = f"SELECT substr(text, 1, {_LONGEST_TITLE}) {_OF_A_DOCUMENT} LIMIT 1"
        with self.data.reading() as data:
            row = data.execute(query, (self.collection, path)).fetchone()
        return str(row[0]).partition("\n")[0] if row else ""

    def page(self, item: int) -> Page | None:
        query = "SELECT text, location, heading FROM pages WHERE id = ?"
        with self.data.reading() as data:
            row = data.execute(query, (item,)).fetchone()
        return Page(*row) if row else None

    def source(self, item: int) -> Source:
        """Only within the snapshot that gave its number."""
        query = """SELECT path, location, text FROM pages
            JOIN documents ON documents.id = document WHERE pages.id = ?"""
        with self.data.reading() as data:
            return Source(*data.execute(query, (item,)).fetchone())

    def hits(self, query: str) -> list[Hit]:
        with self.data.snapshot() as data:
            number, total = data.execute(_COUNTING, (self.collection,)).fetchone()
            return KeywordIndex(data, number).search(query, int(total)) if total else []

    def unknown(self, words: list[str]) -> list[str]:
        """Those that no page has."""
        if not words:
            return []
        with self.data.snapshot() as data:
            number, total = data.execute(_COUNTING, (self.collection,)).fetchone()
            if not total:
                return words
            index = KeywordIndex(data, number)
            return [word for word in words if not index.knows(word)]

    def skills(self) -> list[Skill]:
        query = f"SELECT name, description, path, text FROM skills WHERE {_OURS} ORDER BY name"
        with self.data.reading() as data:
            return [Skill(*row) for row in data.execute(query, (self.collection,))]

    def skills_after(self, last: int, count: int) -> list[int]:
        query = f"SELECT id FROM skills WHERE {_OURS} AND id > ? ORDER BY id LIMIT ?"
        with self.data.reading() as data:
            return [item for (item,) in data.execute(query, (self.collection, last, count))]

    def numbered_skill(self, item: int) -> Skill | None:
        query = "SELECT name, description, path, text FROM skills WHERE id = ?"
        with self.data.reading() as data:
            row = data.execute(query, (item,)).fetchone()
        return Skill(*row) if row else None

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
        with self.data.reading() as data:
            query = "SELECT key FROM text_blocks WHERE digest = ?"
            return [key for (key,) in data.execute(query, (text_digest(text),))]

    def note_blocks(self, text: str, keys: list[bytes]) -> None:
        if unknown := set(keys) - set(self.blocks(text)):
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
        query = "INSERT OR IGNORE INTO collections VALUES (NULL, ?) RETURNING id"
        for (number,) in data.execute(query, (self.collection,)).fetchall():
            KeywordIndex(data, number).create()
        query = "SELECT id FROM collections WHERE name = ?"
        return int(data.execute(query, (self.collection,)).fetchone()[0])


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
