"""Exports of real use. Spans and LangSmith's runs come from the real libraries."""

import asyncio
import csv
import json
import re
import subprocess
from pathlib import Path

import exports
import pytest
from exports import START, langfuse_correction, langfuse_run, langfuse_score, observation, save
from frameworks import ANSWER, FOUND, QUESTION, SKILL, graph, pydantic_agent, recording
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from real_clients import READ, real_clients  # noqa: F401

from sspe.adapters.messages import read_messages
from sspe.core.options import TaskOptions
from sspe.readers.ratings import Rating, scales
from sspe.readers.records import Located
from sspe.readers.tasks import read_all
from sspe.readers.traces import is_trace, read_traces
from sspe.readers.traces.otlp import read as read_otlp
from sspe.readers.traces.reading import Reading
from sspe.readers.traces.runs import assemble, rated

each = pytest.mark.parametrize


def read(*files):
    notes = []
    return read_all(files, TaskOptions(), notes.append).tasks, " ".join(notes)


def read_records(*records):
    return read(save("export.jsonl", records))


def assert_whole(task, tokens=(20, 4)):
    run = task.recorded.execution
    assert (task.input, run.output) == (QUESTION, ANSWER)
    called, result = run.trace
    [call] = called.tool_calls
    assert (call.name, json.loads(call.arguments)) == ("find_parcel", {"depot": "north"})
    assert (result.role, result.content, result.tool_call_id) == ("tool", FOUND, call.id)
    assert (run.usage.input_tokens, run.usage.output_tokens) == tokens
    assert SKILL.strip() not in task.model_dump_json()


def otlp(spans):
    return MessageToDict(encode_spans(spans))


@pytest.fixture(scope="module")
def genai_spans():
    with recording() as (provider, finished):
        with provider.get_tracer("web").start_as_current_span("POST /ask"):
            asyncio.run(pydantic_agent(SKILL, provider).run(QUESTION))
        return finished()


@pytest.fixture(scope="module")
def openinference_spans():
    from openinference.instrumentation.langchain import LangChainInstrumentor

    with recording() as (provider, finished):
        LangChainInstrumentor().instrument(tracer_provider=provider)
        try:
            graph(SKILL).invoke({"messages": [("user", QUESTION)]})
        finally:
            LangChainInstrumentor().uninstrument()
        return finished()


@pytest.fixture(scope="module")
def langsmith_runs():
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
    from langsmith.client import _dumps_json
    from langsmith.schemas import Run

    def listed(run):
        fields = {name: getattr(run, name, None) for name in Run.model_fields}
        is_model = run.run_type == "chat_model"
        counts = (
            {"run_type": "llm", "prompt_tokens": 10, "completion_tokens": 2} if is_model else {}
        )
        own = json.loads(_dumps_json(fields | counts | {"child_runs": None}))
        return [own, *(below for child in run.child_runs for below in listed(child))]

    collector = RunCollectorCallbackHandler(_schema_format="original+chat")
    graph(SKILL).invoke({"messages": [("user", QUESTION)]}, {"callbacks": [collector]})
    return listed(collector.traced_runs[0])


@each("convention", ["genai_spans", "openinference_spans"])
@each("container", ["request", "a request for each span", "console"])
def test_real_spans(request, convention, container):
    spans = request.getfixturevalue(convention)
    records = {
        "request": [otlp(spans)],
        "a request for each span": [otlp([span]) for span in (*spans, spans[0])],
        "console": [json.loads(span.to_json()) for span in spans],
    }[container]
    [task], notes = read_records(*records)
    assert_whole(task)
    assert task.id == f"{spans[0].context.trace_id:032x}"
    assert spans[-1].start_time / 1e9 - 0.001 <= task.time <= spans[0].end_time / 1e9
    assert "1 tool call" in notes
    assert "Left out" not in notes


def test_phoenixs_table_of_spans(openinference_spans):
    def row(span):
        listed = [key for key in span.attributes if "_messages." in key]
        cells = {f"attributes.{k}": v for k, v in span.attributes.items() if k not in listed}
        for key in listed:
            _, name, number, rest = key.split(".", 3)
            messages = cells.setdefault(f"attributes.llm.{name}", [])
            messages += [{}] * (len(messages) == int(number))
            messages[int(number)][rest] = span.attributes[key]
        return cells | {
            "span_kind": cells.pop("attributes.openinference.span.kind"),
            "context.trace_id": f"{span.context.trace_id:032x}",
            "context.span_id": f"{span.context.span_id:016x}",
            "parent_id": span.parent and f"{span.parent.span_id:016x}",
            "start_time": span.start_time // 10**6,
        }

    [task], _ = read_records(*map(row, openinference_spans))
    assert_whole(task)


