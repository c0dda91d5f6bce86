"""How each family of models writes its thinking and its calls, as data.

One parser reads them all, and one grammar enforces them all. In a pattern, NAME, KEY, ID and TYPE
stand for a word, and white space may be left out or added.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class ThinkingFormat:
    opening: str
    closing: str
    answer: str = ""
    """What stands before the answer, with thinking or without."""
    silent: tuple[str, ...] = ()
    """Further tags around the answer, which say nothing."""


THINK = ThinkingFormat("<think>", "</think>")
HARMONY_CHANNELS = ThinkingFormat(
    "<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>"
)
THINKING_FORMATS = (
    HARMONY_CHANNELS,
    ThinkingFormat("<|channel>thought", "<channel|>", silent=("<|channel>",)),
    ThinkingFormat("[THINK]", "[/THINK]"),
    ThinkingFormat("<seed:think>", "</seed:think>"),
    ThinkingFormat("<mm:think>", "</mm:think>"),
    ThinkingFormat(
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|>",
        "<|open|>response<|sep|>",
        ("<|close|>response<|sep|>", "<|close|>message<|sep|>"),
    ),
    ThinkingFormat("<|START_THINKING|>", "<|END_THINKING|>"),
    THINK,
)


@dataclass(frozen=True)
class Notation:
    """A variant of JSON."""

    quotes: tuple[str, ...] = ('"',)
    raw_quote: str = ""
    """Nothing is escaped between two of these. Keys then need no quotes."""


JSON = Notation()
PYTHON = Notation(('"""', "'''", '"', "'"))


@dataclass(frozen=True)
class Pairs:
    """Arguments that are written one by one."""

    key: str
    end: str = ""
    """With it, a string is written as it is, and only a schema or TYPE tells it from a number."""
    separator: str = ""
    types: tuple[str, ...] = ()
    """The words for TYPE. The first is that for a string."""


@dataclass(frozen=True)
class CallFormat:
    """A section is `opening`, its calls and `closing`. A call is `head`, arguments and `tail`."""

    name: str
    opening: str
    closing: str = ""
    head: str = ""
    """Without one, a call is a JSON object that holds its name and its arguments."""
    pairs: Pairs | None = None
    """Without them, the arguments are one object."""
    tail: str = ""
    separator: str | None = None
    """`None` where each call has a section of its own."""
    notation: Notation = JSON
    arguments_key: str = "arguments"
    tagged: bool = True
    """If not, the calls are the whole reply, and only a tool's name tells them from an answer."""
    call_id: str = "call{number:05}"
    variants: tuple["CallFormat", ...] = ()
    """What the same models write at times."""

    @property
    def tag(self) -> str:
        """The word that begins a section."""
        return self.opening.split()[0] if self.tagged else ""

    @property
    def start(self) -> str:
        """What a reply that may not call is kept from writing."""
        return self.tag or ('{"name":' if not self.head else "")

    @property
    def markup(self) -> str:
        pairs = self.pairs or Pairs("")
        own = self.opening, self.closing, self.head, self.tail, pairs.key, pairs.end
        return " ".join([*own, self.notation.raw_quote, *(one.markup for one in self.variants)])

    def also(self, **changes: str | bool | Pairs | None) -> "CallFormat":
        variant = replace(self, variants=(), **changes)  # type: ignore[arg-type]
        return replace(self, variants=(*self.variants, variant))


def _function_tags(name: str, tag: str, padding: str) -> CallFormat:
    pairs = Pairs(f"<parameter=KEY>{padding}", f"{padding}</parameter>\n")
    whole = CallFormat(name, f"<{tag}>\n", f"\n</{tag}>", "<function=NAME>\n", pairs, "</function>")
    return whole.also(opening="<function=", head="NAME>\n")


def _dsml(name: str, section: str, gap: str = "") -> CallFormat:
    start, end = f"<｜DSML｜{gap}", f"</｜DSML｜{gap}"
    key = f'{start}parameter name="KEY" string="TYPE">'
    whole = CallFormat(
        name,
        f"{start}{section}>\n",
        f"\n{end}{section}>",
        f'{start}invoke name="NAME">\n',
        Pairs(key, f"{end}parameter>\n", types=("true", "false")),
        f"{end}invoke>",
        "\n",
    )
    return whole.also(head=f'{start}invoke name="NAME"/>', tail="")


