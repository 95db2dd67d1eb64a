"""Read what a user's agent returned: an answer, or {"output", "trace", "usage", "cost"}."""

import json
from typing import Any

from sspe.core.data import UNPRICED, Execution, Message, Usage
from sspe.runtime.processes import MAX_OUTPUT_BYTES

ENVELOPE = {"output", "trace", "usage", "cost"}


def is_envelope(answer: Any) -> bool:
    """An answer may be an object with an `output` of its own, but not also with our other keys."""
    if not (isinstance(answer, dict) and "output" in answer):
        return False
    return len(answer) == 1 or len(answer.keys() & ENVELOPE) > 1


def read_answer(answer: Any, files: dict[str, str] | None = None) -> Execution:
    """Raises ValueError if the envelope is malformed."""
    if not is_envelope(answer):
        answer = {"output": answer}
    output = _text(answer["output"])
    trace = answer.get("trace") or []
    steps = tuple(map(_message, trace if isinstance(trace, list | tuple) else [trace]))
    usage = _usage(answer.get("usage") or {}, answer.get("cost"))
    if len(output) + sum(len(step.content) for step in steps) > MAX_OUTPUT_BYTES:
        limit = MAX_OUTPUT_BYTES // 2**20
        return Execution(failure=f"The agent's answer passed the limit of {limit} MB.", usage=usage)
    return Execution(output=output, trace=steps, files=files or {}, usage=usage)


def failed(reason: str, *, crashed: bool = False) -> Execution:
    return Execution(failure=_text(reason), crashed=crashed, usage=UNPRICED)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False, default=str)
    return str(value).encode(errors="replace").decode()


def _message(step: Any) -> Message:
    try:
        message = Message.from_chat(step)
        message.model_dump_json()  # half a surrogate pair could not be journalled
        return message
    except ValueError:
        return Message(role="assistant", content=_text(step))


def _usage(usage: Any, cost: Any) -> Usage:
    if isinstance(usage, int):
        usage = {"total_tokens": usage}
    if not isinstance(usage, dict):
        raise ValueError('usage must look like {"input_tokens": 10, "output_tokens": 2}')
    written = usage.get("output_tokens") or usage.get("completion_tokens") or 0
    read = usage.get("input_tokens") or usage.get("prompt_tokens")
    return Usage(
        input_tokens=read or max(0, (usage.get("total_tokens") or 0) - written),
        output_tokens=written,
        cost=usage.get("cost") if cost is None else cost,
    )
