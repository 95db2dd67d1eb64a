"""Claude Code: `claude -p`, with its stream of JSON events."""

from typing import Any

from sspe.adapters.clients.transcript import Transcript
from sspe.core.data import Usage, as_text
from sspe.core.options import AdapterOptions

PRODUCT = "Claude Code"
KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
HOW_TO_ALLOW = "If the task needs it, name it with --allow-tools"
LONGEST_ARGUMENT = 100_000  # bytes; Linux refuses one over 128 KB
INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def command(
    prompt: str, skill: str | None, model: str, settings: AdapterOptions
) -> tuple[list[str], str]:
    """The arguments, and the standard input."""
    words = ["-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]
    words.append("--disable-slash-commands")  # an installed skill would shadow the candidate
    if model:
        words += ["--model", model]
    if effort := settings.reasoning_effort:
        words += ["--effort", "low" if effort in ("none", "minimal") else effort]
    if skill is None:
        return [*words, "--strict-mcp-config", "--tools", ""], prompt
    if len(skill.encode()) > LONGEST_ARGUMENT or "\0" in skill:
        prompt = f"{skill}\n\n{prompt}"
    elif skill:
        words += ["--append-system-prompt", skill]
    if settings.allow_tools:
        words += ["--allowedTools", ",".join(settings.allow_tools)]
    return words, prompt


def read(events: list[dict[str, Any]]) -> Transcript:
    session = Transcript()
    for event in events:
        if event.get("type") in ("assistant", "user"):
            _read_message(session, event)
        elif event.get("type") == "result":
            _read_result(session, event)
    return session


def _read_message(session: Transcript, event: dict[str, Any]) -> None:
    content = event["message"].get("content")
    for part in content if isinstance(content, list) else ():
        if part["type"] == "tool_use":
            session.called(part.get("id", ""), part["name"], part.get("input", {}))
        elif part["type"] == "tool_result":
            session.got(part.get("tool_use_id", ""), part.get("content"))
        elif part["type"] == "text" and event["type"] == "assistant":
            session.said(part["text"])


def _read_result(session: Transcript, event: dict[str, Any]) -> None:
    used, subtype = event.get("usage") or {}, event.get("subtype", "success")
    session.ended = True
    session.usage = Usage(
        input_tokens=sum(used.get(name) or 0 for name in INPUT_TOKENS),
        output_tokens=used.get("output_tokens") or 0,
        cost=event.get("total_cost_usd"),
    )
    session.denied = [
        f"{denial['tool_name']} {as_text(denial.get('tool_input', {}))[:150]}"
        for denial in event.get("permission_denials") or ()
    ]
    text = as_text(event.get("result") or "")
    if subtype == "error_max_turns":
        session.limit = "It reached its limit on turns."
    elif event.get("is_error") or subtype != "success":  # the two can disagree
        session.error = " ".join([text, *map(str, event.get("errors") or ())]).strip() or subtype
        session.crashed = subtype == "error_during_execution" and bool(session.trace)
    else:
        session.answer, session.cut_off = text, event.get("stop_reason") == "max_tokens"
