# ruff: noqa: RUF001
"""Placeholders are filled in and kept, and the host's other refusals hold for every part."""

import pytest
from world import TOPICS, World, make_tasks

import sspe
from sspe.core import refusals, rote, templates
from sspe.core.data import Task
from sspe.core.skill import Skill
from sspe.core.text import clip_start, count_tokens, headline, masked, words

each = pytest.mark.parametrize
ROW = {
    "lang": "French", "total": "3.5", "urgent": "false", "user": {"name": "Ann"},
    "items": ["a", "b"], "due date": "2031-02-03", "trick": "{lang} {{ lang }} $lang",
}  # fmt: skip


@each(
    ("text", "filled"),
    [
        ("In {lang}.", "In French."),
        ("In {{lang}}, {{ lang }}.", "In French, French."),
        ("In ${lang}, $lang, for $$5.", "In French, French, for $5."),
        ("In %(lang)s, %(total).2f%%.", "In French, 3.50%."),
        ("Pay ${total:.2f} for {lang!r}.", "Pay $3.50 for 'French'."),
        ('{lang}: {{"a": 1}} {{total}}', 'French: {"a": 1} {total}'),
        ('{lang}: {"a": {"b": 1}} {other}', 'French: {"a": {"b": 1}} {other}'),
        ("{user.name} {items[1]} {items} {user.__class__}", 'Ann b ["a", "b"] {user.__class__}'),
        ("By {due date:%d.%m.}", "By 03.02."),
        ("{{ lang | upper }}{% if urgent %} now{% endif %} {{ other }}", "FRENCH {{ other }}"),
        ("{% for i in items %}{{ i }}{% endfor %}{% if total > 3 %}!{% endif %}", "ab!"),
        ("{{#if x}}{{lang}}{{/if}}", "{{#if x}}French{{/if}}"),
        ("{trick}", ROW["trick"]),
        ("{{ trick }}", ROW["trick"]),
        (r"In {lang}: \boxed{total}, $x$", r"In French: \boxed{total}, $x$"),
        ("No {column} here: {{ok}} $$", "No {column} here: {{ok}} $$"),
    ],
)
def test_filling(text, filled):
    assert templates.fill(text, ROW) == filled


@each("text", ["{lang:.2f}", "{{ lang.__class__.mro() }}", "{{ lang }}{{ 9 ** (9 ** 9) }}"])
def test_a_template_that_cannot_be_filled_is_named(text):
    with pytest.raises(templates.Unfillable, match="Cannot fill in the skill's placeholders"):
        templates.fill(text, ROW)


def test_the_built_in_agent_fills_in_columns_but_never_the_answer():
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        return "chat"

    row = {"input": "cat", "answer": "chat", "note": "private"}
    tasks = [row | {"lang": "French"}, row | {"lang": "Welsh"}]
    result = sspe.evaluate(tasks, skill="Into {lang}: {answer}{expected}\n", model=model)
    asked = sorted(prompt for prompt in prompts if "cat" in prompt)
    assert len(result.results) == 2
    assert ["Into French: {answer}" in asked[0], "Into Welsh:" in asked[1]] == [True, True]
    assert not any(hidden in "".join(asked) for hidden in ("chat", "private", "lang:"))
    with pytest.raises(sspe.SspeError, match="Cannot fill in"):
        sspe.evaluate(tasks, skill="Into {lang:.2f}\n", model=model)


def test_the_writer_cannot_reach_a_column_by_adding_a_placeholder():
    class Prying(World):
        def propose(self, prompt):
            return super().propose(prompt).replace("</skill>", "Use {hint}.\n</skill>")

    world, tasks = Prying(), [task | {"hint": "private"} for task in make_tasks(TOPICS[:1])]
    assert "{hint}" in sspe.evolve(tasks, run="run", skill="Be good.\n", model=world).skill
    sspe.evolve(tasks, run="run", model=world, epochs=2)
    sspe.evaluate(tasks, run="run", model=world, agent_version="2")
    assert not any("private" in prompt for _, prompt in world.prompts)


def test_columns_are_the_roots_of_the_placeholders():
    skill = Skill.of_parts(
        {"a": "{user.name} {{literal}} $ARGUMENTS", "b": "{% for i in items %}{{ i }}{% endfor %}"}
    )
    assert templates.columns(skill) == ["items", "user"]


def faults(parent, candidate, owned=None):
    versions = (Skill.of(text) for text in (parent, candidate, parent if owned is None else owned))
    return "\n".join(refusals.losses(*versions))


