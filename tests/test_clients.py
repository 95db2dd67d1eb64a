"""Coding agents, against stand-in programs. No real client is within reach: PATH has only those."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest

from sspe.adapters.agents.coding_agent import ClientAgent
from sspe.adapters.models.coding_model import ClientModel
from sspe.core.errors import Transient, Unavailable
from sspe.core.protocols import Assignment, Request
from sspe.core.skill import Skill
from sspe.session.settings import make_settings

EXAMPLES = Path(__file__).parents[1] / "examples"


class StandIns:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        folder.mkdir()
        source = Path(__file__).with_name("client_stand_in.py").read_text(encoding="utf-8")
        for name in ("claude", "codex"):
            (folder / name).write_text(f"#!{sys.executable} -S\n{source}", encoding="utf-8")
            (folder / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(folder))
        monkeypatch.setenv("STAND_IN", str(folder))

    def script(self, *events, role="agent", status=0, seconds=0):
        (self.folder / f"{role}.json").write_bytes(json.dumps([events, status, seconds]).encode())

    def calls(self, is_agent=True):
        lines = (self.folder / "calls.jsonl").read_bytes().splitlines()
        return [call for call in map(json.loads, lines) if call["is_agent"] == is_agent]


@pytest.fixture(autouse=True)
def clients(tmp_path, monkeypatch):
    return StandIns(tmp_path / "bin", monkeypatch)


@pytest.fixture
def skill():
    shutil.copytree(EXAMPLES / "release-notes", "skill")
    return ["skill", "--skill", "skill"]


def run(spec, body="Be brief.", **options):
    agent = ClientAgent(spec, make_settings({"allow_tools": ["Write"], **options}))
    return asyncio.run(agent.run(Assignment(skill=Skill.of(body), input="--help; $(x)")))


def result(text="", subtype="success", is_error=True):
    return {"type": "result", "subtype": subtype, "is_error": is_error, "result": text}


def turn_failed(message):
    return {"type": "turn.failed", "error": {"message": message}}


WORKING = {"type": "assistant", "message": {"content": [{"type": "text", "text": "On it \ud83d"}]}}
DECLINED = {"type": "command_execution", "command": "curl x", "status": "declined"}


@pytest.mark.parametrize(
    ("kind", "tool", "cost"), [("claude", "Write", 0.01), ("codex", "shell", None)]
)
def test_a_run_gives_the_answer_tool_calls_files_and_usage(clients, kind, tool, cost):
    ran = run(f"{kind}:small", reasoning_effort="high")
    assert (ran.output, ran.failure, list(ran.files)) == ("Done.", "", ["NOTES.md"])
    called, returned = ran.trace
    assert (called.tool_calls[0].name, returned.content) == (tool, "File created")
    assert (ran.usage.input_tokens, ran.usage.output_tokens, ran.usage.cost) == (100, 5, cost)
    [call] = clients.calls()
    assert "small" in call["given"].values()
    assert "high" in str(call["given"])
    assert call["prompt"].endswith("--help; $(x)")
    assert "Be brief." in call["given"].get("append_system_prompt", call["prompt"])


def test_a_skill_too_long_for_an_argument_goes_with_the_prompt(clients):
    assert run("claude", "word " * 40_000).output == "Done."
    assert clients.calls()[0]["prompt"].count("word") == 40_000


def test_each_run_has_its_own_folder_without_the_evals(cli, clients, skill):
    flags = ["--agent", "claude", "--model", "claude", "--allow-tools", "Write", "--limit", 2]
    scored = cli("eval", *skill, *flags, "--json").json
    first, second = sorted(clients.calls(), key=lambda call: call["prompt"])
    assert first["folder"] != second["folder"]
    assert not Path(first["folder"]).exists()
    assert first["files"] == [".skill/SKILL.md", ".skill/references/style.md", "files/1.4.0.log"]
    assert "files/1.4.0.log" in first["prompt"]
    assert "linter" not in json.dumps(first)
    assert all(c["files"] == [] and c["given"]["tools"] == "" for c in clients.calls(False))
    assert (scored["tokens"], scored["cost"]) == (5 * 105, pytest.approx(0.05))


def test_a_denied_tool_is_an_error_and_allowing_it_resumes(cli, skill):
    words = ["evolve", *skill, "--run", "run", "--no-split", "--agent", "claude", "--json"]
    words += ["--model", "claude", "--gate", "paper", "--concurrency", 1]
    denied = cli(*words)
    assert denied.status == 3
    assert "Write" in denied.err
    assert "--allow-tools" in denied.err
    assert cli(*words, "--allow-tools", "Write").json["commits"] == 1


@pytest.mark.parametrize(
    ("kind", "events", "error"),
    [
        ("claude", [WORKING, result("You've hit your limit, resets 3pm")], Unavailable),
        ("claude", [WORKING, result("usage limit reached", "error_during_execution")], Unavailable),
        ("claude", [result("Invalid API key. Please run /login")], Unavailable),
        ("claude", [result("Something that nobody has seen before")], Unavailable),
        ("claude", ["error: unknown option"], Unavailable),
        ("claude", [{"type": "assistant", "message": 3}], Unavailable),
        ("claude", [WORKING, result("API Error: 529 Overloaded")], Transient),
        ("codex", [turn_failed("You've hit your usage limit.")], Unavailable),
        ("codex", [turn_failed("Rate limit reached for requests")], Transient),
        ("codex", [{"type": "error", "message": "stream disconnected"}], Transient),
        (
            "codex",
            [{"type": "item.completed", "item": DECLINED}, {"type": "turn.completed"}],
            Unavailable,
        ),
    ],
)
def test_an_outage_is_never_a_score(clients, kind, events, error):
    clients.script(*events)
    with pytest.raises(Unavailable) as raised:
        run(kind)
    assert raised.type is error


@pytest.mark.parametrize(
    ("kind", "events", "failure"),
    [
        ("claude", [result(subtype="error_max_turns", is_error=False)], "limit on turns"),
        ("claude", [result("Prompt is too long")], "context"),
        ("claude", [WORKING], "crashed"),
        ("codex", [turn_failed("Codex ran out of room in the model's context window.")], "context"),
    ],
)
def test_a_limit_or_a_crash_in_a_task_is_its_failure(clients, kind, events, failure):
    clients.script(*events, status=1)
    ran = run(kind)
    assert failure in ran.failure
    assert ran.crashed == (failure == "crashed")


def test_the_time_limit_ends_a_run(clients):
    clients.script(seconds=60)
    assert "time limit" in run("codex", timeout=0.1).failure


def test_a_cut_off_or_overlong_model_call_says_so(clients):
    def finish(event):
        clients.script(event, role="model")
        model = ClientModel("claude", make_settings({}))
        return asyncio.run(model.complete(Request.of("Write."))).finish

    assert finish(result("half a sk", is_error=False) | {"stop_reason": "max_tokens"}) == "length"
    assert finish(result("Prompt is too long")) == "context"


@pytest.mark.parametrize(
    ("kind", "key"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "CODEX_API_KEY")]
)
def test_an_api_key_that_would_be_billed_is_named(cli, skill, monkeypatch, kind, key):
    words = [
        "eval",
        *skill,
        "--agent",
        kind,
        "--model",
        kind,
        "--limit",
        1,
        "--allow-tools",
        "Write",
    ]
    assert "bill" not in cli(*words).err
    monkeypatch.setenv(key, "not-a-real-key-0123")
    warned = cli(*words).err
    assert warned.count(f"{key} is set") == 2  # as the agent, and as the model
    assert "not-a-real-key" not in warned


def test_a_missing_client_is_named(cli, clients, skill):
    (clients.folder / "codex").unlink()
    ran = cli("eval", *skill, "--agent", "codex", "--model", "claude")
    assert (ran.status, "Install Codex" in ran.err) == (3, True)
