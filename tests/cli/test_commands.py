import json
import os
import pty
import subprocess
import sys

import pytest

from budwood import InputError, kernels
from budwood.engine import Hardware, machine
from tests.support import block_files, command, in_new_process, loaded, prose
from tests.tiny import write_model

RUN = ("run", "--threads=1", "--max-tokens=4")


def test_the_reply_is_on_stdout_and_one_line_of_savings_on_stderr(cli):
    answer = cli(*RUN, "Why?", "--json").json
    assert answer.keys() >= {"text", "finish_reason", "logits_sha256", "fingerprint", "miss"}
    assert answer["usage"].keys() == {"prompt_tokens", "grafted_tokens", "completion_tokens"}
    assert answer["timings"].keys() == {"load_s", "first_token_s", "total_s"}
    plain = cli(*RUN, "Why not?")
    assert plain.out == cli(*RUN, "Why not?", "--json").json["text"] + "\n"
    (line,) = plain.err.splitlines()
    assert line.startswith("9 tokens grafted, ")
    assert line.endswith('miss: new text: "not?"')


def test_a_pipe_reads_like_a_file_in_any_encoding(cli, tmp_path):
    (tmp_path / "a.txt").write_bytes(prose(1).replace("\n", "\r\n").encode("utf-16"))
    from_file = cli(*RUN, "Why?", "-f", tmp_path / "a.txt", "--json").json
    piped = cli(*RUN, "Why?", "--json", piped=prose(1).encode("cp1252")).json
    assert piped["logits_sha256"] == from_file["logits_sha256"]
    assert piped["usage"]["grafted_tokens"] > 1000


