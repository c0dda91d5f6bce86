import shutil

import pytest
from hypothesis import given, strategies as st

from budwood import InputError
from budwood.documents.asking import NOT_FOUND, prompt_for
from budwood.documents.pages import LARGEST_PAGE, pages_of
from budwood.documents.readers import Content
from budwood.engine.llama import LlamaEngine
from tests.support import block_files, prose, until

KEY = "The key to the cider cellar hangs behind the green door."
PUMP = "Orlaith services the irrigation pump every Thursday."
WHERE = "Where does the cellar key hang?"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "notes"
    (folder / ".git").mkdir(parents=True)
    (folder / ".git" / "config").write_text("hidden")
    (folder / "long.md").write_text(f"{prose(1, 6000)}\n\n{KEY}\n\n{prose(2, 6000)}\n")
    (folder / "pump.txt").write_text(PUMP)
    return folder


@pytest.fixture
def documents(budwood, folder):
    documents = budwood.documents()
    documents.add(folder)
    return documents


@given(st.lists(st.sampled_from(["a" * 700, "word. " * 90, "字" * 500, "\n", "\n\n", "\n\n# H\n"])))
def test_pages_hold_all_the_text_once_and_cite_their_lines(parts):
    text = "".join(parts)
    pages, lines = list(pages_of(Content(text, "line"))), text.split("\n")
    assert "".join("".join(page.text.split()) for page in pages) == "".join(text.split())
    for page in pages:
        first, *last = map(int, page.location.split()[1].split("-"))
        assert page.text.strip() in "\n".join(lines[first - 1 : max([first, *last])])
        assert page.text.strip().count("\n") == max([first, *last]) - first
        assert len(page.text) <= LARGEST_PAGE


def test_a_pdf_is_never_cut_across_its_pages():
    pages = pages_of(Content("one\n\ntwo\nmore\n", "page", [1, 1, 3, 3]))
    assert [(page.text, page.location) for page in pages] == [
        ("one", "page 1"),
        ("two\nmore", "page 3"),
    ]


def test_search_needs_no_model_and_cites_file_and_lines(start, documents, folder):
    best = start("no-such-model").documents().search(WHERE)[0]
    first, last = map(int, best.location.removeprefix("lines ").split("-"))
    assert best.path == str(folder / "long.md")
    assert KEY in (folder / "long.md").read_text().split("\n")[first - 1 : last]
    assert [document.path for document in documents.list()] == [best.path, str(folder / "pump.txt")]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Die Veredelungen stehen im Kühlhaus.", "Wo steht die Veredelung?"),
        ("苗圃的钥匙挂在绿色的门后面。", "钥匙在哪里？"),
        ("def parseInvoiceTotal(row): ...", "invoice total"),
        ("我的猫很可爱", "猫"),
        ("We take PayPal.", "paypal"),
        ("Found by its name.", "one.txt"),
        ("Le café ouvre à midi.", "CAFE"),
        ("Use NEAR with care.", '"NEAR" AND * (care OR NOT) ^stems: -'),
    ],
)
def test_search_in_other_languages_and_with_syntax_as_text(documents, tmp_path, text, query):
    (tmp_path / "one.txt").write_text(text)
    documents.add(tmp_path / "one.txt")
    assert documents.search(query)[0].text == text
    assert documents.search('"*') == []


def test_ask_grafts_its_page_and_equals_fresh(documents, start):
    documents.warm()
    answer = start().documents().ask(WHERE, max_tokens=4)
    fresh = documents.ask(WHERE, max_tokens=4, fresh=True)
    assert answer.logits_sha256 == fresh.logits_sha256
    assert answer.usage.prompt_tokens - answer.usage.grafted_tokens < 50
    assert (fresh.usage.grafted_tokens, [KEY in s.text for s in answer.sources]) == (0, [True])


def test_where_nothing_fits_it_says_so_and_loads_no_model(start, documents):
    answer = start("no-such-model").documents().ask("Who painted the Zanzibar lighthouse green?")
    assert (answer.text, answer.declined, answer.sources, answer.fingerprint) == (
        NOT_FOUND,
        True,
        [],
        None,
    )


@pytest.mark.parametrize(
    ("question", "absent"),
    [
        ("When does Orlando service the irrigation pump?", "Orlando"),
        ("Do Bram and Ottilie service the irrigation pump every Thursday?", "Bram or Ottilie"),
        ("When does Orlaith service the irrigation pump?", None),
        ("When does Orlaithe's irrigation pump get its service?", None),
        ("When does Orlath service the irrigation pump?", None),
        ("I forgot. Remind me who services the irrigation pump on Thursdays.", None),
        ("Who Usually Services The Irrigation Pump?", None),
        ("Wer macht den Dienst: Orlaith services irrigation pump?", None),
    ],
)
def test_the_model_is_told_of_a_name_that_no_page_has(budwood, documents, question, absent):
    documents.warm()
    answer = documents.ask(question, max_tokens=2, pages=1)
    asked = f"{question}\n(The file has nothing on {absent}.)" if absent else question
    pasted = budwood.run(prompt_for([PUMP], asked).messages, max_tokens=2, fresh=True)
    assert answer.logits_sha256 == pasted.logits_sha256
    assert answer.usage.grafted_tokens > len(PUMP) / 2


def test_an_edit_keeps_the_other_pages_blocks(documents, folder, home):
    plans = []
    assert documents.warm(plans.append).cold_pages == 0
    stored = sum(path.stat().st_size for path in block_files(home))
    assert plans[0].bytes_needed == pytest.approx(stored, rel=0.05)
    before = documents.search(WHERE)[0]
    assert documents.add(folder).unchanged == 2

    (folder / "long.md").write_text("A new first line.\n" + (folder / "long.md").read_text())
    added = documents.add(folder)
    assert (added.changed, added.unchanged, added.new_pages, added.removed_pages) == (1, 1, 1, 1)
    documents.warm(plans.append)
    assert (plans[1].cold_pages, plans[1].pages > 6) == (1, True)
    after = documents.search(WHERE)[0]
    assert (after.text == before.text, after.location == before.location) == (True, False)


