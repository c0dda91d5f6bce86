"""Reading calls to tools, in any of the formats."""

import html
import json
from collections.abc import Callable, Sequence
from functools import partial

from budwood.prompt import schemas
from budwood.prompt.cursor import Cursor, MalformedError, Reading, Write
from budwood.prompt.formats import CallFormat, Pairs
from budwood.prompt.messages import Tool, ToolCall
from budwood.prompt.parts import CallPiece
from budwood.prompt.schemas import Schema
from budwood.prompt.values import as_json, escaping, literal, read_key, read_value
from budwood.util.errors import InputError


class CallReader:
    def __init__(
        self, cursor: Cursor, tools: Sequence[Tool], emit: Callable[[CallPiece | ToolCall], None]
    ) -> None:
        self._cursor, self._emit = cursor, emit
        self._tools = {tool.name: tool for tool in tools}
        self._name, self._pieces = "", list[str]()
        self.settled = 0
        """Where the last whole call, or the last section, ended."""
        self.has_begun = False
        """Whether the last section got as far as a call's arguments."""

    def section(self, formats: Sequence[CallFormat]) -> Reading[None]:
        """The calls that stand at the cursor. Those before a malformed one are made."""
        cursor, start = self._cursor, self._cursor.at
        self.settled, self.has_begun, fitting = start, False, []
        for one in formats:
            cursor.at = start
            if (yield from cursor.take(one.opening)):
                fitting.append((one, cursor.at))
        if not fitting:
            raise MalformedError
        style, cursor.at = fitting[0]
        alike = [one for one, at in fitting if at == cursor.at]
        if not (style.tagged and (yield from self._closing(alike))):
            if not (yield from self._call(alike)):
                raise MalformedError
            # Without a closing tag, another call is only one that has a separator before it.
            while not (yield from self._closing(alike)) and (style.closing or style.separator):
                yield from cursor.take(style.separator or "")
                if not (yield from self._call(alike)):
                    cursor.at = self.settled
                    break
        self.settled = cursor.at

    def arguments(self, name: str, style: CallFormat) -> Reading[None]:
        """The rest of a call whose name has been read."""
        self._begin(name, style)
        if style.pairs:
            yield from self._pairs(style, style.pairs)
        else:
            yield from self._object(style, self._write)
            # A model may end its reply without the last tags.
            if not (yield from self._cursor.match(r"\s*+\Z")):
                yield from self._cursor.expect(style.tail)
        self._end()

    def _closing(self, formats: Sequence[CallFormat]) -> Reading[bool]:
        for one in formats:
            if one.closing and (yield from self._cursor.take(one.closing)):
                return True
        return False

    def _call(self, formats: Sequence[CallFormat]) -> Reading[bool]:
        """False if none begins here."""
        for style in formats:
            if not style.head and (yield from self._cursor.take("{")):
                yield from self._named_object(style)
                return True
            if style.head and (head := (yield from self._cursor.take(style.head))):
                yield from self.arguments(head["name"], style)
                return True
        return False

    def _named_object(self, style: CallFormat) -> Reading[None]:
        cursor, fields, streamed = self._cursor, dict[str, object](), False
        while True:
            key, name = (yield from read_key(cursor, style.notation)), fields.get("name")
            key = "arguments" if key == "parameters" else key
            is_ready = key == "arguments" and isinstance(name, str) and not streamed
            if is_ready and (yield from cursor.sees("{")):
                self._begin(str(name), style)
                yield from self._object(style, self._write)
                streamed = True
            else:
                pieces: list[str] = []
                yield from read_value(cursor, style.notation, pieces.append)
                fields[key] = json.loads("".join(pieces))
            if (yield from cursor.take("}")):
                break
            yield from cursor.expect(",")
        if not streamed:
            name, given = fields.get("name"), fields.get("arguments", {} if style.tagged else None)
            text = literal(given) if isinstance(given, str) else as_json(given)
            if not (isinstance(name, str) and text and text.startswith("{")):
                raise MalformedError
            self._begin(name, style)
            self._write(text)
        self._end()

    def _object(self, style: CallFormat, write: Write) -> Reading[None]:
        if not (yield from self._cursor.sees("{")):
            raise MalformedError
        yield from read_value(self._cursor, style.notation, write)

    def _pairs(self, style: CallFormat, pairs: Pairs) -> Reading[None]:
        cursor, separator = self._cursor, ""
        root = json.loads(tool.parameters) if (tool := self._tools.get(self._name)) else {}
        unseen = schemas.names(root)
        self._write("{")
        while not (yield from cursor.take(style.tail)):
            if pairs.key == "KEY:":
                key, kind = (yield from read_key(cursor, style.notation)), None
            else:
                found = yield from cursor.expect(pairs.key)
                key, kind = found["key"].strip(), found.groupdict().get("type")
                key = html.unescape(key) if '"KEY"' in pairs.key else key
            self._write(f"{separator}{as_json(key)}: ")
            separator = ", "
            if pairs.end:
                unseen.discard(key)
                schema = schemas.argument(root, key)
                if kind:
                    schema = {"type": "string"} if kind == pairs.types[0] else {}
                read = partial(self._raw_text, style, pairs, unseen)
                yield from self._raw_value(read, schema, root)
                continue
            yield from read_value(cursor, style.notation, self._write)
            if not (yield from cursor.sees(style.tail)):
                yield from cursor.expect(pairs.separator)
        self._write("}")

    def _raw_value(
        self, read: Callable[[Write], Reading[None]], schema: Schema, root: Schema
    ) -> Reading[None]:
        if (wanted := schemas.types(schema, root)) == {"string"}:
            self._write('"')
            yield from read(escaping(self._write))
            self._write('"')
            return
        pieces: list[str] = []
        yield from read(pieces.append)
        value = literal(text := "".join(pieces))
        if value and "string" in wanted:
            others = (wanted - {"string"}) | ({"integer"} if "number" in wanted else set())
            is_listed = any(text in schemas.listed(s) for s in schemas.alternatives(schema, root))
            value = None if is_listed or schemas.type_of(json.loads(value)) not in others else value
        self._write(value or as_json(text))

    def _raw_text(
        self, style: CallFormat, pairs: Pairs, unseen: set[str], write: Write
    ) -> Reading[None]:
        cursor, ends = self._cursor, [pairs.end.rstrip(), pairs.end.strip()]
        padding = "\n" * pairs.key.endswith("\n")
        others = [padding + pairs.key.partition("KEY")[0], padding + style.tail]
        yield from cursor.match(padding)
        while mark := (yield from cursor.until(ends + others, write)):
            start = cursor.at
            if mark in ends:
                cursor.at += len(mark)
                # A value may hold the tag that ends it, as a file about this very format would.
                if (yield from cursor.sees(style.tail)) or (yield from cursor.sees(pairs.key)):
                    return
            elif (yield from self._is_past_value(style, pairs, unseen)):
                cursor.at = start
                return
            cursor.at = start + len(mark)
            write(mark)
        raise MalformedError

    def _is_past_value(self, style: CallFormat, pairs: Pairs, unseen: set[str]) -> Reading[bool]:
        """Models forget to end a value. Then an awaited argument follows, or the reply's end."""
        cursor = self._cursor
        if found := (yield from cursor.take(pairs.key)):
            return found["key"] in unseen
        closed = yield from cursor.take(f"{style.tail} {style.closing}")
        return bool(closed and (yield from cursor.match(r"\s*+\Z")))

    def _begin(self, name: str, style: CallFormat) -> None:
        if not (style.tagged or name in self._tools):
            raise MalformedError
        self._name, self._pieces, self.has_begun = name, [], True
        self._emit(CallPiece(name, "", True))

    def _write(self, text: str) -> None:
        if text:
            self._pieces.append(text)
            self._emit(CallPiece(self._name, text, False))

    def _end(self) -> None:
        try:
            self._emit(ToolCall(self._name, "".join(self._pieces)))
        except InputError:
            raise MalformedError from None
        self.settled = self._cursor.at


def written(style: CallFormat, calls: Sequence[ToolCall]) -> str:
    """For a template that does not write calls itself. Their format is JSON or Python."""

    def one(call: ToolCall) -> str:
        arguments = json.loads(call.arguments)
        if not style.head:
            return as_json({"name": call.name, style.arguments_key: arguments})
        return f"{call.name}({', '.join(f'{k}={as_json(v)}' for k, v in arguments.items())})"

    if style.separator is None:
        return "\n".join(style.opening + one(call) + style.closing for call in calls)
    return "".join(style.opening.split()) + style.separator.join(map(one, calls)) + style.closing
