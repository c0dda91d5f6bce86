"""Drafts, projectors and their kind are never taken for a model."""

from pathlib import Path

import gguf
import numpy as np
import pytest

from budwood.models import list_models, resolve
from budwood.models.cache import CachedModel
from budwood.models.choice import offer_among
from tests.models.checkpoints import refusal
from tests.models.test_hub import put_in_cache
from tests.models.test_in_place import write
from tests.tiny import add_settings, write_adapter, write_model, write_tensors

pytestmark = pytest.mark.usefixtures("hub")

MODEL = b"GGUF model" * 100
COMPANIONS = {
    "eagle3-m-Q4_K_M.gguf": "draft",
    "mtp-m-Q4_K_M.gguf": "draft",
    "MTP_m.gguf": "draft",
    "dflash-m-Q4_K_M.gguf": "draft",
    "dspark-m-Q4_K_M.gguf": "draft",
    "m-DFlash2-Q4_K_M.gguf": "draft",
    "m-dspark-Q4_K_M.gguf": "draft",
    "m.EAGLE-3.Q4_K_M.gguf": "draft",
    "MTP/m-Q4_K_M-MTP.gguf": "draft",
    "speculative/small-Q4_K_M.gguf": "draft",
    "mmproj-F16.gguf": "projector",
    "m.mmproj-Q4_K_M.gguf": "projector",
    "imatrix_m.gguf": "importance matrix",
    "m.imatrix.gguf": "importance matrix",
    "ple-m-Q4_K_M.gguf": "per-layer embeddings",
}


def write_file(path, architecture, settings=(), tensors=("blk.0.attn_norm.weight",), kind="model"):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type(kind)
    add_settings(writer, dict(settings))
    writer.add_token_list(["a", "b"])
    return write_tensors(writer, {name: np.ones(4, np.float32) for name in tensors})


@pytest.mark.parametrize("name", COMPANIONS)
def test_a_companion_is_never_pulled_whatever_its_size(hub, name):
    hub.repos["a/m"] = {name: MODEL.upper(), "m-MXFP4.gguf": MODEL}
    assert resolve("a/m").read_bytes() == MODEL
    assert len(hub.large_downloads()) == 1
    for label in (Path(name).name, Path(name).stem):
        message = refusal(f"a/m:{label}")
        assert message.startswith(f"{name} of a/m is not a model, but ")
        assert COMPANIONS[name] in message
        assert message.endswith("Choose from MXFP4.")


@pytest.mark.parametrize(
    "name",
    [
        "m-MTP-Q4_K_M.gguf",
        "m-mtp-kl-Q4_K_M.gguf",
        "m-noMTP-Q4_K_M.gguf",
        "smtp-helper-Q4_K_M.gguf",
        "mtpx-Q4_K_M.gguf",
        "Eagle3B-Q4_K_M.gguf",
        "RWKV-Eagle-7B-Q4_K_M.gguf",
        "redspark-Q4_K_M.gguf",
        "legal-draft-assistant-Q4_K_M.gguf",
        "m-no-mmproj-Q4_K_M.gguf",
        "m-Q4_K_M-imatrix.gguf",
        "simple-Q4_K_M.gguf",
    ],
)
@pytest.mark.parametrize("others", [{}, {"m-Q8_0.gguf": MODEL * 2}], ids=["alone", "among others"])
def test_a_model_whose_name_holds_such_letters_is_pulled(hub, name, others):
    hub.repos["a/m"] = {name: MODEL, "mmproj-F16.gguf": b"GGUF", f"mtp-{name}": b"GGUF"} | others
    assert resolve("a/m").read_bytes() == MODEL


@pytest.mark.parametrize("word", ["mtp", "MTP", "draft", "assistant", "lora", "vision"])
def test_where_the_name_leaves_doubt_the_size_decides(word):
    sizes = {f"Q3_K_M/m-Q3_K_M-0000{part}-of-00002.gguf": 50 for part in (1, 2)}
    name = f"m-{word}-BF16.gguf"
    # Larger than the other model's first part, but with far fewer weights.
    assert list(offer_among([*sizes, name], (sizes | {name: 110}).get).models) == ["Q3_K_M"]
    assert list(offer_among([*sizes, name], (sizes | {name: 450}).get).models) == ["Q3_K_M", "BF16"]


