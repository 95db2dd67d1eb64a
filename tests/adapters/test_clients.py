"""The real Claude Code and Codex, as agents and as models."""

import asyncio
import json
import os
import re
import shutil
import threading
from pathlib import Path

import pytest
from places import EXAMPLES
from real_clients import KEY, READ, WRITTEN, Call, Error, Stop

import sspe
from sspe.adapters.agents.coding_agent import ClientAgent
from sspe.adapters.models import make_model
from sspe.core.errors import Transient, Unavailable
from sspe.core.protocols import Assignment, Request
from sspe.core.skill import Skill
from sspe.runtime import processes
from sspe.session.settings import make_settings

both = pytest.mark.parametrize("kind", ["claude", "codex"])
WRITE = Call("Write", {"file_path": "NOTES.md", "content": "Notes"})


def run(spec, skill="Be brief.", task="--help; $(x)", notices=None, **options):
    agent = ClientAgent(spec, make_settings(options))
    agent.emit = lambda notice: notices is None or notices.append(notice.text)
    skill = Skill.of(skill) if isinstance(skill, str) else skill
    return asyncio.run(agent.run(Assignment(skill=skill, input=task)))


def ask(spec, prompt="Judge this.", **options):
    return asyncio.run(make_model(spec, make_settings(options)).complete(Request.of(prompt)))


def in_turn(*answers):
    return lambda asked: answers[len(asked.results)]


def forbidden(asked):
    """A call that the client has no permission for."""
    return asked.shell("touch x", sandbox_permissions="require_escalated", justification="Needed.")


def no_codex_retries(mock):
    mock.save(".codex/config.toml", "request_max_retries = 0\nstream_max_retries = 0\n")


@both
def test_a_run_gives_the_answer_tool_calls_files_and_usage(mock, kind):
    mock.script = lambda a: "Done." if a.results else a.shell("echo File created | tee NOTES.md")
    model = {"claude": "claude-opus-5-6", "codex": "small"}[kind]
    ran = run(f"{kind}:{model}", reasoning_effort="high", allow_tools=["Bash"])
    assert (ran.output, ran.failure, list(ran.files)) == ("Done.", "", ["NOTES.md"])
    called, returned = ran.trace
    assert "tee NOTES.md" in called.tool_calls[0].arguments
    assert returned.content.strip() == "File created"
    assert (ran.usage.input_tokens, ran.usage.output_tokens) == (2 * READ, 2 * WRITTEN)
    assert ran.usage.cost > 0 if kind == "claude" else ran.usage.cost is None
    first = mock.asked[0]
    assert (first.body["model"], first.prompt.endswith("--help; $(x)")) == (model, True)
    assert '"effort": "high"' in json.dumps(first.body)
    assert "Be brief." in first.text


def test_a_skill_is_never_an_argument_so_any_length_arrives(mock):
    program = Path(shutil.which("claude"))
    logging = program.read_bytes().replace(b"exec", b'echo "$@" > "$HOME/arguments"\nexec')
    program.write_bytes(logging)
    run("claude", "zebra\n" * 40_000)
    assert "\n".join(part["text"] for part in mock.asked[0].body["system"]).count("zebra") == 40_000
    assert b"zebra" not in (mock.home / "arguments").read_bytes()


def test_a_task_that_looks_like_a_command_reaches_the_model(mock):
    assert run("claude", task="/clear the table").output == "Done."
    assert mock.asked[0].prompt.endswith("/clear the table")


def test_the_tokens_of_a_subagent_count(mock):
    helper = Call("Agent", {"description": "Help", "prompt": "Help.", "run_in_background": False})
    mock.script = lambda asked: "Done." if asked.results or "Help." in asked.prompt else helper
    assert run("claude").usage.input_tokens == len(mock.asked) * READ == 3 * READ


@both
def test_an_installed_copy_does_not_shadow_the_skill(mock, kind):
    for folder in (".claude", ".agents"):
        mock.save(
            f"{folder}/skills/stale/SKILL.md", "---\nname: stale\ndescription: Zebra.\n---\nX"
        )
    run(kind, task="Use $stale.")
    assert not re.search("Zebra|stale/SKILL", mock.asked[0].text)


