import pytest

from budwood import InputError, Message, Support
from budwood.documents.asking import NOT_FOUND, prompt_for
from budwood.documents.choosing import plan_for
from budwood.engine.llama import LlamaEngine
from budwood.prompt.parts import Text
from tests.documents.scripted import script
from tests.support import block_files, chunked, loaded, on_a_cpu

PAGES = {
    "press": "The cider press weighs 300 kilos. Ines oils the press.",
    "mower": "The orchard mower weighs 90 kilos. Tom sharpens the mower.",
    "north": "Apple varieties in the north field: Cox and Gala.",
    "south": "Apple varieties in the south field: Bramley.",
}
WEIGHT = "What does the cider press weigh?"
COMPARE = "Which is heavier, the cider press or the orchard mower?"
NOTES = {"Ines": "The press weighs 300 kilos.", "Tom": "The mower weighs 90 kilos."}


@pytest.fixture
def documents(budwood):
    documents = budwood.documents()
    for name, text in PAGES.items():
        documents.upload(f"{name}.txt", text.encode())
    return documents


def names(sources):
    return [source.path.removeprefix("upload:").partition(".")[0] for source in sources]


def test_an_answer_carries_its_support_streams_by_sentences_and_shows_no_thinking(
    documents, monkeypatch
):
    script(
        monkeypatch, {WEIGHT: "<think>Hm.</think>\nIt is blue. It weighs 300 kilos. Ines oils it."}
    )
    pieces, events = [], []
    answer = documents.ask(WEIGHT, think=True, on_text=pieces.append, on_event=events.append)
    assert pieces == ["It is blue. [not in the documents] It weighs 300 kilos.", " Ines oils it."]
    assert [event.text for event in events if isinstance(event, Text)] == pieces
    assert (answer.text, answer.content, answer.thinking) == (*["".join(pieces)] * 2, "Hm.")
    quote = "The cider press weighs 300 kilos."
    assert answer.support[0] == Support("It weighs 300 kilos.", quote, "upload:press.txt", "line 1")
    assert (answer.declined, answer.unsupported) == (False, ["It is blue."])


def test_an_invented_answer_is_withheld(documents, monkeypatch):
    script(monkeypatch, {WEIGHT: "It weighs 450 kilos. That is heavy."})
    pieces = []
    answer = documents.ask(WEIGHT, on_text=pieces.append)
    assert (pieces, answer.text, answer.declined, answer.support) == (
        [NOT_FOUND],
        NOT_FOUND,
        True,
        [],
    )
    assert answer.unsupported == ["It weighs 450 kilos.", "That is heavy."]


def test_the_next_page_is_asked_only_if_the_best_has_no_answer(documents, monkeypatch):
    asked = script(monkeypatch, {"Cox": "Cox grows there."})
    question = "Do apple varieties grow in a field?"
    assert names(documents.search(question))[:2] == ["south", "north"]
    assert (names(documents.ask(question).sources), len(asked)) == (["north"], 2)
    assert documents.ask(question, pages=1).declined
    del asked[:]
    assert not documents.ask("Which apple grows in the north field?").declined
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("question", "pages", "combines"),
    [
        (WEIGHT, ["press"], False),
        ("What does the cider press weigh, and who oils the press?", ["press"], False),
        (COMPARE, ["mower", "press"], True),
        ("Compare the cider press with the mower.", ["mower", "press"], True),
        ("What is the difference between the north field and the south?", ["north", "south"], True),
        ("Who oils the press, and who sharpens the mower?", ["mower", "press"], True),
        ("List the apple varieties.", ["north", "south"], True),
        ("Which apple varieties are there?", ["north", "south"], True),
        ("Summarise mower.txt", ["mower"], False),
        ("Give me a short summary of the documents.", sorted(PAGES), True),
        ("请总结一下这份文档。", sorted(PAGES), True),
        ("Summarise the kilos.", ["mower", "press"], True),
        ("Summarise the Zanzibar treaty.", [], False),
        ("Give me the gist.", sorted(PAGES), True),
        ("Write a summary, please.", sorted(PAGES), True),
        ("What is a gist?", [], False),
    ],
)
def test_the_pages_that_a_question_needs(documents, question, pages, combines):
    plan = plan_for(question, documents._finder, None)
    assert (sorted(names(one.source for one in plan.readings)), plan.combines) == (pages, combines)


@pytest.mark.parametrize(
    "term", ["a gist", "a summary dismissal", "an overview page", "resume later"]
)
def test_a_term_that_resembles_a_request_for_a_summary_is_searched_for(documents, term):
    documents.upload("term.txt", f"Ask Ines about {term}.".encode())
    documents.upload("other.txt", f"Ask Tom about {term}.".encode())
    plan = plan_for(f"Whom do I ask about {term}?", documents._finder, None)
    assert (len(plan.readings), plan.combines) == (2, False)


def test_a_long_document_is_summarised_from_pages_all_over_it(documents, caplog):
    chapters = (f"# Part {number}\n\n" + "Words. " * 300 for number in range(9))
    documents.upload("Annual report.md", "\n\n".join(chapters).encode())
    readings = plan_for("What is the annual report about?", documents._finder, 3).readings
    assert [one.source.text.split()[2] for one in readings] == ["0", "3", "6"]
    assert "3 of 9 pages" in caplog.text