def test_messages_as_structured_attributes(genai_spans):
    from opentelemetry.exporter.otlp.proto.common._internal import _encode_value

    request = otlp(genai_spans)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for pair in (p for p in span["attributes"] if p["key"].endswith("put.messages")):
            pair["value"] = MessageToDict(_encode_value(json.loads(pair["value"]["stringValue"])))
    [task], _ = read_records(request)
    assert_whole(task)


def test_model_calls_with_no_agent_span_are_one_run(genai_spans):
    [task], _ = read_records(otlp([s for s in genai_spans if "invoke_agent" not in s.name]))
    assert_whole(task)


def test_a_structured_answer_is_the_agents_and_not_its_last_tool_call():
    from pydantic import create_model

    with recording() as (provider, finished):
        agent = pydantic_agent(SKILL, provider, output_type=create_model("Place", shelf=(int, ...)))
        asyncio.run(agent.run(QUESTION))
        [task], _ = read_records(otlp(finished()))
    assert json.loads(task.recorded.execution.output) == {"shelf": 9}


def test_two_runs_in_a_trace_are_two_tasks():
    with recording() as (provider, finished):
        with provider.get_tracer("job").start_as_current_span("nightly"):
            for question in (QUESTION, "And 8?"):
                asyncio.run(pydantic_agent(SKILL, provider).run(question))
        tasks, _ = read_records(otlp(finished()))
    assert [task.input for task in tasks] == [QUESTION, "And 8?"]
    assert tasks[0].id != tasks[1].id


@each("way", ["log record", "response id", "span event"])
def test_an_evaluation_finds_its_run(genai_spans, way):
    chat = genai_spans[2]
    said = {"name": "thumbs", "score.label": "thumbs_down", "explanation": "It has shipped."}
    attributes = [
        {"key": f"gen_ai.evaluation.{key}", "value": {"stringValue": value}}
        for key, value in said.items()
    ]
    event = {"timeUnixNano": f"{START}000000000", "attributes": attributes}
    spans = otlp(genai_spans)
    if way == "log record":
        event |= {
            "traceId": f"{chat.context.trace_id:032X}",
            "spanId": f"{chat.context.span_id:016X}",
        }
    elif way == "response id":
        attributes.append({"key": "gen_ai.response.id", "value": {"stringValue": "r3"}})
    else:
        spans["resourceSpans"][0]["scopeSpans"][0]["spans"][2]["events"] = [event]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [event] * (way != "span event")}]}]}
    [task], _ = read(save("logs.json", [logs]), save("spans.json", [spans]))
    assert (task.recorded.correction, task.recorded.score.hard) == ("It has shipped.", False)
    assert task.recorded.feedback[0].time == START


def test_a_rating_that_comes_on_its_own_joins_a_task_made_earlier(genai_spans):
    pieces = [Located("request", 0, otlp([span])) for span in genai_spans]
    reading = assemble(found for piece in pieces for found in read_otlp(piece, Reading()))
    [task] = reading.tasks
    late = Rating(targets=("unknown", "r3"), name="thumbs", value=1)
    assert late.owner(reading.owners) == task.id
    assert rated(task, [late], scales([late])).standard == ("liked", ANSWER)


def test_spans_without_content_are_named(genai_spans):
    bare = json.loads(genai_spans[0].to_json())
    bare["attributes"] = {"gen_ai.operation.name": "chat"}
    [_], notes = read_records(*langfuse_run(), bare)
    assert "Left out 1 run whose input was not recorded, the first at export.jsonl, line 5" in notes


def test_a_langfuse_folder():
    save("export/observations_v2/1.jsonl", langfuse_run()[:2])
    save("export/observations_v2/2.jsonl", langfuse_run()[2:])
    save("export/scores/3.jsonl", [langfuse_score("t1", 1), langfuse_score("gone", 0)])
    [task], notes = read("export")
    assert_whole(task)
    run = task.recorded
    assert (task.id, task.time, run.liked) == ("t1", START, True)
    assert (run.execution.seconds, run.execution.usage.cost) == (5, 0.5)
    assert "Left out 1 score for a run that is not among those read" in notes


