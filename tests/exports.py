"""The job of `frameworks`, as services and clients write it down."""

import json
from pathlib import Path

from frameworks import ANSWER, FOUND, QUESTION, SKILL

START = 1_790_000_000  # 2026-09-21 14:13:20 UTC
CALL = {"id": "c1", "function": {"name": "find_parcel", "arguments": '{"depot": "north"}'}}


def save(name, records):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return name


def observation(trace, name, kind, given, gave, second=20, **more):
    return {
        "id": f"{trace}-{name}",
        "trace_id": trace,
        "parent_observation_id": "" if name == "root" else f"{trace}-root",
        "type": kind,
        "name": name,
        "start_time": f"2026-09-21 14:13:{second}.000000",
        "end_time": "2026-09-21 14:13:25.000000",
        "input": json.dumps(given),
        "output": json.dumps(gave),
        "level": "DEFAULT",
        **more,
    }


def langfuse_run(trace="t1", question=QUESTION, answer=ANSWER):
    asked = [{"role": "system", "content": SKILL}, {"role": "user", "content": question}]
    called = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    history = [*asked, called, {"role": "tool", "tool_call_id": "c1", "content": FOUND}]
    counts = {"usage_details": {"input": 6, "input_cached_tokens": 4, "output": 2, "total": 12}}
    said = {"role": "assistant", "content": answer}
    return [
        observation(trace, "second", "GENERATION", history, said, 23, total_cost=0.25, **counts),
        observation(trace, "find_parcel", "TOOL", {"depot": "north"}, FOUND, 22),
        observation(trace, "first", "GENERATION", asked, called, 21, total_cost=0.25, **counts),
        observation(trace, "root", "SPAN", {"args": [question], "kwargs": {}}, answer),
    ]


def langfuse_score(trace, value, name="user-feedback", day=22, **more):
    fields = {"data_type": "NUMERIC", "source": "API", "comment": None, "string_value": None}
    when = f"2026-09-{day} 09:00:00.000000"
    return {"trace_id": trace, "name": name, "value": value, "timestamp": when} | fields | more


def langfuse_correction(trace, text, **more):
    return langfuse_score(trace, 0, "output", data_type="CORRECTION", string_value=text, **more)


def claude_lines(*entries):
    """Each entry is a role, its content and other fields. A line follows the one before it."""
    return [{"type": "queue-operation", "operation": "enqueue", "sessionId": "s"}] + [
        {
            "type": role,
            "uuid": f"u{n}",
            "parentUuid": f"u{n - 1}" if n else None,
            "isSidechain": False,
            "sessionId": "s",
            "timestamp": f"2026-09-21T14:13:{20 + n}.000Z",
            "message": {"role": role, "content": content, "id": more.pop("id", f"m{n}")}
            | ({"usage": {"input_tokens": 10, "output_tokens": 2}} if role == "assistant" else {}),
        }
        | more
        for n, (role, content, more) in enumerate(entries)
    ]


def claude_turn():
    call = {"type": "tool_use", "id": "c1", "name": "find_parcel", "input": {"depot": "north"}}
    return [
        ("user", QUESTION, {}),
        ("assistant", [{"type": "thinking", "thinking": "Hm."}], {"id": "first"}),
        ("assistant", [call], {"id": "first"}),
        ("user", [{"type": "tool_result", "tool_use_id": "c1", "content": FOUND}], {}),
        ("user", [{"type": "text", "text": SKILL}], {"isMeta": True}),
        ("assistant", [{"type": "text", "text": ANSWER}], {}),
    ]


def responses_items():
    return [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": QUESTION}]},
        {"type": "reasoning", "id": "rs1", "summary": []},
        {"type": "function_call", "id": "fc1", "call_id": "c1", **CALL["function"]},
        {"type": "function_call_output", "call_id": "c1", "output": FOUND},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": ANSWER}],
        },
    ]


def codex_lines():
    def count(calls):
        last = {"input_tokens": 10, "cached_input_tokens": 4, "output_tokens": 2}
        info = {"last_token_usage": last, "total_token_usage": {"total_tokens": 12 * calls}}
        return "event_msg", {"type": "token_count", "info": info}

    context = {"role": "user", "content": "<environment_context>…</environment_context>"}
    lines = [
        ("session_meta", {"id": "s"}),
        ("response_item", {"type": "message", "role": "developer", "content": SKILL}),
        ("response_item", context),
        *(("response_item", item) for item in responses_items()),
        *map(count, (1, 1, 2)),
        ("event_msg", {"type": "task_complete", "last_agent_message": ANSWER}),
    ]
    return [{"timestamp": "2026-09-21T14:13:20Z", "type": k, "payload": p} for k, p in lines]
