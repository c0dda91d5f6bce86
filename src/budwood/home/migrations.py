"""The schema of each user database, as numbered migrations. Add at the end, and never edit one.

A new number locks every older Budwood out of that database. A new table or column is also listed in
tables.py. The tables `keywords_N`, one for each collection of documents, are made on first use.
"""

import sqlite3
from collections.abc import Callable, Sequence

Migration = Sequence[str] | Callable[[sqlite3.Connection], object]
"""SQL statements, or a function. It runs inside a transaction, which it cannot end."""

_SETTINGS_1 = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL)",
    "CREATE TABLE pins (name TEXT PRIMARY KEY, recipe TEXT NOT NULL, tokens INTEGER NOT NULL)",
    "CREATE TABLE pinned (pin TEXT NOT NULL, key BLOB NOT NULL, PRIMARY KEY (pin, key))",
    "CREATE INDEX pinned_by_key ON pinned (key)",
)

_LIBRARY_1 = (
    """CREATE TABLE entries (
        number INTEGER PRIMARY KEY, collection TEXT NOT NULL, problem_key TEXT NOT NULL,
        shape TEXT NOT NULL, id TEXT NOT NULL, problem TEXT NOT NULL, answer TEXT, program TEXT,
        tests TEXT NOT NULL, setup TEXT NOT NULL, evidence TEXT NOT NULL, author TEXT NOT NULL,
        tokens INTEGER NOT NULL, created TEXT NOT NULL, superseded INTEGER NOT NULL,
        UNIQUE (collection, id)
    )""",
    "CREATE INDEX entries_by_problem ON entries (collection, problem_key)",
    "CREATE INDEX entries_by_shape ON entries (collection, shape, superseded, program IS NULL)",
    """CREATE TABLE shapes (
        number INTEGER PRIMARY KEY, collection TEXT NOT NULL, shape TEXT NOT NULL,
        UNIQUE (collection, shape)
    )""",
    "CREATE VIRTUAL TABLE terms USING fts5(hashes, detail=none, columnsize=0)",
    """CREATE TABLE entry_blocks (
        collection TEXT, id TEXT, key BLOB, PRIMARY KEY (collection, id, key)
    ) WITHOUT ROWID""",
    "CREATE TABLE remembered (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
)

_LIBRARY_2 = (
    "ALTER TABLE entries ADD COLUMN name TEXT",
    "ALTER TABLE entries ADD COLUMN solution TEXT",
    "DROP INDEX entries_by_shape",
    """CREATE INDEX entries_by_shape
        ON entries (collection, shape, superseded, program IS NULL AND solution IS NULL)""",
    # The rest is derived from the entries. A correction is in wording 0, and bears on every family.
    "ALTER TABLE entries ADD COLUMN form TEXT",
    "ALTER TABLE entries ADD COLUMN wording INTEGER",
    "CREATE INDEX entries_by_form ON entries (collection, form) WHERE form IS NOT NULL",
    "CREATE INDEX entries_by_wording ON entries (collection, wording, superseded)",
    """CREATE TABLE families (
        number INTEGER PRIMARY KEY AUTOINCREMENT, collection TEXT NOT NULL, name TEXT NOT NULL,
        changes INTEGER NOT NULL DEFAULT 0, fitted_at TEXT, rules TEXT, UNIQUE (collection, name)
    )""",
    """CREATE TABLE wordings (
        number INTEGER PRIMARY KEY AUTOINCREMENT, collection TEXT NOT NULL,
        family INTEGER NOT NULL, skeleton TEXT
    )""",
    "CREATE INDEX wordings_by_collection ON wordings (collection)",
    "CREATE INDEX wordings_by_family ON wordings (family)",
    "CREATE INDEX wordings_by_skeleton ON wordings (collection, skeleton)",
    """CREATE TABLE vectors (
        collection TEXT NOT NULL, embedder TEXT NOT NULL, wording INTEGER NOT NULL,
        vector BLOB NOT NULL, UNIQUE (collection, embedder, wording)
    )""",
    "CREATE INDEX vectors_by_wording ON vectors (wording)",
    """CREATE TRIGGER entry_changed AFTER UPDATE OF wording, superseded ON entries
    WHEN new.wording IS NOT old.wording OR new.superseded != old.superseded BEGIN
        UPDATE families SET changes = changes + 1, rules = iif(new.wording, rules, NULL)
            WHERE number IN
                (SELECT family FROM wordings WHERE number IN (old.wording, new.wording));
        UPDATE families SET changes = changes + 1
            WHERE new.wording = 0 AND collection = new.collection;
        DELETE FROM wordings WHERE number = old.wording AND NOT EXISTS
            (SELECT 1 FROM entries WHERE collection = old.collection AND wording = old.wording);
    END""",
    """CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
        UPDATE families SET changes = changes + 1, rules = NULL
            WHERE number = (SELECT family FROM wordings WHERE number = old.wording);
        UPDATE families SET changes = changes + 1, rules = NULL
            WHERE old.wording = 0 AND collection = old.collection;
        DELETE FROM wordings WHERE number = old.wording AND NOT EXISTS
            (SELECT 1 FROM entries WHERE collection = old.collection AND wording = old.wording);
    END""",
    """CREATE TRIGGER wording_moved AFTER UPDATE OF family ON wordings BEGIN
        UPDATE families SET changes = changes + 1, rules = NULL
            WHERE number IN (old.family, new.family);
        DELETE FROM families WHERE number = old.family
            AND NOT EXISTS (SELECT 1 FROM wordings WHERE family = old.family);
    END""",
    """CREATE TRIGGER wording_removed AFTER DELETE ON wordings BEGIN
        DELETE FROM vectors WHERE wording = old.number;
        DELETE FROM families WHERE number = old.family
            AND NOT EXISTS (SELECT 1 FROM wordings WHERE family = old.family);
    END""",
)

