"""Any Chat Completions server: Ollama, vLLM, llama.cpp, or a gateway."""

import asyncio
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from sspe.core.data import Message, Usage
from sspe.errors import InputError, Transient, Unavailable
from sspe.protocols import Reply, Request

CONNECT_SECONDS = 4
TOO_LONG = re.compile(
    r"context.(size|length|window)|maximum (context|model)|prompt is too long", re.I
)
FINISHES = {"length": "length", "content_filter": "filtered"}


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
        self._fixed = {"model": model, **extra}
        self._headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._proxied = url.host not in ("localhost", "127.0.0.1", "::1")
        self._takes_schemas = True
        self._tls = httpx2.create_ssl_context() if url.scheme == "https" or self._proxied else False
        self._idle: list[httpx2.AsyncClient] = []

    async def start(self) -> None:
        """Any HTTP answer shows that the address is right, even while a model is still loading."""
        try:
            await self._send("GET", "/models", None, CONNECT_SECONDS)
        except Transient as error:
            if isinstance(error.__cause__, TimeoutError | httpx2.TimeoutException):
                raise Unavailable(f"Nothing answers at {self.url}. Check --base-url.") from error

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def complete(self, request: Request) -> Reply:
        body = self._body(request)
        response = await self._send("POST", "/chat/completions", body, self.timeout)
        if response.is_success:
            try:
                return _reply(response.json())
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise Transient(
                    f"{self.name} sent no chat reply: {response.text[:200]!r}"
                ) from error
        status, detail = response.status_code, response.text[:500]
        if status == 413 or (status != 429 and TOO_LONG.search(detail)):
            return Reply(finish="context")
        if status in (400, 422) and "response_format" in body:
            self._takes_schemas = False  # the prompt describes the schema too
            return await self.complete(request)
        raise _refusal(self.name, status, detail, _retry_after(response.headers.get("retry-after")))

    async def _send(self, method: str, path: str, body: Any, timeout: float) -> httpx2.Response:
        # A client for each request in flight: one shared pool costs more the more it holds.
        client = self._idle.pop() if self._idle else self._client()
        try:
            async with asyncio.timeout(timeout):
                return await client.request(method, self.url + path, json=body)
        except TimeoutError as error:
            raise Transient(f"{self.name} did not answer within {timeout:g} seconds.") from error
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
            body["max_tokens"] = request.max_tokens  # Ollama ignores max_completion_tokens
        if request.tools:
            body["tools"] = [
                {"type": "function", "function": t.model_dump()} for t in request.tools
            ]
        if request.json_schema and self._takes_schemas:
            schema = {"name": "reply", "schema": request.json_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body


def _refusal(name: str, status: int, detail: str, retry_after: float | None) -> Unavailable:
    message = f"{name} answered with status {status}: {detail}"
    if (status in (408, 409, 425, 429) or status >= 500) and "insufficient_quota" not in detail:
        return Transient(message, retry_after, rate_limited=status == 429)
    cures = {
        401: "Check the API key (SSPE_API_KEY).",
        403: "Check the API key (SSPE_API_KEY) and its permissions.",
        404: "Check the model's name, and that --base-url ends as it should, often in /v1.",
    }
    return Unavailable(f"{message} {cures.get(status, '')}".strip())


def _reply(data: Any) -> Reply:
    choice, usage = data["choices"][0], data.get("usage") or {}
    if choice.get("finish_reason") in ("error", "abort"):
        raise ValueError("the server gave up on this reply")
    message = Message.from_chat({"role": "assistant", **choice["message"]})
    return Reply(
        text=message.content,
        tool_calls=message.tool_calls,
        finish=FINISHES.get(choice.get("finish_reason"), "stop"),  # type: ignore[arg-type]
        usage=Usage(
            input_tokens=usage.get("prompt_tokens") or 0,
            output_tokens=usage.get("completion_tokens") or 0,
            cost=usage.get("cost"),
        ),
    )


def _retry_after(header: str | None) -> float | None:
    with suppress(TypeError, ValueError):
        return float(header or "")
    with suppress(TypeError, ValueError):
        return parsedate_to_datetime(header or "").timestamp() - time.time()
    return None
