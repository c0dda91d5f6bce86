import shutil

import pytest

from tests.server.page.firefox import firefox

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
ENTER = "\ue007"
PRESS = "The quince press stands in the barn."


@pytest.mark.skipif(not FIREFOX, reason="this test of the page needs firefox-esr on PATH")
def test_the_main_flow(api, says, tmp_path):
    def send(text, mode):
        page.click(f"//input[@value='{mode}']")
        page.type("//textarea[@id='message']", text + ENTER)
        return f"//article[p='{text}']/div[@aria-busy='false']"

    (notes := tmp_path / "notes.txt").write_text(f"It is old. {PRESS}")
    with firefox(FIREFOX, tmp_path / "profile") as page:
        page.do("Navigate", url=f"{api.url}/#library")
        page.find("//h2[starts-with(., '0 methods')]")
        page.click("//button[.='Teach a rule']")
        for label, text in {
            "Question": "What do 3 bikes cost?",
            "Its right answer": "36",
            "Formula": "bikes * 12",
            "Value of bikes": "3" + ENTER,
        }.items():
            page.type(f"//dialog//*[@aria-label='{label}']", text)
        page.find("//body[not(dialog)]//h2[starts-with(., '1 method')]")
        page.click("//a[.='Documents']")
        page.find("//h2[starts-with(., '0 documents')]")
        page.type("//input[@id='files']", str(notes))
        page.find("//h2[starts-with(., '1 document')]")

        page.click("//a[.='Talk']")
        page.find("//section[@id='talk'][not(@hidden)]")
        says("| Kind |\n|---|\n| **Bosc** |")
        assert page.text(send("Pears?", "chat") + "//td/strong") == "Bosc"
        answer = send("What do 5 bikes cost?", "library")
        assert page.text(answer + "//p[contains(@class, 'result')]") == "60"
        page.click(answer + "//button[.='Approve']")
        page.find(answer + "//strong[.='You approved this']")
        says("In the barn.")
        page.find(answer := send("Where is the quince press?", "docs"))
        page.do("Refresh")
        page.click(answer + "//button[@class='citation']")
        assert page.text("//dialog//mark") == PRESS
