from tests.library.support import BOXES, boxes, learned
from tests.server.support import cached
from tests.support import prose


def test_savings_outlast_a_restart_and_count_answers_with_no_model(serve, budwood):
    learned(budwood.library(), BOXES)
    api = serve(keys=("one", "two"))
    one = api.with_key("one")
    one.chat(system=prose(1))
    one.chat(boxes(5, 7, 4).problem, model="budwood/library")
    assert one.turn("Why?", mode="library", guess=False)["outcome"]["route"] == "declined"
    api.stop()
    api = serve(keys=("one", "two"))
    reply = api.with_key("one").chat(system=prose(1))
    ours, theirs = (api.with_key(key).http.get("/api/stats").json() for key in ("one", "two"))
    assert (ours["answers"], ours["answers_without_model"], len(ours["recent"])) == (3, 1, 3)
    assert ours["grafted_tokens"] == cached(reply) > 1000
    assert ours["estimated_saved_s"] > 0
    assert (theirs["answers"], theirs["recent"]) == (0, [])


def test_a_model_that_has_only_grafted_is_timed(serve, start, chat_model):
    start(chat_model).run("Why?", system=prose(1), max_tokens=1)
    api = serve()
    grafted = cached(api.chat(system=prose(1)))
    assert api.http.get("/api/stats").json()["untimed_tokens"] == grafted > 1000
    timed = api.http.post("/api/stats/timing").json()
    assert (timed["untimed_tokens"], timed["answers"]) == (0, 1)
    assert timed["estimated_saved_s"] > 0


def test_no_answer_fails_for_want_of_its_count(api, home, caplog):
    (home / "savings.sqlite").mkdir(parents=True)
    assert api.chat().usage.completion_tokens == 4
    api.stop()
    assert "Savings go uncounted" in caplog.text
