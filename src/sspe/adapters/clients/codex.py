"""Codex: `codex exec --json`, with its stream of JSON events."""

from typing import Any

from sspe.adapters.clients.transcript import Transcript
from sspe.core.data import Usage
from sspe.core.options import AdapterOptions

PRODUCT = "Codex"
KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
HOW_TO_ALLOW = "If the task needs it, allow it in Codex's own configuration"


def command(
    prompt: str, skill: str | None, model: str, settings: AdapterOptions
) -> tuple[list[str], str]:
    """The arguments, and the standard input."""
    sandbox = "read-only" if skill is None else "workspace-write"
    words = ["exec", "--json", "--skip-git-repo-check", "--ephemeral", "--sandbox", sandbox]
    if model:
        words += ["-m", model]
    if settings.reasoning_effort:
        words += ["-c", f'model_reasoning_effort="{settings.reasoning_effort}"']
    return [*words, "-"], f"{skill}\n\nThe task:\n{prompt}" if skill else prompt


def read(events: list[dict[str, Any]]) -> Transcript:
    session = Transcript()
    for event in events:
        match event.get("type"):
            case "item.completed":
                _read_item(session, event["item"])
            case "turn.completed":
                used = event.get("usage") or {}
                session.usage = Usage(
                    input_tokens=used.get("input_tokens") or 0,  # the cached ones included
                    output_tokens=used.get("output_tokens") or 0,
                    cost=None,
                )
                session.ended, session.error = True, ""  # it got past any earlier error
            case "turn.failed":
                session.error = str(event["error"]["message"]) or "The turn failed."
            case "error":
                session.error = str(event["message"]) or "The turn failed."
    return session


def _read_item(session: Transcript, item: dict[str, Any]) -> None:
    key, kind = item.get("id", ""), item["type"]
    if item.get("status") == "declined":
        session.denied.append(str(item.get("command") or kind))
    match kind:
        case "agent_message":
            session.answer = item["text"]
            session.said(item["text"])
        case "command_execution":
            session.called(key, "shell", {"command": item["command"]})
            status = f"\n[exit status {item['exit_code']}]" if item.get("exit_code") else ""
            session.got(key, (item.get("aggregated_output") or "") + status)
        case "file_change":
            session.called(key, "apply_patch", {"changes": item["changes"]})
            session.got(key, item.get("status"))
        case "mcp_tool_call":
            session.called(key, f"{item['server']}.{item['tool']}", item.get("arguments") or {})
            session.got(key, item.get("error") or (item.get("result") or {}).get("content"))
        case "web_search":
            session.called(key, "web_search", {"query": item.get("query")})
