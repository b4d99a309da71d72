"""Asks the page's application in this process, with no socket."""

import asyncio
import json
from typing import NamedTuple

from ea.web.access import Gate
from ea.web.app import application

TOKEN, PORT = "a-token-for-the-tests-only", 8765
HOME = f"127.0.0.1:{PORT}"


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


class Client:
    def __init__(self, only=None, names=(), any_address=False, token=TOKEN):
        self._gate = Gate(application(only), token, PORT, names, any_address)

    def ask(self, address, method="GET", **headers):
        path, _, query = address.partition("?")
        sent = [(name.replace("_", "-").encode(), text.encode()) for name, text in ({"host": HOME} | headers).items()]
        scope = {"type": "http", "scheme": "http", "method": method, "path": path, "headers": sent}
        messages = []

        async def send(message):
            messages.append(message)

        asyncio.run(self._gate(scope | {"query_string": query.encode()}, None, send))
        start, *parts = messages
        got = {name.decode(): text.decode() for name, text in start["headers"]}
        return Reply(start["status"], got, b"".join(part["body"] for part in parts))

    def api(self, address="", method="GET"):
        return self.ask(f"/api/advisors{address}", method, authorization=f"Bearer {TOKEN}")

    def advisors(self):
        return self.api().json()["advisors"]
