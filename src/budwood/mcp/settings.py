"""What an agent may do. It imports nothing heavy, since `--help` shows the defaults."""

from dataclasses import dataclass

# Every tool's description is put before the agent's model, and some clients take only so many.
DEFAULT_METHOD_TOOLS = 30


@dataclass(frozen=True)
class McpSettings:
    collection: str = "default"
    model: bool = False
    """Whether the local model answers `ask`, and chooses between readings of a problem."""
    guess: bool = False
    """Whether it also writes a program where the library has no answer."""
    propose: bool = True
    method_tools: int = DEFAULT_METHOD_TOOLS
    """The most methods that are listed as tools of their own."""
    fetch_embedder: bool = False
    """Whether an embedder that is not on the disk is downloaded, or done without."""

    @property
    def uses_model(self) -> bool:
        return self.model or self.guess
