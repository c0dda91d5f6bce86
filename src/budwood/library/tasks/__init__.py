"""Problems that can be checked, and the files that hold them."""

from budwood.library.tasks.reader import read_tasks
from budwood.library.tasks.task import BadRow, Task

__all__ = ["BadRow", "Task", "read_tasks"]
