"""Byte-exact KV grafting for local language models. What is named here is the public API."""

from budwood.api import Budwood
from budwood.errors import BudwoodError, InputError
from budwood.graft.chat import Chat
from budwood.graft.request import Answer, Message, Timings, Usage, Warmed
from budwood.graft.runner import Stream
from budwood.library.entry import Entry, Learned, Solution
from budwood.library.evaluation.report import Evaluation
from budwood.library.library import Library
from budwood.library.tasks import BadRow, Task, read_tasks
from budwood.models import ModelInfo, list_models, remove_model
from budwood.progress import Progress
from budwood.store import CheckReport, GcReport, StoreStats

__version__ = "0.1.0"

__all__ = [
    "Answer",
    "BadRow",
    "Budwood",
    "BudwoodError",
    "Chat",
    "CheckReport",
    "Entry",
    "Evaluation",
    "GcReport",
    "InputError",
    "Learned",
    "Library",
    "Message",
    "ModelInfo",
    "Progress",
    "Solution",
    "StoreStats",
    "Stream",
    "Task",
    "Timings",
    "Usage",
    "Warmed",
    "list_models",
    "read_tasks",
    "remove_model",
]