@on_a_cpu
def test_several_pages_are_grafted_in_one_batch_and_combined_with_citations(
    budwood, documents, monkeypatch, home
):
    both = "The press weighs 300 kilos. The mower weighs 90 kilos. Both rust."
    asked = script(monkeypatch, NOTES | {"300": both})
    documents.warm()
    loaded(budwood).scheduler.forget()
    decode, batches = LlamaEngine._decode, []

    def counting(engine, feeds, cancel):
        batches.append(len(feeds))
        return decode(engine, feeds, cancel)

    monkeypatch.setattr(LlamaEngine, "_decode", counting)
    answer = documents.ask(COMPARE)
    assert answer.text == (
        "The press weighs 300 kilos. [1] The mower weighs 90 kilos. [2] "
        "Both rust. [not in the documents]"
    )
    assert (names(answer.sources), max(batches)) == (["press", "mower"], 2)
    assert asked[-1] == "\n\n".join(NOTES.values()) + f"\n{COMPARE}"
    assert [one.quote in PAGES[names([one])[0]] for one in answer.support] == [True, True]
    warmed = (prompt_for([PAGES[name]]) for name in ("press", "mower"))
    tokens = sum(len(link.tokens) for prompt in warmed for link in chunked(budwood, prompt).prefix)
    assert answer.usage.grafted_tokens >= tokens > 200
    fresh = documents.ask(COMPARE, fresh=True)
    assert (fresh.logits_sha256, fresh.usage.grafted_tokens) == (answer.logits_sha256, 0)
    documents.remove(*(document.path for document in documents.list()))
    assert len(block_files(home)) == 1, "the instruction"


def test_where_combining_fails_the_pages_own_answers_stand(documents, monkeypatch):
    script(monkeypatch, NOTES)
    assert documents.ask(COMPARE).text == (
        "The press weighs 300 kilos. [1]\nThe mower weighs 90 kilos. [2]"
    )


def test_a_list_that_one_page_holds_is_not_cut_to_a_note(documents, monkeypatch, caplog):
    monkeypatch.setattr("budwood.documents.answering._NOTE_TOKENS", 30)
    whole = "Cox is in the north field. " * 6 + "Gala is in the north field."
    script(monkeypatch, {"Cox": whole})
    answer = documents.ask("List the apple varieties.")
    assert (answer.text, answer.finish_reason, caplog.text) == (whole, "stop", "")


def test_a_note_that_is_cut_short_is_told_of(documents, monkeypatch, caplog):
    monkeypatch.setattr("budwood.documents.answering._NOTE_TOKENS", 30)
    script(monkeypatch, {"Cox and": "Cox is in the north field. " * 6, ": Bramley": "Bramley."})
    answer = documents.ask("List the apple varieties.")
    assert (len(answer.sources), answer.finish_reason) == (2, "length")
    assert "upload:north.txt, line 1, was cut short" in caplog.text


def test_the_seed_that_is_shown_repeats_all_requests(documents):
    first = documents.ask(COMPARE, temp=1.0, max_tokens=4)
    again = documents.ask(COMPARE, temp=1.0, max_tokens=4, seed=first.seed)
    assert first.logits_sha256 == again.logits_sha256


@pytest.mark.parametrize(
    ("question", "rewritten", "read_as"),
    [
        ("Who oils it?", "Who oils the cider press?", "Who oils the cider press?"),
        ("And the mower?", "Q: What does the mower weigh?\nA: 7", "What does the mower weigh?"),
        ("Who oils it?", WEIGHT, f"Who oils it ({WEIGHT[:-1]})?"),
        ("Who oils it?", "Who oils the big red tractor press?", f"Who oils it ({WEIGHT[:-1]})?"),
        (
            "Is it a mower for the orchard?",
            "Is it a mower for the orchard?",
            "Is it a mower for the orchard?",
        ),
        ("Who sharpens the mower?", "Tom does.", "Who sharpens the mower?"),
    ],
)
def test_a_follow_up_is_made_to_stand_alone(documents, monkeypatch, question, rewritten, read_as):
    asked = script(monkeypatch, {"Q: ": rewritten})
    history = [
        Message("system", "Be."),
        Message("user", WEIGHT),
        Message("assistant", "300 kilos."),
    ]
    assert documents.ask(question, history=history, pages=1).read_as == read_as
    assert asked[0] == f"Q: {WEIGHT}\nA: 300 kilos.\nQ: {question}"
    assert read_as in asked[1]


def test_a_question_that_stands_alone_is_not_rewritten(documents, monkeypatch):
    asked, question = script(monkeypatch, {}), "Which apple varieties grow in the north field?"
    documents.ask(question, history=[Message("user", WEIGHT)], pages=1)
    assert asked == [f"{PAGES['north']}\n{question}"]
    with pytest.raises(InputError, match="Message"):
        documents.ask(question, history=[("user", WEIGHT)])


@pytest.mark.parametrize(
    "before",
    ["Compare the cider press with a saw.", "Summarise press.txt", "List the press's weights."],
)
def test_a_follow_up_does_not_take_on_the_kind_of_the_question_before(
    documents, monkeypatch, before
):
    script(monkeypatch, {"Q: ": "Hm."})
    read_as = documents.ask("Who oils it?", history=[Message("user", before)]).read_as
    plan = plan_for(read_as, documents._finder, None)
    assert (plan.combines, plan.readings[0].source.text) == (False, PAGES["press"])
    assert plan.readings[0].question.startswith("Who oils it (")


def test_only_the_pages_that_are_cited_are_sources(documents, monkeypatch):
    script(monkeypatch, NOTES | {"300": "The mower weighs 90 kilos."})
    answer = documents.ask(COMPARE)
    assert (answer.text, names(answer.sources)) == ("The mower weighs 90 kilos. [1]", ["mower"])