_LIBRARY_3 = ("DELETE FROM vectors", "ALTER TABLE vectors RENAME COLUMN wording TO item")

# `query_cache` is derived: a row from one entry, or with the entry '' from all of them.
_LIBRARY_4 = (
    "ALTER TABLE entries ADD COLUMN sql TEXT",
    """CREATE TABLE query_cache (
        collection TEXT NOT NULL, entry TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL,
        digest BLOB NOT NULL, UNIQUE (collection, entry, key)
    )""",
    """CREATE TRIGGER query_added AFTER INSERT ON entries WHEN new.sql IS NOT NULL BEGIN
        DELETE FROM query_cache WHERE collection = new.collection AND entry = '';
    END""",
    """CREATE TRIGGER query_changed AFTER UPDATE OF superseded, name ON entries
    WHEN new.sql IS NOT NULL BEGIN
        DELETE FROM query_cache WHERE collection = new.collection AND entry = '';
    END""",
    """CREATE TRIGGER query_removed AFTER DELETE ON entries WHEN old.sql IS NOT NULL BEGIN
        DELETE FROM query_cache WHERE collection = old.collection AND entry IN ('', old.id);
    END""",
)

_CONNECTIONS_1 = ("CREATE TABLE connections (collection TEXT PRIMARY KEY, source TEXT NOT NULL)",)

_DOCUMENTS_1 = (
    "CREATE TABLE collections (id INTEGER PRIMARY KEY, name TEXT UNIQUE NOT NULL)",
    """CREATE TABLE documents (
        id INTEGER PRIMARY KEY, collection INTEGER NOT NULL, path TEXT NOT NULL,
        stamp TEXT NOT NULL, pages INTEGER NOT NULL, characters INTEGER NOT NULL,
        UNIQUE (collection, path)
    )""",
    """CREATE TABLE pages (
        id INTEGER PRIMARY KEY, document INTEGER NOT NULL, position INTEGER NOT NULL,
        digest BLOB NOT NULL, location TEXT NOT NULL, heading TEXT NOT NULL, text TEXT NOT NULL
    )""",
    "CREATE INDEX pages_by_document ON pages (document, position)",
    "CREATE INDEX pages_by_digest ON pages (digest)",
    """CREATE TABLE skills (
        collection INTEGER NOT NULL, name TEXT NOT NULL, description TEXT NOT NULL,
        path TEXT NOT NULL, text TEXT NOT NULL, digest BLOB NOT NULL, PRIMARY KEY (collection, name)
    )""",
    "CREATE TABLE text_blocks (digest BLOB, key BLOB, PRIMARY KEY (digest, key)) WITHOUT ROWID",
    "CREATE INDEX text_blocks_by_key ON text_blocks (key)",
)