def test_a_quantisation_that_only_a_draft_has(hub):
    hub.repos["a/m"] = {"m-mtp-Q8_0.gguf": b"GGUF", "m-MXFP4.gguf": MODEL}
    assert "has no Q8_0 model: m-mtp-Q8_0.gguf is a draft" in refusal("a/m:Q8_0")
    del hub.repos["a/m"]["m-MXFP4.gguf"], hub.repos["a/m"]["m-mtp-Q8_0.gguf"]
    hub.repos["a/m"]["dflash-m-Q8_0.gguf"] = MODEL
    assert "No model lies beside it" in refusal("a/m")
    assert hub.large_downloads() == []


def test_a_draft_that_only_its_content_shows_is_not_kept(hub, tmp_path, models_folder):
    hub.repos["a/m"] = {"m-Q8_0.gguf": write_file(tmp_path / "d", "dflash").read_bytes()}
    assert "m-Q8_0.gguf of a/m is not a model, but a draft" in refusal("a/m")
    assert list(models_folder.glob("*--*")) == []


def test_a_draft_that_an_earlier_release_pulled_gives_way_to_the_model(hub):
    cached = CachedModel.for_repository("a/m")
    cached.add("Q8_0", [write_file(cached.work / "eagle3-m-Q8_0.gguf", "eagle3")], default="Q8_0")
    assert list_models() == []
    hub.repos["a/m"] = {"eagle3-m-Q8_0.gguf": b"GGUF", "m-MXFP4.gguf": MODEL}
    assert resolve("a/m").read_bytes() == MODEL
    assert [model.name for model in list_models()] == ["a/m:MXFP4"]


def test_the_hubs_cache_when_offline(hub):
    hub.down = True
    put_in_cache("a/m", {"m-mtp-Q4_0.gguf": b"GGUF", "mtp-m.gguf": MODEL * 2, "m-F16.gguf": MODEL})
    assert resolve("a/m").read_bytes() == MODEL


def test_a_folder_and_lm_studio():
    folder = Path.home() / ".lmstudio" / "models" / "a" / "m"
    model = write(folder / "m-MXFP4.gguf", MODEL)
    for name in COMPANIONS:
        write(folder / name, MODEL)
    write_file(folder / "small-Q4_K_M.gguf", "eagle3")
    assert resolve(str(folder)) == resolve("a/m") == resolve("a/m:m-mxfp4") == model
    assert [model.name for model in list_models()] == ["a/m:MXFP4"]
    assert "but a projector" in refusal("a/m/mmproj-F16.gguf")
    assert "but a draft" in refusal(f"{folder}:small-Q4_K_M")


_PREDICTS = {"block_count": 3, "nextn_predict_layers": 1}


@pytest.mark.parametrize(
    ("content", "what"),
    [
        ({"architecture": "eagle3"}, "a draft"),
        ({"architecture": "gemma4-assistant"}, "a draft"),
        ({"architecture": "qwen35", "settings": _PREDICTS, "tensors": ["blk.2.n"]}, "a draft"),
        ({"architecture": "clip"}, "a projector"),
        ({"architecture": "llama", "kind": "imatrix"}, "an importance matrix"),
    ],
)
def test_a_file_named_outright_is_known_by_its_content(tmp_path, content, what):
    assert f"is not a model, but {what}" in refusal(write_file(tmp_path / "m.gguf", **content))


def test_an_adapter_given_as_the_model(tmp_path):
    assert "--adapter" in refusal(write_adapter(tmp_path / "m.gguf"))


def test_a_whole_model_is_used_under_any_name(tmp_path):
    for path in (
        write_model(tmp_path / "mtp-mmproj.gguf"),
        write_file(tmp_path / "m.gguf", "qwen35", _PREDICTS, ["blk.0.n", "blk.2.n"]),
    ):
        assert resolve(str(path)) == path
