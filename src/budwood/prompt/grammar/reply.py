"""The grammar of a whole reply: its thinking, and then its calls, its JSON or its text."""

import json

from budwood.prompt.formats import CallFormat
from budwood.prompt.grammar.arguments import Arguments
from budwood.prompt.grammar.rules import GAP, Rules, either, pattern, text
from budwood.prompt.messages import Prompt, Tool
from budwood.prompt.parser import ReplyFormat

# Mistral Nemo gives each call an id.
_CALL_END = r'/(, "id": "[a-zA-Z0-9]{1,16}")?\}/'
_HARMONY_LEAD = "<|channel|>commentary "
_HARMONY_HEADER = r"/(<\|channel\|>commentary)?(( | ?<\|constrain\|>)json)?<\|message\|>/"


class Grammar:
    def __init__(
        self, prompt: Prompt, reply: ReplyFormat, schema: str | None, strict: bool, one_call: bool
    ) -> None:
        self._rules = rules = Rules()
        self._reply, self._arguments = reply, dict[tuple[str, object], str]()
        self._tools = [t for t in prompt.tools if t.name in prompt.must_call] or prompt.tools
        self._several = not (one_call or len(prompt.must_call) == 1 or reply.in_channels)
        if schema or prompt.must_call:
            bodies = [self._calls(reply.calls)] if reply.calls else []
            if schema and not prompt.must_call:
                lead = text(reply.thinking.answer * (reply.begun != "text"))
                bodies.append(f"{lead} {rules.json(json.loads(schema), strict)}")
            start = f"{self._thinking(prompt.think)} {either(bodies)}"
        else:
            assert reply.calls
            start = self._free_reply(reply.calls)
        # Else, where two tags begin alike, llguidance has their common letters spelt out as text.
        options = f"%llguidance {json.dumps({'no_forcing': bool(reply.calls)})}"
        self.text = "\n".join([options, f"start: {start}", *rules.lines])
        self.warnings = tuple(dict.fromkeys(rules.warnings))

    def _thinking(self, think: bool | None) -> str:
        style, begun = self._reply.thinking, self._reply.begun
        if think is False or begun == "text":
            return f"{GAP} {text(style.closing)} {GAP}" if begun == "thinking" else ""
        thought = f"{self._rules.up_to(style.closing)} {GAP}"
        return thought if begun else f"({GAP} {text(style.opening)} {thought})?"

    def _free_reply(self, style: CallFormat) -> str:
        """Any text, but a call that it begins is kept. Its thinking may speak of calls freely."""
        rules, thinking = self._rules, self._reply.thinking
        if not style.tagged:
            forms = [style, *style.variants]
            starts = either([text(one.start or one.opening) for one in forms])
            prose = rules.terminal(rf"TEXT & ~(/\s*/ {starts} TEXT)")
            return f"{either(list(map(self._calls, forms)))} | {prose}"
        by_tag = {one.tag: one for one in (*style.variants, style) if one.tagged}
        sections = {t: self._section(one, one.opening.removeprefix(t)) for t, one in by_tag.items()}
        rest = rules.add(f"{either([f'{rules.up_to(t)} {s}' for t, s in sections.items()])}* TEXT?")
        if self._reply.begun:
            return f"{rules.up_to(thinking.closing) * (self._reply.begun == 'thinking')} {rest}"
        opened = rules.terminal(rf"/\s*/ {text(thinking.opening)} TEXT")
        firsts = [rules.add(f"{opened} {text(thinking.closing)}", lazy=True)]
        for bare in (one for one in style.variants if not one.tagged):
            firsts.append(self._calls(bare))
            opened = rules.terminal(rf"{opened} | /\s*/ {text(bare.start)} TEXT")
        for tag, section in sections.items():
            before = rules.terminal(f"(TEXT {text(tag)}) & ~{opened}")
            firsts.append(f"{rules.add(before, lazy=True)} {section}")
        return f"{either(firsts)} {rest} | {rules.terminal(f'TEXT & ~{opened}')}?"

    def _calls(self, style: CallFormat) -> str:
        section = self._section(style, _HARMONY_LEAD * self._reply.in_channels + style.opening)
        repeats = self._several and style.separator is None
        return f"{section} ({GAP} {section})*" if repeats else section

    def _section(self, style: CallFormat, opening: str) -> str:
        call = self._rules.add(either([self._call(style, tool) for tool in self._tools]))
        if self._several and style.separator is not None:
            call = f"{call} ({pattern(style.separator)} {call})*"
        return self._rules.add(f"{pattern(opening)} {call} {pattern(style.closing)}")

    def _call(self, style: CallFormat, tool: Tool) -> str:
        if (key := (tool.name, style.pairs)) not in self._arguments:
            self._arguments[key] = Arguments(self._rules, style, tool).rule()
        arguments = self._arguments[key]
        if self._reply.in_channels:
            return f"{text(tool.name)} {_HARMONY_HEADER} {arguments}"
        if not style.head:
            head = f'{{"name": {json.dumps(tool.name)}, "{style.arguments_key}": '
            return f"{text(head)} {arguments} {_CALL_END}"
        alike = (v for v in style.variants if (v.opening, v.tail) == (style.opening, style.tail))
        heads = [pattern(one.head, NAME=[tool.name]) for one in (style, *alike)]
        return f"{either(heads)} {arguments} {pattern(style.tail)}"