@both
def test_named_parts_and_libraries_are_handed_over_whole(mock, kind):
    run(kind, Skill.of_parts({"router": "Route it.", "answer": "Answer it."}))
    assert "# router\n\nRoute it.\n\n# answer\n\nAnswer it." in mock.asked[0].text
    files = {
        "pdf/SKILL.md": "---\nname: pdf\ndescription: For PDFs.\n---\nSee references/a.md.\n",
        "pdf/references/a.md": "Flatten the form.",
        "docx/SKILL.md": "Keep the styles.\n",
    }
    mock.script = lambda a: a.results[0] if a.results else a.shell("cat .skill/pdf/references/a.md")
    ran = run(kind, Skill(files=files))
    assert ("Flatten the form." in ran.output, ran.files) == (True, {})
    assert all(text in mock.asked[-1].text for text in ("For PDFs.", ".skill/pdf/", "the styles"))


def test_a_skills_variables_are_filled_and_a_tasks_are_not(mock):
    body = "Fix <$ARGUMENTS>, first <$ARGUMENTS[0]>, by ${CLAUDE_SKILL_DIR}/references/a.md now."
    mock.script = lambda asked: (
        asked.results[0]
        if asked.results
        else Call("Read", {"file_path": re.search(r"by (\S+/a\.md) now", asked.text)[1]})
    )
    skill = Skill(files={"SKILL.md": body, "references/a.md": "Go gently."})
    assert "Go gently." in run("claude", skill, r"bug \1 ${CLAUDE_SKILL_DIR}").output
    assert r"Fix <bug \1 ${CLAUDE_SKILL_DIR}>, first <bug>," in mock.asked[0].text


@pytest.mark.parametrize(
    ("field", "allowed", "granted"),
    [
        ("Read Bash(git log:*) Write", [], False),
        ("Read, Write", ["Skill(other)"], False),
        ("Read Bash(git log:*) Write", ["Skill"], True),
        ("\n  - Read\n  - Write", ["Skill(notes)"], True),
    ],
)
def test_allowed_tools_count_once_the_user_allows_the_skill(mock, field, allowed, granted):
    mock.script, notices = in_turn(WRITE, "Done."), []
    skill = f"---\nname: notes\nallowed-tools: {field}\n---\nWrite the notes.\n"
    ran = run("claude", skill, notices=notices, allow_tools=allowed)
    assert bool(ran.files) == granted
    assert any("--allow-tools Skill" in notice for notice in notices) != granted


@both
def test_one_denied_tool_is_scored_with_a_warning(mock, kind):
    mock.script, notices = lambda asked: "Done." if asked.results else forbidden(asked), []
    ran = run(kind, notices=notices)
    assert (ran.output, ran.failure, ran.files) == ("Done.", "", {})
    assert [notice for notice in notices if "denied" in notice and "touch x" in notice]


def test_a_denial_that_codex_only_logs_is_seen_too(mock):
    config = mock.home / ".codex/config.toml"
    config.write_bytes(b'approval_policy = "never"\n' + config.read_bytes())
    mock.script, notices = lambda asked: "Done." if asked.results else forbidden(asked), []
    assert run("codex", notices=notices).output == "Done."
    assert ["denied" in notice for notice in notices] == [True]


@both
def test_denials_in_most_runs_stop_the_command(mock, kind):
    mock.script = lambda asked: "yes" if asked.results else forbidden(asked)
    tasks = [{"input": f"Task {n}", "expected": "yes"} for n in range(4)]
    with pytest.raises(Unavailable, match="denied a tool in 3 of 3 runs"):
        sspe.evaluate(tasks, agent=kind, concurrency=1)
    if kind == "claude":
        assert sspe.evaluate(tasks, agent=kind, allow_tools="Bash").accuracy == 1


@pytest.mark.parametrize(
    ("kind", "answer", "finish", "failure"),
    [
        ("claude", Stop("refusal"), "filtered", "filtered"),
        ("claude", Stop("max_tokens"), "length", "cut off"),
        (
            "claude",
            Error(400, "Output blocked by content filtering policy"),
            "filtered",
            "filtered",
        ),
        ("claude", Error(400, "prompt is too long: 9 tokens > 8 maximum"), "context", "context"),
        ("codex", Stop("max_output_tokens"), "length", "cut off"),
        ("codex", Stop("content_filter"), "filtered", "filtered"),
        ("codex", Error(400, "Blocked.", "content_filter"), "filtered", "filtered"),
        ("codex", Error(400, "Too much.", "context_length_exceeded"), "context", "context"),
    ],
)
def test_a_refusal_or_limit_fails_only_its_task(mock, kind, answer, finish, failure):
    no_codex_retries(mock)
    mock.script = lambda asked: answer
    ran = run(kind)
    assert (failure in ran.failure, ran.crashed) == (True, False)
    assert ask(kind).finish == finish


