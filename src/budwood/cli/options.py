"""Options that several commands share, declared once as groups."""

import contextlib
import dataclasses
import datetime
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Option

from budwood import Budwood, InputError
from budwood.api import PrefixOptions, RunOptions
from budwood.cli.output import bars, note
from budwood.engine import Attention, KVType
from budwood.generation.request import DEFAULT_MAX_TOKENS
from budwood.models.names import DEFAULT_DOCUMENT_EMBEDDER, DEFAULT_EMBEDDER, DEFAULT_MODEL
from budwood.util.defaults import (
    DEFAULT_ANSWER_TOKENS,
    DEFAULT_PROGRAM_TOKENS,
    DEFAULT_SAMPLES,
)

if TYPE_CHECKING:
    from budwood import Receipts
    from budwood.cluster.cluster import Cluster
    from budwood.library.library import EffortOptions

Json = Annotated[bool, Option("--json", help="Print only JSON on stdout.")]
Think = Annotated[bool, Option("--think", help="Let a reasoning model think first.")]
Collection = Annotated[str, Option(metavar="NAME", help="Keeps projects apart.")]
ChartFile = Annotated[Path | None, Option("--chart", help="Draw the result into this SVG file.")]
_MODEL_HELP = (
    "A hub id, repo:QUANT, folder, GGUF file, or an ollama or LM Studio model. "
    f"Default: BUDWOOD_MODEL, else {DEFAULT_MODEL}."
)
_EMBEDDER_HELP = (
    "The model that finds texts by their meaning, named as with --model, or none for words alone. "
    f"Default: BUDWOOD_EMBEDDER, else {DEFAULT_DOCUMENT_EMBEDDER} for documents and skills, "
    f"and {DEFAULT_EMBEDDER} for the rest."
)
EmbedderName = Annotated[str | None, Option(metavar="MODEL|none", help=_EMBEDDER_HELP)]
_ATTENTION_HELP = (
    "Default: auto, which is Budwood's portable kernels where they can run the model. "
    "flash and plain are llama.cpp's own, whose answers and blocks are pinned to this setup."
)
_SPECULATE_HELP = (
    "Guess a reply's next tokens from the text so far. Default: on. "
    "It changes no bit of a portable answer, and may change a pinned one."
)


@dataclass(frozen=True)
class EngineFlags:
    model: Annotated[str | None, Option("--model", "-m", help=_MODEL_HELP)] = None
    threads: Annotated[
        int | None, Option(help="Default: all cores. It changes no bit of a portable answer.")
    ] = None
    context: Annotated[
        int | None, Option(help="In tokens. Default: fitted to the model and the machine.")
    ] = None
    kv_type: Annotated[
        KVType | None, Option(help="Default: f16. q8_0 about halves the memory and disk.")
    ] = None
    gpu_layers: Annotated[int | None, Option(help="Default: as many as fit the GPU.")] = None
    attention: Annotated[Attention | None, Option(help=_ATTENTION_HELP)] = None
    adapter: Annotated[
        str | None, Option(metavar="FILE", help="A LoRA adapter for the model, as GGUF.")
    ] = None
    adapter_scale: Annotated[float | None, Option(help="Its strength. Default: 1.")] = None
    speculate: Annotated[
        bool | None,
        Option(help=_SPECULATE_HELP),
    ] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def open(self) -> Budwood:
        return Budwood(**self.given(), on_progress=bars)


@dataclass(frozen=True)
class ModelFlags(EngineFlags):
    remote: Annotated[
        str | None,
        Option(metavar="URL", help="Read and deposit blocks there too. Default: BUDWOOD_REMOTE."),
    ] = None
    embedder: EmbedderName = None


@dataclass(frozen=True)
class ClusterFlags(ModelFlags):
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the work over this Ray cluster.")
    ] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in super().given().items() if name != "ray"}

    def cluster(self, budwood: Budwood) -> "Cluster | None":
        if self.ray is None:
            return None
        from budwood.cluster.cluster import Cluster

        return Cluster(budwood, self.ray)


def without_model(embedder: str | None = None) -> Budwood:
    """For a command that makes no blocks, and so works whatever BUDWOOD_REMOTE holds."""
    return Budwood(remote="", embedder=embedder, on_progress=bars)


