"""Tiny random checkpoints, and llama.cpp's view of a converted one."""

import json
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from budwood.models import resolve
from budwood.util.errors import BudwoodError, InputError

TEMPLATE = "{% for m in messages %}<|start|>{{ m.content }}<|stop|>{% endfor %}"
HARD_TEXTS = [
    "Hello, world! It's 9:41 and we'LL see what they'd've done.",
    "你好，世界。嫁接是把一种植物的枝或芽接到另一种植物上。日本語のテキスト、한국어.",
    "🙂👍🏽 👨‍👩‍👧‍👦 🇳🇱 ❤️‍🔥 naïve cafe\u0301 Ελληνικά кириллица العربية हिन्दी",
    "a  b   c    d" + " " * 37 + "e\t\tf \n \n\n\n  g\r\n\r\nh\u00a0\u2003i   ",
    "   leading and trailing  \n",
    "1 12 123 1234 1234567890123 3.14159 1,000,000 -0.5e-10 ½ ² ٣٤٥ x2   7\n\n8",
    'def f(x):\n    if x >= 0x1F:\n\t\treturn {"k": [x**2, None]}  # é\n\n\n}});\n',
    "https://example.org/a_b?c=1&d=%20#e <b>&amp;</b> ... !!! ---- ____ \\n",
    " việc nhiều hợp jeho",
]


def save_tiny_model(
    folder: Path, kind: str = "llama", *, dtype: str = "float32", shard: str = "1GB", **settings
):
    """Save a model and a tokenizer, and return the model as transformers would run it.

    `whole` gives the other settings of a multimodal model, of which this is the text part.
    """
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.set_num_threads(1)
    torch.manual_seed(0)
    defaults = {
        "vocab_size": 352,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 256,
        # Large enough that attention is far from uniform, so that positions matter.
        "initializer_range": 0.12,
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": None,
    }
    settings = defaults | settings
    if whole := settings.pop("whole", None):
        settings = whole | {"text_config": settings}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **settings))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            # Norms start at one and biases at zero, which would hide their loss.
            if parameter.ndim == 1:
                parameter += 0.2 * torch.randn_like(parameter)
            # Gemma 4 does not scale its attention, which would then go to one token alone.
            if kind.startswith("gemma4") and "q_norm" in name:
                parameter /= len(parameter) ** 0.5
        for name, buffer in model.named_buffers():
            if name.endswith("layer_scalar"):
                buffer += 0.2 * torch.randn_like(buffer)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
    {"gemm": _save_gemma_tokenizer, "qwen": _save_qwen_tokenizer}.get(kind[:4], _save_tokenizer)(
        folder
    )
    # The default attention leaves out Gemma 2's cap.
    return AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


def _save_tokenizer(folder: Path) -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=340,
        special_tokens=["<|start|>", "<|stop|>", "<|halt|>", "<|done|>", "<|over|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(HARD_TEXTS, trainer)
    tokenizer.add_tokens(["<think>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"eos_token": "<|stop|>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def _trained(pipeline: Tokenizer, size: int, **options) -> dict:
    """A vocabulary and merges for a tokenizer's own steps."""
    trainer = trainers.BpeTrainer(vocab_size=size, show_progress=False, **options)
    pipeline.train_from_iterator("\n".join(HARD_TEXTS).split("\n"), trainer)
    model = json.loads(pipeline.to_str())["model"]
    return {"vocab": model["vocab"], "merges": list(map(tuple, model["merges"]))}


def _save_qwen_tokenizer(folder: Path) -> None:
    from transformers import Qwen2Tokenizer

    options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    options["special_tokens"] = ["<|endoftext|>", "<|stop|>", "<|start|>"]
    tokenizer = Qwen2Tokenizer(
        **_trained(Qwen2Tokenizer().backend_tokenizer, 340, **options),
        eos_token="<|stop|>",
        extra_special_tokens=["<|start|>"],
        chat_template=TEMPLATE,
    )
    tokenizer.add_tokens(["<think>"])
    tokenizer.save_pretrained(folder)


def _save_gemma_tokenizer(folder: Path) -> None:
    """With the published ones' oddities: added spaces, no byte for a tab, and a spare token."""
    from transformers import GemmaTokenizer

    tags = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<|start|>", "<|stop|>", "<|channel>"]
    options = {"special_tokens": tags, "limit_alphabet": 50}
    model = _trained(GemmaTokenizer().backend_tokenizer, 93, **options)
    for token in ("\n", "\n\n", "\t", *(f"<0x{byte:02X}>" for byte in range(256) if byte != 9)):
        model["vocab"].setdefault(token, len(model["vocab"]))
    model["vocab"] |= {f"<unused{n}>": n for n in range(len(model["vocab"]), 352)}
    tokenizer = GemmaTokenizer(
        **model,
        add_bos_token=True,
        extra_special_tokens=[*tags[5:], "<image_soft_token>"],
        chat_template="{{ bos_token }}" + TEMPLATE,
    )
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("\n", "\n\n", "▁▁")])
    tokenizer.save_pretrained(folder)


def edit_json(path: Path, **changes) -> None:
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def load(path: Path, **options) -> llama_cpp.Llama:
    return llama_cpp.Llama(
        str(path), n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False, **options
    )


def converted_logits(path: Path, tokens: list[int]) -> np.ndarray:
    model = load(path, logits_all=True)
    model.eval(tokens)
    logits = model.scores[: len(tokens)].copy()
    model.close()
    return logits


def reference_logits(model, tokens: list[int]) -> np.ndarray:
    import torch

    torch.set_num_threads(1)
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0].numpy()


def relative_error(logits: np.ndarray, reference: np.ndarray) -> float:
    """Root mean square error over the reference's spread. A row's offset changes no probability."""
    logits, reference = (rows - rows.mean(axis=1, keepdims=True) for rows in (logits, reference))
    return float((logits - reference).std() / reference.std())


def refusal(name: object, kind: type[BudwoodError] = InputError) -> str:
    """The message with which `name` is refused, checked for its form."""
    with pytest.raises(BudwoodError) as caught:
        resolve(str(name))
    assert isinstance(caught.value, InputError) == (kind is InputError)
    assert "\n" not in str(caught.value)
    return str(caught.value)
