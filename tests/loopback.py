"""A real Chat Completions server on loopback, in front of a scripted model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sspe.core.protocols import Reply


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.answer(200, {"data": []})

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(body)
        if server.intercept and server.intercept(self, body):
            return
        reply = server.world.reply(body["messages"])
        reply = reply if isinstance(reply, Reply) else Reply(text=reply)
        message = {"role": "assistant", "content": reply.text}
        if reply.tool_calls:
            message["tool_calls"] = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": {"name": c.name, "arguments": c.arguments},
                }
                for c in reply.tool_calls
            ]
        usage = {"prompt_tokens": 10, "completion_tokens": 5}
        self.answer(
            200, {"choices": [{"message": message, "finish_reason": reply.finish}], "usage": usage}
        )

    def answer(self, status, body, headers=()):
        """Returns True, so that an `intercept` can end with it."""
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (
            ("Content-Type", "application/json"),
            ("Content-Length", len(content)),
            *headers,
        ):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)
        return True

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """`intercept(handler, body)` may answer a request itself, and returns True if it did."""

    request_queue_size = 128

    def __init__(self, world, intercept=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.world, self.intercept, self.requests = world, intercept, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.options = {"model": "scripted", "base_url": self.url}
        self.flags = ["--model", "scripted", "--base-url", self.url]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, address):
        """A client that was killed is part of some tests."""

    def close(self):
        self.shutdown()
        self.server_close()
