import json

from playwright.sync_api import expect

from tests.server.page.support import MARKUP, button, file, fill_in, go, send

RENT = "What does it cost to rent {} bikes for {} days?"


def test_the_whole_loop_of_a_rule(api, visit):
    page = visit(api, "#library", width=360)
    button(page, "Teach a rule").click()
    rule = {"Question": RENT.format(3, 4), "Name_of_the_rule": "rent", "Its_right_answer": "151"}
    rule |= {"Formula": "bikes * days * 12.5", "Value_of_bikes": "3", "Value_of_days": "4"}
    expect(fill_in(page, "Teach", **rule).get_by_role("alert")).to_contain_text("150")
    expect(fill_in(page, "Teach", Its_right_answer="150")).to_be_hidden()
    expect(page.get_by_role("heading", name="rent")).to_be_visible()
    button(page, "Try").click()
    expect(fill_in(page, "Run", bikes="2", days="2").locator(".result")).to_have_text("50")
    page.keyboard.press("Escape")

    go(page, "Talk")
    answer = send(page, "For 8 days we rent 5 bikes. What is the cost?", "Solve")
    expect(answer.locator(".to-check .result")).to_have_text("500")
    expect(answer.get_by_role("row", name="days")).to_contain_text("8")
    button(answer, "Approve").click()
    expect(answer).to_contain_text("You approved this")
    answer = send(page, "For 6 days we rent 4 bikes. What is the cost?", "Solve")
    expect(answer.locator(".trusted .result")).to_have_text("300")
    button(answer, "Correct").click()
    expect(fill_in(page, "Keep it", The_right_answer="299")).to_be_hidden()
    page.reload()
    expect(page.locator(".solution strong")).to_have_text(
        ["You approved this", "You corrected this"]
    )

    go(page, "Library")
    expect(page.locator("#library h2")).to_contain_text("0 methods")
    page.get_by_role("link", name="Entries").click()
    button(page.get_by_role("listitem").filter(has_text="correction"), "Remove").click()
    fill_in(page, "Remove")
    page.get_by_role("link", name="Methods").click()
    button(page, "Replace").click()
    expect(page.get_by_label("Value of days")).to_have_value("4")
    expect(fill_in(page, "Teach", Formula="=bikes*days*20", Its_right_answer="240")).to_be_hidden()
    go(page, "Talk")
    expect(send(page, RENT.format(2, 5), "Solve").locator(".result")).to_have_text("200")
    go(page, "Library")
    button(page, "Remove").click()
    fill_in(page, "Remove")
    expect(page.locator("#library h2")).to_contain_text("0 methods")
    assert api.http.get("/api/entries").json()["total"] == 0


def test_a_guess_looks_different_from_what_a_file_taught(api, visit, says):
    page, problem = visit(api, "#library"), f"{MARKUP} What is 6 times 7?"
    task = {"problem": problem, "answer": "42", "program": f"print(6 * 7)  # {MARKUP}"}
    rows = [task, {"problem": "What is 2 plus 3?", "answer": "6", "program": "print(2 + 3)"}]
    button(page, "Learn from a file").click()
    page.get_by_label("File", exact=True).set_input_files(file("a.json", json.dumps(rows)))
    fill_in(page, "Learn")
    expect(page.locator("#jobs")).to_contain_text("1 of 2 tasks verified.Task 2:")
    go(page, "Talk")
    says("print(9 * 9)\n```")
    known, guess = (send(page, q, "Solve") for q in (problem, "A square's side is 9. Its area?"))
    expect(known.locator(".trusted")).to_contain_text("A verified answer")
    expect(guess.locator(".guess")).to_contain_text("The model's guess")
    expect(known.locator(".solution")).to_have_css("border-top-style", "solid")
    expect(guess.locator(".solution")).to_have_css("border-top-style", "dashed")
    expect(button(guess, "Approve")).to_have_count(0)
    button(guess, "Keep as a rule").click()
    expect(fill_in(page, "Teach")).to_be_hidden()
    assert api.http.get("/api/entries?containing=square").json()["data"][0]["answer"] == "81"


def test_a_query_is_approved_by_its_rows_and_answers_with_a_table(api, visit, budwood, stock):
    budwood.connect(stock)
    page, sql = visit(api, "#library"), "SELECT name, stock FROM trees WHERE kind = 'pear'"
    button(page, "Teach a rule").click()
    page.get_by_role("radio", name="Query").check()
    dialog = fill_in(page, "Show the rows", Question="Which pear trees do we have?", Query=sql)
    expect(dialog.get_by_role("cell")).to_have_text(["Bosc", "12", "Comice", "7"])
    expect(fill_in(page, "These rows are right")).to_be_hidden()
    go(page, "Talk")
    answer = send(page, "Which plum trees do we have?", "Solve")
    cells = answer.get_by_role("table").first.get_by_role("cell")
    expect(cells).to_have_text(["Victoria", "9007199254740993", "=<b>Czar</b>", "4"])
    with page.expect_download() as saved:
        button(answer, "Save as CSV").click()
    lines = saved.value.path().read_text("utf-8-sig").splitlines()
    assert lines[1:] == ['"Victoria",9007199254740993', '"\'=<b>Czar</b>",4']

    go(page, "Library")
    button(page, "Replace").click()
    fill_in(page, "Show the rows", Query=f"{sql} AND stock > 10")
    expect(fill_in(page, "These rows are right")).to_be_hidden()
    go(page, "Talk")
    cells = send(page, "Which plum trees do we have?", "Solve").get_by_role("table").first
    expect(cells.get_by_role("cell")).to_have_text(["Victoria", "9007199254740993"])
    go(page, "Library")
    button(page, "Remove").click()
    fill_in(page, "Remove")
    expect(page.locator("#library h2")).to_contain_text("0 methods")