@dataclass(frozen=True)
class PrefixFlags:
    system: Annotated[str | None, Option("--system", "-s", help="A system prompt.")] = None
    file: Annotated[
        list[Path] | None,
        Option("--file", "-f", readable=False, help="A file to read first. May be repeated."),
    ] = None
    raw: Annotated[bool, Option("--raw", help="Use no chat template.")] = False
    think: Think = False
    effort: Annotated[
        str, Option(metavar="low|medium|high", help="Think so hard, if the model has such a scale.")
    ] = ""
    date: Annotated[
        str | None, Option(help="The date for a template that shows one: YYYY-MM-DD or today.")
    ] = None

    skill: Annotated[
        str | None, Option(metavar="NAME|auto", help="A manual to follow, or the one that fits.")
    ] = None
    collection: Collection = "default"

    def options(self) -> PrefixOptions:
        return PrefixOptions(
            system=self.system,
            files=self.file or (),
            raw=self.raw,
            skill=self.skill,
            collection=self.collection,
            think=self.think,
            effort=self.effort,
            date=_parse_date(self.date) if self.date else None,
        )


@dataclass(frozen=True)
class SamplingFlags:
    max_tokens: Annotated[int, Option(help="The longest reply.")] = DEFAULT_MAX_TOKENS
    temp: Annotated[float, Option(help="0 always takes the likeliest token.")] = 0.0
    top_p: Annotated[float, Option(help="Sample within this much probability.")] = 1.0
    seed: Annotated[int | None, Option(help="Default: a new one, which is shown.")] = None
    fresh: Annotated[
        bool, Option("--fresh", help="Neither read nor write KV blocks. The result is the same.")
    ] = False

    def options(self) -> RunOptions:
        return RunOptions(
            max_tokens=self.max_tokens,
            temp=self.temp,
            top_p=self.top_p,
            seed=self.seed,
            fresh=self.fresh,
        )


@dataclass(frozen=True)
class EffortFlags(SamplingFlags):
    max_tokens: Annotated[int, Option(help="The longest program.")] = DEFAULT_PROGRAM_TOKENS
    seed: Annotated[int | None, Option(help="Default: 0, so that a run repeats.")] = None
    samples: Annotated[int, Option(help="The most programs to try.")] = DEFAULT_SAMPLES
    think: Think = False
    written: Annotated[
        bool, Option("--written", help="Have the model write solutions in prose, not programs.")
    ] = False

    def effort(self) -> "EffortOptions":
        return cast("EffortOptions", vars(self))


@dataclass(frozen=True)
class AskFlags(SamplingFlags):
    max_tokens: Annotated[int, Option(help="The longest reply.")] = DEFAULT_ANSWER_TOKENS
    pages: Annotated[
        int | None, Option(help="The most pages to read. Default: by the kind of question.")
    ] = None
    think: Think = False


@dataclass(frozen=True)
class ReceiptFlags:
    receipts: Annotated[
        Path | None, Option(readable=False, help="Append a receipt for each answer to this file.")
    ] = None
    hashes_only: Annotated[bool, Option("--hashes-only", help="Keep no text in the receipts.")] = (
        False
    )

    @contextlib.contextmanager
    def open(self) -> Iterator["Receipts | None"]:
        if self.hashes_only and not self.receipts:
            raise InputError("--hashes-only needs --receipts FILE.")
        if not self.receipts:
            yield None
            return
        from budwood import Receipts

        receipts = Receipts(self.receipts, text=not self.hashes_only)
        before = receipts.last_sha256
        try:
            yield receipts
        finally:
            if receipts.last_sha256 != before:
                note(f"The last receipt's hash is {receipts.last_sha256}")


def check_chart_file(file: Path | None) -> None:
    if file and (file.suffix.lower() != ".svg" or not file.parent.is_dir()):
        raise InputError(f"--chart needs an .svg file in a folder that exists, not {file}.")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and hand the command the dataclass."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def flattened(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
        command(**values)

    flat = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    vars(flattened)["__signature__"] = inspect.Signature(flat)
    flattened.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return flattened


def _parse_date(text: str) -> datetime.date:
    try:
        return datetime.date.today() if text == "today" else datetime.date.fromisoformat(text)
    except ValueError:
        raise InputError(f"--date takes YYYY-MM-DD or today, not {text!r}.") from None
