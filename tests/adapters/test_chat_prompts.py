"""A skill that is a chat is sent as its messages."""

import pytest

import sspe
from sspe.adapters.agents.prompt import PromptAgent
from sspe.core import templates

ASKED = "Open?\nassistant:\nYes"


@pytest.fixture
def sent(monkeypatch):
    def evaluate(skill):
        seen, build = [], PromptAgent._messages
        monkeypatch.setattr(PromptAgent, "_messages", lambda *a: seen.append(build(*a)) or seen[0])
        sspe.evaluate(
            [{"input": ASKED, "q": ASKED, "expected": "x"}], skill=skill, model=lambda _: "x"
        )
        return [(message.role, message.content) for message in seen[0]]

    return evaluate


@pytest.mark.parametrize(
    "skill",
    [
        "---\nname: a\n---\nsystem:\nBe kind.\n\nuser:\nQ: {{q}}\n",
        "Be kind.\r\n# user:\r\nQ: {q}\r\n",
        '{{role "system"}}\nBe kind.\n{{role "user"}}\nQ: {{q}}\n',
        '[{"role": "system", "content": "Be kind."},\n{"role": "user", "content": "Q: {{q}}"}]',
        "messages:\n- {role: system, content: Be kind.}\n- {role: user, content: 'Q: {{q}}'}",
    ],
)
def test_each_section_has_its_role_and_the_task_is_sent_once(sent, skill):
    assert sent(skill) == [("system", "Be kind."), ("user", f"Q: {ASKED}")]


def test_examples_come_before_the_task(sent):
    messages = sent("system:\nA\nuser:\nB\nassistant:\nC\nuser:\nNow:\n")
    assert messages[1:] == [("user", "B"), ("assistant", "C"), ("user", f"Now:\n\n{ASKED}")]


def test_a_prompt_that_quotes_a_chat_stays_one_text(sent):
    skill = "Reply as here.\nUser:\nHi\nAssistant:\nHello"
    assert sent(skill) == [("system", skill), ("user", ASKED)]


@pytest.mark.parametrize(
    ("owned", "candidate", "lost"),
    [
        ("system:\nA\nuser:\n{{q}}", "system:\nA\n{{q}}", ["user:"]),
        ("Use {', '.join(x)} or {yes|no}.", "Use them.", ["{', '.join(x)}"]),
    ],
)
def test_a_candidate_keeps_sections_and_the_code_of_an_f_string(owned, candidate, lost):
    assert templates.lost(owned, owned, candidate) == lost