def test_langfuse_as_csv():
    for name, rows in {"runs.csv": langfuse_run(), "scores.csv": [langfuse_score("t1", 0)]}.items():
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            for row in rows:
                table.writerow({k: json.dumps(v) if type(v) is dict else v for k, v in row.items()})
    [task], _ = read("runs.csv", "scores.csv")
    assert_whole(task)
    assert not task.recorded.score.hard


def test_times_that_a_spreadsheet_rewrote_are_named():
    rewritten = [span | {"start_time": "01/02/2026 14:13"} for span in langfuse_run("t2")]
    [_], notes = read_records(*langfuse_run(), *rewritten)
    assert "Left out 4 records whose time is not ISO 8601" in notes


def test_langfuses_api():
    def camel(record):
        return {re.sub("_(.)", lambda m: m[1].upper(), k): v for k, v in record.items()}

    subject = {"kind": "observation", "id": "t1-second", "traceId": "t1"}
    score = {"name": "output", "dataType": "CORRECTION", "value": "Shipped.", "subject": subject}
    [task], _ = read_records({"data": list(map(camel, langfuse_run()))}, {"data": [score]})
    assert_whole(task)
    assert task.recorded.correction == "Shipped."


@each("trace_has_input", [True, False])
def test_langfuses_older_traces(trace_has_input):
    trace = {"id": "t1", "timestamp": "2026-09-21T14:13:20Z", "name": "ask", "sessionId": None}
    trace |= {"input": {"question": QUESTION} if trace_has_input else None, "output": None}
    inner = [span | {"parent_observation_id": None} for span in langfuse_run()[:3]]
    [task], _ = read_records(trace | {"observations": inner, "scores": [langfuse_score("t1", 1)]})
    assert_whole(task)
    assert task.recorded.liked


@each(
    ("given", "gave", "task", "reply"),
    [
        ({"question": "Where?"}, {"answer": "Here."}, "Where?", "Here."),
        ({"args": [], "kwargs": {"q": "Where?"}}, {"team": "a"}, "Where?", '{"team": "a"}'),
        ({"q": "Where?", "shop": 3}, 7, '{"q": "Where?", "shop": 3}', "7"),
        ("Where?", {"role": "assistant", "content": "Here."}, "Where?", "Here."),
        ("Where?", {"type": "refund", "sum": 2}, "Where?", '{"type": "refund", "sum": 2}'),
        ("Where?", {"message": "Here.", "n": 1}, "Where?", '{"message": "Here.", "n": 1}'),
        ("Where?", ["user", "admin"], "Where?", '["user", "admin"]'),
    ],
)
def test_a_traced_functions_own_shapes(given, gave, task, reply):
    [read], _ = read_records(observation("t1", "root", "SPAN", given, gave))
    assert (read.input, read.recorded.execution.output) == (task, reply)


def test_a_guardrails_own_model_call_is_not_the_reply():
    asked = [{"role": "user", "content": "Is this safe?"}]
    [task], _ = read_records(
        *langfuse_run()[:3],
        observation("t1", "guard", "GUARDRAIL", ANSWER, "safe", 24),
        observation(
            "t1", "inner", "GENERATION", asked, "Yes", 24, parent_observation_id="t1-guard"
        ),
    )
    assert_whole(task)


def test_the_applications_question_counts_and_not_the_filled_prompt():
    prompt = [{"role": "user", "content": f"Passages: …\n{QUESTION}"}]
    [task], _ = read_records(
        observation("t1", "root", "SPAN", QUESTION, ANSWER),
        observation("t1", "call", "GENERATION", prompt, "A draft.", 21),
    )
    assert (task.input, task.recorded.execution.output) == (QUESTION, ANSWER)


