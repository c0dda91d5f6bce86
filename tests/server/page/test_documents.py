from playwright.sync_api import expect

from budwood.documents.pages import Page
from tests.server.page.support import MARKUP, button, file, fill_in, go, send, upload
from tests.support import prose

PRESS = "The quince press stands in the barn."


def texts(budwood, collection="default"):
    documents = budwood.documents(collection)
    return {one.path: documents.pages(one.path)[0].text.strip() for one in documents.list()}


def put(budwood, collection, *names):
    for name in names:
        budwood.documents(collection)._archive.put(
            f"upload:{name}", "", [Page("Old.", "line 1", "")]
        )


def test_a_citation_opens_its_page_with_the_sentence_marked(api, visit, says):
    says("In the barn.")
    page = visit(api, "#documents", width=360)
    upload(page, file("<b>.txt", f"{prose(1, 3000)}\n\n{MARKUP}. {PRESS} It is old."))
    expect(page.locator("#jobs")).to_contain_text("Added")
    go(page, "Talk")
    answer = send(page, "Where is the quince press?", "Ask documents")
    answer.get_by_role("button", name="<b>.txt").click()
    expect(page.locator("dialog mark")).to_have_text(PRESS)
    expect(page.locator("dialog mark")).to_be_in_viewport()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    expect(fill_in(page, "Next")).to_contain_text("Text 1.")
    expect(page.locator("dialog mark")).to_have_count(0)


def test_a_list_acts_on_the_collection_that_it_shows(api, visit, budwood):
    put(budwood, "default", "a.txt")
    put(budwood, "shop", "a.txt", "b.txt")
    page, held = visit(api, "#documents"), []
    heading, choice = page.locator("#documents h2"), page.get_by_role("combobox", name="Collection")
    expect(choice.get_by_role("option")).to_have_text(["default", "shop"])
    expect(heading).to_have_text("1 document in “default”")
    # The other collection's list comes late, when the user has gone back.
    page.route("**/api/documents?collection=shop*", lambda route: held.append(route))
    with page.expect_request("**/api/documents?collection=shop*"):
        choice.select_option("shop")
    expect(button(page, "Remove a.txt")).to_have_count(0)
    choice.select_option("default")
    expect(heading).to_have_text("1 document in “default”")
    with page.expect_event("requestfinished", lambda one: "collection=shop" in one.url):
        held[0].continue_()
    button(page, "Remove a.txt").click()
    fill_in(page, "Remove")
    upload(page, file("c.txt", "New."))
    expect(button(page, "Remove c.txt")).to_be_visible()
    assert list(texts(budwood)) == ["upload:c.txt"]
    assert list(texts(budwood, "shop")) == ["upload:a.txt", "upload:b.txt"]


def test_a_name_that_is_taken_gets_a_choice(api, visit, budwood):
    put(budwood, "default", "a.txt", "b.txt", "c.txt")
    page = visit(api, "#documents")
    upload(page, *(file(f"{name}.txt", "New.") for name in "abc"))
    for name, choice in [("a", "Skip this file"), ("b", "Replace it"), ("c", "Keep both")]:
        button(page.get_by_role("dialog").filter(has_text=f"{name}.txt"), choice).click()
    expect(page.locator("#jobs").get_by_text("Added")).to_have_count(2)
    assert texts(budwood) == {
        "upload:a.txt": "Old.",
        "upload:b.txt": "New.",
        "upload:c.txt": "Old.",
        "upload:c (2).txt": "New.",
    }


def test_a_job_shows_its_progress_after_a_reload_and_is_cancelled(api, visit, held_uploads):
    page = visit(api, "#documents")
    jobs = page.get_by_role("region", name="Jobs")
    upload(page, file("a.txt", PRESS))
    expect(jobs).to_contain_text("Reading: 3 of 12")
    upload(page, file("a.txt", PRESS))
    fill_in(page, "Keep both")
    expect(page.get_by_text("running already")).to_be_visible()
    go(page, "Talk")
    page.reload()
    expect(jobs.get_by_role("progressbar")).to_have_attribute("value", "3")
    button(jobs, "Cancel").dblclick()
    expect(jobs).to_contain_text("Cancelled.")
    button(jobs, "Dismiss").click()
    expect(jobs).to_be_hidden()
    assert (api.http.get("/api/jobs").json(), api.http.get("/api/documents").json()["total"]) == (
        [],
        0,
    )


def test_an_error_appears_where_the_user_is(api, visit, budwood):
    put(budwood, "default", *(f"{number:02}.txt" for number in range(60)))
    page = visit(api, "#documents", width=360)
    button(page, "Show more").click()
    expect(button(page, "Open 59.txt")).to_be_visible()
    budwood.documents().remove("upload:59.txt")
    button(page, "Open 59.txt").click()
    expect(page.get_by_role("alert")).to_contain_text("not here any more")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("heading", name="Documents", exact=True)).not_to_be_in_viewport()
    button(page, "Remove 59.txt").click()
    expect(fill_in(page, "Remove").get_by_role("alert")).to_be_in_viewport(ratio=1)
