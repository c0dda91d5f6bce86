"""What is said of a GGUF file that the engine cannot load."""

import gguf
import numpy as np
import pytest

from budwood.models.header import read_header
from budwood.util.errors import InputError
from tests import families
from tests.tiny import write_model, write_tensors

OLLAMAS = "is in a layout that only ollama's own engine reads"


@pytest.fixture
def error_of(start):
    def error_of(path):
        with pytest.raises(InputError) as caught:
            start(path).run("Hi", max_tokens=1)
        message = str(caught.value)
        assert "\n" not in message
        return message.removeprefix(f"{path} ")

    return error_of


@pytest.fixture
def write(tmp_path):
    """A tiny Gemma 3, under any architecture's name and with further tensors."""

    def write(architecture, tensors=(), name="m.gguf", **options):
        def family(random):
            settings, layers, others = families.gemma3(random)
            return settings, layers, others | dict.fromkeys(tensors, np.ones(4, np.float32))

        return write_model(tmp_path / name, architecture=architecture, family=family, **options)

    return write


@pytest.mark.parametrize(
    ("architecture", "tensors"),
    [
        ("gptoss", []),
        ("mllama", []),
        ("qwen25vl", []),
        ("glm4moelite", []),
        ("gemma3", ["v.blk.0.attn_q", "mm.mm_input_projection"]),
        ("gemma3", ["dense.0"]),
        ("gemma4", ["a.conv1d.0"]),
        ("qwen35", ["mtp.fc"]),
    ],
)
def test_ollamas_layouts(write, error_of, architecture, tensors):
    message = error_of(write(architecture, tensors))
    assert message.startswith(OLLAMAS)
    assert "from the hub" in message
    assert "damaged" not in message


def test_ollamas_settings_and_its_other_files(write, error_of):
    assert error_of(write("qwen3vl", metadata={"vision.block_count": 2})).startswith(OLLAMAS)
    blob = write("lfm2", name=f"sha256-{'0' * 64}")
    assert error_of(blob).startswith("may be in a layout that only ollama's")


def test_an_architecture_newer_than_the_engine(write, error_of):
    assert error_of(write("gemma9")).startswith("has the architecture 'gemma9', which is newer")


def test_a_tensor_a_type_or_a_tokenizer_newer_than_the_engine(write, error_of):
    assert "newer engine" in error_of(write("gemma3", ["blk.0.novel"]))
    content = (path := write("gemma3")).read_bytes()
    path.write_bytes(content.replace(b"smollm", b"novel1"))
    assert "newer engine" in error_of(path)
    kind = content.index(b"output_norm.weight") + len("output_norm.weight") + 12
    path.write_bytes(content[:kind] + bytes([200]) + content[kind + 1 :])
    assert "newer engine" in error_of(path)


def test_a_model_that_draws_images(tmp_path, error_of):
    path = write_tensors(gguf.GGUFWriter(tmp_path / "m.gguf", "flux"), {"w": np.ones(4, "f4")})
    assert "not a language model" in error_of(path)


@pytest.mark.parametrize("architecture", ["gemma3", "gptoss", "gemma9"])
@pytest.mark.parametrize("kept", [10, 2000, -1000])
def test_a_file_cut_short_is_damaged_whatever_it_held(write, error_of, architecture, kept):
    path = write(architecture)
    path.write_bytes(path.read_bytes()[:kept])
    assert error_of(path).startswith("is damaged (")


def test_a_spoilt_name_is_not_a_new_architecture(write, error_of):
    path = write("gemma3")
    path.write_bytes(path.read_bytes().replace(b"gemma3", b"gemmq3", 1))
    assert error_of(path).startswith("is damaged")


def test_the_header_reads_as_in_the_gguf_package_and_survives_any_spoilt_byte(write):
    path = write("gemma3")
    header, theirs = read_header(path), gguf.GGUFReader(path)
    assert header.tensors == [tensor.name for tensor in theirs.tensors]
    assert header.values == {
        key: None if isinstance(value := field.contents(), list) else value
        for key, field in theirs.fields.items()
        if not key.startswith("GGUF.")
    }
    content, results = path.read_bytes()[: theirs.data_offset], set()
    del theirs
    for at in range(0, 900, 3):
        path.write_bytes(content[:at] + b"\xff" + content[at + 1 :])
        results.add(read_header(path) is None)
    assert results == {True, False}
