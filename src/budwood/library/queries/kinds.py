"""What a few rows of each column show: which columns hold the same things, and their labels."""

import collections
from collections.abc import Collection, Sequence

from budwood.databases import Column, Database, fold
from budwood.databases.schema import quote
from budwood.library.queries.statement import Name, column_of
from budwood.util.progress import OnProgress

_ROWS_SAMPLED = 300
_COLUMNS_SAMPLED = 100
_MOST_LABELS = 12
_SHARED = 0.6
_FEWEST_VALUES = 3


def kinds_of(
    compared: Sequence[tuple[Name, ...]], database: Database, on_progress: OnProgress
) -> dict[str, tuple[Name, ...]]:
    """Columns are of a kind if one argument meets both, or one has most of the other's values.

    So a customer with no orders is still read as a customer.
    """
    schema, names = database.schema(), [name for some in compared for name in some]
    columns = {name: found for name in names if (found := column_of(name, schema))}
    database.index_values(list(columns.values()), on_progress)
    kinds = {name: [name] for name in names}

    def join(one: Name, other: Name) -> None:
        if kinds[one] is not kinds[other]:
            both = kinds[one] + kinds[other]
            kinds.update(dict.fromkeys(both, both))

    for first, *others in compared:
        for other in others:
            join(first, other)
    for name, column in columns.items() if len(columns) > 1 else ():
        sample = _sample(column, database)
        held = database.known_values(list(columns.values()), sample).values()
        for holder, count in collections.Counter(one for some in held for one in some).items():
            if count >= max(_SHARED * len(sample), _FEWEST_VALUES):
                join(name, (holder.table, holder.name))
    # Named after the column that was taught first, so that a kind keeps its mark.
    in_order = (tuple(sorted(some, key=list(kinds).index)) for some in kinds.values())
    return {f"<{'.'.join(some[0])}>": some for some in in_order}


def data_words(tables: Collection[str], database: Database) -> tuple[str, ...]:
    """Every name in the schema, and the values of these tables' columns that have only a few."""
    columns = [column for some in database.schema().tables.values() for column in some]
    found = [name.replace("_", " ") for column in columns for name in (column.table, column.name)]
    texts = [column for column in columns if column.table in tables and column.kind == "text"]
    for column in texts[:_COLUMNS_SAMPLED]:
        sample = _sample(column, database)
        found += sample if len(sample) <= _MOST_LABELS else ()
    return tuple(sorted(set(fold(" ".join(found)).split())))


def _sample(column: Column, database: Database) -> list[str]:
    table = database.schema().quoted(column.table)
    sql = f"SELECT {quote(column.name)} FROM {table} LIMIT {_ROWS_SAMPLED}"
    return sorted({fold(str(cell)) for (cell,) in database.run(sql).rows if cell} - {""})
