"""An agent with two tools, on any Chat Completions server. sspe calls `run`."""

import json
import os

import httpx2

import sspe

MOST_TURNS = 6
HTTP = httpx2.Client(timeout=120)
STOCK = {"bolts": 120, "nuts": 340, "washers": 75, "hinges": 48, "brackets": 16, "springs": 210}
RESERVED = {"bolts": 20, "nuts": 15, "washers": 30, "hinges": 6, "brackets": 9, "springs": 60}
TOOLS = {
    "on_shelf": ("How many of an item are on the shelf.", STOCK),
    "reserved": ("How many of an item are promised to customers.", RESERVED),
}
ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
DECLARED = [
    {"type": "function", "function": {"name": name, "description": about, "parameters": ITEM}}
    for name, (about, _) in TOOLS.items()
]


def run(skill, task):
    messages = [{"role": "system", "content": skill}, {"role": "user", "content": task.input}]
    tokens = 0
    for _ in range(MOST_TURNS):
        reply = ask(messages)
        tokens += reply.get("usage", {}).get("total_tokens", 0)
        message = reply["choices"][0]["message"]
        if not message.get("tool_calls"):
            # The trace lets the writer see which tools were used, and which were not.
            return {"output": message["content"], "trace": messages[2:], "usage": tokens}
        messages.append(message)
        for call in message["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": use(call)})
    return {"output": "", "trace": messages[2:], "usage": tokens}


def ask(messages):
    url = os.environ.get("AGENT_BASE_URL", "http://localhost:11434/v1")
    body = {
        "model": os.environ.get("AGENT_MODEL", "qwen3"),
        "messages": messages,
        "tools": DECLARED,
    }
    try:
        response = HTTP.post(f"{url}/chat/completions", json=body)
        return response.raise_for_status().json()
    except httpx2.HTTPError as error:
        raise sspe.Unavailable(f"{url}: {error}") from error  # an outage is not a wrong answer


def use(call):
    """The tools only read, so they are safe to run many times and at once."""
    try:
        _, counts = TOOLS[call["function"]["name"]]
        return str(counts[json.loads(call["function"]["arguments"])["item"]])
    except (KeyError, TypeError, ValueError):
        return f"Name one of these items: {', '.join(STOCK)}."
