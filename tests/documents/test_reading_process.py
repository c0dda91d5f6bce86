import os
import signal
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from budwood import InputError
from budwood.documents.readers import limits, process
from budwood.engine import CancelledError
from tests.documents.files import docx, p, pdf, pdf_bomb, zipped
from tests.support import until

SLOW = "<p>word" * 1_000_000


@pytest.fixture
def started(monkeypatch):
    """The reading processes that the test starts."""
    children, popen = [], subprocess.Popen

    def start(*arguments, **options):
        child = popen(*arguments, **options)
        children.extend([child] * ("readers.worker" in str(arguments)))
        return child

    process.end_idle()
    monkeypatch.setattr(subprocess, "Popen", start)
    yield children
    process.end_idle()
    assert all(child.returncode is not None for child in children)


@pytest.fixture
def bomb(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_MEMORY_BYTES", 150_000_000)
    (tmp_path / "files").mkdir()
    (tmp_path / "files" / "bomb.pdf").write_bytes(pdf_bomb(200))
    return tmp_path / "files" / "bomb.pdf"


def test_many_files_cost_one_process_and_text_none(budwood, tmp_path, started):
    (folder := tmp_path / "files").mkdir()
    (folder / "a.txt").write_text("Plain.")
    assert (budwood.documents().add(folder).added, started) == (1, [])
    for number in range(30):
        (folder / f"{number}.html").write_text(f"<p>Page {number}")
    assert budwood.documents().add(folder).added == 30
    budwood.documents().upload("a.pdf", pdf(["Up"]))
    assert len(started) == 1


def test_a_bomb_fails_alone_on_every_way_in(budwood, bomb, started):
    cause = r"bomb\.pdf needs over 150\.0 MB of memory"
    (bomb.parent / "later.pdf").write_bytes(pdf(["Fine."]))
    added = budwood.documents().add(bomb.parent)
    assert (added.added, len(added.skipped)) == (1, 1)
    assert "bomb.pdf needs over 150.0 MB of memory" in added.skipped[0]
    with pytest.raises(InputError, match=cause):
        budwood.documents().upload("bomb.pdf", bomb.read_bytes())
    with pytest.raises(InputError, match=cause):
        budwood.run("Why?", files=[bomb], max_tokens=1)


def test_a_prompt_gets_a_documents_text_and_a_text_files_source(budwood, tmp_path):
    (tmp_path / "a.docx").write_bytes(docx(p("Cut low.")))
    (tmp_path / "a.html").write_text("<p>Bind.")
    read = budwood.run("Why?", files=[tmp_path / "a.docx", tmp_path / "a.html"], max_tokens=1)
    given = budwood.run("Why?", texts=["Cut low.", "<p>Bind."], max_tokens=1, fresh=True)
    assert read.logits_sha256 == given.logits_sha256


def test_a_zip_bomb_is_refused_before_it_is_unpacked(refused):
    members = {"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": "x"}
    data = bytearray(zipped(members, zipfile.ZIP_STORED))
    at = data.rindex(b"PK\x01\x02") + 24
    data[at : at + 4] = (2_000_000_000).to_bytes(4, "little")
    refused("a.odt", bytes(data), "unpacks to over 128")
    refused("a.docx", docx("<w:p/>" * 6_000_000), "over 250 times its size")


def test_a_file_that_takes_too_long(read, refused, monkeypatch, started):
    monkeypatch.setattr(limits, "MOST_SECONDS", 0.5)
    refused("a.html", SLOW, "takes over")
    monkeypatch.setattr(limits, "MOST_SECONDS", 60)
    assert read("a.html", "<p>Next").text == "Next"


@pytest.mark.parametrize(
    ("sent", "cause"), [(signal.SIGSEGV, r"crash \(Segmentation"), (signal.SIGSTOP, "hang")]
)
def test_a_reader_that_crashes_or_hangs(read, refused, monkeypatch, started, sent, cause):
    read("a.html", "<p>First")
    monkeypatch.setattr(limits, "STALLED_SECONDS", 0.5 if sent == signal.SIGSTOP else 60)
    child = psutil.Process(started[0].pid)
    idle = child.cpu_times().user

    def strike():
        until(lambda: child.cpu_times().user > idle + 0.1)
        os.kill(child.pid, sent)

    threading.Thread(target=strike).start()
    refused("a.html", SLOW, cause)
    monkeypatch.undo()
    assert read("a.html", "<p>Next").text == "Next"


def test_a_cancelled_upload_ends_its_reader(budwood, started):
    documents = budwood.documents()
    documents._session.cancel.set()
    with pytest.raises(CancelledError):
        documents.upload("a.html", SLOW.encode())
    assert (started[0].returncode, documents.list()) == (-signal.SIGKILL, [])


def test_files_read_at_once_get_their_own_text(read, started):
    with ThreadPoolExecutor(3) as pool:
        texts = list(pool.map(lambda n: read(f"{n}.html", f"<p>{n}").text, range(20)))
    assert texts == list(map(str, range(20)))


def test_an_idle_reader_is_ended(read, monkeypatch, started):
    monkeypatch.setattr(process, "_IDLE_SECONDS", 0.01)
    read("a.html", "<p>One")
    until(lambda: started[0].returncode is not None)


def test_a_reader_does_not_outlive_a_killed_parent(tmp_path):
    (tmp_path / "a.html").write_text(SLOW * 8)
    code = "import sys, pathlib, budwood.documents.readers as r\n"
    code += "r.read_document(pathlib.Path(sys.argv[1]))"
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a.html"]) as parent:
        children = psutil.Process(parent.pid).children
        until(lambda: any(one.memory_info().rss > 100_000_000 for one in children()))
        (child,) = children()
        parent.kill()
    most = child.cpu_times().user + 5
    while child.is_running():
        try:
            if child.status() == psutil.STATUS_ZOMBIE:
                break
            assert child.cpu_times().user < most
            child.wait(0.05)
        except (psutil.TimeoutExpired, psutil.NoSuchProcess):
            continue
