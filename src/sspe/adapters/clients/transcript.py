"""What one run of a client came to, whichever client it was."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sspe.core.data import UNPRICED, Message, ToolCall, Usage, as_text
from sspe.core.text import clip

RESULT_LENGTH = 8000  # characters of one tool's result that the trace keeps


@dataclass
class Transcript:
    answer: str = ""
    trace: list[Message] = field(default_factory=list)
    usage: Usage = UNPRICED
    ended: bool = False  # the client reported the end of its turn
    error: str = ""
    crashed: bool = False  # the error came in the midst of the task
    too_long: bool = False  # for the model's context
    cut_off: bool = False  # at the reply's length limit
    limit: str = ""  # on time, turns or output, in words
    denied: list[str] = field(default_factory=list)

    def said(self, text: str) -> None:
        self.trace.append(Message(role="assistant", content=text))

    def called(self, key: str, name: str, arguments: Any) -> None:
        call = ToolCall(id=key, name=name, arguments=as_text(arguments))
        self.trace.append(Message(role="assistant", tool_calls=(call,)))

    def got(self, key: str, result: Any) -> None:
        if isinstance(result, list):
            result = "\n".join(part.get("text") or f"[{part.get('type')}]" for part in result)
        text = clip(as_text(result or ""), RESULT_LENGTH)
        self.trace.append(Message(role="tool", content=text, tool_call_id=key))

    @property
    def steps(self) -> tuple[Message, ...]:
        """The trace without the final answer."""
        final = Message(role="assistant", content=self.answer)
        return tuple(self.trace[:-1] if self.trace[-1:] == [final] else self.trace)


def events_in(printed: str) -> list[dict[str, Any]]:
    """One JSON object a line. A client may print other lines between them."""
    events = []
    for line in printed.split("\n"):
        with suppress(ValueError, RecursionError):
            # A client that cuts a long text can leave half a character behind.
            whole = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
            events.append(json.loads(whole))
    return [event for event in events if isinstance(event, dict)]
