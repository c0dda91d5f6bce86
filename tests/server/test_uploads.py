from budwood.documents.readers import limits
from tests.documents.files import pdf, pdf_bomb


def test_a_bomb_fails_its_job_and_the_server_goes_on(api, monkeypatch):
    monkeypatch.setattr(limits, "MOST_MEMORY_BYTES", 150_000_000)
    job = api.job("/api/documents", pdf_bomb(200), name="bomb.pdf")
    assert (job["status"], "bomb.pdf needs over 150.0 MB" in job["error"]) == ("failed", True)
    assert api.job("/api/documents", pdf(["Pears."]), name="a.pdf")["result"]["added"] == 1


def test_an_upload_of_a_known_name_is_never_silent(api):
    api.job("/api/documents", b"Pears.", name="a.txt")
    beside = api.job("/api/documents", b"Plums.", name="a.txt", replace=False)["result"]
    instead = api.job("/api/documents", b"Figs.", name="a.txt")["result"]
    assert (beside["added"], "kept as a (2).txt" in beside["warnings"][0]) == (1, True)
    assert (instead["changed"], "has replaced" in instead["warnings"][0]) == (1, True)