@each(
    ("scores", "passed", "correction", "note"),
    [
        ([(1, {}), (0, {"day": 25, "comment": "Late."})], False, "Late.", ""),
        ([(0, {"comment": "Late."}), (1, {"day": 25})], True, "", ""),
        ([(0, {"name": "accuracy"}), (1, {"name": "tone", "day": 25})], False, "", ""),
        ([(0, {"data_type": "CATEGORICAL", "string_value": "Good"})], True, "", ""),
        ([(0, {"data_type": "CATEGORICAL", "string_value": "billing"})], None, "", "neither"),
        ([(0, {"source": "EVAL", "comment": "Vague."})], False, "", ""),
        ([(1, {"name": "thumbs_down"})], False, "", ""),
        ([(1, {"name": "stars"})], False, "", "from 1 (bad) to 5"),
        ([("0,9", {})], True, "", "from 0 (bad) to 1"),
        ([(3, {})], None, "", "neither"),
        ([(9, {})], True, "", "from 0 (bad) to 10"),
        ([(0, {"name": "toxicity"})], None, "", "'toxicity'"),
        ([(0, {"observation_id": "t1-find_parcel"})], None, "", "a tool's result"),
    ],
)
def test_what_scores_come_to(scores, passed, correction, note):
    scored = [langfuse_score("t1", value, **more) for value, more in scores]
    [task], notes = read_records(*scored[::-1], *langfuse_run())
    run = task.recorded
    assert (run.score and run.score.hard, run.correction) == (passed, correction)
    assert note in notes


def test_a_later_like_under_another_name_does_not_undo_a_correction():
    scores = langfuse_correction("t1", "Shipped."), langfuse_score("t1", 1, day=25)
    assert read_records(*langfuse_run(), *scores)[0][0].recorded.correction == "Shipped."


def test_real_langsmith_runs_with_their_feedback(langsmith_runs):
    from langsmith.schemas import Feedback

    root = langsmith_runs[0]
    averaged = [root | {"feedback_stats": {"thumbs": {"n": 1, "avg": 1}}}, *langsmith_runs[1:]]
    [task], _ = read(save("runs.jsonl", averaged))
    assert_whole(task)
    assert (task.id, task.recorded.liked) == (root["id"], True)
    feedback = Feedback(
        id=root["id"],
        run_id=root["id"],
        trace_id=None,
        key="thumbs",
        correction={"output": "It has shipped."},
        created_at=START,
        modified_at=START,
    )
    [task], _ = read("runs.jsonl", save("feedback.jsonl", [feedback.model_dump(mode="json")]))
    assert (task.recorded.correction, task.recorded.liked) == ("It has shipped.", False)


def test_a_run_that_only_crashed_is_no_failure_of_the_skill(langsmith_runs):
    crashed = langsmith_runs[0] | {"outputs": None, "error": "RateLimitError"}
    tasks, notes = read_records(crashed, *langfuse_run())
    assert len(tasks) == 1
    assert "1 run that ended in an error" in notes


def test_logs_of_api_calls():
    usage = {"input_tokens": 10, "output_tokens": 2}
    *asked, reply = exports.responses_items()
    responses = {
        "request": {"instructions": SKILL, "input": asked},
        "response": {"id": "r1", "created_at": START, "output": [reply], "usage": usage},
    }
    turn = exports.claude_turn()
    messages = [{"role": turn[n][0], "content": turn[n][1]} for n in (0, 2, 3)]
    response = {"role": "assistant", "content": turn[-1][1], "usage": usage}
    anthropic = {"system": SKILL, "messages": messages, "response": response}
    tasks, _ = read_records(responses | {"score": True}, anthropic | {"correction": "Shipped."})
    for task in tasks:
        assert_whole(task, (10, 2))
    assert (tasks[0].id, tasks[0].time, tasks[0].recorded.liked) == ("r1", START, True)
    assert tasks[1].recorded.correction == "Shipped."


def test_a_claude_code_session():
    command = "<command-name>/track</command-name>\n<command-args>8</command-args>"
    lines = exports.claude_lines(
        *exports.claude_turn(),
        ("user", "Never mind.", {}),
        ("user", [{"type": "text", "text": "[Request interrupted by user]"}], {}),
        ("user", command, {"parentUuid": "u5"}),
        ("assistant", "A subagent's word.", {"isSidechain": True}),
        ("assistant", "Shipped.", {"parentUuid": "u8"}),
    )
    (first, second), notes = read_records(*lines)
    assert_whole(first)
    assert (first.time, first.recorded.execution.seconds) == (START, 5)
    assert [message.content for message in second.input] == [QUESTION, ANSWER, "/track 8"]
    assert second.recorded.execution.output == "Shipped."
    assert "1 turn that the user interrupted" in notes
    assert "1 line of a subagent" in notes


