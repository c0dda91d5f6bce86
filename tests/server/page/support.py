from playwright.sync_api import expect

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def go(page, name):
    if button(page, "Menu").is_visible():
        button(page, "Menu").click()
    page.get_by_role("link", name=name, exact=True).click()


def begin(page, text, mode="Chat"):
    """Gives the place of the answer."""
    page.get_by_role("radio", name=mode, exact=True).check()
    page.get_by_label("Message", exact=True).fill(text)
    answer = page.locator(".answer").nth(page.locator(".answer").count())
    page.keyboard.press("Enter")
    return answer


def send(page, text, mode="Chat"):
    expect(answer := begin(page, text, mode)).to_have_attribute("aria-busy", "false")
    return answer


def fill_in(page, last, **fields):
    """Fills the open dialog's boxes by their labels, with _ for a space, and presses `last`."""
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_role("textbox", name=label.replace("_", " "), exact=True).fill(text)
    button(dialog, last).click()
    return dialog


def file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def upload(page, *files):
    with page.expect_file_chooser() as chooser:
        button(page, "Add files").click()
    chooser.value.set_files(list(files))
