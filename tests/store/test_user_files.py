"""A new version of a skill goes into the user's files, and nothing else in them changes."""

import subprocess
from pathlib import Path

import pytest

from sspe import InputError
from sspe.core.skill import MAIN, Skill
from sspe.store.skill_files import write_files
from sspe.store.skill_source import given_skill
from sspe.store.user_files import updated_files


def given(name, source):
    Path(name.partition(":")[0]).write_bytes(source.encode())
    return given_skill(name)


def after(name, source, change, meanwhile=None):
    """The file once its text has been changed, as a run changes it."""
    read = given(name, source)
    if meanwhile is not None:
        given(name, meanwhile)
    [content] = updated_files(read, read.skill.revised(change(read.skill.body))).values()
    return content.decode()


def add(text):
    return text.rstrip() + "\nAsk."


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("\ufeffOne.\r\nTwo.\nThree.\r\n", "\ufeffOne.\r\nTwo.\nThree.\r\nAsk.\r\n"),
        ("\n\n  One.  \n\n\n", "\n\n  One.  \nAsk.\n\n\n"),
        ("One.\x0cTwo.", "One.\x0cTwo.\nAsk."),
    ],
)
def test_bytes_that_the_run_did_not_change_stay(source, expected):
    assert after("a.md", source, add) == expected


def test_a_removed_line_does_not_come_back_by_moving():
    with pytest.raises(InputError, match="Nothing was written"):
        after("a.md", "A\nX\nB\nC\n", lambda _: "A\nB\nC\nX", meanwhile="A\nB\nC\n")


@pytest.mark.parametrize(
    ("name", "source", "line"),
    [
        ("a.yaml", "text: |\n  One.\n", "Ask."),
        ("a.yaml", "text: |\n  One.\n", "Rule: ask."),
        ("a.json", '{"text": "One."}\n', "Ask."),
        ("a.prompty", "---\nname: a\n---\nsystem:\nOne.\nuser:\n{{q}}\n", "{% if"),
    ],
)
def test_a_whole_structured_file_is_never_left_unreadable(name, source, line):
    with pytest.raises(InputError, match="nothing was written"):
        after(name, source, lambda text: text + line)


IN_PLACE = [
    ("a.py:A", "A = 'One.'  # why\nB = 'One.'\n", "A = 'One.\\nAsk.'  # why\nB = 'One.'\n"),
    ("a.py:B", "é = 'ü'; B: str = r'\\d'\r\n", "é = 'ü'; B: str = r'''\\d\r\nAsk.'''\r\n"),
    ("a.py:A", 'A = """\\\nCaf\\u00e9 \\\nnow.\n"""', 'A = """\\\nCaf\\u00e9 \\\nnow.\nAsk.\n"""'),
    (
        "a.py:A",
        'A = (\n  "One.\\n"  # why\n  "Two."\n)',
        'A = (\n  "One.\\n"  # why\n  "Two.\\n"\n  "Ask."\n)',
    ),
    (
        "a.py:A",
        'A = (\n  "One.\\n"\n  "Two.\\n"\n)',
        'A = (\n  "One.\\n"\n  "Two.\\n"\n  "Ask.\\n"\n)',
    ),
    (
        "a.py:C.A",
        'class C:\n  A = dedent("""\n    One.\n  """).strip()',
        'class C:\n  A = dedent("""\n    One.\n    Ask.\n  """).strip()',
    ),
    (
        "a.py:f.__doc__",
        'def f():\n  """One.\n\n  Two.\n  """',
        'def f():\n  """One.\n\n  Two.\n  Ask.\n  """',
    ),
    ("a.py:f", "def f(u): return f'{u[\"n\"]!r:>3} {{x}}'", None),
    ("a.py:A", 'A = "One. " + "Two." + B', 'A = "One. " + "Two.\\nAsk." + B'),
    (
        "a.py:A",
        'A = (\n  "One.\\n"\n  + "Two."\n)',
        'A = (\n  "One.\\n"\n  + "Two.\\n"\n  "Ask."\n)',
    ),
    ("a.py:A#2", 'A = ("One.") + ("Two.")', 'A = ("One.") + ("Two.\\nAsk.")'),
    ("a.py:f.s", "def f(q, s='One.', *, k='x'): ...", "def f(q, s='One.\\nAsk.', *, k='x'): ..."),
    ("a.py:f.s", "def f(q='x', *, k, s='One.'): ...", "def f(q='x', *, k, s='One.\\nAsk.'): ..."),
    ("a.py:T[0]['d']", "T = [{'d': 'One.'}]", "T = [{'d': 'One.\\nAsk.'}]"),
    ("a.py:a.text", "a = Agent(text='One.')", "a = Agent(text='One.\\nAsk.')"),
    (
        "a.yml:a",
        "a: &x | # why\r\n  One.\r\n\r\nb: *x",
        "a: &x | # why\r\n  One.\r\n  Ask.\r\n\r\nb: *x",
    ),
    ("a.yml:a", "a: >-\n  One\n  two.\nb: 1", "a: >-\n  One\n  two.\n\n  Ask.\nb: 1"),
    ("a.yml:t[0].d", "t:\n- d: One.\n  e: 1", "t:\n- d: |-\n    One.\n    Ask.\n  e: 1"),
    ("a.yml:d", "\ufeffd: One.  # why", '\ufeffd: "One.\\nAsk."  # why'),
    ("a.yml:d", "d: 'It''s.'", "d: 'It''s.\n\n  Ask.'"),
    ("a.json:b.0", '{"b":\t["\\u00e9"], "\\u00e9": 1}', '{"b":\t["\\u00e9\\nAsk."], "\\u00e9": 1}'),
    ("a.toml:t.b", "# it's\n[t]\na = 'x'\nb = \"x\"", "# it's\n[t]\na = 'x'\nb = \"x\\nAsk.\""),
    ("a.toml:a", "a = '''\nOne\\.\n'''", "a = '''\nOne\\.\nAsk.\n'''"),
]


