import hashlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from budwood import Answer, InputError, Receipts, Task, Timings, Usage, verify_receipts
from budwood.audit import sealed
from budwood.audit.registration import read_registration

ANSWER = Answer("Größe\n🍐", "stop", Usage(), "a" * 64, "b" * 64, Timings(), None)
SUM = Task("What is 2 plus 3?", id="sum", answer="5", program="print(2 + 3)")
CODE = Task("Write twice.", tests=("assert twice(2) == 4",), program="def twice(x): return 2 * x")


@pytest.fixture
def path(tmp_path):
    receipts = Receipts(tmp_path / "receipts.jsonl")
    for number in range(5):
        receipts.add(f"Question {number}", ANSWER)
    return tmp_path / "receipts.jsonl"


def resealed(line, **changes):
    fields = json.loads(line) | changes
    del fields["sha256"], fields["kind"]
    return sealed.seal("receipt", fields)[1].decode()


def test_the_chain_checks_with_nothing_but_sha256(path):
    previous = "0" * 64
    for line in path.read_bytes().splitlines(keepends=True):
        assert json.loads(line)["previous"] == previous
        previous = hashlib.sha256(line[77:]).hexdigest()
        assert line[11:75].decode() == previous
    report = verify_receipts(path, last=previous)
    assert (report.ok, report.receipts, report.last_sha256) == (True, 5, previous)


@pytest.mark.parametrize(
    ("edit", "line", "word"),
    [
        (lambda a, b, c, d, e: [a, b, c.replace("Question 2", "Question 9"), d, e], 3, "altered"),
        (lambda a, b, c, d, e: [a, b, c, d, e.replace("stop", "").replace("a" * 9, "")], 5, "alt"),
        (lambda a, b, c, d, e: ["x" + a, b, c, d, e], 1, "altered"),
        (lambda a, b, c, d, e: [a, b, c, d, e[:90]], 5, "altered"),
        (lambda a, b, c, d, e: [a, resealed(b, fingerprint="c"), c, d, e], 2, "altered"),
        (lambda a, b, c, d, e: [a, resealed(b, output="other"), c, d, e], 2, "altered"),
        (lambda a, b, c, d, e: [b, c, d, e], 1, "removed"),
        (lambda a, b, c, d, e: [a, b, d, e], 3, "removed"),
        (lambda a, b, c, d, e: [a, b, c, d], 5, "removed"),
        (lambda a, b, c, d, e: [a, d, c, b, e], 2, "reordered"),
        (lambda a, b, c, d, e: [a, b, b, c, d, e], 3, "repeats"),
    ],
)
def test_the_first_fault_is_named(path, edit, line, word):
    last = verify_receipts(path).last_sha256
    path.write_text("".join(edit(*path.read_text().splitlines(keepends=True))))
    report = verify_receipts(path, last=last)
    assert (report.ok, report.line) == (False, line)
    assert word in report.fault


@settings(max_examples=60)
@given(st.data())
def test_no_changed_byte_passes(path, data):
    content = bytearray(path.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    content[at] ^= data.draw(st.sampled_from([0x40, 0x80, 0x20]))
    path.with_name("changed").write_bytes(content)
    assert verify_receipts(path.with_name("changed")).line == content[:at].count(b"\n") + 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_that_an_editor_saved_reads_like_a_clean_one(path, encoding):
    clean = verify_receipts(path)
    path.write_text(path.read_text() + "\n", encoding=encoding, newline="\r\n")
    assert verify_receipts(path) == clean


def test_writers_share_a_file_even_after_a_long_or_unended_line(path):
    Receipts(path).add("long" * 100_000, ANSWER)
    path.write_text(path.read_text().rstrip())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: Receipts(path).add(str(n), ANSWER), range(20)))
    report = verify_receipts(path)
    assert (report.ok, report.receipts) == (True, 26)


@pytest.mark.parametrize("content", [b"my notes\n", b"\x89PNG\0\0", b'{"sha256":"0"}', b"[" * 9999])
def test_another_file_is_neither_verified_nor_written_to(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    for use in (verify_receipts, Receipts, read_registration):
        with pytest.raises(InputError):
            use(tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == content


@pytest.mark.parametrize("size", [sealed.MAX_LINE + 10, sealed.MAX_FILE + 1])
def test_an_oversized_file_is_refused(tmp_path, size):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(size)
    for use in (verify_receipts, read_registration):
        with pytest.raises(InputError, match="is over"):
            use(tmp_path / "huge")


@pytest.mark.parametrize("changes", [{"number": "1"}, {"score": {}}, {"format": 2}, {"input": 1}])
def test_a_malformed_receipt_is_refused(path, changes):
    path.write_text(resealed(path.read_text().splitlines()[0], **changes))
    with pytest.raises(InputError, match="line 1"):
        verify_receipts(path)


@pytest.mark.parametrize("task", [SUM, CODE])
def test_a_false_score_is_caught_though_its_hash_is_right(budwood, tmp_path, task):
    library, path = budwood.library(), tmp_path / "receipts"
    (learned,) = library.learn([task])
    Receipts(path).add(task, library.solve(task))
    line, report = path.read_text(), verify_receipts(path)
    assert (report.ok, report.correct, report.rescored) == (True, 1, 1)
    assert json.loads(line)["entries"] == [learned.entry]
    score = json.loads(line)["score"]
    harder = {"tests": ["assert twice(2) == 5"]} if task.tests else {"expected": "6"}
    for forged in (harder, {"correct": False}, {"answer": "6", "expected": "6"}):
        path.write_text(resealed(line, score=score | forged))
        assert verify_receipts(path).line == 1


def test_receipts_can_hold_no_text(budwood, tmp_path):
    library, path = budwood.library(), tmp_path / "receipts"
    library.learn([SUM, CODE])
    evaluation = library.evaluate([SUM, CODE], arms=["library", "bare"], max_tokens=2)
    Receipts(path, text=False).add_evaluation([SUM, CODE], evaluation)
    assert not any(words in path.read_text() for words in ("plus", "twice", "print("))
    report = verify_receipts(path)
    assert (report.ok, report.scored, report.correct, report.rescored) == (True, 4, 2, 2)


def test_verifying_needs_no_engine(path):
    program = "import sys; sys.modules['llama_cpp'] = None; import budwood.__main__"
    done = subprocess.run([sys.executable, "-c", program, "audit", "verify", path], timeout=60)
    assert done.returncode == 0


def test_the_published_evidence_is_whole():
    folder = Path(__file__).parents[2] / "evidence"
    published = (folder.parent / "docs" / "audit.md").read_text()
    registrations, receipts = list(folder.glob("*.json")), list(folder.glob("*.jsonl"))
    assert registrations
    assert receipts
    for file in registrations:
        assert read_registration(file).sha256 in published
    for file in receipts:
        report = verify_receipts(file)
        assert report.ok
        assert report.last_sha256 in published
