import pytest

from tests.documents.scripted import script

SHORT = ("--threads=1", "--max-tokens=2")


def test_add_search_ask_and_remove(cli, tmp_path):
    notes, questions = tmp_path / "notes.txt", tmp_path / "questions.txt"
    notes.write_text("Notes\n\nOrders leave on Tuesdays.\n")
    questions.write_text("When do orders leave?\r\n\r\nWho won the cup?\r\n", encoding="utf-16")
    added = cli("add", notes, "--warm", "--threads=1", "--json")
    assert (added.json["added"], "1 of 1 pages are not stored" in added.err) == (1, True)
    source = {
        "path": str(notes),
        "location": "lines 1-3",
        "text": "Notes\n\nOrders leave on Tuesdays.",
    }
    assert cli("search", "orders", "--json").json["sources"] == [source]
    for verb in (("search",), ("ask", *SHORT)):
        lines = cli(*verb, "--questions", questions, "--json").lines
        assert [line["sources"] for line in lines] == [[source], []]
    assert lines[0]["usage"]["grafted_tokens"] > 100
    assert cli("ask", "When do orders leave?", *SHORT).out == (
        f"The documents do not say.\nLooked in: {notes}, lines 1-3\n"
    )
    assert cli("docs", "rm", notes).status == 0
    assert cli("docs", "list", "--json").json == []
    assert "is empty" in cli("ask", "When do orders leave?").err


def test_a_conversation_shows_its_quotes_and_how_it_read_a_follow_up(cli, tmp_path, monkeypatch):
    (notes := tmp_path / "notes.txt").write_text("Orders leave\non Tuesdays. Ines packs orders.")
    script(monkeypatch, {"Who packs them": "Ines does.", "When do": "On Tuesdays."})
    cli("add", notes)
    result = cli(
        "ask", "--chat", "--threads=1", piped=b"When do orders leave?\n\nWho packs them?\n"
    )
    assert result.out.splitlines() == [
        *("? When do orders leave?", "On Tuesdays.", f"Source: {notes}, lines 1-2"),
        *("> Orders leave on Tuesdays.", "? Who packs them?", "Ines does."),
        *(f"Source: {notes}, lines 1-2", "> Ines packs orders."),
    ]
    assert "Read as: Who packs them (When do orders leave)?" in result.err


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig"])
def test_piped_questions_are_read_as_they_were_saved(cli, encoding):
    piped = "When does the café open?\r\nWho runs the brasserie on Sundays?\r\n".encode(encoding)
    result = cli("ask", "--chat", "--json", *SHORT, piped=piped)
    assert [line["question"] for line in result.lines] == piped.decode(encoding).splitlines()


def test_embedding_later(cli, tmp_path, tiny_embedder):
    (tmp_path / "notes.txt").write_text("Orders leave on Tuesdays.")
    cli("add", tmp_path / "notes.txt")
    flags = ("--embedder", tiny_embedder, "--json")
    assert [cli("docs", "embed", *flags).json["embedded"] for _ in range(2)] == [1, 0]
    assert cli("search", "orders", *flags).json["sources"]


def test_skills(cli, tmp_path):
    (tmp_path / "pruning.txt").write_text("Pruning trees")
    assert cli("skills", "add", tmp_path / "pruning.txt", "--json").json["name"] == "pruning"
    assert cli("warm", "--skill=pruning", "--threads=1").status == 0
    answer = cli("run", "Prune my tree.", "--skill=auto", *SHORT, "--json").json
    assert (answer["skill"], answer["usage"]["grafted_tokens"] > 0) == ("pruning", True)
    assert cli("skills", "rm", "pruning").status == 0
    assert cli("skills", "list", "--json").json == []


@pytest.mark.parametrize(
    "arguments",
    [
        ["add", "missing"],
        ["add", ""],
        ["ask"],
        ["ask", " "],
        ["ask", "x", "--pages=0"],
        ["search", "x", "--questions", "also"],
        ["docs", "rm", "nothing"],
        ["docs", "embed"],
        ["docs", "embed", "--embedder", "./gone.gguf"],
        ["skills", "add", "."],
        ["run", "x", "--skill", "unknown"],
    ],
)
def test_bad_input_gets_one_line(cli, arguments):
    result = cli(*arguments)
    assert (result.status, result.out, len(result.err.splitlines())) == (2, "", 1)
