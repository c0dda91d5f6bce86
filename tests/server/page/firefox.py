"""Firefox, driven by its own protocol, Marionette. Playwright needs a build of its own."""

import contextlib
import json
import os
import socket
import subprocess

from tests.support import until

PREFERENCES = {
    "marionette.port": 0,
    # It then reaches no host that has a name, such as its makers'.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Firefox:
    def __init__(self, wire):
        self._wire = wire
        self._receive()
        self.do("NewSession", timeouts={"implicit": 60_000})

    def do(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters])
        self._wire.write(f"{len(message)}:{message}".encode())
        self._wire.flush()
        *_, error, result = self._receive()
        assert not error, error["message"]
        return result.get("value")

    def find(self, xpath):
        """It waits for the element."""
        (id,) = self.do("FindElement", using="xpath", value=xpath).values()
        return id

    def click(self, xpath):
        self.do("ElementClick", id=self.find(xpath))

    def type(self, xpath, text):
        self.do("ElementSendKeys", id=self.find(xpath), text=text)

    def text(self, xpath):
        return self.do("GetElementText", id=self.find(xpath))

    def _receive(self):
        length = b""
        while not length.endswith(b":"):
            length += (byte := self._wire.read(1))
            assert byte, "Firefox has ended"
        return json.loads(self._wire.read(int(length[:-1])))


@contextlib.contextmanager
def firefox(program, profile):
    profile.mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--no-remote", "--marionette", "--profile", profile]
    env, port = os.environ | {"HOME": str(profile)}, profile / "MarionetteActivePort"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, **quiet) as process:
        try:
            until(lambda: port.exists() and port.read_text())
            address = ("127.0.0.1", int(port.read_text()))
            with socket.create_connection(address, 120) as link, link.makefile("rwb") as wire:
                yield Firefox(wire)
        finally:
            process.terminate()