@pytest.mark.parametrize(("name", "source", "expected"), IN_PLACE)
def test_a_text_inside_a_file_changes_alone(name, source, expected):
    assert after(name, source, add) == (expected or source[:-1] + "\\nAsk.'")


@pytest.mark.parametrize(("name", "source"), [c[:2] for c in IN_PLACE if c[2]])
def test_any_text_reads_back(name, source):
    for text in ("yes", "a: b # c", "'''\"\"\" \\n \\", 'x\n\n  y\nz"', "\x1b\u2028\U0001f600 {a}"):
        assert given(name, after(name, source, lambda _, t=text: t)).skill.body.strip() == text


def test_an_f_string_keeps_its_placeholders_and_gains_no_code():
    source = "A = f\"Use {', '.join(tools)}.\""
    new = after("a.py:A", source, lambda text: text + '\nSay {"a": {exit()}}.')
    names = {"tools": "xy"}
    exec(new, names)
    assert names["A"] == 'Use x, y.\nSay {"a": {exit()}}.'
    with pytest.raises(InputError, match="placeholder"):
        after("a.py:A", source, lambda _: "Use tools.")


def test_adjacent_literals_of_mixed_kinds_keep_their_comments():
    source = 'A = (\n  "One.\\n"  # why\n  f\'{x}.\\n\'\n  "Two."\n)'
    new = after("a.py:A", source, lambda text: text + "\nSay {{}}.")
    names = {"x": 1}
    exec(new, names)
    assert (names["A"], new.startswith(source[:-4])) == ("One.\n1.\nTwo.\nSay {}.", True)


@pytest.mark.parametrize(
    ("source", "harmless", "harmful"),
    [
        ("A = 'Help {}.'.format(who)", "As {{}}.", 'As {"a": 1}.'),
        ("A = ('Help {} {x}.').format(who, x=1)", "And {x}.", "And {}."),
        ("A = 'Help %s.' % who", "Take 5%% off.", "Take 5% off."),
    ],
)
def test_a_text_that_the_code_fills_in_is_never_left_unfillable(source, harmless, harmful):
    assert harmless in after("a.py:A", source, lambda text: text + harmless)
    with pytest.raises(InputError, match="would break it"):
        after("a.py:A", source, lambda text: text + harmful)


def test_closing_quotes_stay_in_place_when_the_last_line_goes():
    source = 'A = dedent("""\\\n    One.\n    Two.\n    """)'
    assert after("a.py:A", source, lambda _: "One.") == source.replace("    Two.\n", "")


def test_the_separator_of_joined_lines_is_not_taken_for_the_text():
    with pytest.raises(InputError, match=r"no text at A\. .*\n  A\[0\]  'One\.'"):
        given("a.py:A", 'A = "\\n".join(["One.", "Two."])')


def test_a_selector_that_matches_nothing_lists_the_texts():
    with pytest.raises(InputError, match=r"(?s)no text at A\..*A#1  'One.'.*A#2  'Two.'"):
        given("a.py:A", "A = 'One.'\nA = 'Two.'\n")
    with pytest.raises(InputError, match=r"a\.json is not valid json"):
        given("a.json:a", "{")


def test_parts_of_one_file_are_written_together_and_from_a_revision():
    Path("a.py").write_text("A = 'One.'\nB = 'Two.'\n", "utf-8")
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m a"):
        subprocess.run(["git", *words.split()], check=True, capture_output=True)
    Path("a.py").write_text("# new\nA = 'One.'\nB = 'Three.'\n", "utf-8")
    assert given_skill("git:HEAD:a.py:B").skill.body == "Two."
    read = given_skill({"a": "git:HEAD:a.py:A", "b": "a.py:B"})
    write_files(updated_files(read, read.skill.with_parts({"a": "1", "b": "3"})))
    assert Path("a.py").read_text("utf-8") == "# new\nA = '1'\nB = '3'\n"


@pytest.mark.parametrize("text", ["Be brief.", "Answer yes/no", "简短回答", "Classify: a or b"])
def test_one_line_is_the_skills_text(text):
    assert given_skill(text).skill == Skill(files={MAIN: text})


@pytest.mark.parametrize("path", ["my-skill", "a/b", "my prompt.md", "./my skill", "a.py:A"])
def test_a_mistyped_path_is_not_taken_for_a_text(path):
    with pytest.raises(InputError, match="Check the path"):
        given_skill(path)


@pytest.mark.parametrize(
    ("name", "source", "is_empty"),
    [
        ("SKILL.md", " \n", True),
        ("SKILL.md", "---\nname: a\ndescription: B.\n---\n", True),
        ("a.py:A", "A = ''", True),
        ("SKILL.md", "One.", False),
    ],
)
def test_an_empty_skill_is_read_with_a_warning(name, source, is_empty):
    given(name, source)
    notices = []
    given_skill(name, notices.append)
    assert [f"{name} holds no instructions" in n.text for n in notices] == [True] * is_empty
