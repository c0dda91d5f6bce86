"""A tokenizer and its chat template, as GGUF metadata."""

import re
from typing import Any

from gguf import TokenType

from budwood.models.checkpoint import (
    CHAT_TEMPLATE,
    CONFIG,
    GENERATION_CONFIG,
    SPECIAL_TOKENS,
    TOKENIZER,
    TOKENIZER_CONFIG,
    Checkpoint,
    Json,
)
from budwood.models.convert.splitting import read_splitting

# GGUF has no list of ids that end a reply, but llama.cpp ends one at the token in any of these.
_ENDING_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")
# Gemma 4's marks of thinking and calls, which its published GGUF files let a reply show.
_SHOWN = (
    *(f"<|{name}>" for name in ("channel", "tool_call", "tool_response")),
    *(f"<{name}|>" for name in ("channel", "tool_call", "tool_response")),
    '<|"|>',
)
_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")


def read_vocabulary(checkpoint: Checkpoint, size: int, *, gemma: bool = False) -> dict[str, Any]:
    """`size` is the number of the embedding's rows, which may exceed the number of tokens."""
    if not checkpoint.has(TOKENIZER):
        raise checkpoint.unsupported(f"it has no {TOKENIZER}")
    tokenizer = checkpoint.read_json(TOKENIZER)
    named = checkpoint.read_json(SPECIAL_TOKENS, optional=True)
    settings = named | checkpoint.read_json(TOKENIZER_CONFIG, optional=True)
    with checkpoint.reading(TOKENIZER_CONFIG):
        templates = _chat_templates(checkpoint, settings)
        declared = {int(i): token for i, token in settings.get("added_tokens_decoder", {}).items()}
    with checkpoint.reading(TOKENIZER):
        values: dict[str, Any] = {**read_splitting(checkpoint, tokenizer)}
        added = {token["id"]: token for token in tokenizer.get("added_tokens", ())} | declared
        _check_added(checkpoint, added, templates)
        if gemma and values["model"] == "llama":
            added = _gemma_added(added, size)
            if not values["add_space_prefix"] and _keeps_lines_apart(tokenizer["model"]):
                values |= {"model": "gemma4", "pre": "gemma4"}
        tokens, types = _tokens(checkpoint, tokenizer["model"], added, size)
        values |= {"tokens": tokens, "token_type": types}
        merges = _merges(tokenizer["model"])
        if values["model"] == "llama":
            values["scores"] = _scores(tokens, merges)
        else:
            values["merges"] = [" ".join(pair) for pair in merges]
        before, after = read_framing(tokenizer.get("post_processor"))
    with checkpoint.reading(TOKENIZER_CONFIG):
        values |= _roles(checkpoint, settings, tokens, before, after)
    return {f"tokenizer.ggml.{key}": value for key, value in values.items()} | templates


def read_suppressed(checkpoint: Checkpoint, size: int) -> dict[str, list[int]]:
    """The tokens that the model must never write."""
    config = checkpoint.read_json(GENERATION_CONFIG, optional=True)
    with checkpoint.reading(GENERATION_CONFIG):
        tokens = sorted(set(config.get("suppress_tokens") or ()))
        if any(type(token) is not int for token in tokens):
            raise ValueError("its suppress_tokens are not all whole numbers")
    return {"tokenizer.ggml.suppress_tokens": [token for token in tokens if 0 <= token < size]}


def _gemma_added(added: dict[int, Json], size: int) -> dict[int, Json]:
    kept = {}
    for number, token in added.items():
        # As added tokens, runs of spaces would be written out as their marks.
        is_spaces = not token["content"].strip("▁")
        # The models that read no images have the token for one, and no embedding for it.
        is_spare = number >= size and token["content"] == "<image_soft_token>"
        if not (is_spaces or is_spare):
            kept[number] = token | ({"special": False} if token["content"] in _SHOWN else {})
    return kept


def _keeps_lines_apart(model: Json) -> bool:
    """If so, llama.cpp can follow the merges themselves, which it does line by line."""
    return not any("\n" in token and token.strip("\n") for token in model["vocab"])


