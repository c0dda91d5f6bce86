import pytest

from budwood.generation.sampling import Sampler
from tests.support import loaded


@pytest.fixture
def script(monkeypatch):
    """Has a model choose the tokens of a text, which a grammar must allow. The engine runs."""

    def say(budwood, text, end="<|im_end|>"):
        piece = loaded(budwood).engine.vocabulary.piece
        tokens = loaded(budwood).engine.vocabulary.encode(text + end, special=True)

        def draw(sampler, logits):
            token = tokens[sampler._chosen.total()]
            if logits[token] == float("-inf"):
                raise LookupError(b"".join(map(piece, tokens[: sampler._chosen.total() + 1])))
            return token

        monkeypatch.setattr(Sampler, "_draw", draw)

    return say
