"""The scripted model behind a loopback server that answers after a fixed delay, at little cost."""

import asyncio
import json
import re
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from standins import Chat, OpenAI
from world import OPERATORS, World

from sspe.runtime.blocking import LoopThread


class SlowServer:
    """`times` holds the start and end of each execution. `on_first` is called at any first call."""

    def __init__(self, latency, world=None):
        self.latency, self.world = latency, world or World()
        self.times, self.on_first = [], None
        self._worker = LoopThread()
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=256)
        self._server = self._worker.run(listening)
        self.address = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self.url = f"{self.address}/v1"
        self.options = {"model": "scripted", "base_url": self.url}
        self.flags = ["--model", "scripted", "--base-url", self.url]

    def rate(self):
        """Executions a second, from the first one's start to the last one's end."""
        return len(self.times) / (self.times[-1][1] - self.times[0][0])

    async def _serve(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                status, answer = "404 Not Found", {}
                if head.startswith(b"POST /v1/"):
                    length = int(re.search(rb"content-length: *(\d+)", head, re.I)[1])
                    body = json.loads(await reader.readexactly(length))
                    status, answer = "200 OK", await self._answer(body)
                text = json.dumps(answer)
                fields = f"Content-Type: application/json\r\nContent-Length: {len(text)}"
                writer.write(f"HTTP/1.1 {status}\r\n{fields}\r\n\r\n{text}".encode())
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def _answer(self, body):
        began = time.perf_counter()
        if self.on_first:
            self.on_first()
            self.on_first = None
        await asyncio.sleep(self.latency)
        if "messages" not in body:
            return OpenAI().reply("OK")
        first = body["messages"][0]["content"]
        if first.startswith(tuple(OPERATORS)):
            text = self.world.reply(body["messages"])
        elif "```" in first:  # GEPA's reflection, which learns what its prompt shows
            topics = dict.fromkeys(re.findall(r"(?:Know|Handle) (\w+)", first))
            text = "```\n" + "\n".join(f"Know {topic}." for topic in topics) + "\n```"
        else:
            text = self.world.reply(body["messages"])
            self.times.append((began, time.perf_counter()))
        return Chat().reply(text)