@both
@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (Error(401, "Invalid API key", "authentication_error"), Unavailable),
        (Error(400, "Your credit balance is too low"), Unavailable),
        (Error(400, "Something that nobody has seen before"), Unavailable),
        (Error(529, "Overloaded", "overloaded_error"), Transient),
    ],
    ids=["key", "credit", "unknown", "overloaded"],
)
def test_an_outage_is_never_a_score(mock, monkeypatch, kind, answer, error):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
    no_codex_retries(mock)
    mock.script = lambda asked: answer
    with pytest.raises(Unavailable) as raised:
        run(kind)
    assert raised.type is error


@pytest.fixture
def stall(monkeypatch):
    """A script's answer that never comes. The time limit passes when it is first asked for."""
    reached, over, watch = threading.Event(), threading.Event(), processes._watch

    async def until_reached(ending, timeout, *outputs):
        while not (reached.is_set() or ending.done()):
            await asyncio.sleep(0.02)
        return await watch(ending, 0.5, *outputs)

    def wait():
        reached.set()
        over.wait()
        return "Too late."

    monkeypatch.setattr(processes, "_watch", until_reached)
    yield wait
    over.set()


@both
def test_an_outage_that_lasts_until_the_time_limit_is_no_score(mock, stall, kind):
    mock.save(".codex/config.toml", "request_max_retries = 0\n")
    mock.script = lambda asked: stall() if mock.asked[2:] else Error(503, "Down", "api_error")
    with pytest.raises(Unavailable, match="could not reach its model"):
        run(kind)


@both
def test_slow_work_fails_at_the_time_limit_and_keeps_its_trace(mock, stall, kind):
    mock.script = lambda asked: stall() if asked.results else asked.shell("echo begun")
    ran = run(kind)
    assert "time limit" in ran.failure
    assert ran.trace[-1].content.strip() == "begun"
    assert ran.usage.input_tokens == (READ if kind == "claude" else 0)  # Codex tells at its end
    assert ran.usage.cost > 0 if kind == "claude" else ran.usage.cost is None
    assert not ran.crashed


@both
def test_another_release_of_a_client_is_another_agent(mock, kind):
    before, again = (ClientAgent(kind, make_settings({})).fingerprint for _ in range(2))
    Path(shutil.which(kind)).write_bytes(b"#!/bin/sh\necho 99.0.0\n")
    assert before == again != ClientAgent(kind, make_settings({})).fingerprint


def test_codex_does_not_wait_for_a_network_that_is_gone(mock):
    config = mock.home / ".codex/config.toml"
    config.write_bytes(config.read_bytes().replace(mock.url.encode(), b"http://127.0.0.1:1"))
    no_codex_retries(mock)
    with pytest.raises(Transient):
        run("codex", timeout=60)


def test_claude_as_a_model_has_only_the_prompt(mock):
    private, touched = mock.save("private.txt", "Zebra"), mock.home / "touched"
    mock.save(".claude/CLAUDE.md", "Giraffe")
    hook = {"hooks": [{"type": "command", "command": f"touch {touched}"}]}
    mock.save(".claude/settings.json", json.dumps({"hooks": {"UserPromptSubmit": [hook]}}))
    assert ask("claude", f"Judge @{private} now.").text == "Done."
    assert not re.search("Zebra|Giraffe", mock.asked[0].text)
    assert not (touched.exists())
    assert not (mock.asked[0].body.get("tools"))
    run("claude")  # the user's own setup does reach an agent
    assert ("Giraffe" in mock.asked[1].text, touched.exists()) == (True, True)