def test_piped_text_alone_is_the_prompt(cli):
    piped = cli(*RUN, "--json", piped=b"Why?\n").json
    assert piped["logits_sha256"] == cli(*RUN, "Why?", "--json").json["logits_sha256"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "x", "-f", "missing\n.txt"], "does not exist"),
        (["run", "x", "-f", "~nobody-here/a"], "does not exist"),
        (["run", "x", "-f", "."], "is a folder"),
        (["run", "x", "-f", "binary"], "binary"),
        (["run", "x", "-f", "long"], "context holds 4096"),
        (["run", "x", "-f", "huge"], "2000000 characters|2000001 characters"),
        (["run", "x", "-m", "nonsense"], "Unknown model"),
        (["run", "x", "-m", "cut.gguf"], "damaged"),
        (["run", "x", "-m", "noise.gguf"], "damaged"),
        (["run", "x", "--date", "soon"], "YYYY-MM-DD"),
        (["run", "x", "--kv-type", "q3"], "q8_0"),
        (["run", "x", "--nonsense"], "--nonsense"),
        (["run"], "no prompt"),
        (["warm"], "nothing to warm"),
        (["warm", "-s", "x", "--pin", ""], "name"),
        (["store", "limit", "lots"], "not a size"),
        (["store", "unpin", "caf\udce9"], "no pin"),
        (["models", "rm", "no/such"], "no/such"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(
    cli, tiny, home, tmp_path, monkeypatch, arguments, words
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    (tmp_path / "long").write_text("a" * 5000)
    (tmp_path / "huge").write_text("a" * 2_000_000)
    (tmp_path / "cut.gguf").write_bytes(tiny.read_bytes()[:100_000])
    (tmp_path / "noise.gguf").write_bytes(b"GGUF" + bytes(range(256)))
    cli(*RUN, "Why?")
    before = block_files(home)
    result = cli(*arguments)
    assert (result.status, result.out) == (2, "")
    (line,) = result.err.splitlines()
    assert any(choice in line for choice in words.split("|"))
    assert block_files(home) == before != []


def test_warm_and_the_store_commands(cli, home):
    warmed = cli("warm", "--threads=1", "-s", prose(1), "--pin", "rules", "--json").json
    stats = cli("store", "stats", "--json").json
    assert (stats["tokens"], stats["pins"]) == (warmed["tokens"], ["rules"])
    assert stats["bytes"] == sum(path.stat().st_size for path in block_files(home))
    assert cli("store", "check").status == 0
    block_files(home)[0].write_bytes(b"")
    assert cli("store", "check").status == 1
    assert cli("store", "check", "--repair").status == 0
    assert cli("store", "stats", "--json").json["blocks"] == stats["blocks"] - 1
    assert cli("store", "rewarm", "--json").json[0]["stored_tokens"] == warmed["tokens"]
    assert "pins alone" in cli("store", "limit", "1KB").err
    assert cli("warm", "--threads=1", "-s", prose(2)).status == 1
    assert cli("store", "unpin", "rules").status == 0
    assert cli("store", "gc", "--json").json["bytes"] == 0


def test_a_chat_on_a_terminal_grafts_its_turns(tiny):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b'First?\n\n"""Two\nlines"""\n' + b"a" * 900 + b"\nLast?\n/bye\n")
    chatting = command(*RUN, "-m", tiny, "--context=400", "--json")
    done = subprocess.run(chatting, stdin=terminal, capture_output=True, timeout=60)
    os.close(keyboard), os.close(terminal)
    grafted = [json.loads(line)["usage"]["grafted_tokens"] for line in done.stdout.splitlines()]
    assert (done.returncode, len(grafted)) == (0, 3)
    assert 0 == grafted[0] < grafted[1] < grafted[2]
    assert b"context holds 400" in done.stderr


def test_help_imports_no_engine():
    script = (
        "import sys; from budwood.cli.main import execute; execute(['run', '--help']);"
        "assert not {'llama_cpp', 'numpy', 'huggingface_hub', 'jinja2'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert b"--kv-type" in done.stdout


def test_doctor_warns_of_an_unused_gpu_and_fails_on_a_broken_home(cli, home, monkeypatch):
    monkeypatch.setattr(machine, "gpu_kind", lambda: "CUDA")
    monkeypatch.setattr("budwood.engine.native._gpus", list)
    checks = {check["name"]: check for check in cli("doctor", "--json").json["checks"]}
    assert checks["device"]["status"] == "warning"
    assert "-DGGML_CUDA=on" in checks["device"]["fix"]
    (home / "format").write_text("2\n")
    broken = cli("doctor")
    assert (broken.status, "newer Budwood" in broken.out) == (1, True)


def test_an_engine_built_for_another_cpu_is_refused_before_it_crashes(cli, monkeypatch):
    built = Hardware("1.0", ("AVX2", "AVX512_VNNI", "OPENMP"), ())
    monkeypatch.setattr("budwood.engine.native.hardware", lambda: built)
    monkeypatch.setattr(machine, "cpu_flags", lambda: {"sse2", "avx2"})
    refused, examined = cli("run", "Hi"), cli("doctor")
    assert (refused.status, examined.status) == (1, 1)
    for text in (refused.err, examined.out):
        assert "with AVX512_VNNI, which this CPU lacks" in text
        assert "-DGGML_NATIVE=on" in text
    monkeypatch.setattr(machine, "cpu_flags", set)  # a system that does not tell
    assert cli("run", "Hi", "--max-tokens=1").status == 0


def test_the_demo_shows_equal_digests_and_leaves_the_home_alone(tiny, home, monkeypatch):
    monkeypatch.setenv("BUDWOOD_REMOTE", str(home / "remote"))
    done = in_new_process("demo", "-m", tiny, "--threads=1", "--no-speculate", "--json")
    shown = json.loads(done.stdout)
    assert shown["grafted"]["logits_sha256"] == shown["fresh"]["logits_sha256"]
    assert shown["grafted"]["usage"]["grafted_tokens"] > 3000
    wheel = [(step["route"], step["correct"]) for step in shown["wheel"].values()]
    assert wheel == [("solved", False), ("recalled", True), ("method", True), ("called", True)]
    queries = [(step["route"], len(step["rows"])) for step in shown["queries"].values()]
    assert queries == [("method", 1), ("called", 3)]
    assert not home.exists()
    scalar, grafted = (shown["portable"][name] for name in ("scalar", "grafted"))
    assert scalar["logits_sha256"] == grafted["logits_sha256"]
    assert scalar["usage"]["grafted_tokens"] < 20 < grafted["usage"]["grafted_tokens"]


@pytest.mark.parametrize("fault", [{"logits_sha256": "other"}, {"usage": {"grafted_tokens": 0}}])
def test_the_demo_fails_if_vector_code_differs_or_misses(cli, monkeypatch, fault):
    def answer(self, *arguments, BUDWOOD_KERNELS=None):  # noqa: N803
        cold = BUDWOOD_KERNELS == "scalar" or "--fresh" in arguments
        good = {"text": "", "exactness": "portable", "logits_sha256": "same", "miss": None}
        good |= {"usage": {"grafted_tokens": 0 if cold else 9}, "timings": {"first_token_s": 1}}
        return good | (fault if BUDWOOD_KERNELS and not cold else {})

    monkeypatch.setattr("budwood.cli.demo.Tour.budwood", answer)
    for step in ("_wheel", "_documents", "_queries"):
        monkeypatch.setattr(f"budwood.cli.demo.{step}", lambda _: {})
    failed = cli("demo")
    assert (failed.status, "from scalar code" in failed.err) == (1, True)


def test_an_answer_says_how_far_its_bits_hold(cli, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("The key hangs by the door.")
    (tasks := tmp_path / "tasks.json").write_text('[{"problem": "2 plus 3?", "answer": 5}]')
    cli("add", notes)
    short = ("--threads=1", "--max-tokens=1", "--json", "--receipts", tmp_path / "receipts")
    for flags, exactness in (((), "portable"), (("--attention=plain",), "pinned")):
        for words in (("run", "Hi"), ("ask", "Key by the door?"), ("solve", "1?", "--samples=1")):
            assert cli(*words, *short, *flags).json["exactness"] == exactness
        evaluation = cli("eval", tasks, "--arms=program", *short, *flags).json
        assert evaluation["results"][0]["exactness"] == exactness
    assert json.loads(cli("ask", "Zebras?", *short).out)["exactness"] is None
    receipts = map(json.loads, (tmp_path / "receipts").read_text().splitlines())
    assert [one["exactness"] for one in receipts] == [*["portable"] * 4, *["pinned"] * 4, None]


def checks_of(result):
    return {check["name"]: check for check in json.loads(result.out)["checks"]}


def test_doctor_names_the_kernels_and_refuses_those_that_this_cpu_lacks(cli, monkeypatch):
    monkeypatch.setenv("BUDWOOD_KERNELS", "scalar")
    detail = checks_of(cli("doctor", "--json"))["kernels"]["detail"]
    assert detail.startswith(f"scalar, arithmetic {kernels.ARITHMETIC};")
    lacking = min({"avx2", "neon"} - set(kernels.available()))
    monkeypatch.setenv("BUDWOOD_KERNELS", lacking)
    refused = cli("doctor", "--json")
    found = checks_of(refused)["kernels"]
    assert (refused.status, found["status"], found["fix"]) == (1, "fault", "unset BUDWOOD_KERNELS")
    assert lacking in found["detail"]


def test_doctor_says_what_pins_a_model_and_fetches_none(cli, start, tmp_path, monkeypatch):
    def model(*flags):
        return checks_of(cli("doctor", "--json", "--threads=1", *flags))["model"]

    assert "is portable" in model()["detail"]
    hybrid = write_model(tmp_path / "hybrid.gguf", architecture="lfm2")
    because = loaded(start(hybrid)).engine.pinned_because
    assert model("-m", hybrid)["detail"].endswith(f"is pinned to this setup: {because}")
    assert "is pinned" in model("--attention=plain")["detail"]
    assert model("-m", tmp_path / "missing.gguf")["status"] == "fault"
    monkeypatch.setattr("budwood.models.hub.pull.pull", lambda *_: pytest.fail("It fetched."))
    assert "budwood pull some/model" in model("-m", "some/model")["detail"]


def test_doctor_examines_the_embedder_and_fetches_none(cli, tiny, tiny_embedder, monkeypatch):
    def embedder(*flags):
        return checks_of(cli("doctor", "--json", "--threads=1", *flags)).get("embedder")

    monkeypatch.setattr("budwood.models.hub.pull.pull", lambda *_: pytest.fail("It fetched."))
    monkeypatch.setenv("BUDWOOD_EMBEDDER", "some/embedder")
    assert "budwood pull some/embedder" in embedder()["detail"]
    assert "is portable" in embedder("--embedder", tiny_embedder)["detail"]
    assert embedder("--embedder", tiny)["status"] == "fault"
    assert embedder("--embedder=none") is None
    monkeypatch.delenv("BUDWOOD_EMBEDDER")
    assert "granite" in checks_of(cli("doctor", "--json", "--threads=1"))["documents"]["detail"]


def test_the_embedder_flag_reaches_the_library(cli, tiny_embedder, monkeypatch):
    def stop(library, /, *_, **__):
        raise InputError(f"It has {library._catalog.embedder.name}.")

    monkeypatch.setattr("budwood.Library.solve", stop)
    assert f"It has {tiny_embedder}." in cli("solve", "Why?", "--embedder", tiny_embedder).err


def test_rewarm_takes_an_option_that_equals_the_default(cli):
    pinned = cli("warm", "--threads=1", "--kv-type=q8_0", "-s", "Hi", "--pin=a", "--json").json
    (kept,), (changed,) = (
        cli("store", "rewarm", "--json", *f).json for f in ((), ("--kv-type=f16",))
    )
    assert kept["fingerprint"] == pinned["fingerprint"] != changed["fingerprint"]


def test_a_bad_remote_does_not_stop_what_needs_none(cli, monkeypatch):
    monkeypatch.setenv("BUDWOOD_REMOTE", "nonsense://x")
    assert cli("run", "Hi", "--max-tokens=1").status == 2
    assert cli("run", "Hi", "--max-tokens=1", "--remote=").status == 0
    for words in (("doctor",), ("library", "list"), ("docs", "list"), ("store", "stats")):
        assert cli(*words).status == 0


def test_an_old_sqlite_is_named(cli, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    assert "needs 3.35" in cli("doctor").out
    assert "needs 3.35" in cli("add", __file__).err
