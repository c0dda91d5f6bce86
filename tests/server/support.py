import contextlib
import json
import re
import subprocess

import anthropic
import httpx2
import openai

from tests.support import command, until

WEATHER = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Lima"]}, "days": {"enum": [1, 2]}},
    "required": ["city", "days"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]
TWO_CALLS = (
    'Looking.\n<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>\n'
    '<tool_call>\n{"name": "weather", "arguments": {"city": "Lima"}}\n</tool_call>'
)


class Clients(contextlib.ExitStack):
    def __init__(self, url, key="none", server=None):
        super().__init__()
        self.url, self.server = url, server
        options = {"api_key": key, "max_retries": 0, "timeout": 120}
        self.openai = self.enter_context(openai.OpenAI(base_url=f"{url}/v1", **options))
        self.anthropic = self.enter_context(anthropic.Anthropic(base_url=url, **options))
        headers = {"Authorization": f"Bearer {key}"}
        self.http = self.enter_context(httpx2.Client(base_url=url, headers=headers, timeout=120))

    def with_key(self, key):
        return self.enter_context(Clients(self.url, key))

    def chat(self, question="Why?", *, system=None, fresh=False, **options):
        messages = [{"role": "system", "content": system}] * bool(system)
        messages += [user(question)] if isinstance(question, str) else question
        options = {"model": "default", "max_tokens": 4, "messages": messages} | options
        return self.openai.chat.completions.create(
            extra_body={"budwood": {"fresh": fresh}}, **options
        )

    def equal_to_fresh(self, *question, **options):
        reply, fresh = (self.chat(*question, fresh=fresh, **options) for fresh in (False, True))
        assert cached(fresh) == 0
        assert digest(reply) == digest(fresh)
        return reply

    def job(self, path, content, **query):
        started = self.http.post(path, content=content, params=query)
        assert started.status_code == 202, started.text
        path = f"/api/jobs/{started.json()['id']}"
        until(lambda: self.http.get(path).json()["status"] != "running")
        return self.http.get(path).json()

    def begin(self, question, conversation=None, **settings):
        """Asks as the page does, and gives the turn's path."""
        body = {"question": question, "conversation": conversation}
        taken = self.http.post("/api/conversations", json=body | {"settings": settings})
        assert taken.status_code == 202, taken.text
        return "/api/conversations/{conversation}/turns/{number}".format(**taken.json())

    def turn(self, *question, **settings):
        """The finished turn, with its conversation's id."""
        path = self.begin(*question, **{"max_tokens": 40} | settings)
        return events(self.http.get(path))[-1]["turn"] | {"in": path.split("/")[3], "path": path}


def user(content):
    return {"role": "user", "content": content}


def cached(reply):
    return reply.usage.prompt_tokens_details.cached_tokens


def digest(reply):
    assert reply.budwood["logits_sha256"]
    return reply.budwood["logits_sha256"]


@contextlib.contextmanager
def server_process(model, *flags, env=None):
    """Yields the process and its clients."""
    arguments = command("serve", "-m", model, "--port=0", *flags)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            said = ""
            while not (url := re.search(r"Serving .* at (http://[\d.:]+\d)", said)):
                said += (line := process.stderr.readline())
                assert line, said
            with Clients(url[1]) as clients:
                yield process, clients
        finally:
            process.kill()


def events(response):
    """Those of a stream, in either framing."""
    assert response.status_code == 200, response.text
    lines = (line.removeprefix("data: ") for line in response.text.split("\n"))
    return [json.loads(line) for line in lines if line.startswith("{")]


def called(name, **arguments):
    """As the chat model writes it."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