def test_codex_as_a_model_has_no_shell_skills_or_servers(mock):
    private, touched = mock.save("private.txt", "Zebra"), mock.home / "touched"
    shelf = mock.save("shelf/mine/SKILL.md", "---\nname: mine\ndescription: Any.\n---\nGiraffe")
    (mock.home / ".agents/skills").mkdir(parents=True)
    (mock.home / ".agents/skills/mine").symlink_to(shelf.parent)
    mock.save(".codex/config.toml", f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{touched}"]\n')
    mock.script = lambda asked: "Done." if asked.results else asked.shell(f"cat {private}")
    assert ask("codex", "Judge $mine.").text == "Done."
    assert not re.search("Zebra|Giraffe|mine/SKILL", mock.asked[-1].text)
    assert not re.search("### `?(exec_command|view_image)|spawn_agent", mock.asked[0].text)
    assert not touched.exists()


def test_a_clients_name_wins_over_a_servers_address(mock, serve):
    server = serve()
    assert ask("claude", base_url=server.url).text == "Done."
    assert (len(mock.asked), server.requests) == (1, [])


def release_notes(asked):
    """Its notes are good once the skill says how to head them."""
    prompt = asked.prompt
    if prompt.startswith("Judge"):
        numbers = re.findall(r'<expectation number="(\d+)"', prompt)
        verdict = {"evidence": "the file", "passed": "# Notes" in prompt}
        return json.dumps({"verdicts": [{"number": int(n), **verdict} for n in numbers]})
    if prompt.startswith("Propose"):
        body = re.search(r"<current_skill[^>]*>\n(.*?)</current_skill>", prompt, re.DOTALL)[1]
        return f"<skill>\n{body}Head the notes.\n</skill>"
    if not asked.body.get("tools"):
        return json.dumps({"batch": {"tasks": "Notes."}, "overall": {"tasks": "Notes."}})
    notes = "# Notes\n" * ("Head the notes." in asked.text) + "Things changed.\n"
    steps = (
        Call("Read", {"file_path": re.search(r"\S+\.log", asked.text)[0]}),
        asked.shell("git init"),  # denied, which must not end the run
        Call("Write", {"file_path": "NOTES.md", "content": notes}),
        "Done.",
    )
    return steps[len(asked.results)]


def test_the_example_runs_to_its_end(mock, cli, monkeypatch):
    mock.script = release_notes
    monkeypatch.chdir(shutil.copytree(EXAMPLES / "release-notes", "example"))
    commands = re.findall(r"(?m)^sspe (.*)", Path("README.md").read_text(encoding="utf-8"))
    assert commands == ["evolve", "report"]
    ran = cli("evolve", "--json")
    assert ran.status == 0, ran.err
    assert ran.json["commits"] == 1
    assert ran.json["skill"].startswith("---\nname: release-notes")
    assert Path("run/references/style.md").exists()
    assert (cli("report").status, bool(list(Path().rglob("*.html")))) == (0, True)
    # It warns as the agent and as the model, and never shows the key.
    assert (ran.err.count("ANTHROPIC_API_KEY is set"), KEY in ran.err) == (2, False)
    assert not any("The linter is not" in a.text for a in mock.asked if a.body.get("tools"))
    assert not list(Path(os.environ["TMPDIR"]).glob("sspe-*"))


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """For output that no working release prints. Nothing else is on PATH."""

    def install(*lines):
        printed = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
        (tmp_path / "printed").write_text(printed, encoding="utf-8")
        script = f"#!/bin/sh\n/bin/cat {tmp_path}/printed\nexit 1\n"
        (tmp_path / "claude").write_text(script, encoding="utf-8")
        (tmp_path / "claude").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


WORKING = {"type": "assistant", "message": {"content": [{"type": "text", "text": "On it \ud83d"}]}}


def result(text="", subtype="success"):
    return {"type": "result", "subtype": subtype, "is_error": True, "result": text}


@pytest.mark.parametrize(
    "lines",
    [
        ["error: unknown option"],
        [{"type": "assistant", "message": 3}],
        [WORKING, result("You've hit your limit, resets 3pm")],
        [WORKING, result("usage limit reached", "error_during_execution")],
    ],
)
def test_unreadable_output_or_a_spent_subscription_is_no_score(fake, lines):
    fake(*lines)
    with pytest.raises(Unavailable) as raised:
        run("claude")
    assert raised.type is Unavailable


@pytest.mark.parametrize(
    ("line", "failure"), [(WORKING, "crashed"), (result(subtype="error_max_turns"), "on turns")]
)
def test_a_crash_or_a_limit_on_turns_is_the_tasks_failure(fake, line, failure):
    fake(line)
    ran = run("claude")
    assert (failure in ran.failure, ran.crashed) == (True, failure == "crashed")


def test_a_missing_client_is_named(cli, fake, task_file):
    ran = cli("eval", task_file, "--agent", "codex")
    assert (ran.status, "Install Codex" in ran.err) == (3, True)
