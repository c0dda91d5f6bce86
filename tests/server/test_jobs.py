from tests.support import until


def upload(api, text, name="a.txt", **query):
    return api.http.post("/api/documents", content=text, params={"name": name} | query)


def test_a_job_cannot_be_started_twice(api, held_uploads):
    first, again = (upload(api, b"Pears.").json()["id"] for _ in range(2))
    others = [upload(api, b"Plums."), upload(api, b"Pears.", "b.txt")]
    others.append(upload(api, b"Pears.", collection="shop"))
    assert first == again
    assert len({first, *(one.json()["id"] for one in others)}) == 4


def test_jobs_wait_in_line_up_to_a_limit(api, held_uploads, monkeypatch):
    monkeypatch.setattr("budwood.server.jobs.MAX_JOB_BYTES", 100)
    jobs = [upload(api, b"Pears.", f"{number}.txt").json() for number in range(6)]
    assert [job["waiting"] for job in jobs] == [False] * 4 + [True] * 2
    assert upload(api, b"Pears. " * 10).status_code == 429
    assert api.http.delete(f"/api/jobs/{jobs[4]['id']}").json()["status"] == "cancelled"
    assert not api.http.delete(f"/api/jobs/{jobs[0]['id']}?forget=true").json()["cancelling"]
    held_uploads.set()
    until(lambda: all(job["status"] != "running" for job in api.http.get("/api/jobs").json()))
    assert api.http.get("/api/documents").json()["total"] == 5
    api.http.delete(f"/api/jobs/{jobs[0]['id']}?forget=true")
    assert len(api.http.get("/api/jobs").json()) == 5
