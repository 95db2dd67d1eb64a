"""The wire formats of each provider, for a loopback server. Shapes follow their API references."""

import json
import socket
from contextlib import contextmanager

KEY = "made-up-key-0123456789"
READ, WRITTEN = 1000, 100  # tokens in every reply


class Chat:
    spec = "served"
    key_variable = "SSPE_API_KEY"
    path = "/v1/chat/completions"
    bad_key = 401, {"error": {"message": "Incorrect API key provided", "code": "invalid_api_key"}}
    too_long = (
        400,
        {"error": {"message": "maximum context length is 8", "code": "context_length_exceeded"}},
    )
    limited = 429, {"error": {"message": "Rate limit reached", "code": "rate_limit_exceeded"}}
    no_quota = (
        429,
        {"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}},
    )

    def point_at(self, url, monkeypatch):
        """Returns the options that send this provider's requests to a loopback address."""
        monkeypatch.setenv(self.key_variable, KEY)
        return {"model": self.spec, "base_url": f"{url}/v1"}

    def reply(self, text="", *, cut=False, tool=None):
        message = {"role": "assistant", "content": text or None}
        if tool:
            call = {"name": tool[0], "arguments": json.dumps(tool[1])}
            message["tool_calls"] = [{"id": "call_1", "type": "function", "function": call}]
        return {
            "choices": [{"message": message, "finish_reason": "length" if cut else "stop"}],
            "usage": {"prompt_tokens": READ, "completion_tokens": WRITTEN},
        }


class OpenAI(Chat):
    spec = "openai:gpt-5.4"
    key_variable = "OPENAI_API_KEY"
    path = "/v1/responses"

    def point_at(self, url, monkeypatch):
        monkeypatch.setenv(self.key_variable, KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        return {"model": self.spec}

    def reply(self, text="", *, cut=False, tool=None):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "role": "assistant", "content": content}
        if tool:
            item = {"type": "function_call", "call_id": "call_1", "name": tool[0]}
            item["arguments"] = json.dumps(tool[1])
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": "gpt-5.4",
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": [{"id": "item_1", "status": "completed", **item}],
            "usage": {
                "input_tokens": READ,
                "output_tokens": WRITTEN,
                "total_tokens": READ + WRITTEN,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }


def anthropic_error(status, kind, message):
    return status, {"type": "error", "error": {"type": kind, "message": message}}


class Anthropic(Chat):
    spec = "anthropic:claude-haiku-4-5"
    key_variable = "ANTHROPIC_API_KEY"
    path = "/v1/messages"
    bad_key = anthropic_error(401, "authentication_error", "invalid x-api-key")
    too_long = anthropic_error(
        400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum"
    )
    limited = anthropic_error(429, "rate_limit_error", "This request would exceed the rate limit")
    no_quota = anthropic_error(
        400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."
    )

    def point_at(self, url, monkeypatch):
        return super().point_at(url, monkeypatch) | {"base_url": url}

    def reply(self, text="", *, cut=False, tool=None):
        block = {"type": "text", "text": text}
        if tool:
            block = {"type": "tool_use", "id": "call_1", "name": tool[0], "input": tool[1]}
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "claude-haiku-4-5",
            "content": [block],
            "stop_reason": "max_tokens" if cut else "tool_use" if tool else "end_turn",
            "usage": {"input_tokens": READ, "output_tokens": WRITTEN},
        }


def google_error(status, name, message, kind=None, **detail):
    details = [{"@type": f"type.googleapis.com/google.rpc.{kind}", **detail}] if kind else []
    error = {"code": status, "status": name, "message": message, "details": details}
    return status, {"error": error}


class Google(Anthropic):
    spec = "google:gemini-2.5-flash"
    key_variable = "GOOGLE_API_KEY"
    path = "/v1beta/models/gemini-2.5-flash:generateContent"
    bad_key = google_error(
        400,
        "INVALID_ARGUMENT",
        "API key not valid. Please pass a valid API key.",
        "ErrorInfo",
        reason="API_KEY_INVALID",
    )
    too_long = google_error(
        400,
        "INVALID_ARGUMENT",
        "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576).",
    )
    limited = google_error(
        429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", "RetryInfo", retryDelay="0.3s"
    )
    no_quota = google_error(
        429,
        "RESOURCE_EXHAUSTED",
        "You exceeded your current quota",
        "QuotaFailure",
        violations=[{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}],
    )

    def reply(self, text="", *, cut=False, tool=None):
        part = {"functionCall": {"name": tool[0], "args": tool[1]}} if tool else {"text": text}
        content = {"role": "model", "parts": [part]}
        return {
            "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if cut else "STOP"}],
            "modelVersion": "gemini-2.5-flash",
            "usageMetadata": {"promptTokenCount": READ, "candidatesTokenCount": WRITTEN},
        }


class Azure(Chat):
    spec = "azure:gpt-4.1"
    key_variable = "AZURE_OPENAI_API_KEY"
    path = "/openai/deployments/gpt-4.1/chat/completions"

    def point_at(self, url, monkeypatch):
        monkeypatch.setenv(self.key_variable, KEY)
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", url)
        monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
        return {"model": self.spec}

    def reply(self, *text, **how):
        reply = super().reply(*text, **how)
        reply["choices"][0]["index"] = 0
        reply["usage"]["total_tokens"] = READ + WRITTEN
        return reply | {"id": "1", "object": "chat.completion", "created": 1, "model": "gpt-4.1"}


class OpenRouter(Azure):
    spec = "openrouter:openai/gpt-4.1"
    key_variable = "OPENROUTER_API_KEY"
    path, point_at = Chat.path, Chat.point_at

    def reply(self, *text, **how):
        reply = super().reply(*text, **how)
        reply["choices"][0]["native_finish_reason"] = "stop"
        reply["usage"]["cost"] = (7 * READ + 9 * WRITTEN) / 1e6  # on no price list
        return reply | {"provider": "OpenAI"}


class Vertex(Google):
    spec = "google-cloud:gemini-2.5-flash"
    path = "/v1beta1/publishers/google/models/gemini-2.5-flash:generateContent"


class Bedrock(Anthropic):
    spec = "bedrock:amazon.nova-pro-v1:0"
    key_variable = "AWS_ACCESS_KEY_ID"
    path = "/model/amazon.nova-pro-v1%3A0/converse"
    bad_key = 403, {"__type": "UnrecognizedClientException", "message": "Invalid token"}
    too_long = 400, {"__type": "ValidationException", "message": "Input is too long for the model."}

    def point_at(self, url, monkeypatch):
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        return super().point_at(url, monkeypatch)

    def reply(self, text="", *, cut=False, tool=None):
        block = {"text": text}
        if tool:
            block = {"toolUse": {"toolUseId": "call_1", "name": tool[0], "input": tool[1]}}
        return {
            "output": {"message": {"role": "assistant", "content": [block]}},
            "stopReason": "max_tokens" if cut else "tool_use" if tool else "end_turn",
            "usage": {"inputTokens": READ, "outputTokens": WRITTEN, "totalTokens": READ + WRITTEN},
        }


@contextmanager
def dead_address(kind):
    """A loopback address that is "closed", is "silent" once connected, or is "dropping" packets."""
    with socket.socket() as server, socket.socket() as filler:
        server.bind(("127.0.0.1", 0))
        if kind != "closed":
            server.listen(0 if kind == "dropping" else 16)
        if kind == "dropping":
            filler.connect(server.getsockname())  # the queue is now full
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
