"""Where no method fits, the model writes a query. Nothing checks it but the database."""

import contextlib
from dataclasses import replace

from budwood.databases import Schema
from budwood.library import prompts
from budwood.library.entry import Entry
from budwood.library.queries.answering import with_rows
from budwood.library.queries.mentions import asked, marks_of, today
from budwood.library.queries.taught import Taught
from budwood.library.question import Effort, Question, Result
from budwood.library.writers import Call, Writer
from budwood.prompt.messages import Message, PromptTooLongError
from budwood.search.words import words
from budwood.util.errors import InputError

_DIALECTS = {"sqlite": "SQLite", "duckdb": "DuckDB", "postgres": "PostgreSQL"}
_TABLES_OF_A_LARGE_SCHEMA = 8


def nearest_query(problem: str, taught: Taught) -> Entry | None:
    if not (question := taught.question(problem)):
        return None
    database, reader = taught.database, taught.reader
    held = reader.mentions(question, database.schema(), database.known_values)
    reading = next(iter(reader.readings(question, [*question.values, *held])), None)
    ranker, embed = taught.ranker()
    wording = ranker.nearest(reading.marks if reading else marks_of(question, ()), embed)
    return taught.catalog.get(wording.entries[0])


def by_model(question: Question, taught: Taught, writer: Writer, effort: Effort) -> Result:
    problem, schema = question.task.problem, taught.database.schema()
    example = nearest_query(problem, taught)
    with contextlib.suppress(PromptTooLongError):
        return _written(problem, schema, example, taught, writer, effort)
    about = set(words(f"{problem} {example.sql if example else ''}"))

    def relevance(table: str) -> int:
        columns = " ".join(column.name for column in schema.tables[table])
        return -(3 * len(about & set(words(table))) + len(about & set(words(columns))))

    kept = sorted(sorted(schema.tables, key=relevance)[:_TABLES_OF_A_LARGE_SCHEMA])
    smaller = replace(schema, tables={name: schema.tables[name] for name in kept})
    return _written(problem, smaller, example, taught, writer, effort)


def _written(
    problem: str,
    schema: Schema,
    example: Entry | None,
    taught: Taught,
    writer: Writer,
    effort: Effort,
) -> Result:
    """The schema and the example come first, so that they are grafted. The first that runs wins."""
    dialect = _DIALECTS[taught.database.dialect]
    messages = prompts.for_query(dialect, schema.text(), example)
    question = asked(problem, today())
    is_dated = question and any(mention.is_relative for mention in question.values)
    messages += (Message("user", problem.strip() + f"\nToday is {today()}." * bool(is_dated)),)
    result = Result("grafted" if example else "solved", "unverified", None, None, "", example)
    for number in range(effort.samples):
        draft = writer.write(
            Call(messages, effort.for_sample(number), prompts.QUERY_START, example)
        )
        sql = prompts.program_in(draft.text, "sql")
        try:
            if draft.cut_off:
                raise InputError("It was cut off at the token limit.")
            found = with_rows(result.route, sql, taught.run(sql), "nothing checks this query")
            return replace(found, entry=example, thinking=draft.thinking)
        except InputError as error:
            reason = f"the model wrote no query that runs. Of the last: {str(error).rstrip('.')}"
            result = replace(result, program=sql, sql=sql, reason=reason, cut_off=draft.cut_off)
    return replace(result, text=f"No answer: {result.reason}.")
