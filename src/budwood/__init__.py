"""Byte-exact KV grafting for local language models. What is named here is the public API."""

from budwood.api import Budwood
from budwood.errors import BudwoodError, InputError
from budwood.graft.chat import Chat
from budwood.graft.request import Answer, Message, Timings, Usage, Warmed
from budwood.graft.runner import Stream
from budwood.models import ModelInfo, list_models, remove_model
from budwood.progress import Progress
from budwood.store import CheckReport, GcReport, StoreStats

__version__ = "0.1.0"

__all__ = [
    "Answer",
    "Budwood",
    "BudwoodError",
    "Chat",
    "CheckReport",
    "GcReport",
    "InputError",
    "Message",
    "ModelInfo",
    "Progress",
    "StoreStats",
    "Stream",
    "Timings",
    "Usage",
    "Warmed",
    "list_models",
    "remove_model",
]