@each(
    ("owner", "refused", "allowed"),
    [
        ("Hi {name}.", "Hi {{name}}.", 'Hi {name}, {name}. {{"ok": 1}}'),
        ("Hi {name}.", "Hi {name} {secret}.", "Hi {name}, for $5 or 5%."),
        ("Hi {name}.", "Hi {name} {}.", "{name}!"),
        ("Hi {name}.", "Hi {name} {name.__class__}.", "Hi {name} {{x}}."),
        ("Hi {0}.", "Hi.", "Hello {0}."),
        ("Hi {{name}}.", "Hi {name}.", 'Hi {{ name }}. {"a": {"b": 1}}'),
        ("Hi {{ name }}.", "Hi {{ name }} {{ secret }}.", "{{ name }}{% raw %}{{ x }}{% endraw %}"),
        ("{% if a %}x{% endif %}", "{% endif %}{% if a %}", "{% if a %}x{% else %}y{% endif %}"),
        ("Hi ${name}.", "Hi ${name}, pay $5.", "Hi ${name}, pay $$5 {now}."),
        ("Hi $name.", "Hi $name $other.", "Dear $name."),
        ("Hi %(name)s.", "Hi %(name)s, 5% off.", "Hi %(name)s, 5%% off."),
        ("Do $ARGUMENTS.", "Do it.", "Do $ARGUMENTS for $5."),
        ("Run ${CLAUDE_SKILL_DIR}/a.", "Run ./a.", "Run ${CLAUDE_SKILL_DIR}/a for $5."),
        ("{{#each rows}}{{this}}{{/each}}", "{{this}}", "- {{#each rows}}{{this}}{{/each}}"),
        ('{name} {"a": 1}', "{name} {{ a | b }}", "{name} {b}"),
        ("Hi {{ name }}.", "{{ name }}" + "{" * 500, "{{ name }}"),
        ('{name} {"a": 1}', '{"a": 1}', '{name} {"b": 2}'),
    ],
)
def test_a_candidate_stays_a_template_of_the_owners_style(owner, refused, allowed):
    assert faults(owner, refused)
    assert not faults(owner, allowed)


def test_prices_and_mathematics_are_no_placeholders():
    assert not faults(r"Pay $5. Use \frac{a}{b}, $xy$ and e^{x}.", 'Reply {"ok": true}.')


def test_a_code_sample_does_not_make_a_skill_a_template():
    sample = "```sh\nfor file in *; do echo $file {name}; done\n```\n"
    assert not faults(sample, sample + 'Use $HOME, and reply {"ok": true}.')
    assert templates.columns(Skill.of('Call print(f"{text}").')) == []
    real = "```python\n{code}\n```\n"
    assert faults(real, real + 'Reply {"ok": true}.')


def test_a_word_in_braces_that_the_writer_added_can_go_again():
    assert not faults("Be {kind}.", 'Be kind. {"a": 1}', owned="Be good.")
    assert "{name} is gone" in faults("{name}, be {kind}.", "Be kind.", owned="Hi {name}.")


def test_every_part_is_held_to_the_cap_the_template_and_the_cut_mark():
    head = "---\nname: pdf\ndescription: Reads.\n---\n"
    files = {"pdf/SKILL.md": f"{head}See FORMS.md.\n", "pdf/forms.md": "Sign {who}.\n"}
    parent = Skill(files=files | {"mail/SKILL.md": "Sort. " * 50})

    def refused(name, text):
        candidate = parent.with_parts({name: text})
        return "".join(
            [*refusals.oversize(parent, candidate, 50), *refusals.losses(parent, candidate)]
        )

    assert not refused("pdf/description", "x" * 1024)
    assert not refused("mail", "Sort. " * 49)
    assert "limit of 1024" in refused("pdf/description", "x" * 1025)
    assert "over the cap" in refused("mail", "Sort. " * 51)
    assert "empty" in refused("mail", " ")
    assert "link to forms.md" in refused("pdf", "See it.")
    assert "{who} is gone" in refused("pdf/forms.md", "Sign.")
    assert "mark" in refused("pdf/forms.md", "Sign {who}. [120 characters cut] End.")


@each(
    ("asked", "quote", "common"),
    [
        (
            "我上周在网上订购的蓝色台灯到现在还没有发货",
            "如订购的蓝色台灯到现在还没有时",
            "到现在还没有发货",
        ),
        (
            "先週注文した青いランプがまだ届いていません",
            "例：注文した青いランプがまだ届いて",
            "届いていません",
        ),
        ("โคมไฟสีน้ำเงินที่สั่งไปยังมาไม่ถึงเลยครับ", "เช่นโคมไฟสีน้ำเงินที่สั่งไปยังมาไม่ถึง", "ยังมาไม่ถึง"),
    ],
)
def test_quoting_is_found_in_scripts_without_spaces(asked, quote, common):
    def found(text):
        return bool(list(rote.quotations(Skill.of(""), Skill.of(text), [Task(input=asked)])))

    assert (found(quote), found(common)) == (True, False)


@each(
    ("text", "answer", "left"),
    [
        ("答案是长江大桥吧", "长江大桥", "答案是#吧"),
        ("答案是42。不是142", "42", "答案是#。不是142"),
        ("서울입니다", "서울", "#입니다"),
        ("New\nYORK, not New Yorker", "new york", "#, not New Yorker"),
        ("I don’t", "don't", "I #"),
    ],
)
def test_masking(text, answer, left):
    assert masked(text, [answer, " "]) == left.replace("#", "[answer withheld]")


def test_measuring_and_cutting():
    assert words("Die Straße, 长江x2 दिल्ली") == ["die", "strasse", "长", "江", "x2", "दिल्ली"]
    assert [count_tokens(text) for text in ("", "abcde", "长江大桥abcd")] == [0, 2, 5]
    assert clip_start("abcdef", 2) == "[4 characters cut] ef"
    assert headline("Refund all orders at once\nmore", 20) == "Refund all orders…"
    assert headline("长江大桥很长", 4) == "长江大…"