def _tokens(
    checkpoint: Checkpoint, model: Json, added: dict[int, Json], size: int
) -> tuple[list[str], list[int]]:
    entries = {}
    for text, number in model["vocab"].items():
        is_byte = model.get("byte_fallback") and _BYTE_TOKEN.fullmatch(text)
        entries[number] = (text, TokenType.BYTE if is_byte else TokenType.NORMAL)
    for number, token in added.items():
        kind = TokenType.CONTROL if token.get("special") else TokenType.USER_DEFINED
        entries[number] = (str(token["content"]), kind)
    if not 0 <= min(entries) <= max(entries) < size:
        raise checkpoint.unsupported(f"its tokenizer has ids beyond the model's {size} tokens")
    if size > 2 * len(entries) + 1024:
        raise checkpoint.damaged(CONFIG, f"vocab_size is {size}, for {len(entries)} tokens")
    rows = [entries.get(i) or (f"[UNUSED_{i}]", TokenType.UNUSED) for i in range(size)]
    tokens = [text for text, _ in rows]
    if len(set(tokens)) < size:
        # llama.cpp would abort the process on loading such a file.
        raise checkpoint.unsupported("its tokenizer gives one text two ids")
    # An ASCII character can stand for its byte, as the tab does in Gemma 2.
    spellings = ({f"<0x{byte:02X}>", chr(byte) if byte < 128 else None} for byte in range(256))
    if model.get("byte_fallback") and any(map(set(tokens).isdisjoint, spellings)):
        raise checkpoint.unsupported("its tokenizer lacks tokens for some bytes")
    return tokens, [int(kind) for _, kind in rows]


def _check_added(checkpoint: Checkpoint, added: dict[int, Json], templates: dict[str, str]) -> None:
    """GGUF cannot say that a token swallows spaces, which matters if every prompt holds it."""
    for token in added.values():
        in_prompts = any(token["content"] in template for template in templates.values())
        if in_prompts and (token.get("lstrip") or token.get("rstrip")):
            raise checkpoint.unsupported(f"its token {token['content']!r} swallows spaces")


def _merges(model: Json) -> list[tuple[str, str]]:
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
    return [(left, right) for left, right in pairs]


def _scores(tokens: list[str], merges: list[tuple[str, str]]) -> list[float]:
    """llama.cpp's SentencePiece joins the pair with the best score, so ranks can serve as such."""
    ranks: dict[str, int] = {}
    for rank, (left, right) in enumerate(merges):
        ranks.setdefault(left + right, rank)
    return [-float(ranks.get(token, len(merges))) for token in tokens]


def read_framing(processor: Json | None) -> tuple[list[str], list[str]]:
    """The tokens that the tokenizer puts before and after every text."""
    if processor is None:
        return [], []
    for step in processor.get("processors", [processor]):
        if step["type"] == "TemplateProcessing":
            pieces = [piece.get("SpecialToken", {}).get("id") for piece in step["single"]]
            text = pieces.index(None)
            return pieces[:text], pieces[text + 1 :]
        if step["type"] in ("BertProcessing", "RobertaProcessing"):
            return step["cls"][:1], step["sep"][:1]
    return [], []


def _roles(
    checkpoint: Checkpoint, settings: Json, tokens: list[str], before: list[str], after: list[str]
) -> dict[str, int | bool]:
    ids = {text: number for number, text in enumerate(tokens)}
    configs = [checkpoint.read_json(GENERATION_CONFIG, optional=True), checkpoint.read_json(CONFIG)]

    def candidates(role: str, framing: list[str]) -> list[int]:
        token = settings.get(f"{role}_token")
        texts = [*framing, token["content"] if isinstance(token, dict) else token]
        found: list[Any] = [ids.get(text) for text in texts if text]
        for config in configs:
            numbers = config.get(f"{role}_token_id")
            found += numbers if isinstance(numbers, list) else [numbers]
        return list(dict.fromkeys(i for i in found if type(i) is int and 0 <= i < len(tokens)))

    if len(before) > 1 or len(after) > 1:
        raise checkpoint.unsupported("its tokenizer puts several tokens around every text")
    endings = candidates("eos", after)
    if not 0 < len(endings) <= len(_ENDING_ROLES):
        raise checkpoint.unsupported(f"it names {len(endings)} tokens that end a reply")
    # llama.cpp's default for a missing first token would be an ordinary one.
    roles = {"bos": (candidates("bos", before) or endings)[0]}
    roles |= dict(zip(_ENDING_ROLES, endings, strict=False))
    for ours, theirs in (("unknown", "unk"), ("padding", "pad")):
        if found := candidates(theirs, []):
            roles[ours] = found[0]
    return {f"{role}_token_id": number for role, number in roles.items()} | {
        # Always written, since llama.cpp's default depends on the way of splitting.
        "add_bos_token": bool(before),
        "add_eos_token": bool(after),
    }


def _chat_templates(checkpoint: Checkpoint, settings: Json) -> dict[str, str]:
    templates = settings.get("chat_template") or []
    if checkpoint.has(CHAT_TEMPLATE):
        with checkpoint.reading(CHAT_TEMPLATE):
            templates = checkpoint.fetch(CHAT_TEMPLATE).read_text(encoding="utf-8")
    if isinstance(templates, str):
        templates = [{"name": "default", "template": templates}]
    return {
        f"tokenizer.chat_template.{entry['name']}".removesuffix(".default"): str(entry["template"])
        for entry in templates
    }
