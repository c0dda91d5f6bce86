"""What a check and a repair must know about the database of documents and skills."""

import collections
import sqlite3
from collections.abc import Iterator

from budwood.documents.archive import FROM_ELSEWHERE, is_own_text, terms_of
from budwood.documents.pages import Page
from budwood.home import seals
from budwood.home.repairing import Meaning, Rows
from budwood.home.tables import AGREED, COLLECTIONS, DOCUMENTS, PAGES, SKILLS
from budwood.search.keywords import KeywordIndex

_IN_A_COLLECTION = "FROM pages JOIN documents ON documents.id = document WHERE collection = ?"


class DocumentsMeaning(Meaning):
    def faults(self, data: sqlite3.Connection) -> Iterator[str]:
        for table in (PAGES, SKILLS):
            for row in seals.all_rows(data, table):
                if not is_own_text(table, row):
                    yield f"{table.describe(row)} fails its digest"
        query = """SELECT path FROM documents
            WHERE pages != (SELECT count(*) FROM pages WHERE document = documents.id)"""
        for (path,) in data.execute(query):
            yield f"the document {path!r} lacks pages"
        for number, name in data.execute("SELECT id, name FROM collections").fetchall():
            pages = {n for (n,) in data.execute(f"SELECT pages.id {_IN_A_COLLECTION}", (number,))}
            query = "SELECT page FROM unindexed WHERE collection = ?"
            pages -= {n for (n,) in data.execute(query, (number,))}
            if not KeywordIndex(data, number).holds_just(pages):
                yield f"its index of words does not match the collection {name!r}"

    def weed(self, rows: Rows) -> Iterator[str]:
        for key, row in list(rows[SKILLS].items()):
            if not is_own_text(SKILLS, row):
                yield SKILLS.describe(rows[SKILLS].pop(key))
        texts = collections.defaultdict(list)
        for key, row in list(rows[PAGES].items()):
            if is_own_text(PAGES, row):
                texts[row[1]].append(row[-1])
            else:
                del rows[PAGES][key]
        yield from _count_pages(rows, texts)
        for table in (DOCUMENTS, SKILLS):
            for number in {row[1] for row in rows[table].values()}:
                if (number,) not in rows[COLLECTIONS]:
                    rows[COLLECTIONS][number,] = number, (name := f"recovered-{number}")
                    yield f"the name of a collection, which is now {name!r}"

    def rebuild(self, data: sqlite3.Connection) -> None:
        """Vectors follow with `docs embed`, or with a question if they are few."""
        query = f"SELECT pages.id, path, text, location, heading {_IN_A_COLLECTION} ORDER BY 1"
        for (number,) in data.execute("SELECT id FROM collections").fetchall():
            (index := KeywordIndex(data, number)).create()
            for item, path, *page in data.execute(query, (number,)):
                index.add(item, terms_of(path, Page(*page)))


def _count_pages(rows: Rows, texts: dict[int, list[str]]) -> Iterator[str]:
    documents = rows[DOCUMENTS]
    for number, collection, path, stamp, pages, _ in list(documents.values()):
        if not (own := texts.pop(number, [])):
            yield DOCUMENTS.describe(documents.pop((number,)))
        elif len(own) != pages:
            lost = f"{pages - len(own):,} of the {pages:,} pages of {path!r}"
            if rows.get(AGREED):
                # Under its own path, a push would put it in the place of the remote's whole one.
                path = f"upload:recovered-{number}"
                lost += f", whose other pages are now {path!r}"
            yield lost
            # With no stamp, the next `add` reads the file again.
            stamp = stamp if stamp == FROM_ELSEWHERE else ""
            documents[number,] = number, collection, path, stamp, len(own), sum(map(len, own))
    for number, own in texts.items():
        # No collection has the number 0, so these get one of their own.
        path = f"upload:recovered-{number}"
        documents[number,] = number, 0, path, "", len(own), sum(map(len, own))
        yield f"the name of a document, which is now {path!r} in the collection 'recovered-0'"
