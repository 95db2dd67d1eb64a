"""The real Claude Code and Codex, in front of a scripted model. They prove plumbing.

Each runs with a fresh home and a made-up key, in a network namespace that holds only the mock.
"""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import uuid
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from loopback import Handler

INSTALLED = Path(__file__).with_name("clients") / "node_modules" / ".bin"
KEY = "made-up-key-0123456789"
READ, WRITTEN = 100, 5  # tokens in every reply
# Opens the mock's socket inside the namespace, hands it out, and keeps the namespace alive.
HOLDER = """
import socket, subprocess
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
parent, listener = socket.socket(fileno=0), socket.create_server(("127.0.0.1", 0), backlog=64)
socket.send_fds(parent, [b"."], [listener.fileno()])
parent.recv(1)
"""
CODEX_CONFIG = """
model_provider = "mock"
analytics.enabled = false
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""


@dataclass
class Call:
    tool: str
    arguments: dict


@dataclass
class Stop:
    """A reply that ends for one of the provider's reasons."""

    reason: str


@dataclass
class Error:
    status: int
    message: str
    code: str = "invalid_request_error"


def texts(value):
    if isinstance(value, dict):
        return [text for item in value.values() for text in texts(item)]
    if isinstance(value, list):
        return [text for item in value for text in texts(item)]
    return [value] if isinstance(value, str) else []


class Asked:
    """One request to the model, from either client."""

    def __init__(self, body):
        self.body, self.by_claude = body, "messages" in body
        items = body.get("messages") or body["input"]
        blocks = [b for item in items for b in item.get("content") or () if isinstance(b, dict)]
        self.text = "\n".join(texts([body.get("system"), body.get("instructions"), items]))
        self.results = [
            "\n".join(texts(part.get("content") or part.get("output")))
            for part in (*items, *blocks)
            if part.get("type") in ("tool_result", "function_call_output")
        ]
        said = [item["content"] for item in items if item.get("role") == "user"][-1]
        self.prompt = said if isinstance(said, str) else said[-1].get("text", "")

    def shell(self, command, **more):
        if self.by_claude:
            return Call("Bash", {"command": command})
        return Call("exec_command", {"cmd": command, "login": False, **more})


def anthropic_events(answer):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
    reason = "end_turn"
    if isinstance(answer, Stop):
        delta["text"], reason = "Half a", answer.reason
    elif isinstance(answer, Call):
        block = {"type": "tool_use", "id": uuid.uuid4().hex, "name": answer.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
        reason = "tool_use"
    usage = {"input_tokens": READ, "output_tokens": WRITTEN}
    message = {"id": uuid.uuid4().hex, "role": "assistant", "model": "claude-haiku-4-5"}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def openai_events(answer):
    usage = {"input_tokens": READ, "output_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
    response = {"id": uuid.uuid4().hex, "usage": usage}
    if isinstance(answer, Stop):
        response["incomplete_details"] = {"reason": answer.reason}
        yield {"type": "response.incomplete", "response": response}
        return
    if isinstance(answer, Call):
        item = {"type": "function_call", "call_id": uuid.uuid4().hex, "name": answer.tool}
        item["arguments"] = json.dumps(answer.arguments)
    else:
        item = {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": answer}]
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


class MockHandler(Handler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] not in ("/v1/messages", "/v1/responses"):
            return self.answer(404, {})
        self.server.asked.append(asked := Asked(body))
        answer = self.server.script(asked)
        if isinstance(answer, Error):
            error = {"type": answer.code, "code": answer.code, "message": answer.message}
            return self.answer(answer.status, {"type": "error", "error": error})
        events = (anthropic_events if asked.by_claude else openai_events)(answer)
        content = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content)


class Mock(ThreadingHTTPServer):
    """`script(asked)` gives a text, a Call, a Stop or an Error. `asked` lists the requests."""

    def __init__(self, listener, home):
        super().__init__(listener.getsockname(), MockHandler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.home, self.asked = listener, home, []
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.script = lambda asked: "Done."
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # some tests end a client early
            super().handle_error(request, address)

    def save(self, name, text):
        """Put a file in the user's home."""
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.home / name).open("a", encoding="utf-8") as file:
            file.write(text)
        return self.home / name


def cannot_run(reason):
    (pytest.fail if os.environ.get("SSPE_REQUIRE_CLIENTS") else pytest.skip)(reason)


@pytest.fixture(name="mock")
def real_clients(tmp_path, monkeypatch):
    """Puts the pinned clients on PATH, ahead of any others, and returns their model."""
    path = os.pathsep.join((os.environ["PATH"], "/usr/sbin", "/sbin"))
    tools = {name: shutil.which(name, path=path) for name in ("node", "unshare", "nsenter", "ip")}
    if missing := [name for name, found in tools.items() if not found]:
        cannot_run(f"the real clients need {' and '.join(missing)}")
    if not all((INSTALLED / name).exists() for name in ("claude", "codex")):
        cannot_run("the real clients are not installed: run `make clients`")
    ours, theirs = socket.socketpair()
    words = [tools["unshare"], "--map-root-user", "--net", sys.executable, "-S", "-c", HOLDER]
    with subprocess.Popen(words, stdin=theirs, env={"PATH": path}) as holder, ours:
        theirs.close()
        if not (sockets := socket.recv_fds(ours, 1, 1)[1]):
            cannot_run("the real clients need a network namespace, and unshare was refused")
        programs, home, temporary = (tmp_path / name for name in ("bin", "home", "tmp"))
        for folder in (programs, home, temporary):
            folder.mkdir()
        mock = Mock(socket.socket(fileno=sockets[0]), home)
        enter = [tools["nsenter"], f"--target={holder.pid}", "-U", "-n", "--preserve-credentials"]
        (programs / "node").symlink_to(tools["node"])
        for name in ("claude", "codex"):
            command = shlex.join([*enter, str(INSTALLED / name)])
            (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
            (programs / name).chmod(0o755)
        mock.save(".codex/config.toml", CODEX_CONFIG.format(url=mock.url))
        for name in [name for name in os.environ if not name.startswith(("PYTEST", "PYTHON"))]:
            monkeypatch.delenv(name)
        monkeypatch.setattr(tempfile, "tempdir", str(temporary))
        for name, value in {
            "PATH": f"{programs}:/usr/bin:/bin",
            "HOME": home,
            "TMPDIR": temporary,
            "ANTHROPIC_BASE_URL": mock.url,
            "ANTHROPIC_API_KEY": KEY,
            "MOCK_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
        }.items():
            monkeypatch.setenv(name, str(value))
        yield mock
        mock.shutdown()
        mock.server_close()
