# The public API. The package imports each name on first use, from where this file says.
from .api import Budwood as Budwood
from .audit.audit import Audit as Audit
from .audit.receipts import Receipts as Receipts
from .audit.reports import (
    ExactReport as ExactReport,
    PositionRow as PositionRow,
    PositionsReport as PositionsReport,
    ReceiptsReport as ReceiptsReport,
    Registered as Registered,
    ReplayReport as ReplayReport,
)
from .audit.verification import verify_receipts as verify_receipts
from .databases.connections import Connection as Connection
from .documents.adding import Added as Added
from .documents.archive import Document as Document, Skill as Skill, Source as Source
from .documents.asking import Cited as Cited
from .documents.collection import Documents as Documents, WarmPlan as WarmPlan
from .documents.grounding import Support as Support
from .documents.skills import Skills as Skills
from .engine import CancelledError as CancelledError
from .generation.chat import Chat as Chat
from .generation.events import (
    Events as Events,
    Piece as Piece,
    PromptProgress as PromptProgress,
    Stream as Stream,
)
from .generation.request import (
    Answer as Answer,
    Logprob as Logprob,
    Timings as Timings,
    Usage as Usage,
    Warmed as Warmed,
)
from .library.entry import Entry as Entry, Learned as Learned, Solution as Solution
from .library.evaluation.report import (
    Evaluation as Evaluation,
    Experiment as Experiment,
    Scored as Scored,
    Summary as Summary,
)
from .library.library import Library as Library
from .library.methods.method import Method as Method, Parameter as Parameter
from .library.tasks import BadRow as BadRow, Task as Task, read_tasks as read_tasks
from .models import ModelInfo as ModelInfo, list_models as list_models, remove_model as remove_model
from .prompt.messages import Message as Message, Tool as Tool, ToolCall as ToolCall
from .prompt.parts import CallPiece as CallPiece, Text as Text, Thinking as Thinking
from .sharing.passphrases import PassphraseNeededError as PassphraseNeededError
from .sharing.report import Moved as Moved
from .sharing.sharing import Sharing as Sharing
from .store import (
    CheckReport as CheckReport,
    GcReport as GcReport,
    StoreStats as StoreStats,
    Upkeep as Upkeep,
)
from .util.errors import BudwoodError as BudwoodError, InputError as InputError
from .util.progress import Progress as Progress

__version__: str