def _deepseek(name: str, head: str, tail: str) -> CallFormat:
    head, tail = f"<｜tool▁call▁begin｜>{head}", f"{tail}<｜tool▁call▁end｜>"
    return CallFormat(
        name, "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", head, None, tail, "\n"
    )


def _pythonic(name: str, opening: str, closing: str, separator: str = ", ") -> CallFormat:
    pairs = Pairs("KEY=", separator=", ")
    return CallFormat(name, opening, closing, "NAME(", pairs, ")", separator, PYTHON)


HERMES = CallFormat("Hermes", "<tool_call>\n", "\n</tool_call>")
# A model that was not trained on tools often leaves the tags out.
PLAIN = replace(HERMES, name="plain").also(opening="", closing="", tagged=False)
PHI = CallFormat("Phi", "<|tool_call|>\n[", "]<|/tool_call|>", separator=", ").also(closing="]")
LFM = _pythonic("LFM", "<|tool_call_start|>\n[", "]<|tool_call_end|>")
LLAMA_3 = CallFormat("Llama 3", "", separator="; ", arguments_key="parameters", tagged=False).also(
    opening="<|python_tag|>", tagged=True
)
_PYTHON_TAGS = _pythonic("Llama 4", "<|python_start|>\n[", "]<|python_end|>")
LLAMA_4 = replace(
    _PYTHON_TAGS, opening="[", closing="]", tagged=False, variants=(_PYTHON_TAGS, LLAMA_3)
)
# Its parser reads a call's header by itself, since the parts of that come in any order.
HARMONY = CallFormat("Harmony", "to=functions.", head="NAME <|constrain|>json<|message|>")
_MISTRAL = CallFormat("Mistral", "[TOOL_CALLS]", head="NAME[ARGS]")
_KIMI_HEAD = "<|tool_call_begin|>\nfunctions.NAME:ID\n<|tool_call_argument_begin|>"

CALL_FORMATS = (
    HARMONY,
    HERMES,
    _function_tags("Qwen XML", "tool_call", "\n"),
    _function_tags("Seed", "seed:tool_call", ""),
    CallFormat(
        "GLM",
        "<tool_call>",
        head="NAME\n",
        pairs=Pairs("<arg_key>KEY</arg_key>\n<arg_value>", "</arg_value>\n"),
        tail="</tool_call>",
    ),
    CallFormat(
        "Gemma",
        "<|tool_call>",
        "<tool_call|>",
        "call:NAME{",
        Pairs("KEY:", separator=","),
        "}",
        notation=Notation(raw_quote='<|"|>'),
    ),
    CallFormat("Mistral list", "[TOOL_CALLS]\n[", "]", separator=", "),
    _MISTRAL.also(head="NAME[CALL_ID]ID[ARGS]").also(head="NAME"),
    _deepseek("DeepSeek V3", "function<｜tool▁sep｜>NAME\n```json\n", "\n```"),
    _deepseek("DeepSeek V3.1", "NAME<｜tool▁sep｜>", ""),
    _dsml("DeepSeek V3.2", "function_calls"),
    _dsml("DeepSeek V4", "tool_calls"),
    _dsml("DeepSeek V4.1", "calls", " "),
    CallFormat(
        "Kimi K2",
        "<|tool_calls_section_begin|>",
        "<|tool_calls_section_end|>",
        _KIMI_HEAD,
        tail="<|tool_call_end|>",
        separator="",
        call_id="functions.{name}:{number}",
    ).also(head=_KIMI_HEAD.replace("functions.", "")),
    CallFormat(
        "Kimi K3",
        "<|open|>tools<|sep|>",
        "<|close|>tools<|sep|>",
        '<|open|>call tool="NAME" index="ID"<|sep|>',
        Pairs(
            '<|open|>argument key="KEY" type="TYPE"<|sep|>',
            "<|close|>argument<|sep|>",
            types=("string", "number", "boolean", "null", "object", "array"),
        ),
        "<|close|>call<|sep|>",
        "",
    ),
    CallFormat(
        "MiniMax",
        "<minimax:tool_call>\n",
        "\n</minimax:tool_call>",
        '<invoke name="NAME">\n',
        Pairs('<parameter name="KEY">', "</parameter>\n"),
        "</invoke>",
        "\n",
    ),
    CallFormat("Nemotron 2", "<TOOLCALL>\n[", "]</TOOLCALL>", separator=", "),
    _pythonic("OLMo", "<function_calls>", "</function_calls>", "\n"),
    LFM,
    PHI,
    LLAMA_4,
    LLAMA_3,
)
