"""A conversation of several model calls, for the agents that act."""

from sspe.core.data import FREE, Message
from sspe.core.protocols import Reply, Request, Tool
from sspe.core.skill import Skill
from sspe.runtime.retries import RetryingModel

NO_TEXT = "(no reply)"  # some providers refuse a history with an empty message


class Dialogue:
    def __init__(self, model: RetryingModel, skill: Skill, max_tokens: int | None) -> None:
        self.model = model
        self.max_tokens = max_tokens
        text = skill.render().strip()
        self.system = [Message(role="system", content=text)] if text else []
        self.messages: list[Message] = []
        self.usage = FREE

    def add(self, message: Message) -> None:
        self.messages.append(message)

    async def ask(self, tools: tuple[Tool, ...] = ()) -> Reply:
        messages = (*self.system, *self.messages)
        request = Request(messages=messages, tools=tools, max_tokens=self.max_tokens)
        reply = await self.model.complete(request)
        self.usage += reply.usage
        return reply