def test_warming_stops_at_the_limit_and_resumes(budwood, documents):
    budwood.store.set_limit("3MB")
    left = documents.warm()
    assert 0 < left.cold_pages < left.pages
    assert documents.warm().cold_tokens == left.cold_tokens
    budwood.store.set_limit("1GB")
    plans = []
    assert (documents.warm(plans.append).cold_pages, plans) == (0, [left])


def test_removing_takes_text_index_and_blocks_but_not_what_another_needs(
    budwood, documents, folder, home
):
    other = budwood.documents("other")
    other.add(shutil.copy(folder / "pump.txt", folder.parent / "copy.txt"))
    documents.warm()
    assert other.search(WHERE) == []
    assert len(documents.remove(folder)) == 2
    assert (documents.list(), documents.search(WHERE), len(block_files(home))) == ([], [], 2)
    assert other.ask("Who services the pump?", max_tokens=1).usage.grafted_tokens > len(PUMP)
    with pytest.raises(InputError, match="nothing from"):
        documents.remove(folder)
    budwood.close()
    assert b"cellar" not in (home / "documents.sqlite").read_bytes()


def test_removing_takes_blocks_that_warming_found_already_made(budwood, folder, home):
    budwood.run(prompt_for([PUMP], "Who?").messages, max_tokens=1)
    documents, plans = budwood.documents(), []
    documents.add(folder / "pump.txt")
    documents.warm(plans.append)
    assert plans[0].cold_pages == 0
    documents.remove(folder / "pump.txt")
    assert len(block_files(home)) == 1  # the instruction's


def test_an_unreadable_file_is_named_and_skipped_and_a_deleted_one_is_dropped(documents, folder):
    (folder / "photo.png").write_bytes(b"\x89PNG" + bytes(99))
    (folder / "link.txt").symlink_to(folder / "long.md")
    (folder / "new.txt").write_text("Quinces ripen late.")
    (folder / "pump.txt").unlink()
    added = documents.add(folder)
    assert (added.added, added.unchanged, added.removed) == (1, 1, 1)
    assert [
        name in line for name, line in zip(("link.txt", "photo.png"), added.skipped, strict=True)
    ] == [True, True]
    assert documents.search("irrigation pump") == []
    with pytest.raises(InputError, match="does not exist"):
        documents.add(folder / "missing")


def test_a_moved_folder_is_warned_of_and_can_be_dropped(documents, folder, caplog):
    documents.add(folder.rename(folder.with_name("moved")))
    assert "files that are gone (2)" in caplog.text
    documents.ask("Who services the pump?", max_tokens=1)
    assert "pump.txt is gone" in caplog.text
    assert documents.add(folder).removed == 2
    (folder.with_name("moved") / "pump.txt").write_text("")
    assert documents.add(folder.with_name("moved")).removed == 1


def test_removing_spares_a_page_that_begins_alike(budwood, tmp_path):
    documents, names = budwood.documents(), ("年度\u3000報告.txt", "other.txt")
    for name in names:
        (tmp_path / name).write_text(prose(1) + name)
        documents.add(tmp_path / name)
    documents.warm()
    with pytest.raises(InputError):
        documents.remove(tmp_path / names[0], tmp_path / "unknown")
    documents.remove(tmp_path / names[0])
    plans = []
    documents.warm(plans.append)
    assert (plans[0].pages, plans[0].cold_pages) == (1, 0)


def test_a_log_that_grows_keeps_its_pages():
    def pages(count):
        lines = (f"2030-01-02 12:00:00 INFO request number {n} served\n" for n in range(count))
        return {page.text for page in pages_of(Content("".join(lines), "line"))}

    assert len(pages(2003) - pages(2000)) <= 3 < 40 < len(pages(2000))


def test_a_file_that_is_only_out_of_reach_keeps_its_text(budwood, tmp_path):
    (inner := tmp_path / "notes" / "inner").mkdir(parents=True)
    (inner / "pump.txt").write_text(PUMP)
    budwood.documents().add(inner.parent)
    # A loop of links stops root too, which a mode would not.
    inner.rename(tmp_path / "away")
    inner.symlink_to(inner)
    assert budwood.documents().add(inner.parent).removed == 0
    assert budwood.documents().search("pump")[0].text == PUMP


@pytest.mark.parametrize("when", ["before its first batch", "during the reply"])
def test_a_page_that_is_removed_while_it_is_asked_leaves_no_token(start, home, monkeypatch, when):
    budwood, decode, removed = start(), LlamaEngine._decode, []
    budwood.documents().upload("farm.txt", b"The quince grows by the zzqqzz barn.")
    budwood.load()

    def removing(engine, feeds, cancel):
        is_time = when != "during the reply" or len(feeds[0].tokens) < 20
        if is_time and not removed:
            until(lambda: when != "during the reply" or len(block_files(home)) == 3)
            removed.append(start().documents().remove("upload:farm.txt"))
        return decode(engine, feeds, cancel)

    monkeypatch.setattr(LlamaEngine, "_decode", removing)
    budwood.documents().ask("Where does the quince grow?", max_tokens=20)
    assert removed
    assert len(block_files(home)) == 1, "the instruction"
    tokens = b"".join((5 + byte).to_bytes(4, "little") for byte in b"zzqqzz")
    assert not [file for file in home.rglob("*.*") if tokens in file.read_bytes()]
