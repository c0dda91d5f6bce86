"""The routes of queries. A query runs for every answer: no row is ever recalled."""

from dataclasses import replace

from budwood.databases import QueryError, Rows, Schema
from budwood.library.entry import Entry, Route, Status
from budwood.library.methods.method import Argument, Arguments
from budwood.library.queries.calling import Call, Caller, Incomplete
from budwood.library.queries.given import recalled
from budwood.library.queries.output import as_table, as_text
from budwood.library.queries.query import Query
from budwood.library.queries.taught import Taught
from budwood.library.question import Question, Result
from budwood.library.reading.periods import Period
from budwood.util.errors import BudwoodError

_TEACH_AGAIN = (
    "Teach it again with `budwood learn --replace`, or connect the database that it was for."
)


def by_recall(entry: Entry, taught: Taught) -> Result:
    return result_of(recalled(entry, taught), taught)


def by_query(question: Question, taught: Taught) -> Result | None:
    """In a taught wording or in another."""
    if not (text := taught.question(question.task.problem)):
        return None
    found = Caller(taught, text).best(question.min_confidence)
    if isinstance(found, Incomplete):
        _check_schema(found.query, taught.database.schema())
        wanted = found.slot.parameter
        reason = f'the method {found.query.name} needs `{wanted}`, and "{found.words}" is none'
        result = Result("declined", "unverified", None, None, reason)
        return replace(result, method=found.query.name, missing=(wanted.name,))
    return result_of(found, taught) if found else None


def result_of(call: Call, taught: Taught) -> Result:
    query, entry = call.query, taught.catalog.get(call.entry)
    if not entry or entry.superseded:
        raise BudwoodError("The library changed while the question was read. Ask it again.")
    _check_schema(query, taught.database.schema())
    try:
        rows = taught.run(call.filled.sql, call.filled.values)
    except QueryError as error:
        raise BudwoodError(
            f"The method {query.name} no longer runs. {error} {_TEACH_AGAIN}"
        ) from None
    status: Status = "verified" if call.route == "recalled" else "derived"
    reason = entry.evidence if status == "verified" else _evidence_of(query)
    arguments = {
        name: Argument(str(m.value) if isinstance(m.value, Period) else m.value, call.sources[name])
        for name, m in call.arguments.items()
    }
    return replace(
        with_rows(call.route, call.filled.shown, rows, "; ".join(call.doubts) or reason),
        status="unverified" if call.doubts else status,
        entry=entry,
        method=query.name,
        arguments=Arguments(arguments),
        sql=call.filled.sql,
        confidence=call.confidence,
    )


def with_rows(route: Route, sql: str, rows: Rows, reason: str) -> Result:
    is_single = len(rows.columns) == len(rows.rows) == 1 and not rows.more
    answer = as_text(rows.rows[0][0]) if is_single and rows.rows[0][0] is not None else None
    text = as_table(rows.columns, rows.rows) if answer is None else answer
    return Result(route, "unverified", answer, sql, reason, sql=sql, rows=rows, text=text)


def _evidence_of(query: Query) -> str:
    count = len(query.entries)
    return f"the query is that of {count:,} verified instance{'s' * (count != 1)}"


def _check_schema(query: Query, schema: Schema) -> None:
    """Before it runs: SQLite would take a lost column's name in quotes for a text."""
    tables = {name.casefold(): columns for name, columns in schema.tables.items()}
    for table, column in sorted(query.needs, key=lambda name: not name[1]):
        names = [one.name.casefold() for one in tables.get(table.casefold(), ())]
        if column and column.casefold() not in names:
            lost = f"the column {table}.{column}"
            raise BudwoodError(
                f"The method {query.name} reads {lost}, which the database no longer has. "
                + _TEACH_AGAIN
            )
