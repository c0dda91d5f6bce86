"""Looking over an installation, with the command that mends each fault."""

import contextlib
import shlex
import tempfile
from dataclasses import dataclass, replace
from typing import Literal

from budwood import engine, kernels, models, sandbox
from budwood.engine import Engine, EngineSettings, build, machine
from budwood.home.database import DamagedError, require_recent_sqlite
from budwood.models.names import DEFAULT_DOCUMENT_EMBEDDER, looks_like_path
from budwood.store import Upkeep
from budwood.util.errors import BudwoodError
from budwood.util.paths import digests_folder, models_folder
from budwood.util.sizes import format_size

# The CPU's name for each set of instructions, and the engine's.
_INSTRUCTIONS = {"avx2": "AVX2", "avx512f": "AVX512", "asimd": "NEON", "asimddp": "DOTPROD"}
_REPAIR = "budwood store repair"


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "fault"]
    detail: str
    fix: str | None = None


def examine(
    store: Upkeep,
    model: str,
    settings: EngineSettings,
    embedder: str | None = None,
    for_documents: str | None = None,
) -> list[Finding]:
    findings = [*_engine(), _kernels()]
    can_load = all(finding.status != "fault" for finding in findings)
    findings += [_sandbox(), _store(store), *_user_data(store), _models()]
    if can_load:
        findings += [_embedder("embedder", embedder, settings.threads)] if embedder else []
        if for_documents not in (None, embedder):
            findings.append(_embedder("documents", str(for_documents), settings.threads))
        findings += _model(model, settings)
    return findings


def _engine() -> list[Finding]:
    try:
        hardware = engine.hardware()
    except BudwoodError as error:
        return [Finding("engine", "fault", str(error), build.rebuild_command())]
    memory = format_size(machine.total_memory())
    cpu = f"{machine.cpu_name()}, {machine.usable_cores()} cores, {memory} of memory"
    device = Finding("device", "ok", "; ".join([*hardware.gpus, cpu]))
    if not hardware.gpus and (kind := machine.gpu_kind()):
        detail = f"{cpu}; the GPU is unused, as the engine was built without {kind}"
        device = Finding("device", "warning", detail, hardware.rebuild_command(kind))

    built, flags = hardware.instructions, machine.cpu_flags()
    instructions = Finding("instructions", "ok", " ".join(built))
    if unused := [name for f, name in _INSTRUCTIONS.items() if f in flags and name not in built]:
        detail = f"this CPU has {', '.join(unused)}, which the engine was built without"
        instructions = Finding(
            "instructions", "warning", detail, hardware.rebuild_command("NATIVE")
        )
    if lacking := machine.lacking(built):
        detail = f"the engine was built with {', '.join(lacking)}, which this CPU lacks"
        instructions = Finding("instructions", "fault", detail, hardware.rebuild_command("NATIVE"))
    return [Finding("engine", "ok", f"llama-cpp-python {hardware.version}"), device, instructions]


def _kernels() -> Finding:
    try:
        usable = kernels.available()
    except BudwoodError as error:
        return Finding("kernels", "fault", str(error), kernels.reinstall_command())
    try:
        in_use = kernels.instruction_set()
    except BudwoodError as error:
        return Finding("kernels", "fault", str(error), "unset BUDWOOD_KERNELS")
    detail = f"{in_use}, arithmetic {kernels.ARITHMETIC}; this CPU can run {', '.join(usable)}"
    return Finding("kernels", "ok", detail)


def _sandbox() -> Finding:
    try:
        return Finding("sandbox", "ok", sandbox.describe())
    except BudwoodError as error:
        return Finding("sandbox", "warning", f"`learn` and `solve` cannot run programs. {error}")


def _store(store: Upkeep) -> Finding:
    try:
        require_recent_sqlite()
    except BudwoodError as error:
        return Finding("store", "fault", str(error))
    try:
        stats = store.stats()
    except DamagedError as error:
        return Finding("store", "fault", str(error), _REPAIR)
    except BudwoodError as error:
        return Finding("store", "fault", str(error), "export BUDWOOD_HOME=ANOTHER_FOLDER")
    used = f"{format_size(stats.bytes)} of {format_size(stats.limit)}"
    detail = f"{stats.blocks:,} blocks, {used}, in {stats.home}"
    if stats.bytes > stats.limit:
        return Finding("store", "warning", f"over its limit: {detail}", "budwood store limit SIZE")
    return Finding("store", "ok", detail)


def _user_data(store: Upkeep) -> list[Finding]:
    try:
        report = store.check_data()
    except BudwoodError as error:
        return [Finding("your data", "fault", str(error))]
    faults = [Finding("your data", "fault", fault) for fault in report.damaged]
    if not faults:
        return [Finding("your data", "ok", f"{report.databases} databases checked")]
    return [*faults[:-1], replace(faults[-1], fix=_REPAIR)]


def _models() -> Finding:
    folder = models_folder()
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
        count = len(models.list_models())
    except (OSError, BudwoodError) as error:
        detail = f"{folder} cannot be used ({error})"
        return Finding("models", "fault", detail, "export BUDWOOD_MODELS=ANOTHER_FOLDER")
    return Finding("models", "ok", f"{count} present; new ones go to {folder}")


def _not_here(part: str, name: str, default: str) -> Finding | None:
    if models.is_at_hand(name) or looks_like_path(name):
        return None
    detail = f"{name} is not here yet; `budwood pull {shlex.quote(name)}` fetches it"
    return Finding(part, "ok" if name == default else "warning", detail)


def _exactness(part: str, name: str, pinned_because: str | None) -> Finding:
    if pinned_because:
        return Finding(part, "ok", f"{name} is pinned to this setup: {pinned_because}")
    return Finding(part, "ok", f"{name} is portable: any CPU gives the same bits")


def _context(loaded: Engine) -> Finding:
    sizes = [f"{loaded.context:,} tokens, with {format_size(loaded.token_bytes)} of KV for each"]
    if loaded.checkpoint_bytes:
        sizes.append(f"checkpoints of {format_size(loaded.checkpoint_bytes)}")
    if engine.hardware().gpus:
        sizes.append(f"{'all' if loaded.gpu_layers < 0 else loaded.gpu_layers} layers on the GPU")
    return Finding("context", "ok", "; ".join(sizes))


def _embedder(part: str, name: str, threads: int | None) -> Finding:
    try:
        default = models.DEFAULT_EMBEDDER if part == "embedder" else DEFAULT_DOCUMENT_EMBEDDER
        if absent := _not_here(part, name, default):
            return absent
        files = models.gguf_parts(models.resolve(name))
        with contextlib.closing(engine.load_encoder(files, threads, digests_folder())) as loaded:
            return _exactness(part, name, loaded.pinned_because)
    except (OSError, BudwoodError) as error:
        return Finding(part, "fault", str(error))


def _model(name: str, settings: EngineSettings) -> list[Finding]:
    """Only its graph tells whether a model is portable, so it is loaded, but never fetched."""
    try:
        if absent := _not_here("model", name, models.DEFAULT_MODEL):
            return [absent]
        files = models.gguf_parts(models.resolve(name))
        with contextlib.closing(engine.load_engine(files, settings, digests_folder())) as loaded:
            if loaded.no_grafts_because:
                detail = f"{name} runs without grafts, as {loaded.no_grafts_because}"
                return [Finding("model", "warning", detail), _context(loaded)]
            return [_exactness("model", name, loaded.pinned_because), _context(loaded)]
    except (OSError, BudwoodError) as error:
        return [Finding("model", "fault", str(error))]
