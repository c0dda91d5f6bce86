"""The XML parts of an Office or OpenDocument file, which is a zip archive."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, TypeAlias

from lxml import etree

from budwood.documents.readers import limits
from budwood.util.zips import check_unpacked

Element: TypeAlias = etree._Element

_MEDIA = re.compile(r"/(?:media|embeddings|fonts)/|^pictures/|\.(?:png|jpe?g|gif|[ot]tf|mp[34])$")


class Package:
    """Names are matched without their namespace, which differs in Office's strict format."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._archive = archive
        self.name = name
        self._members = {member.filename.lower(): member for member in archive.infolist()}
        self._opened: list[zipfile.ZipInfo] = []
        self.main = next((to for _, kind, to in self._related("") if kind == "officeDocument"), "")
        """The first part of a file of Microsoft Office, or empty."""
        self.media_type = ""
        """What an OpenDocument file or an EPUB says that it is."""
        if "mimetype" in self._members:
            with self._open("mimetype") as file:
                self.media_type = file.read(100).decode(errors="replace")
        self._parts = [*self._related(self.main), ("", "document", self.main)] if self.main else []

    def elements(self, kind: str, *names: str) -> Iterator[Element]:
        """The outermost elements of those names, each emptied once the next is asked for."""
        for _, its_kind, part in self._parts:
            if its_kind == kind and part in self._members:
                yield from self._stream(part, names)

    def closing(self, part: str, *names: str) -> Iterator[Element]:
        """Each element of those names as it ends, also one inside another."""
        with self._open(part, limits.MAX_UNPACKED_SHEET_BYTES) as file:
            tags = [f"{{*}}{name}" for name in names]
            for _, element in etree.iterparse(file, tag=tags, resolve_entities=False):
                yield element
                element.clear()

    def slides(self) -> list[str]:
        """A presentation's, in their order."""
        targets = {key: part for key, _, part in self._parts}
        keys = (
            key
            for slide in self.elements("document", "sldId")
            for name, key in slide.items()
            if name.endswith("}id")
        )
        return [targets[key] for key in keys if key in targets]

    def is_encrypted(self) -> bool:
        manifest = "meta-inf/manifest.xml"
        return manifest in self._members and bool(
            list(self._stream(manifest, ("encryption-data",)))
        )

    def markup(self) -> list[zipfile.ZipInfo]:
        return [member for name, member in self._members.items() if not _MEDIA.search(name)]

    def style_sheets(self) -> str:
        sheets = (member for name, member in self._members.items() if name.endswith(".css"))
        return b"\n".join(map(self._archive.read, sheets)).decode(errors="replace")

    def rewritten(self, edit: Callable[[str, bytes], bytes]) -> bytes:
        """The archive with its markup edited and its pictures emptied, for a library to read."""
        with io.BytesIO() as data:
            with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
                for name, member in self._members.items():
                    markup = b"" if _MEDIA.search(name) else edit(name, self._archive.read(member))
                    copy.writestr(member.filename, markup)
            return data.getvalue()

    def _related(self, part: str) -> Iterator[tuple[str, str, str]]:
        """The key, the kind and the name of each part that this one refers to."""
        folder, file = posixpath.split(part)
        relations = posixpath.join(folder, "_rels", f"{file}.rels")
        if relations in self._members:
            for relation in self._stream(relations, ("Relationship",)):
                kind = posixpath.basename(relation.get("Type", ""))
                target = posixpath.join(folder, relation.get("Target", "").lower())
                yield relation.get("Id", ""), kind, posixpath.normpath(target).lstrip("/")

    def _open(self, part: str, most: int = 0) -> IO[bytes]:
        self._opened.append(self._members[part])
        check_unpacked(self._opened, most or limits.MAX_UNPACKED_BYTES, self.name, "Split it.")
        return self._archive.open(self._members[part])

    def _stream(self, part: str, names: tuple[str, ...]) -> Iterator[Element]:
        depth = 0
        with self._open(part) as file:
            tags = [f"{{*}}{name}" for name in names]
            events = etree.iterparse(file, ("start", "end"), tag=tags, resolve_entities=False)
            for event, element in events:
                depth += 1 if event == "start" else -1
                if depth == 0:
                    yield element
                    element.clear()


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def child(element: Element | None, *path: str) -> Element | None:
    for name in path:
        element = None if element is None else next(element.iterchildren(f"{{*}}{name}"), None)
    return element


def attribute(element: Element, name: str) -> str:
    return element.get(str(element.tag).removesuffix(local_name(element)) + name, "")


def value(element: Element | None, *path: str) -> str | None:
    """None if the element is absent, and empty if it is there without a value."""
    element = child(element, *path)
    return None if element is None else attribute(element, "val")