# Pages and skills get numbers that are never used again, since their vectors are kept by number.
_DOCUMENTS_2 = (
    """CREATE TABLE new_pages (
        id INTEGER PRIMARY KEY AUTOINCREMENT, document INTEGER NOT NULL, position INTEGER NOT NULL,
        digest BLOB NOT NULL, location TEXT NOT NULL, heading TEXT NOT NULL, text TEXT NOT NULL
    )""",
    "INSERT INTO new_pages SELECT * FROM pages",
    "DROP TABLE pages",
    "ALTER TABLE new_pages RENAME TO pages",
    "CREATE INDEX pages_by_document ON pages (document, position)",
    "CREATE INDEX pages_by_digest ON pages (digest)",
    """CREATE TABLE new_skills (
        id INTEGER PRIMARY KEY AUTOINCREMENT, collection INTEGER NOT NULL, name TEXT NOT NULL,
        description TEXT NOT NULL, path TEXT NOT NULL, text TEXT NOT NULL, digest BLOB NOT NULL,
        UNIQUE (collection, name)
    )""",
    "INSERT INTO new_skills SELECT NULL, * FROM skills",
    "DROP TABLE skills",
    "ALTER TABLE new_skills RENAME TO skills",
    *(
        statement.format(kind=kind)
        for kind in ("page", "skill")
        for statement in (
            """CREATE TABLE {kind}_vectors (
                collection TEXT NOT NULL, embedder TEXT NOT NULL, item INTEGER NOT NULL,
                vector BLOB NOT NULL, UNIQUE (collection, embedder, item)
            )""",
            "CREATE INDEX {kind}_vectors_by_item ON {kind}_vectors (item)",
            """CREATE TRIGGER {kind}_removed AFTER DELETE ON {kind}s BEGIN
                DELETE FROM {kind}_vectors WHERE item = old.id;
            END""",
        )
    ),
)

# `settings`, `record` and `value` are JSON.
_CONVERSATIONS_1 = (
    """CREATE TABLE conversations (
        id TEXT PRIMARY KEY, title TEXT NOT NULL, settings TEXT NOT NULL, updated REAL NOT NULL
    )""",
    """CREATE TABLE turns (
        number INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT NOT NULL, record TEXT NOT NULL
    )""",
    "CREATE INDEX turns_by_conversation ON turns (conversation, number)",
    "CREATE TABLE preferences (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
)

# `model` is a fingerprint, or '' for the answers that needed no model.
_SAVINGS_1 = (
    """CREATE TABLE totals (
        model TEXT NOT NULL, name TEXT NOT NULL, amount NOT NULL, PRIMARY KEY (model, name)
    )""",
    """CREATE TABLE recent (
        number INTEGER PRIMARY KEY, time REAL NOT NULL, model TEXT NOT NULL,
        grafted INTEGER NOT NULL, computed INTEGER NOT NULL, first_token_s REAL NOT NULL
    )""",
)

_SEALS = (
    """CREATE TABLE seals (
        kind TEXT, grouping BLOB, digest BLOB, PRIMARY KEY (kind, grouping, digest)
    ) WITHOUT ROWID""",
    "CREATE TABLE history (lineage, format, commits, position, branch, digest)",
)
# These two were once made on first use.
_REMOVED = "CREATE TABLE IF NOT EXISTS removed (number INTEGER PRIMARY KEY, key BLOB NOT NULL)"
_AGREED = """CREATE TABLE IF NOT EXISTS agreed (
    remote TEXT, address TEXT, version TEXT NOT NULL, PRIMARY KEY (remote, address)
) WITHOUT ROWID"""
_UNINDEXED = """CREATE TABLE unindexed (
    collection INTEGER, page INTEGER, PRIMARY KEY (collection, page)
) WITHOUT ROWID"""

MIGRATIONS: dict[str, Sequence[Migration]] = {
    "settings": [_SETTINGS_1, (*_SEALS, _REMOVED)],
    "library": [_LIBRARY_1, _LIBRARY_2, _LIBRARY_3, _LIBRARY_4, (*_SEALS, _AGREED)],
    "connections": [_CONNECTIONS_1, _SEALS],
    "documents": [_DOCUMENTS_1, _DOCUMENTS_2, (*_SEALS, _AGREED, _UNINDEXED)],
    "conversations": [_CONVERSATIONS_1, _SEALS],
    "savings": [_SAVINGS_1, _SEALS],
}
"""A database's `user_version` is how many of its list it has had."""


def apply(data: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    # `executescript` and `with` commit unasked, which would leave half a migration.
    data.set_authorizer(
        lambda action, *_: (
            sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_TRANSACTION else sqlite3.SQLITE_OK
        )
    )
    try:
        for migration in migrations:
            if callable(migration):
                migration(data)
            else:
                for statement in migration:
                    data.execute(statement)
    finally:
        data.set_authorizer(None)