@each(
    ("words", "folder"),
    [
        (["claude", "-p"], ".claude/projects"),
        (["codex", "exec", "--skip-git-repo-check", "-"], ".codex/sessions"),
    ],
)
def test_a_real_clients_transcript(mock, words, folder):
    mock.script = lambda asked: ANSWER if asked.results else asked.shell(f"echo {FOUND}")
    subprocess.run(words, input=QUESTION, text=True, capture_output=True, check=True, timeout=60)
    [task], _ = read(mock.home / folder)
    run = task.recorded.execution
    assert (task.input, run.output, run.usage.input_tokens) == (QUESTION, ANSWER, 2 * READ)
    assert [step.role for step in run.trace if FOUND in str(step)] == ["assistant", "tool"]


def test_a_codex_session():
    [task], notes = read_records(*exports.codex_lines())
    assert_whole(task)
    assert (task.id, task.time) == ("s:1", START)
    assert "Left out" not in notes


@each(
    "row",
    [
        {"id": "1", "input": "a", "output": "b", "timestamp": "2026-01-01", "name": "first"},
        dict.fromkeys(
            ["id", "name", "timestamp", "input", "output", "session_id", "project_id"], 1
        ),
        {"id": "1", "input": "a", "expected": "b", "trace_id": "t", "type": "x", "start_time": 1},
        {"data": [{"input": "a", "name": "n", "value": 1}]},
        {"id": "1", "inputs": {"q": "a"}, "outputs": {"a": "b"}, "source_run_id": "r"},
    ],
)
def test_the_users_own_rows_are_no_export(row):
    assert not is_trace(row)


def test_chat_completions_read_as_they_always_have():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    chat = [
        {"role": "developer", "content": "a"},
        {"role": "user", "content": [{"type": "text", "text": "b"}, picture, {"text": "c"}]},
        {"role": "assistant", "content": None, "tool_calls": [exports.CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": {"d": 1}},
    ]
    system, user, assistant, tool = read_messages(chat)
    call = exports.CALL | {"type": "function"}
    assert (str(system), str(user), str(tool)) == ("system: a", "user: b\nc", 'tool: {"d": 1}')
    assert user.as_chat()["content"][1] == picture
    assert (assistant.as_chat()["tool_calls"], tool.tool_call_id) == ([call], "c1")


@each(
    ("call", "result"),
    [
        (
            {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"a": 1}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": "r"}}]},
        ),
        (
            {"role": "assistant", "content": [{"toolUse": {"name": "f", "input": {"a": 1}}}]},
            {"role": "user", "content": [{"toolResult": {"content": [{"text": "r"}]}}]},
        ),
    ],
    ids=["gemini", "bedrock"],
)
def test_other_providers_tool_calls(call, result):
    assert list(map(str, read_messages([call, result]))) == [
        'assistant: calls f({"a": 1})',
        "tool: r",
    ]


ODD = [None, "", "\ud83d", -1, 1e400, 10**30, [], [None], {}, {"a": []}, "[", True, [[1]]]


@given(st.data())
def test_a_damaged_record_never_costs_the_others(genai_spans, langsmith_runs, data):
    samples = [
        [otlp(genai_spans)],
        [*langfuse_run(), langfuse_score("t1", 1)],
        langsmith_runs,
        exports.claude_lines(*exports.claude_turn()),
        exports.codex_lines(),
    ]
    place = records = json.loads(json.dumps(data.draw(st.sampled_from(samples))))
    for _ in range(data.draw(st.integers(1, 9))):
        key = data.draw(st.sampled_from(list(place if type(place) is dict else range(len(place)))))
        holder, place = place, place[key]
        if not (place and isinstance(place, dict | list)):
            break
    holder[key] = data.draw(st.sampled_from(ODD))
    sound = [Located("b", 1, record) for record in langfuse_run("sound")]
    reading = read_traces([*(Located("a", 1, record) for record in records), *sound])
    assert "sound" in [task.id for task in reading.tasks]
    assert all(task.model_dump_json() for task in reading.tasks)
    assert reading.notes()
