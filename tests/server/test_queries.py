import json
import socket
import sqlite3

import pytest

PEARS = "SELECT name, stock FROM trees WHERE kind = 'pear'"


def query(client, sql, **more):
    return client.http.post("/api/queries", json={"sql": sql}, params=more)


def test_a_tenant_reaches_only_its_own_connection(serve, budwood, stock):
    budwood.connect(stock, collection="shop")
    api = serve(keys=("one", "two"))
    one, two = api.with_key("one"), api.with_key("two")
    assert query(one, PEARS, collection="shop").json()["rows"] == [["Bosc", 12], ["Comice", 7]]
    shown = [client.http.get("/api/connection?collection=shop").json() for client in (one, two)]
    assert (set(shown[0]), list(shown[0]["tables"]), shown[1]) == (
        {"kind", "tables"},
        ["trees"],
        None,
    )
    names = [
        [c["name"] for c in client.http.get("/api/collections").json()] for client in (one, two)
    ]
    assert names == [["shop"], []]
    task = {"problem": "Which pear trees are there?", "sql": PEARS}
    for refused in (
        query(one, PEARS),
        query(two, PEARS, collection="shop"),
        two.http.post("/api/approvals?collection=shop", json=task),
    ):
        assert (refused.status_code, "Bosc" in refused.text) == (400, False)
    assert one.http.post("/api/approvals?collection=shop", json=task).status_code == 200
    asking = {"mode": "library", "collection": "shop", "guess": False}
    routes = [c.turn(task["problem"], **asking)["outcome"]["route"] for c in (one, two)]
    assert routes == ["recalled", "declined"]


def test_no_request_connects_to_an_address_or_opens_a_file(api, budwood, stock, tmp_path):
    budwood.connect(stock)
    other = sqlite3.connect(secret := tmp_path / "secret.sqlite")
    other.executescript("CREATE TABLE pay (sum); INSERT INTO pay VALUES ('hidden');")
    other.close()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"postgresql://127.0.0.1:{listener.getsockname()[1]}/pay"
        for target in (url, str(secret)):
            offered = dict.fromkeys(("database", "connection", "url", "file", "teacher"), target)
            task = {"problem": "What is the pay?", "answer": "hidden", "sql": "SELECT sum FROM pay"}
            job = api.job("/api/entries", json.dumps(task | offered), **offered)
            assert job["result"]["verified"] == 0
            for refused in (
                query(api, task["sql"], collection=target),
                query(api, task["sql"], **offered),
                query(api, f"ATTACH '{target}' AS other"),
                query(api, f"SELECT readfile('{target}')"),
                api.http.post("/api/queries", json={"sql": task["sql"]} | offered),
            ):
                assert (refused.status_code, "hidden" in refused.text) == (400, False)
            for method in ("POST", "PUT", "PATCH", "DELETE"):
                assert api.http.request(method, "/api/connection", json=offered).status_code == 405
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert budwood.library().connection().location == str(stock)
