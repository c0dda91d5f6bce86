import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import prose

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the page's tests need chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser):
    """On a phone's screen. Afterwards, no script may have failed or reached another site."""
    page, faults, urls = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: urls.append(request.url))
    page.on("dialog", lambda dialog: dialog.accept())

    def go(api):
        page.goto(api.url)
        return page

    yield go
    assert faults == []
    assert all(url.startswith(urls[0]) for url in urls)
    assert page.locator("main img, main b").count() == 0
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
    page.close()


def send(page, text, mode="Chat"):
    page.get_by_label(mode, exact=True).check()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    answer = page.locator(".answer").last
    expect(answer).to_have_attribute("aria-busy", "false")
    return answer


def upload(page, section, name, text):
    page.get_by_role("link", name=section).click()
    part = page.get_by_role("region", name=section)
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    part.locator("input").set_input_files(file)
    part.locator("form button").click()
    expect(part.locator("li")).to_have_count(1)
    return part


def test_chat_shows_the_graft_and_reruns_it_by_keyboard(api, visit, says):
    says(MARKUP)
    page = visit(api)
    send(page, prose(1, 300))
    answer = send(page, "And then?")
    expect(answer.locator(".text").last).to_have_text(MARKUP)
    assert "Text 1." in answer.locator("pre mark").first.text_content()
    assert "And then?" in "".join(answer.locator("pre span").all_text_contents())
    for _ in range(2):
        page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(answer).to_contain_text("Equal logits.")
    page.get_by_role("link", name="Savings").click()
    expect(page.get_by_role("img", name="Prompt tokens").locator("g")).to_have_count(3)


def test_entries_are_learned_used_and_revoked(api, visit):
    page, problem = visit(api), f"{MARKUP} What is 6 times 7?"
    task = {"problem": problem, "answer": "42", "program": f"print(6 * 7)  # {MARKUP}"}
    library = upload(page, "Library", "tasks.jsonl", json.dumps(task))
    expect(library).to_contain_text(problem)
    page.get_by_role("link", name="Talk").click()
    expect(send(page, problem, "Solve").locator(".badge")).to_have_text(["verified", "recalled"])
    page.get_by_role("link", name="Library").click()
    library.get_by_role("button", name="Revoke").click()
    expect(library).to_contain_text("0 verified entries")


def test_documents_are_uploaded_and_cited_behind_a_key(serve, visit, says):
    says("In the barn.")
    page = visit(serve(keys=("secret",)))
    page.get_by_label("needs a key").fill("secret")
    page.keyboard.press("Enter")
    upload(page, "Documents", "<b>.txt", f"The quince press stands in the barn. {MARKUP}")
    page.get_by_role("link", name="Talk").click()
    answer = send(page, "Where is the quince press?", "Ask documents")
    expect(answer).to_contain_text("Source: upload:<b>.txt, line 1")
    expect(answer).to_contain_text(MARKUP)
