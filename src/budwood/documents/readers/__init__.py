"""The text of a file, with the place that each of its lines came from."""

from budwood.documents.readers.content import Content
from budwood.documents.readers.reader import read_document, read_for_prompt

__all__ = ["Content", "read_document", "read_for_prompt"]
