"""Any Chat Completions server: Ollama, vLLM, llama.cpp, or a gateway."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import httpx2

from sspe.adapters.error_patterns import classify_outage, request_fault, retry_after
from sspe.adapters.messages import read_messages
from sspe.adapters.values import read_usage
from sspe.core.data import FREE
from sspe.core.errors import InputError, Transient, Unavailable
from sspe.core.events import Listener, Notice, ignore
from sspe.core.protocols import Reply, Request

CONNECT_SECONDS, CONNECT_TICKS = 4, 40
NO_REASONING = re.compile(r"reasoning|think", re.IGNORECASE)
# Each match takes a token or more: a word, or a few Chinese or Japanese characters.
WORD = re.compile(r"[\u3040-\u9fff]{1,3}|\w[^\s\u3040-\u9fff]{0,11}")
MIN_WINDOW = 1020  # tokens. A lower count is a server that does not count
FINISHES: Any = {"length": "length", "model_length": "length", "content_filter": "filtered"}
BROKEN_OFF = re.compile(r"error|abort|cancel|insufficient|timeout")  # in a finish reason
CURES = {
    401: "Put this server's API key in SSPE_API_KEY.",
    403: "Check the API key (SSPE_API_KEY) and its permissions.",
    404: "Check the model's name, and that --base-url ends as it should, often in /v1.",
}
# Thinking counts towards a reply's limit, and must not crowd out the reply.
THINKS_UNASKED = re.compile(r"claude-(?!3|[a-z]+-4)|gpt-[5-9]|(?<![\w.-])o\d|gemini-(?!1|2\.0)")
THINKING_TOKENS = 16000
LOOPBACK = ("localhost", "127.0.0.1", "::1")


async def require_answer(url: str, *, proxied: bool = True) -> None:
    """Raise if the address is silent. Any HTTP status will do, so no key is sent."""

    async def knock() -> None:
        verify = url.startswith("https")  # loading certificates takes a while
        with suppress(httpx2.HTTPError):  # the first call will fail as fast, and has retries
            async with (
                httpx2.AsyncClient(timeout=None, verify=verify, trust_env=proxied) as client,
                client.stream("GET", url),
            ):
                pass

    knocking = asyncio.create_task(knock())
    try:
        # In ticks, so that time which we spend importing a library is not held against the server.
        for _ in range(CONNECT_TICKS):
            await asyncio.wait([knocking], timeout=CONNECT_SECONDS / CONNECT_TICKS)
            if knocking.done():
                return knocking.result()
    finally:
        knocking.cancel()
    raise Unavailable(f"Nothing answers at {url}. Check the address (--base-url) and the network.")


class ChatModel:
    def __init__(
        self, model: str, base_url: str, key: str | None, timeout: float, extra: dict[str, Any]
    ) -> None:
        try:
            url = httpx2.URL(base_url.rstrip("/").removesuffix("/chat/completions"))
        except httpx2.InvalidURL as error:
            raise InputError(f"--base-url is not an address: {error}.") from error
        if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
            raise InputError(
                "--base-url must look like http://localhost:11434/v1, with no key in it. "
                "A key goes in the variable SSPE_API_KEY."
            )
        self.name = f"{model} at {url}"
        self.url = str(url)
        self.timeout = timeout
        self.emit: Listener = ignore
        self._fixed = {"model": model, **extra}
        self._headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._proxied = url.host not in LOOPBACK
        self._takes_schemas = True
        self._cap_name = "max_tokens"  # Ollama ignores max_completion_tokens
        self._tls = httpx2.create_ssl_context() if url.scheme == "https" or self._proxied else False
        self._idle: list[httpx2.AsyncClient] = []

    async def start(self) -> None:
        await require_answer(f"{self.url}/models", proxied=self._proxied)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def complete(self, request: Request) -> Reply:
        body = self._body(request)
        response = await self._post(body)
        if response.is_success:
            try:
                reply = _reply(response.json(), response.headers.get("x-litellm-response-cost"))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                raise Transient(
                    f"{self.name} sent no chat reply: {response.text[:200]!r}"
                ) from error
            self._refuse_cut_prompt(request, reply.usage.input_tokens)
            return reply
        status, detail = response.status_code, response.text[:500]
        if fault := request_fault(status, detail):
            return Reply(finish=fault, usage=FREE)
        if status in (400, 422) and "reasoning_effort" in body and NO_REASONING.search(detail):
            if self._fixed.pop("reasoning_effort", None):
                self.emit(Notice(f"{self.name} refuses --reasoning-effort, and goes without it."))
            return await self.complete(request)
        if status == 400 and "max_tokens" in body and "'max_completion_tokens'" in detail:
            self._cap_name = "max_completion_tokens"  # OpenAI's reasoning models insist
            return await self.complete(request)
        if status in (400, 422) and "response_format" in body:
            self._takes_schemas = False  # the prompt describes the schema too
            return await self.complete(request)
        message = f"{self.name} answered with status {status}: {detail} {CURES.get(status, '')}"
        pause = retry_after(response.headers.get("retry-after"))
        if status == 409:  # a gateway's lock
            raise Transient(message, pause)
        raise classify_outage(message, status, "", pause) or Unavailable(message)

    def _refuse_cut_prompt(self, request: Request, read: int) -> None:
        """Raise if the server dropped the prompt's start, as Ollama silently does."""
        if read < MIN_WINDOW:
            return
        least = sum(len(WORD.findall(message.content)) for message in request.messages)
        fills_a_window = (read + 4) % 1024 <= 8
        if read < least * (1 if fills_a_window else 0.6):
            raise Unavailable(
                f"{self.name} read only {read:,} tokens of a prompt of {least:,} or more, so it "
                "cut the prompt. Raise the server's context length (for Ollama, "
                "OLLAMA_CONTEXT_LENGTH), or lower --context-tokens."
            )

    async def _post(self, body: dict[str, Any]) -> httpx2.Response:
        # A client for each request in flight: one shared pool costs more the more it holds.
        client = self._idle.pop() if self._idle else self._client()
        try:
            async with asyncio.timeout(self.timeout):
                return await client.post(f"{self.url}/chat/completions", json=body)
        except TimeoutError as error:
            raise Transient(
                f"{self.name} did not answer within {self.timeout:g} seconds (--timeout)."
            ) from error
        except httpx2.HTTPError as error:
            raise Transient(
                f"Cannot reach {self.name} ({type(error).__name__}: {error}). "
                "Check --base-url, and that the server is running."
            ) from error
        finally:
            self._idle.append(client)

    def _client(self) -> httpx2.AsyncClient:
        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)
        return httpx2.AsyncClient(
            headers=self._headers, timeout=timeout, verify=self._tls, trust_env=self._proxied
        )

    def _body(self, request: Request) -> dict[str, Any]:
        body = {**self._fixed, "messages": [m.as_chat() for m in request.messages]}
        if request.max_tokens:
            room = THINKING_TOKENS if THINKS_UNASKED.search(body["model"]) else 0
            body[self._cap_name] = request.max_tokens + room
        if request.tools:
            body["tools"] = [
                {"type": "function", "function": t.model_dump()} for t in request.tools
            ]
        if request.json_schema and self._takes_schemas:
            schema = {"name": "reply", "schema": request.json_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body


def _reply(data: Any, gateway_cost: str | None) -> Reply:
    choice, usage = data["choices"][0], data.get("usage") or {}
    finish, said = choice.get("finish_reason"), choice["message"]
    is_empty = not (finish or said.get("content") or said.get("tool_calls"))
    if is_empty or BROKEN_OFF.search(finish or ""):
        raise ValueError("the server gave up on this reply")
    fields = {name: said.get(name) for name in ("content", "tool_calls")}
    message = read_messages([{"role": "assistant", **fields}], media="none")[-1]
    return Reply(
        text=message.content,
        tool_calls=message.tool_calls,
        finish="filtered" if said.get("refusal") else FINISHES.get(finish, "stop"),
        usage=read_usage(usage, gateway_cost if usage.get("cost") is None else None),
    )
