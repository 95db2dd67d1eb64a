"""A stand-in for `claude` and `codex` that prints their documented events. It proves plumbing.

It logs each call to $STAND_IN/calls.jsonl. A script in agent.json or model.json there replaces
its output. Its work is good when the skill says "Head the notes.".
"""

import argparse
import json
import os
import re
import sys
import time


def arguments(kind):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    if kind == "claude":
        switches = "-p --verbose --no-session-persistence --disable-slash-commands"
        switches += " --strict-mcp-config"
        valued = "--output-format --append-system-prompt --model --effort --allowedTools --tools"
    else:
        switches, valued = "--json --skip-git-repo-check --ephemeral", "--sandbox -m -c"
        parser.add_argument("command", choices=["exec"])
        parser.add_argument("prompt", choices=["-"])
    for name in switches.split():
        parser.add_argument(name, action="store_true")
    for name in valued.split():
        parser.add_argument(name)
    return vars(parser.parse_args())


def think(prompt):
    if prompt.startswith("Judge"):
        passed = "\n# Notes" in prompt
        numbers = re.findall(r'<expectation number="(\d+)"', prompt)
        verdicts = [{"number": int(n), "evidence": "the file", "passed": passed} for n in numbers]
        return json.dumps({"verdicts": verdicts})
    if prompt.startswith("Propose"):
        body = re.search(r"<current_skill>\n(.*?)</current_skill>", prompt, re.DOTALL)[1]
        return f"<skill>\n{body}Head the notes.\n</skill>\n<forecast>Change: a head</forecast>"
    if prompt.startswith("Keep the memory"):
        return json.dumps({name: {"tasks": "Notes."} for name in ("batch", "overall")})
    return "OK"


def claude_events(answer, is_agent, denied):
    call = {"id": "t1", "name": "Write", "input": {"file_path": "NOTES.md"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "File created"}
    yield {"type": "system", "subtype": "init"}
    if is_agent:
        yield {"type": "assistant", "message": {"content": [{"type": "tool_use", **call}]}}
        yield {"type": "user", "message": {"content": [result]}}
    yield {"type": "assistant", "message": {"content": [{"type": "text", "text": answer}]}}
    yield {
        "type": "result",
        "subtype": "success",
        "is_error": False,
        "result": answer,
        "usage": {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5},
        "total_cost_usd": 0.01,
        "permission_denials": [{"tool_name": "Write", "tool_input": call["input"]}] * denied,
    }


def codex_events(answer, is_agent):
    command = {"command": "tee NOTES.md", "aggregated_output": "File created", "exit_code": 0}
    yield {"type": "thread.started", "thread_id": "1"}
    yield {"type": "error", "message": "Reconnecting... 1/5"}
    if is_agent:
        item = {"id": "t1", "type": "command_execution", "status": "completed", **command}
        yield {"type": "item.completed", "item": item}
    yield {"type": "item.completed", "item": {"id": "t2", "type": "agent_message", "text": answer}}
    usage = {"input_tokens": 100, "cached_input_tokens": 90, "output_tokens": 5}
    yield {"type": "turn.completed", "usage": usage}


def main():
    kind, home = os.path.basename(sys.argv[0]), os.environ["STAND_IN"]
    given, prompt = arguments(kind), sys.stdin.read()
    is_agent = given["tools"] is None if kind == "claude" else given["sandbox"] != "read-only"
    files = sorted(os.path.join(top, n)[2:] for top, _, names in os.walk(".") for n in names)
    seen = {"given": given, "prompt": prompt, "folder": os.getcwd(), "files": files}
    with open(f"{home}/calls.jsonl", "a", encoding="utf-8") as log:
        log.write(json.dumps(seen | {"is_agent": is_agent}) + "\n")
    if os.path.exists(script := f"{home}/{'agent' if is_agent else 'model'}.json"):
        with open(script, encoding="utf-8") as file:
            events, status, seconds = json.load(file)
        print(*(e if isinstance(e, str) else json.dumps(e) for e in events), sep="\n", flush=True)
        time.sleep(seconds)
        return status
    denied = is_agent and kind == "claude" and "Write" not in (given["allowedTools"] or "")
    if is_agent and not denied:
        good = "Head the notes." in (given.get("append_system_prompt") or prompt)
        with open("NOTES.md", "w", encoding="utf-8") as notes:
            notes.write("# Notes\n" * good + "Things changed.\n")
    answer = "Done." if is_agent else think(prompt)
    if kind == "claude":
        print(*map(json.dumps, claude_events(answer, is_agent, denied)), sep="\n")
    else:
        print(*map(json.dumps, codex_events(answer, is_agent)), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
