"""GeoQuery and Advising, from text2sql-data (Finegan-Dollak et al., 2018)."""

import collections
import contextlib
import functools
import json
import re
import shutil
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from budwood import Library, Task

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|[\w.]+|[^\s;]""")
_COLUMN = r"\b([A-Z_]+)alias\d+\.([A-Z_]+)\b"
_COMPARED = re.compile(
    rf'{_COLUMN} (?:NOT )?(?:=|<>|[<>]=?|LIKE|IN \(|BETWEEN)((?: (?:"[^"]*"|,))+)'
)


@dataclass(frozen=True)
class Example:
    text: str
    sql: str
    query: int
    is_test: bool


class DataSet:
    """GeoQuery is scored by its rows. Advising has no database, so by its query and arguments."""

    def __init__(self, folder: Path, name: str, work: Path, *, with_values: bool = True) -> None:
        self.name, self.by_rows = name, name == "geography"
        self.examples = list(_examples(json.loads((folder / f"{name}.json").read_text())))
        self.database = work / f"{name}-{with_values}.sqlite"
        if self.by_rows:
            shutil.copyfile(folder / "geography.sqlite", self.database)
        else:
            _write_stand_in(self.database, self.examples, with_values)
        self.rows = functools.cache(self._rows)

    def teach(self, library: Library, examples: list[Example]) -> int:
        """The data set's own word stands in for a person's approval."""
        tasks = [Task(example.text, sql=example.sql) for example in examples]
        return sum(one.verified for one in library.learn(tasks, approve=lambda *_: True))

    def is_right(self, example: Example, sql: str | None) -> bool:
        if sql is None or not self.by_rows:
            return sql is not None and _tokens(sql) == _tokens(example.sql)
        return self.rows(sql) is not None and self.rows(sql) == self.rows(example.sql)

    def _rows(self, sql: str) -> frozenset[tuple] | None:
        with contextlib.closing(sqlite3.connect(self.database)) as data:
            try:
                return frozenset(data.execute(sql))
            except sqlite3.Error:
                return None


def _examples(queries: list[dict]):
    for number, query in enumerate(queries):
        usual = {variable["name"]: variable["example"] for variable in query["variables"]}
        for sentence in query["sentences"]:
            if sentence["question-split"] != "exclude":
                values = usual | {name: v for name, v in sentence["variables"].items() if v}
                text, sql = (
                    re.sub(r"\b[a-z_]+[0-9]\b", lambda m, v=values: v.get(m[0], m[0]), one)
                    for one in (sentence["text"], query["sql"][0])
                )
                yield Example(text, _for_sqlite(sql), number, sentence["question-split"] == "test")


def _for_sqlite(sql: str) -> str:
    """The queries were written for MySQL, which counts distinct tuples."""
    tuples = r"COUNT\( DISTINCT [\w.]+(?: , [\w.]+)+ \)"
    return re.sub(tuples, lambda found: found[0].replace(" , ", " || "), sql)


def _tokens(sql: str) -> list[str]:
    """The order of a list after IN makes no other query."""
    sql = re.sub(
        r"(?<=IN \( )[\"'][^()]+(?= \))", lambda m: " , ".join(sorted(m[0].split(" , "))), sql
    )
    return [one.replace("''", "'").strip("'\"").casefold() for one in _TOKEN.findall(sql)]


def _write_stand_in(path: Path, examples: list[Example], with_values: bool) -> None:
    """The tables that the queries name, with every text that any compares a column with."""
    tables = collections.defaultdict(lambda: collections.defaultdict(set))
    for example in examples:
        for table in re.findall(r"\b([A-Z_]+) AS \1alias", example.sql):
            tables[table]["ROW"]
        for table, column in re.findall(_COLUMN, example.sql):
            tables[table][column]
        for table, column, texts in _COMPARED.findall(example.sql) if with_values else ():
            tables[table][column].update(t.strip("%") for t in re.findall('"([^"]*)"', texts))
    with contextlib.closing(sqlite3.connect(path)) as data, data:
        for table, columns in tables.items():
            data.execute(f"CREATE TABLE {table} ({', '.join(f'[{name}]' for name in columns)})")
            for column, values in columns.items():
                rows = ((value,) for value in sorted(values))
                data.executemany(f"INSERT INTO {table} ([{column}]) VALUES (?)", rows)
