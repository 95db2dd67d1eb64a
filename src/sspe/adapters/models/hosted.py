"""OpenAI, Anthropic and Google. The only module that knows pydantic-ai."""

import base64
import os
from typing import Any

import genai_prices
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from sspe.adapters.models.chat import FINISHES, require_answer
from sspe.core.data import Message, ToolCall, Usage
from sspe.core.errors import Transient, Unavailable, require
from sspe.core.options import AdapterOptions
from sspe.core.protocols import Reply, Request

KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}
SDKS = {"openai": "openai", "anthropic": "anthropic", "google": "google.genai"}
ANTHROPIC_MAX_TOKENS = 16000  # the API requires a limit, and a whole skill must fit under it


class HostedModel:
    def __init__(
        self, provider: str, model: str, base_url: str | None, settings: AdapterOptions
    ) -> None:
        self.provider, self.model, self.base_url = provider, model, base_url
        self.name = f"{provider}:{model}"
        self._client: Any = None
        self._settings = ModelSettings(
            max_retries=0,  # one retry policy, ours
            timeout=settings.timeout,  # else the SDK's own ten minutes would apply
            request_timeout=settings.timeout,
            cache={"messages": False},  # many one-off conversations share the skill
        )
        if effort := settings.reasoning_effort:
            self._settings["thinking"] = False if effort == "none" else effort

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._cost(
            genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        )

    async def start(self) -> None:
        require(SDKS[self.provider], self.provider)
        names = KEY_VARIABLES[self.provider]
        if not any(map(os.environ.get, names)):
            raise Unavailable(f"{self.name} needs a key. Set {' or '.join(names)}.")
        address = {"base_url": self.base_url} if self.base_url else {}
        self._client = infer_model(self.name, lambda name: infer_provider_class(name)(**address))
        await self._client.__aenter__()
        await require_answer(self._client.base_url)

    async def close(self) -> None:
        if self._client:
            await self._client.__aexit__(None, None, None)

    async def complete(self, request: Request) -> Reply:
        settings = self._settings.copy()
        if self.provider == "anthropic":  # it refuses a limit that its thinking budget would fill
            thinking = ANTHROPIC_THINKING_BUDGET_MAP.get(settings.get("thinking", False), 0)
            settings["max_tokens"] = (request.max_tokens or ANTHROPIC_MAX_TOKENS) + thinking
        elif request.max_tokens:
            settings["max_tokens"] = request.max_tokens
        tools = [
            ToolDefinition(
                name=t.name,
                description=t.description,
                parameters_json_schema=t.parameters,
                strict=False,
            )
            for t in request.tools
        ]
        try:
            response = await model_request(
                self._client,
                _history(request.messages),
                model_settings=settings,
                model_request_parameters=ModelRequestParameters(function_tools=tools),
            )
        except exceptions.ModelContextWindowExceededError:
            return Reply(finish="context", usage=Usage())
        except exceptions.ContentFilterError:
            return Reply(finish="filtered", usage=Usage())
        except exceptions.OutputTokenLimitExceeded:
            return Reply(finish="length", usage=Usage())
        except exceptions.ModelAuthenticationError as error:
            cure = f"Check {KEY_VARIABLES[self.provider][0]}."
            raise Unavailable(f"{self.name} refused the key: {error} {cure}") from error
        except (exceptions.ModelRequestRejectedError, exceptions.ModelQuotaExceededError) as error:
            raise Unavailable(f"{self.name} refused the request: {error}") from error
        except (exceptions.AgentRunError, ValueError, TypeError, AttributeError) as error:
            # The SDKs do not validate replies, so a garbled one raises the last three.
            limited = isinstance(error, exceptions.ModelRateLimitError)
            retry_after = getattr(error, "retry_after", None)
            raise Transient(f"{self.name}: {error}", retry_after, rate_limited=limited) from error
        if response.finish_reason == "error" or not (response.finish_reason or response.parts):
            raise Transient(f"{self.name} gave up on a reply.")
        return self._reply(response)

    def _reply(self, response: messages.ModelResponse) -> Reply:
        used = response.usage
        return Reply(
            text=response.text or "",
            tool_calls=tuple(
                ToolCall(
                    id=call.tool_call_id, name=call.tool_name, arguments=call.args_as_json_str()
                )
                for call in response.tool_calls
            ),
            finish=FINISHES.get(response.finish_reason or "", "stop"),  # type: ignore[arg-type]
            usage=Usage(
                input_tokens=used.input_tokens,
                output_tokens=used.output_tokens,
                cost=self._cost(used),
            ),
        )

    def _cost(self, usage: Any) -> float | None:
        try:
            return float(
                genai_prices.calc_price(usage, self.model, provider_id=self.provider).total_price
            )
        except LookupError:
            return None


def _history(conversation: tuple[Message, ...]) -> list[messages.ModelMessage]:
    names = {call.id: call.name for message in conversation for call in message.tool_calls}
    history: list[messages.ModelMessage] = []
    for message in conversation:
        if message.role == "assistant":
            calls = [messages.ToolCallPart(c.name, c.arguments, c.id) for c in message.tool_calls]
            text = [messages.TextPart(message.content)] if message.content else []
            history.append(messages.ModelResponse([*text, *calls]))
        elif history and isinstance(history[-1], messages.ModelRequest):
            history[-1] = messages.ModelRequest([*history[-1].parts, _part(message, names)])
        else:
            history.append(messages.ModelRequest([_part(message, names)]))
    return history


def _part(message: Message, tool_names: dict[str, str]) -> messages.ModelRequestPart:
    if message.role == "system":
        return messages.SystemPromptPart(message.content)
    if message.role == "tool":
        name = tool_names.get(message.tool_call_id, "tool")
        return messages.ToolReturnPart(name, message.content, message.tool_call_id)
    images = [
        messages.BinaryContent(base64.b64decode(image.base64), media_type=image.media_type)
        for image in message.images
    ]
    return messages.UserPromptPart([message.content, *images] if images else message.content)
