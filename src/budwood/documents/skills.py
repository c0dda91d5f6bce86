"""Skills: manuals that are read once, and followed in later requests."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from budwood.documents.archive import Archive, Skill
from budwood.documents.readers import read_document
from budwood.generation.model import Model
from budwood.generation.session import Session
from budwood.home.home import check_name
from budwood.prompt.messages import Message, Prompt, before_question
from budwood.search.embedder import Embedder
from budwood.search.likeness import profile
from budwood.search.passages import passages
from budwood.search.retriever import retrieve
from budwood.search.vectors import VectorIndex
from budwood.util.defaults import AUTO
from budwood.util.errors import InputError
from budwood.util.paths import as_path

MAX_DESCRIPTION = 1024

_FOLLOW = "Follow the manual above."
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.{0,20000}?)\n---[ \t]*(?:\n|$)", re.DOTALL)
_LEAST_FIT = 0.25
_MANUAL_WEIGHT = 0.3
_LEAST_NEARNESS = 0.25
# A description is often only a title, so the manual's first pages are embedded too.
_OPENING = 4000


class Skills:
    def __init__(
        self, model: Model, session: Session, collection: str, *, embedder: Embedder | None = None
    ) -> None:
        self._model, self._session = model, session
        self._embedder = embedder and embedder.for_documents
        self._archive = Archive(session.tenant, collection)

    def add(self, path: str | os.PathLike[str], *, name: str | None = None) -> Skill:
        """Keep a folder's SKILL.md, or a plain manual. It replaces a skill of the same name."""
        skill = _read_skill(as_path(path), name)
        self._model.remove_blocks(self._archive.put_skill(skill.name, skill))
        return skill

    def list(self) -> Sequence[Skill]:
        return self._archive.skills()

    def get(self, name: str) -> Skill:
        if name.isprintable() and (skill := self._archive.skill(name)):
            return skill
        raise InputError(f"There is no skill {name!r}. `budwood skills list` shows the names.")

    def remove(self, name: str) -> Skill:
        skill = self.get(name)
        self._model.remove_blocks(self._archive.put_skill(name, None))
        return skill

    def route(self, request: str) -> Skill | None:
        """The skill that the request is about, by its words or else by its meaning."""
        return self._by_words(request) or self._by_meaning(request)

    def _by_meaning(self, request: str) -> Skill | None:
        skills, on_progress = _Descriptions(self._archive), self._session.on_progress
        if not (index := VectorIndex.open(skills, self._embedder, on_progress)):
            return None
        index.fill(on_progress)
        near = [m for m in retrieve(request, [], index)[:1] if m.score >= _LEAST_NEARNESS]
        return self._archive.numbered_skill(near[0].item) if near else None

    def _by_words(self, request: str) -> Skill | None:
        asked = profile(request).topics

        def fit(skill: Skill) -> float:
            about = asked & profile(f"{skill.name} {skill.description}").topics
            inside = asked & profile(skill.text).topics - about
            # One shared word is chance, unless it is the skill's name or all that was asked.
            if len(about) < min(len(asked), 2) and not asked & profile(skill.name).topics:
                return 0.0
            # A long request says more than what it is about, so its length counts for less.
            return (len(about) + _MANUAL_WEIGHT * len(inside)) / max(min(len(asked), 6), 1)

        best = max(self.list(), key=fit, default=None)
        return best if best and fit(best) >= _LEAST_FIT else None

    def _apply(self, prompt: Prompt, name: str, *, fresh: bool) -> Prompt:
        questions = [message.content for message in prompt.messages if message.role == "user"]
        if name == AUTO and not questions:
            raise InputError(f"--skill {AUTO} needs a question to choose by. Name a skill here.")
        skill = self.route(questions[0]) if name == AUTO else self.get(name)
        if skill is None:
            return prompt
        if not fresh:
            manual = before_question(_following(skill, replace(prompt, messages=())))
            keys = self._model.keys_added(None, manual, self._session)
            self._archive.note_blocks(skill.text, keys)
        return _following(skill, prompt)


class _Descriptions:
    table = "skill_vectors"

    def __init__(self, archive: Archive) -> None:
        self._archive, self.data, self.collection = archive, archive.data, archive.collection

    def items_after(self, last: int, count: int) -> list[int]:
        return self._archive.skills_after(last, count)

    def passages(self, item: int) -> list[str]:
        skill = self._archive.numbered_skill(item)
        text = f"{skill.description}\n\n{skill.text[:_OPENING]}" if skill else ""
        return passages(text, skill.name) if skill else []


def _following(skill: Skill, prompt: Prompt) -> Prompt:
    """The manual comes first, so that its blocks serve under any system prompt."""
    has_system = bool(prompt.messages) and prompt.messages[0].role == "system"
    system = prompt.messages[0] if has_system else Message("system", "")
    content = f"{_FOLLOW}\n\n{system.content}".strip()
    first = Message("system", content, (skill.text, *system.files))
    return replace(prompt, messages=(first, *prompt.messages[has_system:]))


def _read_skill(path: Path, name: str | None) -> Skill:
    file = path
    if path.is_dir():
        found = [child for child in sorted(path.iterdir()) if child.name.lower() == "skill.md"]
        if not found:
            raise InputError(f"{path} has no SKILL.md. Add one, or name a manual's file.")
        file = found[0]
    text, fields = read_document(file).text, {}
    if front := _FRONT_MATTER.match(text):
        text, fields = text[front.end() :], _fields(front[1])
    if not text.strip():
        raise InputError(f"{file} has no manual after its front matter. Write one.")
    own_name = file.parent.name if file.name.lower() == "skill.md" else file.stem
    name = check_name("skill", name or fields.get("name") or own_name)
    if name == AUTO:
        raise InputError(f"A skill cannot be called {AUTO}. Give another with --name.")
    opening = " ".join(re.split(r"\n\s*\n", text.strip(), maxsplit=2)[:2]).replace("#", "")
    description = " ".join((fields.get("description") or opening).split())[:MAX_DESCRIPTION]
    # YAML's escapes and a file's name may both hold surrogates.
    description, shown = (
        words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        for words in (description, str(file))
    )
    return Skill(name, description, shown, text.strip())


def _fields(front_matter: str) -> dict[str, str]:
    import yaml

    try:
        # The base loader builds only strings, lists and mappings.
        fields = yaml.load(front_matter, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        # People write `description: Use when: …`, which is not YAML.
        fields = dict(re.findall(r"(?m)^(\w+): *(.+)", front_matter))
    pairs = fields.items() if isinstance(fields, dict) else ()
    return {key: value.strip() for key, value in pairs if isinstance(value, str)}
