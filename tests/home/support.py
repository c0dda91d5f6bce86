import contextlib
import sqlite3

from tests.support import as_tenant

NOTES = "\n\n".join(f"The quince press is in barn {n}. {'Pears keep. ' * 90}" for n in range(9))
RULES = "Answer in one word."


def knowledge_of(budwood):
    documents = budwood.documents()
    with as_tenant(budwood, "guest"):
        guests = budwood.library().entries()
    return (
        budwood.library().entries(superseded=True),
        [documents.pages(one.path) for one in documents.list()],
        documents.search("quince in barn 3"),
        budwood.skills().list(),
        budwood._home.pins(),
        guests,
    )


def overwrite(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


def behind_its_back(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as data, data:
        assert data.execute(statement).rowcount


def page_of(path, name):
    """Where the first page of a table or an index lies in the file."""
    with contextlib.closing(sqlite3.connect(path)) as data:
        ((page,),) = data.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,))
    return (page - 1) * 4096


def write_at(path, at, new):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(new)
