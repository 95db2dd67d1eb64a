"""A router and two answering agents on pydantic-ai. sspe calls `run`."""

import os

from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelAPIError
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import sspe

DESKS = ("billing", "workshop")
SERVER = OpenAIProvider(
    base_url=os.environ.get("AGENT_BASE_URL", "http://localhost:11434/v1"),
    api_key=os.environ.get("AGENT_API_KEY", "none"),
)
AGENT = Agent(OpenAIChatModel(os.environ.get("AGENT_MODEL", "qwen3"), provider=SERVER))


async def run(skill, task):
    """Reads only the parts that it needs, so an edit to the other desk costs no new run."""
    routed = await ask(skill["router"], task.input)
    desk = next((name for name in DESKS if name in routed.output.lower()), None)
    if desk is None:
        return {"output": "", "trace": {"router": routed}, "usage": routed.usage}
    answered = await ask(skill[desk], task.input)
    return {
        "output": answered.output,
        "trace": {"router": routed, desk: answered},  # shows the writer which part went wrong
        "usage": routed.usage + answered.usage,
    }


async def ask(instructions, message):
    try:
        return await AGENT.run(message, instructions=instructions)
    except ModelAPIError as error:
        raise sspe.Unavailable(str(error)) from error  # an outage is not a wrong answer
