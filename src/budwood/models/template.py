"""A model's chat template, rendered as transformers does, in Jinja's sandbox."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from budwood.util.errors import InputError

# The tag marks replies for training. A plain block renders the same, white space included.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


class ChatTemplate:
    def __init__(self, source: str, bos_token: str = "", eos_token: str = "") -> None:
        self.source = source
        # Kimi's template appends to a list. Each rendering gets its own copy of the messages.
        environment = SandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(
            bos_token=bos_token, eos_token=eos_token, raise_exception=_raise_exception
        )
        self._fixed = set(environment.globals)
        try:
            self._template = environment.from_string(_GENERATION_TAG.sub(_as_plain_block, source))
        except TemplateError as error:
            raise InputError(
                f"The model's chat template is broken ({error}). Use --raw, or another file."
            ) from error

    def render(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        think: bool | None = False,
        variables: Mapping[str, Any] | None = None,
        date: datetime.date | None = None,
    ) -> str:
        """The prompt, up to where the reply begins.

        Without `date`, a line that would hold today's date is left out: else every stored
        block would be useless by tomorrow.
        """
        switches: dict[str, Any] = (
            {} if think is None else {"enable_thinking": think, "thinking": think}
        )
        switches |= {"thinking_budget": 0} if think is False else {}
        own = {"messages": messages, "tools": list(tools) or None, "add_generation_prompt": True}
        given = {name: v for name, v in (variables or {}).items() if name not in self._fixed}
        text = json.dumps({"documents": None} | switches | given | own, ensure_ascii=False)
        no_date = unused_mark([self.source, text], "d")
        try:
            clock = date.strftime if date else lambda _: no_date
            rendered = self._template.render(json.loads(text) | {"strftime_now": clock})
        except Exception as error:  # A template is a program from the model's file.
            raise InputError(
                f"The model's chat template refused the messages ({error}). "
                "Change them, or use --raw."
            ) from error
        return _without_date(rendered, no_date, self.source)


def unused_mark(texts: Sequence[str], label: str) -> str:
    """A string that is in none of `texts`, made of code points that Unicode never assigns."""
    taken = {found for text in texts for found in re.findall(f"\ufdd0{label}([0-9]+)\ufdd1", text)}
    number = next(n for n in range(len(taken) + 1) if str(n) not in taken)
    return f"\ufdd0{label}{number}\ufdd1"


def _without_date(rendered: str, mark: str, source: str) -> str:
    def strip(line: re.Match[str]) -> str:
        label, _, rest = line[0].partition(mark)
        # Only the template's own words may go: never a tag, and never the user's text.
        own_words = label in source and rest.strip() in ("", ".") and not re.search(r"[<\[]", label)
        return "" if own_words else line[0].replace(mark, "")

    return re.sub(f"(?m)^.*{mark}.*\n?", strip, rendered) if mark in rendered else rendered


def _as_plain_block(tag: re.Match[str]) -> str:
    return f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}"


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)
