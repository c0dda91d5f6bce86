import pytest
from playwright.sync_api import expect

from tests.server.page.support import MARKUP, begin, button, fill_in, go, send
from tests.support import prose
from tests.templates import HERMES
from tests.tiny import write_model

RICH = f"""<think>
Let me see.
</think>
# Pears
{MARKUP} ![a picture](/health) [run](javascript:alert(1))

| Kind | {"W" * 60} |
|---|--:|
| Bosc | 12 |

```python
if pears: print("{"x" * 80}")
```"""
LEFT_BELOW = "(view) => view.scrollHeight - view.scrollTop - view.clientHeight"


def test_a_conversation_renders_and_lasts_on_a_phone(serve, visit, says):
    says(RICH)
    page = visit(api := serve(), width=360)
    button(page, "New collection").click()
    expect(fill_in(page, "Create", Name="shop")).to_be_hidden()
    button(page, "Settings").click()
    page.get_by_label("Think before answering").check()
    fill_in(page, "Save", System_prompt="Be brief.")
    send(page, f"Pears? {MARKUP}")
    page.get_by_label("Message").fill("A draft")
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("A draft")
    expect(page.locator(".answer")).to_contain_text("Bosc")
    api.stop()

    page = visit(serve(), width=360)
    go(page, f"Pears? {MARKUP}")
    answer = page.locator(".answer")
    expect(answer.get_by_role("heading")).to_have_text("Pears")
    expect(answer.get_by_role("cell")).to_have_text(["Bosc", "12"])
    expect(answer.locator("pre .k")).to_have_text("if")
    expect(answer).to_contain_text(MARKUP)
    expect(answer.get_by_role("link")).to_have_count(0)
    expect(answer.get_by_text("Let me see.")).to_be_hidden()
    answer.get_by_text("Thinking").click()
    expect(answer.get_by_text("Let me see.")).to_be_visible()
    expect(page.get_by_role("combobox", name="Collection")).to_have_value("shop")
    button(page, "Settings").click()
    expect(page.get_by_label("System prompt")).to_have_value("Be brief.")


def test_the_policy_holds_if_markup_ever_gets_in(api, browser):
    page = browser.new_page()
    page.goto(api.url)
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("() => document.body.innerHTML = '<b>'")
    # This server under another name is another site.
    refused = """(url) => new Promise((tell) => {
        document.onsecuritypolicyviolation = (event) => tell(event.effectiveDirective);
        Object.assign(new Image(), { src: url, onload: () => tell("loaded") });
    })"""
    elsewhere = api.url.replace("127.0.0.1", "localhost") + "/page/icon.svg"
    assert page.evaluate(refused, elsewhere) == "img-src"
    page.close()


def test_the_view_follows_a_reply_through_a_reload_until_it_is_stopped(
    api, visit, says, gate, prompts, monkeypatch
):
    monkeypatch.setattr("budwood.generation.events.Events.close", _close_without_waiting)
    gate.free = says(lines := "a\n\n" * 40 + "The end") - 1
    says(lines + " is not here")
    page = visit(api)
    answer, view = begin(page, "Go on."), page.locator("#scroller")
    expect(answer.get_by_text("The end")).to_be_in_viewport()
    page.reload()
    expect(answer.get_by_text("The end")).to_be_in_viewport()
    page.get_by_label("Message").fill("Not yet")
    view.hover()
    page.mouse.wheel(0, -5000)
    expect(page.locator(".question")).to_be_in_viewport()

    # The second click comes when Send has taken the place of Stop.
    button(page, "Stop").click()
    expect(answer).to_contain_text("Stopped.")
    expect(button(page, "Send")).to_be_visible()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert view.evaluate(LEFT_BELOW) > 500, "who has scrolled up is left there"
    button(page, "Go to the latest").click()
    expect(answer.get_by_text("The end")).to_be_in_viewport()
    gate.open.set()
    says("Yes.")
    send(page, "And then?")
    assert [one.content for one in prompts[-1].messages] == ["Go on.", lines, "And then?"]


def _close_without_waiting(events):
    """A model that is held at the gate would never end the request."""
    events._channel.closed = True


def test_switching_models_and_asking_again(serve, visit, says, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / ".lmstudio/models/maker/other").mkdir(parents=True)
    write_model(folder / "other.gguf", template=HERMES, seed=1)
    says("Yes.")
    page = visit(api := serve())
    expect(answer := send(page, "Why?")).to_contain_text("chat")
    page.get_by_role("combobox", name="Model").select_option(index=1)
    button(page, "Ask again").click()
    expect(answer).to_contain_text("other")
    assert [id for id, one in api.server.service.models.opened().items() if one.loaded] != ["chat"]
    page.reload()
    expect(page.locator(".turn")).to_have_count(1)
    expect(page.get_by_role("combobox", name="Model")).to_have_value(
        api.openai.models.list().data[1].id
    )


def test_the_keyboard_alone(api, visit, says):
    def reach(control, key="Tab"):
        expect(control).to_be_attached()
        for _ in range(40):
            if control.evaluate("(one) => one === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press(key)
        raise AssertionError(f"{control} cannot be reached")

    says("Yes.")
    page = visit(api)
    expect(page.get_by_label("Message")).to_be_focused()
    for number, text in enumerate([prose(1, 300), "And then?"]):
        page.keyboard.insert_text(text)
        page.keyboard.press("Enter")
        expect(page.locator(".answer").nth(number)).to_have_attribute("aria-busy", "false")
    reach(cost := page.get_by_role("button", name="tokens grafted").last, "Shift+Tab")
    assert "Text 1." in "".join(page.locator("dialog mark").all_text_contents())
    reach(button(page, "Rerun fresh"))
    expect(page.get_by_role("dialog")).to_contain_text("Equal logits.")
    page.keyboard.press("Escape")
    expect(cost).to_be_focused()
    reach(button(page, "Rename"), "Shift+Tab")
    page.keyboard.insert_text("Pears")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Pears")).to_be_visible()
    reach(button(page, "Delete"))
    reach(button(page.get_by_role("dialog"), "Delete"))
    expect(page.locator(".turn")).to_have_count(0)
    reach(page.get_by_role("link", name="Savings"))
    expect(page.get_by_role("img", name="Prompt tokens").locator("g")).to_have_count(3)
    assert api.http.get("/api/conversations").json()["total"] == 0


def test_a_bad_key_gets_a_message_and_another_try(serve, visit):
    page = visit(serve(keys=("secret",)))
    page.evaluate("() => sessionStorage.setItem('key', '“secret”')")
    page.reload()
    for key, told in [
        ("“secret”", "the character “"),
        ("sec\u200bret", "invisible"),
        ("x", "not know"),
    ]:
        expect(fill_in(page, "Use the key", Key=key).get_by_role("alert")).to_contain_text(told)
    page.keyboard.press("Escape")
    fill_in(page, "Use the key", Key=" secret ")
    expect(page.get_by_role("combobox", name="Model")).to_have_value("chat")


def test_a_message_is_kept_while_the_server_is_away(serve, visit, says):
    says("Yes.")
    page = visit(api := serve())
    expect(page.get_by_role("combobox", name="Model")).to_have_value("chat")
    api.stop()
    answer = begin(page, "Why?")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    api = serve(port=int(api.url.rpartition(":")[2]))
    button(page, "Send").click()
    expect(answer).to_contain_text("Yes.")
    expect(page.locator(".question")).to_have_text("Why?")
    api.turn("From another tab.", page.url.rpartition("/")[2])
    page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator(".question")).to_have_text(["Why?", "From another tab."])
