"""Byte-exact KV grafting for local language models. What is named here is the public API."""

from budwood.api import Budwood
from budwood.audit.audit import Audit
from budwood.audit.receipts import Receipts
from budwood.audit.reports import (
    ExactReport,
    PositionsReport,
    ReceiptsReport,
    Registered,
    ReplayReport,
)
from budwood.audit.verification import verify_receipts
from budwood.documents.adding import Added
from budwood.documents.archive import Document, Skill, Source
from budwood.documents.asking import Cited
from budwood.documents.collection import Documents, WarmPlan
from budwood.documents.skills import Skills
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
from budwood.sharing.report import Moved
from budwood.sharing.sharing import Sharing
from budwood.store import CheckReport, GcReport, StoreStats

__version__ = "0.1.0"

__all__ = [
    "Added",
    "Answer",
    "Audit",
    "BadRow",
    "Budwood",
    "BudwoodError",
    "Chat",
    "CheckReport",
    "Cited",
    "Document",
    "Documents",
    "Entry",
    "Evaluation",
    "ExactReport",
    "GcReport",
    "InputError",
    "Learned",
    "Library",
    "Message",
    "ModelInfo",
    "Moved",
    "PositionsReport",
    "Progress",
    "Receipts",
    "ReceiptsReport",
    "Registered",
    "ReplayReport",
    "Sharing",
    "Skill",
    "Skills",
    "Solution",
    "Source",
    "StoreStats",
    "Stream",
    "Task",
    "Timings",
    "Usage",
    "WarmPlan",
    "Warmed",
    "list_models",
    "read_tasks",
    "remove_model",
    "verify_receipts",
]
