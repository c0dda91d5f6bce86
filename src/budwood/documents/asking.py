"""What the model is told about a page, and what the user gets back."""

import difflib
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from budwood.documents.archive import Source
from budwood.documents.grounding import Support
from budwood.generation.request import Answer
from budwood.prompt.messages import Message, Prompt

NOT_FOUND = "The documents do not say."

# Given a sentence to quote, a small model quotes it even when the page has the answer.
_INSTRUCTION = (
    "Answer the question briefly, from the file. "
    "Only if the file has nothing on it, say that the documents do not say."
)
_SHEETS = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls")
_OVER_ALL_ROWS = re.compile(
    r"\b(?:how many|number of|count|sum|totals?|altogether|combined|add up|average|mean|median"
    r"|most|least|fewest|(?:larg|small|high|low|bigg|cheap)est|top|m(?:ax|in)(?:imum)?)\b",
    re.IGNORECASE,
)
_LIKENESS_OF_A_MISSPELLING = 0.85


@dataclass(frozen=True, kw_only=True)
class Cited(Answer):
    """`text` is the checked answer, with no thinking. `usage` counts all requests for it."""

    sources: list[Source]
    """The pages that the answer is from, or those that were looked in. `[1]` is the first."""
    declined: bool
    """No page fitted, or none supported what the model said."""
    support: list[Support] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    """The model's sentences that no page supports: marked in `text`, or withheld if `declined`."""
    read_as: str = ""
    """The question that was searched for, which for a follow-up takes in the conversation."""
    advice: str | None = None
    """A better way to ask, such as a query for the sum of a spreadsheet's column."""


def advice_on(question: str, pages: Sequence[Source]) -> str | None:
    """The model sees a few pages of a sheet, so it can neither add up nor count all its rows."""
    sheets = (page.path for page in pages if page.path.casefold().endswith(_SHEETS))
    if not (_OVER_ALL_ROWS.search(question) and (path := next(sheets, None))):
        return None
    file = "FILE" if path.startswith("upload:") else shlex.quote(path)
    return (
        "Only a few rows of the spreadsheet were read. For sums and counts over all of them, run "
        f"`budwood connect {file}`, and then ask with `budwood solve`."
    )


def with_warning(question: str, unknown_names: list[str], page: str) -> str:
    """Else a small model answers about whoever the page does name."""
    if not unknown_names:
        return question
    present = set(re.findall(r"\w+", page.casefold()))
    absent = [
        name
        for name in unknown_names
        if not difflib.get_close_matches(name.casefold(), present, 1, _LIKENESS_OF_A_MISSPELLING)
    ]
    return f"{question}\n(The file has nothing on {' or '.join(absent)}.)" if absent else question


def prompt_for(pages: Sequence[str], question: str = "?", *, think: bool = False) -> Prompt:
    """With no path or line number in it, a page's blocks outlast a move, or an edit above it."""
    messages = (Message("system", _INSTRUCTION), Message("user", question, tuple(pages)))
    return Prompt(messages, think=think)
