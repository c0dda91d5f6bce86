"""Chosen replies from a model that runs as ever, so that its grafts and digests are real."""

from dataclasses import replace

from budwood.generation.model import Model
from budwood.generation.sampling import Sampler


def script(monkeypatch, replies):
    """A prompt gets the reply of the first key in its last message. Returns those messages."""
    generate, draw, scripts, asked = Model.generate, Sampler._draw, [None], []

    def scripted(model, request, session):
        last = request.prompt.messages[-1]
        asked.append(text := "\n".join([*last.files, last.content]))
        reply = next((reply for key, reply in replies.items() if key in text), "It does not say.")
        vocabulary = model.load(session).engine.vocabulary
        scripts.append(vocabulary.encode(reply + "<|im_end|>", special=True))
        # A greedy request has no use for `top_k`, so that names its script.
        sampling = replace(request.sampling, top_k=len(scripts) - 1)
        return generate(model, replace(request, sampling=sampling), session)

    def drawn(sampler, logits):
        tokens = scripts[sampler._settings.top_k]
        return tokens[sampler._chosen.total()] if tokens else draw(sampler, logits)

    monkeypatch.setattr(Model, "generate", scripted)
    monkeypatch.setattr(Sampler, "_draw", drawn)
    return asked
